"""An archive's table of recordings, and the rules by which a file is added to it or refused.

A recording's row is written once its file has been scanned, with `heard` at 0. Each transaction
that stores a window also updates `heard`. So if a run is killed, the next knows what is left to do.
"""

import os
import sqlite3
import time
from bisect import bisect_left
from collections.abc import Iterable

from musum_stream.archive import version1
from musum_stream.archive.database import as_text
from musum_stream.archive.summaries import LATEST
from musum_stream.archive.version1_card import is_same_card
from musum_stream.archive.writer import ArchiveWriter
from musum_stream.core.intervals import Interval, IntervalSet, key_of
from musum_stream.logs import get_logger
from musum_stream.run.catalog.base import Catalog, File, RefusedError
from musum_stream.run.catalog.fingerprint import Fingerprint
from musum_stream.run.catalog.scan import Scan
from musum_stream.sources import Part, Recordings, Source
from musum_stream.sources.files.audiomoth import expanded_seconds, triggered_advice
from musum_stream.sources.files.dates import overlaps
from musum_stream.times import from_unix

log = get_logger(__name__)

COLUMNS = "name, key, file, start, length, lost, blank, fingerprint, digest"
# SQLite would otherwise search all of a source's rows for each file.
BY_DIGEST = "INDEXED BY recordings_by_digest"
REFUSALS_OF_FILE = (
    "recordings INDEXED BY recordings_by_fingerprint "
    "WHERE fingerprint IS NULL AND file = ? AND name = ?"
)
# A refused file is not tried again with the same options, unless it has this in place of their
# hash. An unreadable file may be readable later, and a triggered one may have been expanded.
ALWAYS_RETRY = "unreadable"


