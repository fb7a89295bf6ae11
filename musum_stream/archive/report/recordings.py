"""A source's recordings as arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from musum_stream.archive import version1
from musum_stream.archive.reader import Archive, ArchivedSource, Row
from musum_stream.archive.spans import overlap
from musum_stream.core.arrays import Floats

UNKNOWN_LEVEL = 127


@dataclass(frozen=True, eq=False)
class RecordingArrays:
    spans: Floats  # (n, 2) Unix times, at the lengths that the files state
    levels: list[tuple[float, NDArray[np.int8]]]  # each one's start, and its dBFS for each second
    failures: list[Row]  # those that have an error, as `Archive.recordings` gives them


def read_recordings(
    archive: Archive, source: ArchivedSource, extents: Floats
) -> tuple[RecordingArrays, list[Row]]:
    """Return a source's recordings, and its gap events.

    A dated source has a gap for each pause, which makes them slow to read. So they are read only if
    some audio is not in the table of recordings, as in an archive of format 1.
    """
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
        return RecordingArrays(listed, levels, failures), []
    gaps = archive.events(source.name, event="gap")
    if source.kind == "dated":
        listed = version1.with_unlisted(listed, windows, heard, gaps)
    return RecordingArrays(listed, levels, failures), gaps


def spans_of(recordings: list[Row]) -> Floats:
    """Return the spans of the recordings that have a time. An unknown length counts as 10 ms."""
    placed = [row for row in recordings if row["start"]]
    starts = np.array([row["start"].timestamp() for row in placed])
    return np.c_[starts, starts + [row["heard"] + row["lost"] or 0.01 for row in placed]]
