"""What a run has reported so far, in fixed memory: for the page and for the metrics."""

from collections import Counter, deque
from typing import Any

from musum_stream.run import AlertEvent, Event, GapEvent, StatusEvent, SummaryEvent

POINTS = 720
# Seconds between points: twelve minutes in detail, two hours, and a day.
STEPS = {"short": 1, "medium": 10, "long": 120}
EVENTS = 100


class History:
    def __init__(self) -> None:
        self.status: StatusEvent | None = None
        self.counts: Counter[str] = Counter()  # of events by name, and of alerts by kind
        self.missed = 0.0
        self.is_dead_air = False
        self.last_summary: float | None = None  # Unix time
        self._series: dict[str, deque[StatusEvent]] = {span: deque(maxlen=POINTS) for span in STEPS}
        self._events: deque[dict[str, Any]] = deque(maxlen=EVENTS)

    def record(self, event: Event) -> None:
        self.counts[event.kind if isinstance(event, AlertEvent) else event.event] += 1
        match event:
            case StatusEvent():
                self.status = event
                for span, points in self._series.items():
                    if not points or _slot(points[-1], span) != _slot(event, span):
                        points.append(event)
                return
            case GapEvent(seconds):
                self.missed += seconds or 0
            case AlertEvent(kind) if kind != "change":
                self.is_dead_air = kind == "dead_air"
            case SummaryEvent():
                self.last_summary = event.time.timestamp()
        self._events.append(event.to_dict())

    def series(self, span: str) -> list[list[float | None]]:
        points = self._series[span].copy()  # another thread appends
        return [[each.time.timestamp(), each.level, each.kl, each.drift] for each in points]

    def events(self) -> list[dict[str, Any]]:
        return list(self._events.copy())


def _slot(event: Event, span: str) -> float:
    return event.time.timestamp() // STEPS[span]
