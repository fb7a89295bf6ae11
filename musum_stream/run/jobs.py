"""What the engine asks the writer to do. Jobs are frozen, so they can pass between threads."""

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum

from musum_stream.core.frames import Frames
from musum_stream.core.highlights import best_candidates
from musum_stream.core.intervals import IntervalSet
from musum_stream.core.locations import Placement
from musum_stream.formats.state import State
from musum_stream.summary import Summary


@dataclass(frozen=True)
class Window:
    """A period that gets one summary. A run without --window has one window, with no end."""

    start: float  # all four are Unix times
    end: float
    since: float  # `since` to `until` is the part of the window that has been covered so far
    until: float
    missed: float = 0.0  # seconds of that part in which no audio came

    @classmethod
    def holding(cls, time: float, length: float | None, grid: float = 0.0) -> "Window":
        """Return the empty window that contains `time`. One of the windows starts at `grid`."""
        if length is None:
            return cls(time, math.inf, time, time)
        number = math.floor((time - grid + 1e-6) / length)
        start, end = (round(grid + n * length, 6) for n in (number, number + 1))
        return cls(start, end, time, time)

    def covered(self, time: float, missed: float = 0.0) -> "Window":
        """Return this window with its covered part extended to include `time`."""
        time = min(max(time, self.start), self.end)
        since, until = min(self.since, time), max(self.until, time)
        return Window(self.start, self.end, since, until, max(self.missed + missed, 0))


class Step(IntEnum):
    """A later step includes the work of the earlier ones, so it can replace a queued job."""

    OPEN = 0  # claim the names of a new window
    SKETCH = 1  # make a quick summary, for the online KL of a window that has no other
    CHECKPOINT = 2  # save the state
    SUMMARY = 3  # save the state and a summary
    CLOSE = 4  # save both for the last time, because the window is over
    END = 5  # save both because the run is over; a later run may resume the window


@dataclass(frozen=True)
class Job:
    """One step for one window, with a snapshot of the window's audio so far."""

    step: Step
    number: int  # counts this run's windows, from 0
    window: Window  # consecutive windows with no audio at all are joined into one
    state: State | None = None  # None if no audio has come
    contents: IntervalSet = field(default_factory=IntervalSet)  # the parts of files in the window
    offset: float = 0.0  # seconds into the source at which the window's audio began
    placements: tuple[Placement, ...] = ()  # of the audio that this run has given the window

    @property
    def heard(self) -> float:
        return self.state.snapshot.heard if self.state else 0.0

    @property
    def nbytes(self) -> int:
        return self.state.nbytes if self.state else 0

    def without_audio(self, highlights: int = 0) -> "Job":
        """Return this job with an empty reservoir and only its best highlights, so it is small."""
        if self.state is None:
            return self
        best = tuple(best_candidates(list(self.state.snapshot.highlights or ()), highlights))
        snapshot = replace(
            self.state.snapshot, frames=Frames.blank(0), passages=None, highlights=best
        )
        return replace(self, state=replace(self.state, snapshot=snapshot))


@dataclass(frozen=True)
class Result:
    """A sketch, or a summary as it was stored, on its way back to the engine."""

    step: Step
    number: int  # of the window
    summary: Summary


@dataclass(frozen=True)
class Recovery:
    """Finish the windows that a crashed run left open."""
