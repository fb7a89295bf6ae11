"""A source's recordings as arrays, including those of which format version 1 kept no list."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Floats
from musum_stream.offline.archive_report.spans import overlap
from musum_stream.store.archive.reader import Archive, ArchivedSource, Row

PIECE = 600.0  # seconds. Version 1 shows back-to-back files as one, which is cut up again.
UNKNOWN_LEVEL = 127


@dataclass(frozen=True, eq=False)
class Recordings:
    spans: Floats  # (n, 2) Unix times, at the lengths that the files state
    levels: list[tuple[float, NDArray[np.int8]]]  # a start, and the dBFS of each second from it
    failures: list[Row]  # those that have an error, as `Archive.recordings` gives them


def read_recordings(
    archive: Archive, source: ArchivedSource, extents: Floats
) -> tuple[Recordings, list[Row]]:
    """Return a source's recordings, and its gap events if the recordings do not tell all."""
    spans, levels, failures = [], [], []
    for row, seconds in archive.levels(source.name):
        if row["error"] or row["lost"]:
            failures.append(row)
        if row["start"]:
            start = row["start"].timestamp()
            spans.append((start, start + row["heard"] + row["lost"]))
            if len(seconds):
                levels.append((start, np.fmin(seconds, UNKNOWN_LEVEL).astype(np.int8)))
    listed, windows, heard = np.reshape(spans, (-1, 2)), extents[:, :2], extents[:, 2]
    if source.kind == "dated" and (overlap(listed, windows) >= heard / 2).all():
        return Recordings(listed, levels, failures), []
    gaps = archive.events(source.name, event="gap")
    if source.kind == "dated":
        listed = _with_unlisted(listed, windows, heard, gaps)
    return Recordings(listed, levels, failures), gaps


def _with_unlisted(listed: Floats, windows: Floats, heard: Floats, gaps: list[Row]) -> Floats:
    """Add the recordings that lie between the gaps of a version 1 archive.

    `windows` has the span that each window accounts for. A file that came late left no gaps, so it
    is not found here. Its window still includes it, and so nothing counts as lost.
    """
    pauses = gap_spans([gap for gap in gaps if gap.get("kind") == "unrecorded"])
    starts = np.unique(np.append(pauses[:, 1], windows[0, 0]))
    ends = np.unique(np.append(pauses[:, 0], windows[-1, 1]))
    spans = np.c_[starts, ends.take(np.searchsorted(ends, starts, "right"), mode="clip")]
    # Where one end is unknown, a span runs on over time that was not recorded.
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


def spans_of(recordings: list[Row]) -> Floats:
    """Return the spans of the recordings that have a time. One of unknown length gets a moment."""
    placed = [row for row in recordings if row["start"]]
    starts = np.array([row["start"].timestamp() for row in placed])
    return np.c_[starts, starts + [row["heard"] + row["lost"] or 0.01 for row in placed]]


def gap_spans(gaps: list[Row]) -> Floats:
    """Return the spans of gap events, whose times are their ends."""
    ends = np.array([gap["time"].timestamp() for gap in gaps])
    return np.c_[ends - [gap.get("seconds") or 0 for gap in gaps], ends]
