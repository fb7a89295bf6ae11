"""The files of an archive's summaries and highlights: writing them, and deleting the oldest.

A window's highlights are stored with its summary, and the limits delete both together.

A file and a row cannot change in one transaction. So the table `leftovers` lists every *orphan*: a
file that no row points to, because it is about to be written or about to be deleted. If a run
is killed, the next one deletes the orphans.
"""

import json
import math
import os
import re
import sqlite3
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from musum_stream.archive.database import INDEX, Database, reading, require
from musum_stream.archive.schema import AUDIO_TABLES
from musum_stream.core.locations import Segment
from musum_stream.errors import UsageError
from musum_stream.formats.files import atomic_write, make_folder, remove_drafts
from musum_stream.times import from_unix
from musum_stream.units import format_size

LATEST = 86400.0  # seconds into the future, beyond which a date must be wrong
MAX_SEGMENTS_BYTES = 2**26
_PATH = re.compile(rf"({'|'.join(AUDIO_TABLES)})/[\w-]+/[0-9-]+/[0-9TZ.-]+\.flac")


class EncodedSummary(NamedTuple):
    data: bytes
    kl: float
    segments: Sequence[Segment] = ()


def locate(folder: Path, path: str) -> str | None:
    """Return the full path of a row's audio, or None if it could lead out of the archive."""
    return os.path.join(folder, *path.split("/")) if _PATH.fullmatch(str(path)) else None


def find(folder: Path, path: str | None) -> str | None:
    """Like `locate`, but return None if the row has no audio or its file is gone."""
    file = path and locate(folder, path)
    return file if file and os.path.isfile(file) else None


def stamp(start: float) -> str:
    """Return the stem of a window's file names."""
    return f"{from_unix(start):%Y%m%dT%H%M%SZ}"


def read_segments(db: sqlite3.Connection, path: str) -> list[Segment]:
    """Return where the segments of a summary came from. Version 1 did not record that."""
    if not (row := db.execute("SELECT segments FROM locations WHERE path = ?", (path,)).fetchone()):
        return []
    segments = None
    with suppress(ValueError, TypeError, RecursionError, zlib.error):
        rows = json.loads(zlib.decompressobj().decompress(row[0], MAX_SEGMENTS_BYTES))
        segments = [Segment(*each) for each in rows]
    require(segments is not None and all(map(_is_possible, segments)))
    return segments or []


def _is_possible(segment: Segment) -> bool:
    time, file, offset, seconds = segment
    numbers = [offset, seconds, 0 if time is None else time]
    are_numbers = all(isinstance(each, int | float) and abs(each) < 1e10 for each in numbers)
    return are_numbers and seconds >= 0 and isinstance(file, str | None)


def newest_summary(db: sqlite3.Connection, name: str) -> sqlite3.Row | None:
    """Return the `start` of the newest window that has a summary, and its files' `bytes`."""
    query = (
        "SELECT start, bytes + (SELECT coalesce(max(bytes), 0) FROM highlights "
        "WHERE name = windows.name AND start = windows.start) AS bytes "
        "FROM windows WHERE name = ? AND path IS NOT NULL ORDER BY start DESC LIMIT 1"
    )
    return next(db.execute(query, (name,)), None)


def free_space(folder: Path, name: str, max_disk: int) -> bool:
    """Delete the files that `Summaries.fit` would, on a disk too full for the index to be written.

    Readers take a missing file for a deleted summary, and the next `fit` updates the rows.
    """
    if not (folder / INDEX).is_file():
        return False
    files = " UNION ".join(
        f"SELECT name, start, path, bytes FROM {table} WHERE path IS NOT NULL"
        for table in AUDIO_TABLES.values()
    )
    query = (  # a window's files get the same total, which counts them all
        f"SELECT path, bytes, total(bytes) OVER (ORDER BY start DESC, name DESC) FROM ({files}) "
        "WHERE name IN (SELECT name FROM sources WHERE name = ? OR max_disk = ?) "
        "ORDER BY start DESC, name DESC"
    )
    with reading(folder) as db:
        rows = db.execute(query, (name, max_disk)).fetchall()
    if rows:
        check_max_disk(max_disk, rows[0][2])
    return sum(_delete(folder, path, size) for path, size, total in rows if total > max_disk) > 0


def check_max_disk(max_disk: int | None, size: float) -> None:
    if max_disk is not None and max_disk < size:
        raise UsageError(
            f"--max-disk {format_size(max_disk)} has no room for even one window's audio, of "
            f"{format_size(size)}. Give a larger size with its unit, such as 50G."
        )


