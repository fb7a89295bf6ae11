"""Dead air, and a change in the character of the sound."""

import math
import time
from collections import deque
from typing import Any, Literal

from musum_stream.run.level import STEP

CHANGE_INTERVAL = 5.0  # seconds of audio between looks at the drift
CHANGE_WARM_UP = 60.0
DRIFT_FLOOR = 100  # without it, a uniform opening makes ordinary music look like a fault
# Ordinary music stays under e^1.5 times the floor. A telephone line can be as low as 15 times.
CHANGE_DELTA = 1.5
CHANGE_THRESHOLD = 2
PRIMING = 720  # looks: an hour


class DeadAir:
    """One alert when the level has been low, or nothing has come, for `seconds`; one after."""

    def __init__(self, seconds: float, level: float) -> None:
        self.is_dead = False
        self._seconds = seconds
        self._level = level
        self._quiet = 0.0  # seconds of audio
        self._last_loud = time.monotonic()

    def hear(self, level: float) -> Literal["dead_air", "recovered"] | None:
        if level < self._level:
            self._quiet += STEP
            return self._check(self._quiet)
        self._quiet, self._last_loud = 0.0, time.monotonic()
        was_dead, self.is_dead = self.is_dead, False
        return "recovered" if was_dead else None

    def idle(self) -> Literal["dead_air"] | None:
        return self._check(time.monotonic() - self._last_loud)

    def _check(self, spell: float) -> Literal["dead_air"] | None:
        if self.is_dead or spell < self._seconds:
            return None
        self.is_dead = True
        return "dead_air"


class ChangeDetector:
    """A Page-Hinkley test for a lasting rise in the logarithm of the drift."""

    def __init__(self) -> None:
        self._test: Any = None
        self._deferred: deque[float] = deque(maxlen=PRIMING)

    def has_changed(self, drift: float) -> bool:
        self._deferred.append(math.log(max(drift, DRIFT_FLOOR)))
        if self._test is None:
            # river takes over a second and 80 MB to import. No value within delta of the floor
            # can set the test off, so it starts with the first that could, primed with the past.
            if self._deferred[-1] <= math.log(DRIFT_FLOOR) + CHANGE_DELTA:
                return False
            from river.drift import PageHinkley

            self._test = PageHinkley(
                min_instances=12, delta=CHANGE_DELTA, threshold=CHANGE_THRESHOLD, mode="up"
            )
        for value in self._deferred:
            self._test.update(value)
        self._deferred.clear()
        return bool(self._test.drift_detected)
