"""What a run has reported so far, in fixed memory: for the terminal, the page and the metrics."""

from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from musum_stream.alerts.kinds import is_end, kind_of
from musum_stream.core.arrays import Floats
from musum_stream.errors import MusumError
from musum_stream.events import (
    AlertEvent,
    ErrorEvent,
    Event,
    Fault,
    GapEvent,
    StatusEvent,
    SummaryEvent,
    TitleEvent,
)
from musum_stream.run.plan import Plan

POINTS = 720
# Seconds between points: twelve minutes in detail, two hours, and a day.
STEPS = {"short": 1, "medium": 10, "long": 120}
# Each kind of event has a log of its own, so that a common kind never pushes out a rare one.
ALERTS_KEPT = 200
OTHERS_KEPT = 20


@dataclass(frozen=True)
class Written:
    """A summary on disk. Its audio is not kept here: for fifty stations that is 130 MB."""

    path: str | None
    time: datetime
    heard: float
    period: tuple[float, float] | None  # as in SummaryEvent


@dataclass(frozen=True)
class Ending:
    time: datetime
    cause: str | None  # of a failure


class RunStats:
    """One thread records events, and any thread may read the results."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # of events by name, and of alerts by kind
        self.missed = 0.0  # seconds, in gaps of known length
        self.status: StatusEvent | None = None
        self.last_audio: datetime | None = None  # or the first status, if none has come
        # The faults in progress, by kind. It is replaced whole, because other threads read it.
        self.faults: dict[str, Fault] = {}
        self.error: ErrorEvent | None = None
        self.title: str | None = None
        self.last_full: Written | None = None  # the summary of the last window that closed
        self.ending: Ending | None = None
        self._watched_until = datetime.now(UTC)
        # Copy a log before iterating over it, because the recording thread may append to it.
        self.alerts: deque[AlertEvent] = deque(maxlen=ALERTS_KEPT)
        self.written: deque[Written] = deque(maxlen=OTHERS_KEPT)
        self._others: dict[str, deque[Event]] = {}
        self._series = {span: np.full((POINTS, 4), np.nan) for span in STEPS}

    def record(self, event: Event) -> None:
        if isinstance(event, GapEvent) and event.kind == "unrecorded":
            return  # a recorder's own pauses are no fault
        self.counts[event.kind if isinstance(event, AlertEvent) else event.event] += 1
        match event:
            case StatusEvent():
                self._record_status(event)
            case SummaryEvent(summary, path):
                written = Written(path, event.time, summary.heard, event.period)
                self.written.append(written)
                # A window that a crashed run left open may be finished after a newer one.
                latest = self.last_full and self.last_full.period
                if path and event.period and event.period >= (latest or event.period):
                    self.last_full = written
            case AlertEvent():
                self._record_alert(event)
            case GapEvent(seconds):
                self.missed += seconds or 0
            case ErrorEvent():
                self.error = event
            case TitleEvent(title):
                self.title = title
        if not isinstance(event, AlertEvent | StatusEvent | SummaryEvent):
            self._others.setdefault(event.event, deque(maxlen=OTHERS_KEPT)).append(event)

    def end(self, cause: str | None = None) -> None:
        self.ending = Ending(datetime.now(UTC), cause)

    def resume(self) -> None:
        """Go on with a source that has been opened afresh."""
        if self.ending:
            self.error = None  # whatever stopped it has been put right
        self.ending = self.status = self.title = None

    def forget_error(self) -> None:
        self.error = None

    def interrupted_faults(self) -> list[Fault]:
        """Return the faults in progress, for a new session. The time between was not watched."""
        away = (datetime.now(UTC) - self._watched_until).total_seconds()
        return [each.after_break(away) for each in self.faults.values()]

    def load_history(self, plan: Plan) -> None:
        """Begin with what earlier runs left in an archive. It is history, so it is not counted."""
        if plan.archive is None or plan.name is None:
            return
        from musum_stream.archive.faults import recent_alerts
        from musum_stream.archive.reader import Archive

        with suppress(MusumError):  # there is none yet, or the run itself will say what is wrong
            archive = Archive(plan.archive)
            self.alerts.extend(recent_alerts(archive, plan.name))
            if last := archive.latest(plan.name):
                period = last["start"].timestamp(), last["end"].timestamp()
                self.last_full = Written(last["path"], last["end"], last["heard"], period)

    @property
    def others(self) -> list[Event]:
        """The latest gaps, errors, titles and the like."""
        return [event for log in list(self._others.values()) for event in list(log)]

    def series(self, span: str, points: int = POINTS) -> Floats:
        """Return rows of Unix time, level, online KL and drift, up to the latest status."""
        rows = self._series[span].copy()
        end = self.status.time.timestamp() if self.status else 0
        rows = rows[(end - points * STEPS[span] < rows[:, 0]) & (rows[:, 0] <= end)]
        return rows[rows[:, 0].argsort()]

    def _record_alert(self, alert: AlertEvent) -> None:
        self.alerts.append(alert)
        self._watched_until, kind = alert.time, kind_of(alert)
        if is_end(alert):
            self.faults = {name: each for name, each in self.faults.items() if name != kind.name}
        elif kind.is_fault:
            self.faults = self.faults | {kind.name: alert.to_fault(is_announced=True)}

    def _record_status(self, status: StatusEvent) -> None:
        # Audio that comes as a connection fails is only what the decoder was holding.
        if self.status is None or not (status.trouble or status.heard in (self.status.heard, 0)):
            self.last_audio = status.time
        self.status, self._watched_until = status, status.time
        self.faults = {fault.kind: fault for fault in status.faults}
        now = status.time.timestamp()
        row = np.array([now, status.level, status.kl, status.drift], float)
        for span, step in STEPS.items():
            self._series[span][int(now // step) % POINTS] = row
