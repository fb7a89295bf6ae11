"""Where a run's results go: what the keeper of files and the keeper of an archive both do."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from musum_stream.core.intervals import IntervalSet
from musum_stream.events import Event
from musum_stream.run.jobs import Job, Window
from musum_stream.run.sinks.delivery import PendingWrite
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary


@dataclass(frozen=True)
class Beginning:
    """What a run starts from."""

    window: Window  # the one that was proposed, or one that an earlier run left open
    summarizer: Summarizer | None = None  # with what that window has heard
    contents: IntervalSet = field(default_factory=IntervalSet)  # likewise
    held: IntervalSet = field(default_factory=IntervalSet)  # all that is not to be heard again


class Sink(Protocol):
    """It knows windows by the jobs' numbers."""

    def begin(self, window: Window) -> Beginning:
        """Claim the place, and raise whatever can be known to fail, before any listening."""

    def unfinished(self) -> Iterator[Job]:
        """Yield a last job for each other window that a crash left, with numbers under 0."""

    def state(self, job: Job) -> PendingWrite | None:
        """Keep a job's state. It is called for every step but SKETCH, before a summary is made."""

    def summary(self, job: Job, summary: Summary | None) -> PendingWrite | None:
        """Keep what was made of a job of the step SUMMARY or later, which may be nothing."""

    def event(self, event: Event) -> PendingWrite | None:
        """Keep a gap, an alert or a title."""

    def path(self, job: Job) -> str | None:
        """Say where a job's summary would go."""

    def release(self) -> None: ...
