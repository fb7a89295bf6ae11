"""The tables of an archive's index, and the upgrade from one format version to the next."""

import sqlite3
from pathlib import Path

from musum_stream.errors import StateError
from musum_stream.logs import get_logger

log = get_logger(__name__)

APPLICATION_ID = int.from_bytes(b"MUSU")

VERSION_1 = """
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
    since REAL NOT NULL,  -- `since` to `until` is the covered part of the window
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
CREATE TABLE contents (  -- which seconds of each recording are in the windows
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    PRIMARY KEY (name, key, start)
) WITHOUT ROWID;
CREATE TABLE checkpoints (  -- the windows that a run can resume
    name TEXT NOT NULL,
    start REAL NOT NULL,
    file TEXT NOT NULL,
    is_addition INTEGER NOT NULL,  -- it holds only late audio, which came after the window closed
    PRIMARY KEY (name, start)
);
CREATE TABLE leftovers (  -- files of summaries that no window points to
    path TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL,
    name TEXT NOT NULL
);
"""

# Version 2 only adds to version 1.
NEW_SOURCE_COLUMNS = ("kind", "method")  # the kind is live, dated or undated
NEW_TABLES = """
CREATE TABLE {schema}.recordings (
    name TEXT NOT NULL,
    key TEXT NOT NULL,  -- as in `contents`
    file TEXT NOT NULL,
    start REAL,  -- NULL if the file could not be placed in time
    length REAL,  -- the seconds that the file states
    heard REAL NOT NULL DEFAULT 0,
    lost REAL NOT NULL DEFAULT 0,
    error TEXT,
    digest TEXT NOT NULL,  -- of the file's bytes
    fingerprint TEXT,  -- of its audio, or NULL if the file was refused
    blank REAL NOT NULL DEFAULT 0,  -- seconds of digital silence at its end
    channel INTEGER,
    attempt TEXT,  -- a hash of the options with which the file was refused
    levels BLOB,  -- a signed byte for each second: its level in dBFS, or -128 if it was lost
    PRIMARY KEY (name, key)
);
CREATE INDEX {schema}.recordings_by_start ON recordings (name, start);
CREATE INDEX {schema}.recordings_by_digest ON recordings (digest);
CREATE INDEX {schema}.recordings_by_fingerprint ON recordings (fingerprint, file);
CREATE TABLE {schema}.locations (  -- where the segments of each summary came from
    path TEXT PRIMARY KEY,
    segments BLOB NOT NULL  -- zlib-compressed JSON: [Unix time, file, offset, seconds] for each
);
"""
VERSION = 2


def read_version(db: sqlite3.Connection, index: Path) -> int:
    """Return the format version, or 0 if there are no tables yet. Refuse what we cannot read."""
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
    return max(version, 1) if tables else 0


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """Bring the tables up to the current version, within the caller's transaction."""
    if 0 < version < VERSION:
        log.info("Upgrading the archive from format version %d to %d.", version, VERSION)
    if version < 1:
        execute(db, VERSION_1)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    if version < 2:
        for column in NEW_SOURCE_COLUMNS:
            db.execute(f"ALTER TABLE sources ADD COLUMN {column} TEXT")
        execute(db, NEW_TABLES.format(schema="main"))
        db.execute(f"PRAGMA user_version = {VERSION}")


def execute(db: sqlite3.Connection, script: str) -> None:
    # executescript would commit the open transaction.
    for statement in script.split(";"):
        db.execute(statement)
