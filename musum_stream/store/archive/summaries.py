"""The summaries' files: writing them, and deleting the oldest.

A file is on the list of leftovers from before it is written until its row points to it, and again
from when its row lets go until it is deleted. So whenever a run is killed, no row points to a
missing file, and the next run knows which files are the archive's own to clear away.
"""

import os
import re
import sqlite3
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from musum_stream.store.archive.database import Database
from musum_stream.store.files import atomic_write, make_folder, remove_drafts

_PATH = re.compile(r"summaries/[\w-]+/[0-9-]+/[0-9TZ.-]+\.flac")


def locate(folder: Path, path: str) -> str | None:
    """Return where a row's summary is. An index from elsewhere cannot point out of its folder."""
    return os.path.join(folder, *path.split("/")) if _PATH.fullmatch(str(path)) else None


def find(folder: Path, path: str | None) -> str | None:
    """The same, for a row that may have no summary, or one that somebody has deleted."""
    file = path and locate(folder, path)
    return file if file and os.path.isfile(file) else None


def stamp(start: float) -> str:
    """Return what a window's files are named by."""
    return f"{datetime.fromtimestamp(start, UTC):%Y%m%dT%H%M%SZ}"


class Summaries:
    """Those of one source."""

    def __init__(self, database: Database, name: str, label: str) -> None:
        self._database = database
        self._name = name
        self._label = label

    def write(self, start: float, flac: bytes) -> str:
        """Write a file that no row points to yet, in place of no other, and return its path."""
        folder = self._database.folder
        day = datetime.fromtimestamp(start, UTC).date()
        stem = f"summaries/{self._label}/{day}/{stamp(start)}"
        paths = (f"{stem}-{number}.flac" if number > 1 else f"{stem}.flac" for number in count(1))
        with self._database.transaction() as db:
            query = "SELECT path FROM windows WHERE name = ? AND start BETWEEN ? AND ?"
            taken = {path for (path,) in db.execute(query, (self._name, start - 1, start + 1))}
            path = next(p for p in paths if p not in taken and not os.path.lexists(folder / p))
            db.execute("REPLACE INTO leftovers VALUES (?, ?, ?)", (path, len(flac), self._name))
        make_folder((folder / path).parent)
        with atomic_write(folder / path, replace=False) as file:
            file.write(flac)
        return path

    def attach(self, db: sqlite3.Connection, start: float, path: str, kl: float) -> None:
        """Make a file that was just written the window's summary."""
        self._detach(db, self._name, start)
        [size] = db.execute("SELECT bytes FROM leftovers WHERE path = ?", (path,)).fetchone()
        db.execute("DELETE FROM leftovers WHERE path = ?", (path,))
        db.execute("UPDATE sources SET bytes = bytes + ? WHERE name = ?", (size, self._name))
        db.execute(
            "UPDATE windows SET path = ?, bytes = ?, kl = ? WHERE name = ? AND start = ?",
            (path, size, kl, self._name, start),
        )

    def expire(self, db: sqlite3.Connection, keep: float) -> None:
        """Let go of those that ended `keep` seconds before the source's newest window did."""
        query = (
            "SELECT start FROM windows INDEXED BY windows_with_audio "
            "WHERE name = :name AND path IS NOT NULL AND start < :cutoff AND end <= :cutoff + 1e-3"
        )
        newest = "SELECT end FROM windows WHERE name = ? ORDER BY start DESC LIMIT 1"
        for (end,) in db.execute(newest, (self._name,)).fetchall():
            for (start,) in db.execute(
                query, {"name": self._name, "cutoff": end - keep}
            ).fetchall():
                self._detach(db, self._name, start)

    def fit(self, db: sqlite3.Connection, max_disk: int) -> None:
        """Let go of the oldest, among the sources that share this limit, until the rest fit."""
        total = "SELECT total(bytes) FROM sources WHERE max_disk = ?"
        oldest = (
            "SELECT name, (SELECT min(start) FROM windows INDEXED BY windows_with_audio "
            "WHERE name = sources.name AND path IS NOT NULL) AS start "
            "FROM sources WHERE max_disk = ? AND start IS NOT NULL ORDER BY start LIMIT 1"
        )
        while db.execute(total, (max_disk,)).fetchone()[0] > max_disk:
            if (row := db.execute(oldest, (max_disk,)).fetchone()) is None:
                return
            self._detach(db, *row)

    def sweep(self) -> None:
        """Delete the leftovers."""
        query = "SELECT path, bytes FROM leftovers WHERE name = ?"
        leftovers = self._database.select(query, self._name)
        if gone := [(path,) for path, size in leftovers if self._delete(path, size)]:
            with self._database.transaction(synced=False) as db:
                db.executemany("DELETE FROM leftovers WHERE path = ?", gone)

    def _detach(self, db: sqlite3.Connection, name: str, start: float) -> None:
        row = "name = :name AND start = :start AND path IS NOT NULL"
        for statement in (
            f"REPLACE INTO leftovers SELECT path, bytes, :sweeper FROM windows WHERE {row}",
            f"UPDATE sources SET bytes = bytes - (SELECT total(bytes) FROM windows WHERE {row}) "
            "WHERE name = :name",
            f"UPDATE windows SET path = NULL, bytes = 0 WHERE {row}",
        ):
            db.execute(statement, {"name": name, "start": start, "sweeper": self._name})

    def _delete(self, path: str, size: int) -> bool:
        """Return False if it has to be tried again, as on Windows while the file is playing."""
        if (file := locate(self._database.folder, path)) is None:
            return True
        try:
            if os.lstat(file).st_size == size:  # else somebody has put their own in its place
                os.unlink(file)
        except FileNotFoundError:
            pass
        except OSError:
            return False
        remove_drafts(os.path.dirname(file))
        with suppress(OSError):
            os.rmdir(os.path.dirname(file))  # the day's folder, once it is empty
        return True
