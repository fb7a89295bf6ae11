"""The table of highlights. A window's highlights lie end to end in one file."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from musum_stream.archive.database import as_text, require
from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.highlights import DESCRIPTOR_SIZE
from musum_stream.core.locations import Segment

DESCRIPTOR_TYPE = np.dtype("<f2")


class ArchivedHighlight(NamedTuple):
    """A piece of audio that begins just before a sound that stands out."""

    name: str
    start: float  # of its window
    time: float
    length: float
    score: float
    low_hz: float
    high_hz: float
    descriptor: bytes
    key: str | None = None  # this and the next two say which recording it is from, and where
    file: str | None = None
    offset: float | None = None
    path: str | None = None  # of the stored audio, from the archive's folder
    position: float | None = None  # in that audio

    @property
    def segment(self) -> Segment:
        return Segment(self.time, self.file, self.offset or 0.0, self.length)

    def cut(self, y: Audio, sr: int) -> Audio:
        """Return this highlight's part of its window's stored audio."""
        return y[round((self.position or 0) * sr) :][: round(self.length * sr)]

    def overlaps(self, start: float, end: float) -> bool:
        return self.time < end and start < self.time + self.length


def descriptors_of(highlights: Sequence[ArchivedHighlight]) -> Floats:
    data = b"".join(each.descriptor for each in highlights)
    return np.frombuffer(data, DESCRIPTOR_TYPE).reshape(-1, DESCRIPTOR_SIZE).astype(np.float32)


def read_highlights(
    db: sqlite3.Connection, name: str, after: float, before: float
) -> Iterator[ArchivedHighlight]:
    """Yield those of the windows that start between two times, oldest first.

    Each has the path at which its recording was last found.
    """
    columns = [f"highlights.{column}" for column in ArchivedHighlight._fields]
    columns[columns.index("highlights.file")] = "coalesce(recordings.file, highlights.file)"
    query = (
        f"SELECT {', '.join(columns)} FROM highlights LEFT JOIN recordings USING (name, key) "
        "WHERE name = ? AND highlights.start > ? AND highlights.start < ? "
        "ORDER BY highlights.start, time"
    )
    for highlight in map(ArchivedHighlight._make, db.execute(query, (name, after, before))):
        require(_is_possible(highlight))
        yield highlight


def put_highlights(
    db: sqlite3.Connection,
    name: str,
    start: float,
    highlights: Sequence[ArchivedHighlight],
    path: str | None,
    size: int,
) -> None:
    """Replace a window's rows. Those that have a `position` are in the file at `path`."""
    db.execute("DELETE FROM highlights WHERE name = ? AND start = ?", (name, start))
    columns = [*ArchivedHighlight._fields, "bytes"]
    query = f"INSERT INTO highlights ({', '.join(columns)}) VALUES (?{', ?' * (len(columns) - 1)})"
    for each in highlights:
        stored, file_size = (None, 0) if each.position is None else (path, size)
        db.execute(query, (*each._replace(file=as_text(each.file), path=stored), file_size))


def _is_possible(row: ArchivedHighlight) -> bool:
    numbers = row.start, row.time, row.length, row.score, row.low_hz, row.high_hz
    return (
        all(
            isinstance(each, float) and abs(each) < 1e10
            for each in (*numbers, row.offset or 0.0, row.position or 0.0)
        )
        and isinstance(row.file, str | None)
        and isinstance(row.descriptor, bytes)
        and len(row.descriptor) == DESCRIPTOR_SIZE * DESCRIPTOR_TYPE.itemsize
    )
