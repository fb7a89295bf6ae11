"""Deleting one source from an archive.

One transaction deletes all the source's rows and makes orphans of its files. The files go next, and
its name goes last. So a killed removal leaves either the whole source, or only its name and some
orphans. Removing it again deletes those, and so does archiving under that name.

The tables are found by their columns, so those of a later format version are covered too. A row is
the source's if it has its `name`, or the `path` of one of its files.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from musum_stream.archive.database import Database, reading
from musum_stream.archive.names import folder_name
from musum_stream.archive.reader import Archive
from musum_stream.archive.schema import AUDIO_TABLES
from musum_stream.archive.summaries import Summaries
from musum_stream.archive.writer import delete_checkpoints, lock_name
from musum_stream.errors import OutputError
from musum_stream.formats.files import remove_drafts
from musum_stream.units import format_size, plural

FOLDERS = (*AUDIO_TABLES, "checkpoints")  # each has a subfolder for each source
FILE_COLUMNS = {"name", "path", "bytes"}  # a table with all of these lists files of audio


def describe_source(archive: Archive, name: str) -> str:
    """Say in words what `remove_source` would delete. Raise if there is no such source."""
    [source], windows = archive.sources(name), archive.windows(name)
    with reading(archive.folder) as db:
        count, size = db.execute(
            f"SELECT count(*), total(bytes) FROM ({_files(db)})", [name]
        ).fetchone()
    period = ""
    if windows:
        first, last = windows[0]["start"], windows[-1]["end"]
        period = f" from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} ({source.zone})"
    return (
        f"{plural(len(windows), 'window')}{period}, "
        f"{plural(count, 'audio file')} ({format_size(size)}), "
        f"and the entries of {plural(len(archive.recordings(name)), 'recording')}"
    )


def remove_source(archive: Archive, name: str) -> None:
    """Delete all that an archive has of a source. Its format version stays as it is."""
    archive.sources(name)  # raises if there is none
    with closing(Database.open(archive.folder)) as database:
        [(number,)] = database.select("SELECT id FROM sources WHERE name = ?", name)
        label = folder_name(name, number)
        checkpoints = database.folder / "checkpoints" / label
        lock, _ = lock_name(checkpoints, name, "Stop it first.")
        try:
            with database.transaction() as db:
                _delete_rows(db, name)
            Summaries(database, name, label).sweep()
            delete_checkpoints(checkpoints)
            remove_drafts(checkpoints)
            for damaged in checkpoints.glob("*.musum.damaged"):
                damaged.unlink()
            if left := database.select("SELECT path FROM leftovers WHERE name = ?", name):
                raise OutputError(f"cannot delete {archive.folder / left[0][0]}. Run again later.")
            with database.transaction() as db:
                db.execute("DELETE FROM sources WHERE name = ?", (name,))
        finally:
            lock.release()
    for folder in FOLDERS:
        with suppress(OSError):  # it stays if the user has put files there
            os.rmdir(Path(archive.folder, folder, label))


def _delete_rows(db: sqlite3.Connection, name: str) -> None:
    db.execute(f"REPLACE INTO leftovers SELECT path, bytes, ?1 FROM ({_files(db)})", (name,))
    for table, columns in _tables(db).items():
        if "name" in columns:
            db.execute(f"DELETE FROM {table} WHERE name = ?", (name,))
        elif "path" in columns:
            orphans = "SELECT path FROM leftovers WHERE name = ?"
            db.execute(f"DELETE FROM {table} WHERE path IN ({orphans})", (name,))
    query = "UPDATE sources SET bytes = 0, tz = NULL, target_sr = NULL, frame = NULL WHERE name = ?"
    db.execute(query, (name,))


def _files(db: sqlite3.Connection) -> str:
    """Return a query for the `path` and `bytes` of each file of the source that is named ?1."""
    return " UNION ".join(
        f"SELECT path, bytes FROM {table} WHERE name = ?1 AND path IS NOT NULL"
        for table, columns in _tables(db).items()
        if columns >= FILE_COLUMNS
    )


def _tables(db: sqlite3.Connection) -> dict[str, set[str]]:
    """Return the columns of each table but `sources` and `leftovers`, by its quoted name."""
    rows = db.execute(
        "SELECT printf('\"%w\"', each.name), group_concat(columns.name) "
        "FROM sqlite_master AS each, pragma_table_info(each.name) AS columns "
        "WHERE each.type = 'table' AND each.name NOT IN ('sources', 'leftovers') GROUP BY 1"
    )
    return {table: set(columns.split(",")) for table, columns in rows}
