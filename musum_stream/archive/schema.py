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
    bytes INTEGER NOT NULL DEFAULT 0  -- of its summaries and highlights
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

VERSION_2 = """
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

VERSION_3 = """
CREATE TABLE {schema}.highlights (
    name TEXT NOT NULL,
    start REAL NOT NULL,  -- of its window
    time REAL NOT NULL,
    length REAL NOT NULL,
    score REAL NOT NULL,
    low_hz REAL NOT NULL,
    high_hz REAL NOT NULL,
    descriptor BLOB NOT NULL,  -- little-endian 16-bit floats, which are near for sounds of one kind
    key TEXT,  -- of its recording. This and the next two are NULL for a live source.
    file TEXT,
    offset REAL,
    path TEXT,  -- of the file that holds all the window's highlights
    position REAL,  -- in that file
    bytes INTEGER NOT NULL  -- of that whole file
);
CREATE INDEX {schema}.highlights_by_window ON highlights (name, start, time);
"""

# Each later version only adds: some columns of `sources`, and some tables.
ADDITIONS = {
    2: ({"kind": "TEXT", "method": "TEXT"}, VERSION_2),  # the kind is live, dated or undated
    3: ({"highlights": "INTEGER"}, VERSION_3),  # how many each window keeps
}
VERSION = max(ADDITIONS)
# Each folder of audio, and the table that has the `name`, `start`, `path` and `bytes` of its files.
AUDIO_TABLES = {"summaries": "windows", "highlights": "highlights"}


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
    for number, (columns, tables) in ADDITIONS.items():
        if version < number:
            for column, kind in columns.items():
                db.execute(f"ALTER TABLE sources ADD COLUMN {column} {kind}")
            execute(db, tables.format(schema="main"))
            db.execute(f"PRAGMA user_version = {number}")


def show_as_current(db: sqlite3.Connection, version: int) -> None:
    """Make an older index look current to this connection, without changing the file."""
    nulls = ""
    for number, (columns, tables) in ADDITIONS.items():
        if version < number:
            nulls += "".join(f", NULL AS {column}" for column in columns)
            execute(db, tables.format(schema="temp"))
    db.execute(f"CREATE TEMP VIEW sources AS SELECT *{nulls} FROM main.sources")


def execute(db: sqlite3.Connection, script: str) -> None:
    # executescript would commit the open transaction.
    for statement in script.split(";"):
        db.execute(statement)
