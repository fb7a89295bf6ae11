"""Reading archives of format version 1, which release 0.2.0 wrote.

That format has no table of recordings, no record of where a summary's audio came from, and no kind
or method for a source. The functions here work those out from what it does have. Its windows stay
as they are when the archive is upgraded, so the functions are needed for upgraded archives too.
"""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from musum_stream.archive.spans import gap_spans, overlap
from musum_stream.core.arrays import Flags, Floats
from musum_stream.core.intervals import key_of
from musum_stream.core.locations import Segment
from musum_stream.core.statistics import Statistics
from musum_stream.formats.tags import Tags
from musum_stream.methods.table import DEFAULT_METHOD, METHODS
from musum_stream.sources.base import Part

PIECE = 600.0  # seconds. Files with no pause between them look like one, so it is cut into these.


def time_of(part: Part) -> float | None:
    """Return the time that a file was given. An offset in its name was not read."""
    return part.time_in_zone or part.time


def recording_key(part: Part) -> str | None:
    """Return the key of a dated file's audio, which was made from its time alone."""
    return None if part.time is None else key_of(time_of(part))


def file_key(part: Part) -> str | None:
    """Return the key which says that a dated file of this size was read to its end."""
    with suppress(OSError):
        if part.time is not None:
            return key_of(time_of(part), os.path.getsize(part.path))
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


def method_of(newest: Tags | None) -> str:
    """Return a source's method, given its newest summary.

    Today's default, excerpts, would start to store speech that can be understood.
    """
    return newest.method if newest and newest.method in METHODS else DEFAULT_METHOD


def segments_of(summary: Tags, start: float) -> list[Segment]:
    """Return the times of a summary's pieces from its tags, given its window's start."""
    spans = [Segment(start + begin, None, 0, end - begin) for begin, end in summary.spans]
    return spans or [Segment(None, None, 0, summary.duration)]


def placements(checkpoint: Statistics, until: float) -> list[tuple[float, float]]:
    """Return when a checkpoint's audio began, given the Unix time at which it ends."""
    return [(0, until - checkpoint.heard - checkpoint.missed)]


def ended_unnoticed(later_windows: Iterable[dict[str, Any]], dead_level: float) -> bool:
    """Say whether dead air ended between two runs, for which no alert was stored."""
    return any(row["level"] and row["level"] > dead_level for row in later_windows)


def drop_lowest_band(means: Floats, covariances: Floats, is_current: Flags) -> bool:
    """Zero the lowest band of all models if their formats are mixed, and say whether they are.

    In version 1, that band also held the recorder's DC offset.
    """
    if is_mixed := len(set(is_current)) > 1:
        means[:, 0] = covariances[:, 0] = covariances[:, :, 0] = 0
    return is_mixed


def with_unlisted(
    listed: Floats, windows: Floats, heard: Floats, gaps: list[dict[str, Any]]
) -> Floats:
    """Return the spans of the `listed` recordings, and of those that version 1 did not list.

    It did store the pauses between files. If one pause ends at 01:00 and the next begins at 01:10,
    there was a recording from 01:00 to 01:10. `windows` has the time that each window covers. A
    late file left no pauses and is not found, but its window counts it, so it is not taken as lost.
    """
    pauses = gap_spans([gap for gap in gaps if gap.get("kind") == "unrecorded"])
    starts = np.unique(np.append(pauses[:, 1], windows[0, 0]))
    ends = np.unique(np.append(pauses[:, 0], windows[-1, 1]))
    spans = np.c_[starts, ends.take(np.searchsorted(ends, starts, "right"), mode="clip")]
    # If a pause was not stored, a span is longer than the audio in its windows. Drop such spans.
    damage = overlap(gap_spans([gap for gap in gaps if gap.get("kind") == "lost"]), windows)
    totals = np.append(0, np.cumsum(heard + damage))
    first = np.searchsorted(windows[:, 1], spans[:, 0], "right")
    most = totals[np.searchsorted(windows[:, 0], spans[:, 1])] - totals[first]
    lengths = np.diff(spans).ravel()
    is_whole = (
        (lengths > 0) & (lengths <= most + 1) & (spans[:, 1] <= np.append(starts[1:], np.inf))
    )
    pieces = [
        (time, end if end - time < 2 * PIECE else time + PIECE)
        for start, end in spans[is_whole].tolist()
        for time in start + PIECE * np.arange(max((end - start) // PIECE, 1))
    ]
    unlisted = np.reshape(pieces, (-1, 2))
    spans = np.concatenate(
        [listed, unlisted[overlap(listed, unlisted) < np.diff(unlisted)[:, 0] / 2]]
    )
    return spans[np.unique(spans[:, 0], return_index=True)[1]]
