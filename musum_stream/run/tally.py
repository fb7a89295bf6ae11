"""What a run has reported so far, in fixed memory: for the terminal, the page and the metrics."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.run.events import (
    AlertEvent,
    ErrorEvent,
    Event,
    GapEvent,
    StatusEvent,
    SummaryEvent,
    TitleEvent,
)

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
    kl: float | None


class Tally:
    """One thread records, and any may read."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # of events by name, and of alerts by kind
        self.missed = 0.0  # seconds, in gaps of known length
        self.status: StatusEvent | None = None
        self.last_audio: datetime | None = None  # or the first status, if none has come
        self.spell: AlertEvent | None = None  # of dead air, while it lasts
        self.change: AlertEvent | None = None
        self.error: ErrorEvent | None = None
        self.title: str | None = None
        self.last_full: Written | None = None  # the summary of the last window that closed
        self._alerts: deque[AlertEvent] = deque(maxlen=ALERTS_KEPT)
        self._written: deque[Written] = deque(maxlen=OTHERS_KEPT)
        self._others: dict[str, deque[Event]] = {}
        self._series = {span: np.full((POINTS, 4), np.nan) for span in STEPS}

    def record(self, event: Event) -> None:
        self.counts[event.kind if isinstance(event, AlertEvent) else event.event] += 1
        match event:
            case StatusEvent():
                self._record_status(event)
            case SummaryEvent(summary, path):
                self._written.append(Written(path, event.time, summary.heard, summary.kl))
                if getattr(event, "final", True):
                    self.last_full = self._written[-1]
            case AlertEvent("change"):
                self.change = event
            case AlertEvent(kind):
                self.spell = event if kind == "dead_air" else None
            case GapEvent(seconds):
                self.missed += seconds or 0
            case ErrorEvent():
                self.error = event
            case TitleEvent(title):
                self.title = title
        if isinstance(event, AlertEvent):
            self._alerts.append(event)
        elif not isinstance(event, StatusEvent | SummaryEvent):
            self._others.setdefault(event.event, deque(maxlen=OTHERS_KEPT)).append(event)

    def recall(self, alerts: Iterable[AlertEvent], last_full: Written | None) -> None:
        """Begin with what earlier runs left. It is history, so it counts for nothing."""
        self._alerts.extend(alerts)
        self.last_full = last_full

    @property
    def alerts(self) -> list[AlertEvent]:
        return list(self._alerts)

    @property
    def written(self) -> list[Written]:
        return list(self._written)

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

    def _record_status(self, status: StatusEvent) -> None:
        if self.status is None or status.heard not in (self.status.heard, 0):
            self.last_audio = status.time
        self.status = status
        now = status.time.timestamp()
        row = np.array([now, status.level, status.kl, status.drift], float)
        for span, step in STEPS.items():
            self._series[span][int(now // step) % POINTS] = row