class Summaries:
    """The audio files of one source. A `kind` of file is "summaries" or "highlights"."""

    def __init__(self, database: Database, name: str, label: str) -> None:
        self._database = database
        self._name = name
        self._label = label

    def write(self, start: float, files: Mapping[str, bytes]) -> dict[str, str]:
        """Write a window's files under new names, and return their paths. Both go by kind.

        No row points to them yet.
        """
        if not files:
            return {}
        with self._database.transaction() as db:
            paths = {kind: self._new_path(db, kind, start) for kind in files}
            orphans = ((paths[kind], len(flac), self._name) for kind, flac in files.items())
            db.executemany("REPLACE INTO leftovers VALUES (?, ?, ?)", orphans)
        for kind, flac in files.items():
            make_folder((path := self._database.folder / paths[kind]).parent)
            with atomic_write(path, replace=False) as file:
                file.write(flac)
        return paths

    def attach(self, db: sqlite3.Connection, path: str, audio: EncodedSummary) -> None:
        """Keep a file that was just written. The caller makes its rows point to it."""
        db.execute("DELETE FROM leftovers WHERE path = ?", (path,))
        query = "UPDATE sources SET bytes = bytes + ? WHERE name = ?"
        db.execute(query, (len(audio.data), self._name))
        segments = zlib.compress(json.dumps(audio.segments).encode())
        db.execute("REPLACE INTO locations VALUES (?, ?)", (path, segments))

    def detach(self, db: sqlite3.Connection, kind: str, name: str, start: float) -> int:
        """Make one of a window's files an orphan, for `sweep` to delete. Return its size."""
        table, where = AUDIO_TABLES[kind], "WHERE name = ? AND start = ? AND path IS NOT NULL"
        query = f"SELECT path, bytes FROM {table} {where}"
        path, size = db.execute(query, (name, start)).fetchone() or (None, 0)
        if path is not None:
            db.execute("REPLACE INTO leftovers VALUES (?, ?, ?)", (path, size, self._name))
            db.execute("UPDATE sources SET bytes = bytes - ? WHERE name = ?", (size, name))
            db.execute(f"UPDATE {table} SET path = NULL, bytes = 0 {where}", (name, start))
            db.execute("DELETE FROM locations WHERE path = ?", (path,))
        return int(size)

    def expire(self, db: sqlite3.Connection, keep: float, kind: str | None) -> list[int]:
        """Detach the audio of windows `keep` seconds older than the newest. Return their sizes."""
        # Version 1 accepted a file with a wrong date, and made empty rows up to it.
        newest = db.execute(
            "SELECT end FROM windows WHERE name = ? AND start <= ? AND (heard > 0 OR ?) "
            "ORDER BY start DESC LIMIT 1",
            (self._name, math.inf if kind == "undated" else time.time() + LATEST, kind == "live"),
        ).fetchone()
        query = (
            "SELECT start FROM windows INDEXED BY windows_with_audio "
            "WHERE name = :name AND path IS NOT NULL AND start < :cutoff AND end <= :cutoff + 1e-3"
        )
        cutoff = newest["end"] - keep if newest else -math.inf
        expired = db.execute(query, {"name": self._name, "cutoff": cutoff}).fetchall()
        return [self._detach_all(db, self._name, start) for (start,) in expired]

    def fit(self, db: sqlite3.Connection, max_disk: int) -> list[int]:
        """Detach the oldest windows' audio until the rest fits. Sources with one limit share it."""
        total = "SELECT total(bytes) FROM sources WHERE max_disk = ?"
        oldest = (
            "SELECT name, (SELECT min(start) FROM windows INDEXED BY windows_with_audio "
            "WHERE name = sources.name AND path IS NOT NULL) AS start "
            "FROM sources WHERE max_disk = ? AND start IS NOT NULL ORDER BY start, name LIMIT 1"
        )
        sizes = []
        while db.execute(total, (max_disk,)).fetchone()[0] > max_disk:
            if (row := db.execute(oldest, (max_disk,)).fetchone()) is None:
                break
            sizes.append(self._detach_all(db, *row))
        return sizes

    def sweep(self) -> None:
        """Delete the orphans."""
        query = "SELECT path, bytes FROM leftovers WHERE name = ?"
        orphans = self._database.select(query, self._name)
        if gone := [
            (path,) for path, size in orphans if _delete(self._database.folder, path, size)
        ]:
            with self._database.transaction(synced=False) as db:
                db.executemany("DELETE FROM leftovers WHERE path = ?", gone)

    def _new_path(self, db: sqlite3.Connection, kind: str, start: float) -> str:
        stem = f"{kind}/{self._label}/{from_unix(start).date()}/{stamp(start)}"
        paths = (f"{stem}-{number}.flac" if number > 1 else f"{stem}.flac" for number in count(1))
        query = f"SELECT path FROM {AUDIO_TABLES[kind]} WHERE name = ? AND start BETWEEN ? AND ?"
        taken = {path for (path,) in db.execute(query, (self._name, start - 1, start + 1))}
        folder = self._database.folder
        return next(p for p in paths if p not in taken and not os.path.lexists(folder / p))

    def _detach_all(self, db: sqlite3.Connection, name: str, start: float) -> int:
        return sum(self.detach(db, kind, name, start) for kind in AUDIO_TABLES)


def _delete(folder: Path, path: str, size: int) -> bool:
    """Delete a file. Return False if that failed, as on Windows while the file is playing."""
    if (file := locate(folder, path)) is None:
        return True
    try:
        if os.lstat(file).st_size == size:  # otherwise somebody has replaced it with their own
            os.unlink(file)
    except FileNotFoundError:
        pass
    except OSError:
        return False
    remove_drafts(os.path.dirname(file))
    with suppress(OSError):
        os.rmdir(os.path.dirname(file))  # the day's folder, once it is empty
    return True
