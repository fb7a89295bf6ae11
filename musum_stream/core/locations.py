"""From times in a summarizer's stream back to files, and to the clock."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

ROUNDING = 1e-6  # seconds


class Location(NamedTuple):
    """Where one span of a summary came from, in seconds from the start of its file."""

    file: str | None  # None if that is not known
    start: float
    end: float


class Placement(NamedTuple):
    """From `at` seconds into a summarizer's stream, the audio comes from here."""

    at: float
    time: float | None  # Unix time
    file: str | None = None
    offset: float = 0.0  # seconds into the file
    key: str = ""  # of the recording


class Segment(NamedTuple):
    """An unbroken part of a summary, from a single file."""

    time: float | None  # Unix time
    file: str | None
    offset: float
    seconds: float

    @property
    def location(self) -> Location:
        return Location(self.file, self.offset, self.offset + self.seconds)


def segments_of(
    spans: Iterable[tuple[float, float]], placements: Sequence[Placement]
) -> list[Segment]:
    """Trace spans back to where they came from. One that runs on into the next file is split.

    >>> files = [Placement(0, 100, "a.wav", 0), Placement(10, 500, "b.wav", 0)]
    >>> [tuple(segment) for segment in segments_of([(8, 11)], files)]
    [(108, 'a.wav', 8, 2), (500, 'b.wav', 0, 1)]
    """
    placements = [Placement(0, None), *placements]  # for audio that a resumed state brought
    edges = [placement.at for placement in placements[1:]]
    segments = []
    for start, end in spans:
        first, last = bisect_right(edges, start + ROUNDING), bisect_right(edges, end - ROUNDING)
        for number, (left, right) in enumerate(pairwise([start, *edges[first:last], end]), first):
            at, time, file, offset, _ = placements[number]
            into = max(left - at, 0)
            if right > left:
                clock = None if time is None else time + into
                segments.append(Segment(clock, file, offset + into, right - left))
    return segments


def locations_of(segments: Sequence[Segment]) -> tuple[Location, ...]:
    """Return the locations of all the segments, or none if no segment is from a file."""
    return tuple(each.location for each in segments) if any(each.file for each in segments) else ()
