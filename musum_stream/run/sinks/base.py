"""A sink is where a run's results go: either plain files or an archive.

Each `save` method writes at once, or raises. The writer keeps what failed and calls the method
again later, so a sink needs no queue and no retries of its own. A call that blocks is left to
finish on its thread, so a state, a summary with another name and an event may be saved at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from musum_stream.core.intervals import IntervalSet
from musum_stream.events import Event, Fault, SummaryEvent
from musum_stream.formats.tags import StoredSummary
from musum_stream.run.catalog.base import Catalog
from musum_stream.run.jobs import Job, Window
from musum_stream.run.plan import Plan
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary


class WindowOutput(Protocol):
    """Where one window's state and summary go.

    The names identify writes in messages. A failed write is replaced by a newer one of the same
    name, so that an old result can never overwrite a new one.
    """

    @property
    def state_name(self) -> str | None:
        """None if no state is kept."""

    @property
    def summary_name(self) -> str: ...

    @property
    def path(self) -> str | None:
        """The summary's path, if that is known before it is written."""

    def save_state(self, job: Job) -> None:
        """Save the state of a job whose step is CHECKPOINT or later."""

    def save_summary(self, job: Job, summary: Summary | None) -> SummaryEvent | None:
        """Save the result of a job whose step is SUMMARY or later.

        The job's reservoir is empty by now. There is no summary if the window was silent, or if
        making one failed.
        """


@dataclass(frozen=True)
class Beginning:
    """What a run starts from."""

    output: WindowOutput
    window: Window  # the proposed one, or one that an earlier run left open
    summarizer: Summarizer | None = None  # holds that window's audio so far
    contents: IntervalSet = field(default_factory=IntervalSet)  # the parts of files in it
    catalog: Catalog | None = None  # says which parts of files to leave out
    faults: Sequence[Fault] = ()  # those in progress when the last run ended
    follows_crash: bool = False  # the last run ended without saving what it had heard
    skipped: float = 0.0  # seconds from the last run's end to `window`, if that is a new one
    summary: StoredSummary | None = None  # the last that an earlier run wrote of that audio


class Sink(Protocol):
    plan: Plan  # the run's, with any defaults that only the sink knows
    # It puts all of a source's windows on one timeline, which later runs continue. So every window
    # has a time, their models add up, and the time between two runs is a gap.
    keeps_timeline: bool
    keeps_silent_windows: bool  # so a window with too little sound for a summary is no failure
    keeps_each_summary: bool  # a window's summary follows its earlier ones, and replaces none

    def begin(self, window: Window) -> Beginning:
        """Claim the outputs before any audio is read, and raise if they cannot be written."""

    def open(self, window: Window) -> WindowOutput:
        """Return the output for each window after the first."""

    def unfinished(self) -> Iterator[tuple[WindowOutput, Job]]:
        """Yield a CLOSE job for each other window that a crashed run left open."""

    def save_event(self, event: Event) -> None:
        """Save a gap, an alert or a title."""

    def release(self) -> None:
        """Release all locks."""