class ArchiveCatalog(Catalog):
    """One source's recordings.

    Unless the user has given --name, which `is_named` says, files are also looked up in the other
    sources. So renaming a folder or a prefix adds nothing twice.
    """

    holder = "the archive"
    lists_refusals = accepts_better_copies = True

    def __init__(
        self, writer: ArchiveWriter, source: Source, band_sr: float, is_named: bool
    ) -> None:
        super().__init__()
        self.band_sr, self._writer, self._name = band_sr, writer, writer.name
        self.folder, self._select = writer.folder, writer.database.select
        others = self._select("SELECT name FROM sources WHERE name != ?", self._name)
        self._names = [self._name, *(name for (name,) in others if not is_named)]
        # The sources in which version 1 may have these files, each with all its files on the card.
        self._old_cards = {self._name: source}
        if isinstance(source, Recordings) and source.former and source.former.stem in self._names:
            self._old_cards[source.former.stem] = source.former
        self._is_old_card: dict[str, bool] = {}
        self._old_digests: dict[str, str] = {}  # the file that each key of version 1 has matched
        self._seen: set[str] = set()  # the keys of the recordings that this run has met
        query = "SELECT max(length) FROM recordings WHERE name = ? AND +fingerprint IS NOT NULL"
        self._longest: float = self._select(query, self._name)[0][0] or 0.0  # of its recordings
        self._dated = [(part.time, part.path) for part in source.parts if part.time is not None]

    def _stored(self, key: str, name: str | None = None) -> list[Interval]:
        query = "SELECT key, start, end FROM contents WHERE name = ? AND key = ?"
        return [Interval(*row) for row in self._select(query, name or self._name, key)]

    def find(self, file: File) -> str | None:
        for name, with_label in *((name, False) for name in self._names), (self._name, True):
            if self._has_read(file, name, file.key(with_label)):
                self._note_path(file, self._row_with_digest(file, name, with_label))
                return self.holder if name == self._name else f"the archive's source {name!r}"
        if any(self._is_in_version_1(file, name) for name in self._old_cards):
            self._note_path(file, None)
            return self.holder
        if error := self._error_of(file, self._options_key(file)):
            raise RefusedError(error, is_new=False)
        return None

    def _is_in_version_1(self, file: File, name: str) -> bool:
        """Return whether a source got this file from release 0.2.0, which kept no digest of it."""
        if not ((key := version1.file_key(file.part)) and self._has_read(file, name, key)):
            return False
        if name not in self._is_old_card:
            card, database = self._old_cards[name], self._writer.database
            self._is_old_card[name] = is_same_card(database, name, card, file.channel)
        # Two different files of one time and size cannot both be the one that was archived.
        is_first = self._old_digests.setdefault(key, file.digest) == file.digest
        return is_first and self._is_old_card[name]

    def damaged(self, parts: Iterable[Part]) -> tuple[str, ...]:
        """Return the names of the files that are archived, but were cut off or damaged."""
        query = "SELECT file FROM recordings WHERE name = ? AND error IS NOT NULL"
        rows = self._select(f"{query} AND +fingerprint IS NOT NULL", self._name)
        paths = {path for (path,) in rows}
        left_out = set(self.left_out)
        return tuple(
            part.name for part in parts if as_text(part.path) in paths and part.name not in left_out
        )

    def _has_read(self, file: File, name: str, key: str) -> bool:
        return IntervalSet.of(self._stored(key, name)).holds(file.wanted(key))

    def _row_with_digest(self, file: File, name: str, with_label: bool) -> sqlite3.Row | None:
        query = (
            f"SELECT {COLUMNS} FROM recordings {{}} = ? AND name = ? AND +fingerprint IS NOT NULL"
        )
        if not with_label:
            rows = self._select(query.format(f"{BY_DIGEST} WHERE digest"), file.digest, name)
        elif file.part.time is None:
            rows = self._select(query.format("WHERE key"), _silent_key(file), name)
        else:  # many silent files have the same digest
            rows = self._select(query.format("WHERE start"), file.part.time, name)
        return rows[0] if rows else None

    def _note_path(self, file: File, known: sqlite3.Row | None) -> None:
        """Note where a known recording now is. If a run meets it twice, the first path stays."""
        path = as_text(file.part.path)
        is_first = known is not None and known["key"] not in self._seen
        has_moved = known and is_first and (known["file"], known["digest"]) != (path, file.digest)
        if known:
            self._seen.add(known["key"])
        if has_moved or self._select(f"SELECT 1 FROM {REFUSALS_OF_FILE}", path, self._name):
            with self._writer.database.transaction(synced=False) as db:
                db.execute(f"DELETE FROM {REFUSALS_OF_FILE}", (path, self._name))
                if known and has_moved:
                    log.info("%s is now at %s.", known["file"], path)
                    query = "UPDATE recordings SET file = ?, digest = ? WHERE name = ? AND key = ?"
                    db.execute(query, (path, file.digest, known["name"], known["key"]))

    def _error_of(self, file: File, options: str | None) -> str | None:
        """Return why an earlier run with these options refused this file, if one did."""
        query = "SELECT error FROM recordings WHERE name = ? AND key = ? AND attempt = ?"
        rows = self._select(query, self._name, _refused_key(file), options)
        return rows[0]["error"] if rows else None

    def admit(self, file: File, scan: Scan) -> str:
        part, known = file.part, self._same_recording(file, scan)
        name, key = (known["name"], known["key"]) if known else self._new_key(file, scan)
        if cause := self._failure(file, scan):
            options = ALWAYS_RETRY if scan.failure else self._options_key(file)
            raise self._refuse_unusable(file, scan, known, cause, options)
        if seconds := expanded_seconds(part.path):
            if self._is_expanded(part, seconds):
                return self._mark_stored(key, scan)
            cause = triggered_advice(part.name)
            raise self._refuse_unusable(file, scan, known, cause, ALWAYS_RETRY, length=seconds)
        if not known and self._overlaps_version_1(file, name, key):
            cause = (
                f"{name!r} has a recording from the time of {part.name}, and 0.2.0 stored too "
                "little to show that they are the same. If this is from another recorder, give it "
                "a --name of its own. Otherwise give the whole card, so that its levels can be "
                "compared, or add the rest of a longer copy with --start."
            )
        elif known and not _has_more_audio(scan, known):
            if scan.fingerprint.size == _fingerprint(known).size and not scan.read_error:
                self._note_path(file, known)
            if name == self._name:
                return key
        if name != self._name and not cause:
            stored = IntervalSet.of(self._stored(key, name))
            if stored.holds(IntervalSet.of([Interval(key, file.start, scan.end)])):
                return self._mark_stored(key, scan)
            cause = f"{part.name} is archived in part as {name!r}. Give that as its --name."
        # No options are stored with such a refusal, so every run reports it as an error.
        if cause := cause or self._conflict(file, scan, known):
            raise self._refuse(file, scan, cause)
        self._put(file, scan, key, known)
        return key

    def _refuse_unusable(
        self,
        file: File,
        scan: Scan,
        known: sqlite3.Row | None,
        cause: str,
        options: str,
        length: float | None = None,
    ) -> RefusedError:
        """Refuse a file, and count it as lost unless the source has audio for its time."""
        start = None if _is_in_future(file) else file.part.time
        if known or self._overlapped_file(file, scan, start):
            return self._refuse(file, scan, cause, attempt=options)
        row = {"start": start, "lost": scan.length, "length": length or scan.length or None}
        return self._refuse(file, scan, cause, attempt=options, **row)

    def _overlaps_version_1(self, file: File, name: str, key: str) -> bool:
        """Return whether format version 1 stored audio under this file's time."""
        stored = IntervalSet.of(self._stored(key, name))
        return key == version1.recording_key(file.part) and stored.overlaps(file.wanted(key))

    def _is_expanded(self, part: Part, seconds: float) -> bool:
        """Return whether the card or the archive has a file from within a triggered recording."""
        if part.time is None:
            return False
        end = part.time + 0.99 * seconds  # the next recording may follow with no pause
        first, last = (bisect_left(self._dated, (time,)) for time in (part.time, end))
        query = (
            "SELECT 1 FROM recordings WHERE name = ? AND start >= ? AND start < ? "
            "AND +fingerprint IS NOT NULL LIMIT 1"
        )
        is_on_card = any(not expanded_seconds(path) for _, path in self._dated[first:last])
        return is_on_card or bool(self._select(query, self._name, part.time, end))

    def _mark_stored(self, key: str, scan: Scan) -> str:
        """Have a file skipped, because the archive has its audio in another form or place."""
        self.add(Interval(key, 0, scan.length))
        return key

    def _failure(self, file: File, scan: Scan) -> str | None:
        """Return why a file cannot be placed or summarized, whatever the archive holds."""
        part = file.part
        if scan.failure or part.error:
            return part.error or " ".join(str(scan.failure).splitlines())
        if _is_in_future(file):
            day = from_unix(part.time or 0).date()
            return f"{part.name} is dated {day}, which is in the future. Correct its date."
        if scan.is_above_band:
            return (
                f"the sound of {part.name} lies above {(self.band_sr or 0) / 2000:.3g} kHz, where "
                "the analysis ends. Archive it with --target-sr native and another --name."
            )
        return None

    def _conflict(self, file: File, scan: Scan, known: sqlite3.Row | None) -> str | None:
        """Return why a file conflicts with a recording that this source has, if it does."""
        part = file.part
        query = (
            f"SELECT 1 FROM recordings {BY_DIGEST} WHERE digest = ? "
            "AND name = ? AND channel IS NOT ? AND fingerprint IS NOT NULL"
        )
        is_new = not (known or file.needs_label(scan))
        if is_new and self._select(query, file.digest, self._name, file.channel):
            return (
                f"{self._name!r} has another channel of {part.name}. "
                "Give this channel a --name of its own."
            )
        if known and part.time is not None and abs((known["start"] or 0) - part.time) >= 1:
            return (
                f"{part.name} is a longer copy of {known['file']}, which has another time. "
                "Give it that file's name, or another --name."
            )
        if known and known["blank"] and known["key"] in self._added:
            return f"{part.name} completes {known['file']}, which is new too. Run again to add it."
        if other := self._overlapped_file(file, scan, part.time, known["key"] if known else ""):
            return (
                f"{part.name} overlaps {other}, which {self._name!r} already has for that time, "
                "and has other audio. If it is from another recorder, give it a --name of its own."
            )
        return None

    def _same_recording(self, file: File, scan: Scan) -> sqlite3.Row | None:
        """Return the row of the recording that a file is a shorter, equal or longer copy of."""
        query = f"SELECT {COLUMNS} FROM recordings WHERE "
        if not scan.is_silent:
            opening = scan.fingerprint.opening
            if file.needs_label(scan):
                rows = self._select(f"{query}name = ? AND start = ?", self._name, file.part.time)
            else:
                rows = self._select(f"{query}fingerprint BETWEEN ? AND ?", opening, f"{opening}/")
            for row in sorted(rows, key=lambda row: row["name"] != self._name):
                if row["name"] in self._names and scan.fingerprint.matches(_fingerprint(row)):
                    return row
            # A copy that was cut off in its first moments is known only by its path and its time.
            for row in self._select(f"{query}name = ? AND start = ?", self._name, file.part.time):
                is_begun = row["fingerprint"] and _fingerprint(row).is_too_short
                if is_begun and row["file"] == file.part.path and _has_more_audio(scan, row):
                    return row
        rows = self._select(f"{query}name = ? AND key = ?", self._name, _silent_key(file))
        # A copy that has only just begun can be all zeros, and so is archived as silence. If
        # the same path has sound later, it is the same recording.
        copies = (row for row in rows if scan.is_silent or row["file"] == file.part.path)
        return next((row for row in copies if not _fingerprint(row).opening), None)

    def _new_key(self, file: File, scan: Scan) -> tuple[str, str]:
        """Return a name and a key for a file with no row. Version 1 may have stored part of it."""
        key = version1.recording_key(file.part) or file.key(with_label=False)
        query = "SELECT 1 FROM recordings WHERE name = ? AND key = ?"
        for name in self._old_cards:
            if self._stored(key, name) and not self._select(query, name, key):
                return name, key
        if scan.is_silent:
            return self._name, _silent_key(file)
        return self._name, key_of(scan.fingerprint, *[file.label] * file.needs_label(scan))

    def _overlapped_file(
        self, file: File, scan: Scan, start: float | None, own: str = ""
    ) -> str | None:
        """Return the file of a recording that this one would overlap."""
        if start is None:
            return None
        query = (
            "SELECT file, start, length - lost FROM recordings WHERE name = ? AND key != ? "
            "AND +fingerprint IS NOT NULL AND start BETWEEN ? AND ? ORDER BY start {} LIMIT 1"
        )
        # The bounds keep the search from passing over thousands of refused files.
        sides = {"DESC": (start - self._longest, start), "ASC": (start, start + scan.end)}
        for order, bounds in sides.items():
            for other, begun, seconds in self._select(
                query.format(order), self._name, own, *bounds
            ):
                first = seconds if begun <= start else scan.end
                if overlaps(first, abs(begun - start), file.part.resolution):
                    return str(other)
        return None

    def _put(self, file: File, scan: Scan, key: str, known: sqlite3.Row | None) -> None:
        part = file.part
        with self._writer.lock, self._writer.database.transaction(synced=False) as db:
            # An interrupted copy ended in zeros, which were counted as silence. This copy has
            # audio there, so take that silence out of the windows.
            if known and known["blank"] and scan.fingerprint.size > _fingerprint(known).size:
                end = known["length"] - known["lost"]
                blank = Interval(key, end - known["blank"], end)
                self._writer.remove_blank(db, blank, known["start"])
            self._delete_refusals(db, file, scan)
            row = {"start": known["start"] if known else part.time, "lost": scan.lost}
            row |= {"error": scan.damage, "fingerprint": str(scan.fingerprint)}
            self._replace(db, file, scan, key=key, blank=scan.blank, levels=scan.levels, **row)
            self._writer.count_heard(db, key)
        self._seen.add(key)
        self._longest = max(self._longest, scan.length)

    def _delete_refusals(self, db: sqlite3.Connection, file: File, scan: Scan) -> None:
        """Delete the refusals that a file puts right: those of its path, its bytes or its time."""
        part, name, is_refusal = file.part, self._name, "+fingerprint IS NULL"
        db.execute(f"DELETE FROM {REFUSALS_OF_FILE}", (as_text(part.path), name))
        if not file.needs_label(scan):  # or other recordings have the same bytes
            query = f"DELETE FROM recordings {BY_DIGEST} WHERE digest = ? AND {is_refusal}"
            db.execute(query, (file.digest,))
        query = f"DELETE FROM recordings WHERE name = ? AND start = ? AND {is_refusal}"
        db.execute(query, (name, part.time))
        # Only a triggered recording is longer than what it lost. This file is one of its events.
        db.execute(
            "DELETE FROM recordings WHERE rowid = (SELECT rowid FROM recordings WHERE name = ?1 "
            f"AND start < ?2 ORDER BY start DESC LIMIT 1) AND {is_refusal} "
            "AND length > lost AND start + 0.99 * length > ?2",
            (name, part.time),
        )

    def _refuse(
        self, file: File, scan: Scan, cause: str, attempt: str | None = None, **row: object
    ) -> RefusedError:
        """List a file as left out. `attempt` is the column for the hash of the run's options."""
        error = RefusedError(cause, is_new=self._error_of(file, attempt) is None)
        with self._writer.database.transaction(synced=False) as db:
            db.execute(f"DELETE FROM {REFUSALS_OF_FILE}", (as_text(file.part.path), self._name))
            row |= {"key": _refused_key(file), "error": cause, "attempt": attempt}
            self._replace(db, file, scan, **row)
        return error

    def _replace(self, db: sqlite3.Connection, file: File, scan: Scan, **row: object) -> None:
        row = {"name": self._name, "file": file.part.path, "length": scan.length or None} | row
        row |= {"digest": file.digest, "channel": file.channel}
        values = ", ".join("?" * len(row))
        db.execute(
            f"REPLACE INTO recordings ({', '.join(row)}) VALUES ({values})",
            [*map(as_text, row.values())],
        )

    def _options_key(self, file: File) -> str:
        """Return a hash of everything besides its bytes that can make a file be refused."""
        part = file.part
        return key_of(part.time, _is_in_future(file), file.channel, self.band_sr)


def _fingerprint(row: sqlite3.Row) -> Fingerprint:
    return Fingerprint.parse(str(row["fingerprint"])) or Fingerprint()


def _has_more_audio(scan: Scan, known: sqlite3.Row) -> bool:
    size, seconds = _fingerprint(known).size, known["length"] - known["lost"]
    return (scan.fingerprint.size, scan.length - scan.lost) > (size, seconds + 0.1)


def _is_in_future(file: File) -> bool:
    return (file.part.time or 0) > time.time() + LATEST


def _silent_key(file: File) -> str:
    return key_of("silent", file.label)


def _refused_key(file: File) -> str:
    return key_of("refused", file.digest, os.path.basename(file.part.path))
