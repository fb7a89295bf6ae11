"""The summaries that earlier runs left in an output folder, which outlive their sources."""

import math
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache as remembered
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from musum_stream.datasets.batch.naming import in_utf8
from musum_stream.datasets.batch.worker import figures_of
from musum_stream.datasets.tables.collection import from_blob, listing_order, relative, to_blob
from musum_stream.datasets.tables.table import Row
from musum_stream.datasets.tables.track import Track
from musum_stream.errors import SourceError
from musum_stream.formats.result_cache import ResultCache, fingerprint, matches_entry
from musum_stream.formats.tags import load, read_tags
from musum_stream.logs import get_logger
from musum_stream.sources.files.digest import PIECE, PIECES, digest_of

log = get_logger(__name__)

HASHED_WHOLE = PIECE * PIECES  # bytes
COARSEST_TIME = 2 * 10**9  # nanoseconds, to which FAT and zip round a file's time


class EarlierSummaries:
    """Finds a summary by its source, in the cache that lists them by name.

    One source can have several summaries, for example if the encoding was changed. The methods
    that list a folder's missing files are described in `KnownFiles`.
    """

    def __init__(self, out: Path, cache: ResultCache, database: sqlite3.Connection) -> None:
        self._out, self._cache, self._database = out, cache, database
        self.folder_lacks_files = False  # set by `note_missing`
        self._digest_of = lru_cache(maxsize=1)(digest_of)  # a file's stretches come together
        database.executescript(
            "CREATE TABLE earlier (key, stretch, name, source, fingerprint, outlived_source);"
            "CREATE INDEX by_key ON earlier (key);"
            "CREATE INDEX by_fingerprint ON earlier (fingerprint) WHERE outlived_source;"
            "CREATE TABLE missing (position PRIMARY KEY, path) WITHOUT ROWID;"
        )
        for name, entry in cache.summaries():
            if name != in_utf8(name) and not self._rename(name, entry):
                continue
            name, source = in_utf8(name), self._source_of(entry)
            _, its_fingerprint, _, options = entry["recipe"]
            outlived = not os.path.exists(source) and os.path.isfile(os.path.join(out, name))
            values = _key(source), options.get("stretch", ""), name, to_blob(source)
            database.execute(
                "INSERT INTO earlier VALUES (?, ?, ?, ?, ?, ?)",
                (*values, str(its_fingerprint), outlived),
            )

    def __contains__(self, source: object) -> bool:
        query = "SELECT 1 FROM earlier WHERE key = ?"
        return bool(self._database.execute(query, [_key(str(source))]).fetchone())

    def find(self, track: Track, name: str, options: Row) -> tuple[str, Row] | None:
        """Return the name and entry of the best summary of a track whose source is missing.

        That is one of the source's latest audio, if possible with these options and this name.
        """
        query = "SELECT name FROM earlier WHERE (key, stretch) = (?, ?) ORDER BY rowid DESC"
        names = self._database.execute(query, (_key(track.source), track.stretch)).fetchall()
        found = [(each, entry) for (each,) in names if (entry := self._checked(each))]
        if not found:
            return self._after_a_move(track, name)

        def rank(pair: tuple[str, Row]) -> tuple[int, bool, bool]:
            _, (_, modified), _, its_options = pair[1]["recipe"]
            return modified, its_options == options, pair[0] == name

        return max(found, key=rank)

    def follow_copy(self, name: str, entry: Row, source: str) -> Row:
        """Return the entry of a summary, with the new times and place of files that were copied."""
        its_file, its_source = fingerprint(self._out / name), fingerprint(source)
        _, (size, modified), *made_with = entry["recipe"]
        if not (its_file and its_source):
            return entry
        if its_file[0] != entry["file"][0] or its_source[0] != size:
            return entry
        if size > HASHED_WHOLE and abs(its_source[1] - modified) > COARSEST_TIME:
            return entry  # its digest could miss a short edit
        copied = entry | {"file": its_file}
        if self._checked(name) != copied or self._digest(name) != self._digest_of(source):
            return entry
        log.info("%s and its source have the same bytes as before.", name)
        copied["recipe"] = [relative(source, self._out), its_source, *made_with]
        self._cache.put(name, copied)
        return copied

    def was_folder(self, root: Path) -> bool:
        return any(
            source.startswith(os.path.join(root, ""))
            or source.endswith(os.sep + _mirror(root.name, name, source))
            for name, source in self._outliving()
        )

    def note_missing(self, root: Path, present: Iterable[str]) -> None:
        if not any(self._outliving()):
            return
        self._follow_moves(present)
        for name, source in self._outliving():
            # If either folder has moved, the summary's name still says where the source was.
            is_inside = source.startswith(os.path.join(root, ""))
            path = source if is_inside else _mirror(str(root), name, source)
            if not os.path.lexists(path):
                self.folder_lacks_files = True
                values = to_blob(listing_order(path)), to_blob(path)
                self._database.execute("REPLACE INTO missing VALUES (?, ?)", values)
                if not is_inside:
                    self._database.execute(
                        "INSERT INTO earlier (key, stretch, name) VALUES (?, '', ?)",
                        (_key(path), name),
                    )

    def missing(self) -> Iterator[str]:
        rows = self._database.execute("SELECT path FROM missing ORDER BY position")
        return (from_blob(path) for (path,) in rows)

    def _outliving(self) -> Iterator[tuple[str, str]]:
        """Yield the name and source of each summary of a whole file that is missing."""
        query = "SELECT name, source FROM earlier WHERE outlived_source AND stretch = ''"
        return ((name, from_blob(source)) for name, source in self._database.execute(query))

    def _follow_moves(self, present: Iterable[str]) -> None:
        """Record where sources have gone, so that a file in a new subfolder is not listed twice."""

        # Clips of one length from one zip file share a fingerprint, so their bytes decide.
        @remembered
        def by_digest(its_fingerprint: str) -> dict[str, list[tuple[int, str]]]:
            query = (
                "SELECT rowid, name, source FROM earlier "
                "WHERE outlived_source AND fingerprint = ? AND stretch = ''"
            )
            found = defaultdict(list)
            for row, name, source in self._database.execute(query, [its_fingerprint]):
                found[self._digest(name) or os.path.basename(from_blob(source))].append((row, name))
            return found

        for file in present:
            if file in self or not (found := by_digest(str(fingerprint(file)))):
                continue
            for row, name in found.pop(digest_of(file), []) + found.pop(os.path.basename(file), []):
                log.info("The source of %s has moved to %s.", name, file)
                entry = self._cache.get(name)
                entry["recipe"][0] = relative(file, self._out)
                self._cache.put(name, entry)
                self._database.execute("DELETE FROM earlier WHERE rowid = ?", [row])

    def _digest(self, name: str) -> str | None:
        with suppress(OSError, SourceError), open(self._out / name, "rb") as file:
            return read_tags(file, name).origin.digest
        return None  # version 0.1.0 wrote no tags

    def _after_a_move(self, track: Track, name: str) -> tuple[str, Row] | None:
        """Once the table or the output has moved, only the names still match."""
        if not (entry := self._checked(name)):
            return None
        source = self._source_of(entry)
        is_alike = _key(os.path.basename(source)) == _key(os.path.basename(track.source))
        if not is_alike or os.path.exists(source):
            return None
        return name, entry | {"recipe": [relative(track.source, self._out), *entry["recipe"][1:]]}

    def _checked(self, name: str) -> Row | None:
        """Return the entry for a name, if the file of that name is still a summary."""
        entry: Row | None = self._cache.get(name)
        file = self._out / name
        if not entry or entry["file"] == (now := fingerprint(file)):
            return entry
        try:
            stored = load(file)
        except SourceError:
            return entry | {"file": now} if matches_entry(entry, file) else None
        has_same_source = entry.get("digest") in (None, stored.origin.digest)
        if has_same_source and math.isclose(stored.kl, entry["kl"], rel_tol=1e-4):  # it is a copy
            self._cache.put(name, entry := entry | {"file": now})
            return entry
        if stored.origin.name != os.path.basename(entry["recipe"][0]):
            return None
        log.info("%s was replaced by a run that was killed before it could record that.", name)
        return figures_of(stored, file) | {"recipe": [*entry["recipe"][:2], stored.version, {}]}

    def _rename(self, name: str, entry: Row) -> bool:
        """Releases before 0.4.0 gave summaries names that their manifest could not hold."""
        old, new = self._out / name, self._out / in_utf8(name)
        if not old.is_file() or os.path.lexists(new):
            return False
        log.info("%s is renamed, so that its name is UTF-8.", in_utf8(name))
        self._cache.put(in_utf8(name), entry)
        os.renames(old, new)
        return True

    def _source_of(self, entry: Row) -> str:
        return os.path.normpath(os.path.join(self._out, entry["recipe"][0]))


def _mirror(root: str, name: str, source: str) -> str:
    """Return where in the folder `root` a source would be, if its summary has this name."""
    return os.path.normpath(os.path.join(root, os.path.dirname(name), os.path.basename(source)))


def _key(path: str) -> bytes:
    return to_blob(normalize("NFC", path))  # a table may spell accents otherwise than the disk did
