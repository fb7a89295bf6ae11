"""The record of finished work in an output folder, which lets a stopped run resume."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from musum_stream.errors import OutputError
from musum_stream.formats.files import StrPath, make_folder, sqlite_uri

BATCH_CACHE = ".musum-batch.db"  # it also marks a folder as one of summaries
# Version 0.1.0 wrote no tags, but unlike other programs it left the time out of this chunk.
UNTIMED_PEAK = b"PEAK\x10\0\0\0\x01\0\0\0\0\0\0\0"


class ResultCache:
    """Keys and values of anything that JSON can hold. A `put` survives kill -9."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: object) -> Any:
        query = "SELECT value FROM work WHERE key = ?"
        found = self._database.execute(query, [json.dumps(key)]).fetchone()
        return json.loads(found[0]) if found else None

    def is_empty(self) -> bool:
        return not self._database.execute("SELECT 1 FROM work").fetchone()

    def has_summaries(self) -> bool:
        """Say whether any key is a text, as the name of a batch's summary is."""
        return bool(self._database.execute("SELECT 1 FROM work WHERE key < '['").fetchone())

    def summaries(self) -> Iterator[tuple[str, Any]]:
        """Yield the keys that are text, with their values, in the order in which they were put."""
        query = "SELECT key, value FROM work WHERE +key < '[' ORDER BY rowid"
        return (
            (json.loads(key), json.loads(value)) for key, value in self._database.execute(query)
        )

    def put(self, key: object, value: object) -> None:
        row = [json.dumps(key), json.dumps(value)]
        self._database.execute("REPLACE INTO work VALUES (?, ?)", row)


@contextmanager
def open_cache(file: Path | None) -> Iterator[ResultCache]:
    """Open or create a cache, and lock other runs out. With no file, it is temporary."""
    if file:
        make_folder(file.parent)
    try:
        with closing(sqlite3.connect(file or "", timeout=0, isolation_level=None)) as database:
            # Held exclusively, the write-ahead log needs no shared memory, which NFS lacks.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS work (key TEXT PRIMARY KEY, value TEXT);"
            )
            yield ResultCache(database)
    except sqlite3.Error as error:
        if file and error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OutputError(f"another run is writing to {file.parent}.") from None
        place = file or "a temporary file"
        raise OutputError(f"cannot keep the record of finished work in {place}: {error}.") from None


def fingerprint(file: StrPath) -> list[int] | None:
    """Return what changes when a file does, without reading it. None if it is not there."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def matches_entry(entry: dict[str, Any] | None, file: StrPath) -> bool:
    """Is `file` what a batch wrote, given the cache's entry for that name?"""
    if not entry or not os.path.isfile(file):
        return False
    if entry.get("file") == fingerprint(file):
        return True
    # The folder may have been copied, or the batch killed before it noted the file.
    with suppress(OSError), open(file, "rb") as audio:
        return UNTIMED_PEAK in audio.read(128)
    return False


def is_recorded(path: StrPath) -> bool:
    """Does the cache of any batch folder above this file list it as a summary?"""
    file = Path(path).resolve()
    for folder in file.parents:
        # Immutable, so that looking takes no lock and leaves no journal.
        address = sqlite_uri(folder / BATCH_CACHE, "mode=ro&immutable=1")
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
            if matches_entry(ResultCache(database).get(file.relative_to(folder).as_posix()), file):
                return True
    return False
