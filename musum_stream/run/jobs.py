"""What an engine asks to have done. Jobs are frozen, so any thread can do them."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

from musum_stream.core.intervals import IntervalSet
from musum_stream.store.state import State


@dataclass(frozen=True)
class Window:
    """A stretch of time that gets a summary. A run without --window is one, with no end."""

    start: float  # Unix times
    end: float
    since: float  # the part of it that listening has covered
    until: float
    missed: float = 0.0  # seconds of that part in which no audio came

    @classmethod
    def holding(cls, time: float, length: float | None, grid: float = 0.0) -> "Window":
        """Return an empty window, of those that follow each other before and after `grid`."""
        if length is None:
            return cls(time, math.inf, time, time)
        number = math.floor((time - grid + 1e-6) / length)
        start, end = (round(grid + n * length, 6) for n in (number, number + 1))
        return cls(start, end, time, time)

    def covered(self, time: float, missed: float = 0.0) -> "Window":
        """Return this window with its coverage stretched to a time."""
        time = min(max(time, self.start), self.end)
        since, until = min(self.since, time), max(self.until, time)
        return Window(self.start, self.end, since, until, max(self.missed + missed, 0))


class Step(IntEnum):
    """Each step stands in for those before it, so of two that wait only the later is done."""

    OPEN = 0  # a window begins
    SKETCH = 1  # make a quick summary, for the online KL alone
    CHECKPOINT = 2  # keep the state
    SUMMARY = 3  # and a summary
    CLOSE = 4  # for the last time: the window is over
    END = 5  # or the run is, and a later one may go on within the window


@dataclass(frozen=True)
class Job:
    step: Step
    number: int  # the window's, counted in this run
    window: Window  # one that was missed whole may span several
    state: State | None = None  # none if no audio has come
    contents: IntervalSet = field(
        default_factory=IntervalSet
    )  # as its state has them, if it has one
    offset: float = 0.0  # seconds into the source at which its audio began
