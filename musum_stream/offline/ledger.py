"""The record of finished work in an output folder, by which a run goes on where one stopped."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from musum_stream.errors import OutputError
from musum_stream.store.files import make_folder


class Ledger:
    """Keys and values of anything that JSON can hold. A `put` survives kill -9."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, key: object) -> Any:
        query = "SELECT value FROM work WHERE key = ?"
        found = self._database.execute(query, [json.dumps(key)]).fetchone()
        return json.loads(found[0]) if found else None

    def put(self, key: object, value: object) -> None:
        row = [json.dumps(key), json.dumps(value)]
        self._database.execute("REPLACE INTO work VALUES (?, ?)", row)


@contextmanager
def open_ledger(file: Path) -> Iterator[Ledger]:
    """Open or start a ledger, and keep other runs out of it."""
    make_folder(file.parent)
    try:
        with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as database:
            # Held exclusively, the write-ahead log needs no shared memory, which NFS lacks.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS work (key TEXT PRIMARY KEY, value TEXT);"
            )
            yield Ledger(database)
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OutputError(f"another run is writing to {file.parent}.") from None
        raise OutputError(f"cannot keep the record of finished work in {file}: {error}.") from None


def fingerprint(file: Path) -> list[int] | None:
    """Return what changes when a file does, without reading it. None if it is not there."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]
