"""Connections to an archive's index, which is an SQLite database."""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar, TypeVar

from musum_stream.archive import schema
from musum_stream.errors import OutputError, StateError
from musum_stream.formats.files import TemporaryOutputError, make_folder, sqlite_uri

INDEX = "archive.sqlite"
BUSY_TIMEOUT = 30.0  # seconds to wait for another process's transaction
TEMPORARY_ERRORS = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR
PAGE_SIZE = 16384  # holds five windows' rows of 3 kB, where the usual 4 kB would hold only one
# The events that are stored, each with the field that goes into the column `what`.
EVENTS = {"gap": "reason", "alert": "kind", "title": "title"}
DAMAGED = "it is damaged, and holds impossible values"

T = TypeVar("T")


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """Yield a consistent snapshot of the index. It never blocks a writer."""
    index = folder / INDEX
    if not os.path.isfile(index):
        raise StateError(f"{folder} is not an archive: it has no {INDEX}.")
    log = Path(f"{index}-wal")
    try:
        try:
            db = _snapshot(index, _reading_mode(index, log))
        except sqlite3.OperationalError:
            # On a full disk, SQLite cannot create the -shm file that goes with the write-ahead
            # log. If the log is empty, the index can be read without either.
            if log.exists() and log.stat().st_size:
                raise
            db = _snapshot(index, "immutable=1")
        with closing(db):
            yield db
    except sqlite3.Error as error:
        raise StateError(f"cannot read {index}: {error}.") from error


def _reading_mode(index: Path, log: Path) -> str:
    """Return how to open the index for reading.

    SQLite creates -wal and -shm files beside it. If they belonged to another user, the archive's
    owner could no longer write to it, so other users must not create them.
    """
    is_owner = sys.platform == "win32" or os.geteuid() in (0, index.stat().st_uid)
    if is_owner and os.access(index, os.W_OK):
        return "mode=rw"  # unlike ro, this removes those files on closing
    return "mode=ro" if log.exists() else "immutable=1"


def _snapshot(index: Path, option: str) -> sqlite3.Connection:
    db = _connect(index, option)
    try:
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("BEGIN")
        version = schema.read_version(db, index)
        if version == 0:  # the first run has not made the tables yet, so show empty ones
            db.close()
            db = _connect(index, "mode=memory")
            schema.upgrade(db, version)
        elif version < schema.VERSION:
            schema.show_as_current(db, version)
        db.execute("PRAGMA query_only = ON")
    except BaseException:
        db.close()
        raise
    return db


def require(is_valid: object) -> None:
    """Raise if a stored value is impossible. SQLite checks its pages, but not what they hold."""
    if not is_valid:
        raise sqlite3.DatabaseError(DAMAGED)


def as_text(value: T) -> T | str:
    """Make a string storable: a file's name can hold bytes that are not UTF-8."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


class Database:
    """A process's one writing connection to an archive, which all its sources share."""

    _shared: ClassVar[dict[Path, Database]] = {}
    _sharing = threading.Lock()

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._users = 0
        self._lock = threading.RLock()
        self._stat: os.stat_result | None = None
        self.generation = 0  # goes up whenever a deleted archive is replaced by a new one
        self._connect()

    @classmethod
    def open(cls, folder: Path) -> Database:
        folder = folder.resolve()
        with cls._sharing:
            database = cls._shared[folder] = cls._shared.get(folder) or cls(folder)
            database._users += 1
        return database

    def close(self) -> None:
        with self._sharing, self._lock:
            self._users -= 1
            if not self._users:
                del self._shared[self.folder]
                self._db.close()

    def is_gone(self) -> bool:
        """Return whether the index has been moved or deleted since it was opened."""
        try:
            return not self._stat or not os.path.samestat(os.stat(self.folder / INDEX), self._stat)
        except (FileNotFoundError, NotADirectoryError):
            return True

    def replace_if_gone(self) -> None:
        with self._lock:
            if self.is_gone():
                self._db.close()
                self._stat = None  # the new index might reuse the old one's inode
                make_folder(self.folder)
                self._connect()
                self.generation += 1

    @contextmanager
    def transaction(self, synced: bool = True) -> Iterator[sqlite3.Connection]:
        """Yield a transaction. If not `synced`, it survives a crash but maybe not a power cut."""
        with self._lock, self._reporting_failure(), self._db:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            # A transaction that began by reading would fail at once on another writer's lock.
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def upgrade(self, db: sqlite3.Connection) -> None:
        """Bring the format up to date, within a transaction."""
        schema.upgrade(db, schema.read_version(db, self.folder / INDEX))

    def select(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock, self._reporting_failure():
            return self._db.execute(query, values).fetchall()

    def _connect(self) -> None:
        with self._reporting_failure():
            self._db = _connect(self.folder / INDEX, "mode=rwc")
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise
        self._stat = os.stat(self.folder / INDEX)

    def _prepare(self) -> None:
        index = self.folder / INDEX
        schema.read_version(self._db, index)  # refuse a foreign database before changing it
        self._db.execute(f"PRAGMA page_size = {PAGE_SIZE}")
        self._db.execute("PRAGMA wal_autocheckpoint = 32")  # pages: a log of 0.5 MB
        self._start_log()
        with self.transaction() as db:
            # An older archive is upgraded only once a run has been accepted, by `upgrade`.
            if not schema.read_version(db, index):
                schema.upgrade(db, 0)

    def _start_log(self) -> None:
        """Switch to a write-ahead log. If two processes do so at once, SQLite does not wait."""
        deadline = time.monotonic() + BUSY_TIMEOUT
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
            kind = TemporaryOutputError if code in TEMPORARY_ERRORS else OutputError
            raise kind(f"cannot write {self.folder / INDEX}: {error}.") from error


def _connect(index: Path, option: str) -> sqlite3.Connection:
    uri = sqlite_uri(index.absolute(), option)
    db = sqlite3.connect(
        uri, timeout=BUSY_TIMEOUT, isolation_level=None, check_same_thread=False, uri=True
    )
    db.row_factory = sqlite3.Row
    return db
