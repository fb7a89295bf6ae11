"""What format version 1 left unsaid, and how it identified recordings."""

import os
import sqlite3
from contextlib import suppress

from musum_stream.core.intervals import key_of
from musum_stream.sources.base import Part


def recording_key(part: Part) -> str | None:
    """Return the key of a dated file's audio, which was made from its time alone."""
    return None if part.time is None else key_of(part.time_in_zone or part.time)


def file_key(part: Part) -> str | None:
    """Return the key which says that a dated file of this size was read to its end."""
    with suppress(OSError):
        if part.time is not None:
            return key_of(part.time_in_zone or part.time, os.path.getsize(part.path))
    return None


def kind_of(db: sqlite3.Connection, name: str) -> str | None:
    """Work out whether a source was live, dated or undated, from the rows that it left."""

    def first(query: str, *values: object) -> sqlite3.Row | None:
        return db.execute(f"{query} LIMIT 1", (name, *values)).fetchone()

    if not (window := first("SELECT since FROM windows WHERE name = ? ORDER BY start")):
        return None
    if not first("SELECT 1 FROM contents WHERE name = ?"):
        return "live"
    # A dated file's key was made from its time, and the first window is covered from that time.
    has_time_key = first("SELECT 1 FROM contents WHERE name = ? AND key = ?", key_of(window[0]))
    has_pause = first(
        "SELECT 1 FROM events WHERE name = ? AND event = 'gap' AND what = 'nothing was recorded'"
    )
    return "dated" if has_time_key or has_pause else "undated"
