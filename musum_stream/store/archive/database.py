"""The archive's index: its tables, and connections to it."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar

from musum_stream.errors import OutputError, StateError
from musum_stream.store.files import TemporaryOutputError

INDEX = "archive.sqlite"
APPLICATION_ID = int.from_bytes(b"MUSU")
VERSION = 1
PATIENCE = 30.0  # seconds to wait for another process's transaction
PASSING = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR
PAGE_SIZE = 16384  # five rows of 3 kB fill it; the usual 4 kB page would hold one
EVENTS = {"gap": "reason", "alert": "kind", "title": "title"}  # and what tells each apart

SCHEMA = """
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    window_length REAL NOT NULL,
    tz TEXT,
    target_sr INTEGER,
    frame REAL,
    max_disk INTEGER,
    bytes INTEGER NOT NULL DEFAULT 0  -- of its summaries
);
CREATE TABLE windows (
    name TEXT NOT NULL,
    start REAL NOT NULL,  -- Unix time, as all times are
    end REAL NOT NULL,
    since REAL NOT NULL,  -- the part of the window that is accounted for
    until REAL NOT NULL,
    heard REAL NOT NULL,  -- seconds, silence included
    silent REAL NOT NULL,
    missed REAL NOT NULL,
    level REAL,  -- dBFS
    kl REAL,
    path TEXT,  -- of the summary, from the archive's folder
    bytes INTEGER NOT NULL DEFAULT 0,
    frames INTEGER NOT NULL,
    model BLOB,  -- little-endian doubles: the mean, then the scatter's upper triangle by rows
    PRIMARY KEY (name, start)
);
CREATE INDEX windows_with_audio ON windows (name, start) WHERE path IS NOT NULL;
CREATE TABLE events (
    name TEXT NOT NULL,
    time REAL NOT NULL,
    event TEXT NOT NULL,  -- gap, alert or title
    what TEXT NOT NULL,  -- the gap's reason, the alert's kind, or the title
    details TEXT NOT NULL,  -- JSON
    PRIMARY KEY (name, event, time, what)
) WITHOUT ROWID;
CREATE TABLE contents (  -- the stretches of recordings that the windows hold
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    PRIMARY KEY (name, key, start)
) WITHOUT ROWID;
CREATE TABLE checkpoints (  -- the windows that a run can go on with
    name TEXT NOT NULL,
    start REAL NOT NULL,
    file TEXT NOT NULL,
    is_addition INTEGER NOT NULL,  -- it holds only audio that came after the window was closed
    PRIMARY KEY (name, start)
);
CREATE TABLE leftovers (  -- summaries that are being written or deleted
    path TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL,
    name TEXT NOT NULL
);
"""


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """Yield a view of the index that no writer changes, and that holds none up."""
    index = folder / INDEX
    if not os.path.isfile(index):
        raise StateError(f"{folder} is not an archive: it has no {INDEX}.")
    try:
        try:
            db = _view(index, "mode=rw")  # unlike ro, this clears the log away on closing
        except sqlite3.OperationalError:
            # A read-only or full disk has no room for the log's index. With no log, none is needed.
            log = Path(f"{index}-wal")
            if log.exists() and log.stat().st_size:
                raise
            db = _view(index, "immutable=1")
        with closing(db):
            yield db
    except sqlite3.Error as error:
        raise StateError(f"cannot read {index}: {error}.") from error


def _view(index: Path, option: str) -> sqlite3.Connection:
    db = _connect(index, option)
    try:
        db.execute("BEGIN")
        if _is_blank(db, index):  # its first run has only just begun, or was killed then
            db.close()
            db = sqlite3.connect(":memory:")
            db.executescript(SCHEMA)
        db.execute("PRAGMA query_only = ON")
    except BaseException:
        db.close()
        raise
    return db


def require(is_sound: object) -> None:
    """SQLite checks its pages, but not the values in them."""
    if not is_sound:
        raise sqlite3.DatabaseError("it is damaged, and holds impossible values")


class Database:
    """A process's one writing connection to an archive, which all its sources share."""

    _shared: ClassVar[dict[Path, Database]] = {}
    _sharing = threading.Lock()

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._users = 0
        self._lock = threading.Lock()
        with self._reporting_failure():
            self._db = _connect(folder / INDEX, "mode=rwc")
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    @classmethod
    def open(cls, folder: Path) -> Database:
        folder = folder.resolve()
        with cls._sharing:
            database = cls._shared[folder] = cls._shared.get(folder) or cls(folder)
            database._users += 1
        return database

    def close(self) -> None:
        with self._sharing:
            self._users -= 1
            if not self._users:
                del self._shared[self.folder]
                self._db.close()

    @contextmanager
    def transaction(self, synced: bool = True) -> Iterator[sqlite3.Connection]:
        """All or nothing. One that is not `synced` survives a crash, but maybe not a power cut."""
        with self._lock, self._reporting_failure(), self._db:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            # A transaction that began by reading would fail at once on another writer's lock.
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def select(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._reporting_failure():
            return self._db.execute(query, values).fetchall()

    def _prepare(self) -> None:
        index = self.folder / INDEX
        _is_blank(self._db, index)  # so that a stranger's database is refused untouched
        self._db.execute(f"PRAGMA page_size = {PAGE_SIZE}")
        self._db.execute("PRAGMA wal_autocheckpoint = 256")  # pages: a log of 4 MB
        self._start_log()
        with self.transaction() as db:
            if _is_blank(db, index):
                for statement in SCHEMA.split(";"):
                    db.execute(statement)
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {VERSION}")

    def _start_log(self) -> None:
        """Switch to a write-ahead log. SQLite's timeout does not cover two that do so at once."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            # The low byte of a code is its kind. Python's own errors have none.
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            kind = TemporaryOutputError if code in PASSING else OutputError
            raise kind(f"cannot write {self.folder / INDEX}: {error}.") from error


def _connect(index: Path, option: str) -> sqlite3.Connection:
    uri = f"{index.absolute().as_uri()}?{option}"
    db = sqlite3.connect(
        uri, timeout=PATIENCE, isolation_level=None, check_same_thread=False, uri=True
    )
    db.row_factory = sqlite3.Row
    return db


def _is_blank(db: sqlite3.Connection, index: Path) -> bool:
    """Has it no tables yet? Refuse what is not an archive of this version."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise StateError(f"{index} is another program's database, not a musum archive.")
    if version > VERSION:
        raise StateError(
            f"{index} has format version {version}, which is newer than this program's. "
            "Upgrade musum-stream."
        )
    return not tables
