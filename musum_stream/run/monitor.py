"""Watching a stream across its windows: level, drift and alerts."""

import time
from typing import Literal

from musum_stream.core.drift import Drift
from musum_stream.run.alerts import CHANGE_INTERVAL, CHANGE_WARM_UP, ChangeDetector, DeadAir
from musum_stream.run.events import AlertEvent, Emit
from musum_stream.run.level import FLOOR, STEP
from musum_stream.run.plan import Plan
from musum_stream.summarizer import Summarizer

STALE = 3.0  # seconds without audio after which the last level no longer stands


class Monitor:
    def __init__(self, plan: Plan, emit: Emit) -> None:
        self._emit = emit
        self._dead_air = DeadAir(plan.dead_air, plan.dead_level)
        self._change = ChangeDetector()
        self._earlier: Drift | None = None  # of the windows that have closed
        self._level = FLOOR
        self._last_arrival = time.monotonic()
        self._heard = 0.0
        self._missed = 0.0
        self._last_at = 0.0
        self._next_look = CHANGE_WARM_UP

    @property
    def level(self) -> float:
        return self._level if time.monotonic() - self._last_arrival < STALE else FLOOR

    def drift(self, window: Drift | None) -> float | None:
        """Return the drift of the whole stream, given that of its current window."""
        whole = self._with_earlier(window)
        return None if whole is None else whole.value

    def hear(self, levels: list[float], summarizer: Summarizer | None) -> None:
        self._last_arrival = time.monotonic()
        for self._level in levels:
            self._heard += STEP
            self._alert(self._dead_air.hear(self._level), self._level)
        if self._heard >= self._next_look:
            self._next_look += CHANGE_INTERVAL
            drift = self.drift(summarizer.settled_drift() if summarizer else None)
            if drift is not None and self._change.has_changed(drift):
                self._alert("change", self._level)

    def miss(self, seconds: float) -> None:
        self._missed += seconds

    def idle(self) -> None:
        waited = time.monotonic() - self._last_arrival
        self._alert(self._dead_air.idle(), self._level if waited < 2 * STEP else FLOOR, waited)

    def close_window(self, window: Drift) -> None:
        self._earlier = self._with_earlier(window)

    def _with_earlier(self, window: Drift | None) -> Drift | None:
        return self._earlier + window if self._earlier and window else self._earlier or window

    def _alert(
        self, kind: Literal["dead_air", "recovered", "change"] | None, level: float, wait: float = 0
    ) -> None:
        if kind is not None:
            # A stall that no gap accounts for must not put the next alert before this one.
            self._last_at = max(self._last_at, self._heard + self._missed + wait)
            self._emit(AlertEvent(kind, self._last_at, level))
