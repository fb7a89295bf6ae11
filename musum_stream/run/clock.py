"""What time it is in a stream. Nothing here reads a clock: it is told the time."""

import math
from collections import deque
from typing import NamedTuple

SLACK = 2.0  # seconds by which audio may come late, on top of the source's bursts
STEADY = 0.3  # seconds by which a lag may wander while audio comes at its own pace
SET = 0.5  # a wall clock that strays further from the steady one has been set


class Now(NamedTuple):
    wall: float  # Unix time
    steady: float  # on a clock that is never set


class StreamClock:
    """The time at the next sample. It runs on the audio, so that windows are exact.

    `follow` holds it to the wall through stalls, backlogs and a sound card's error. Audio can come
    late but never early, so its lag is taken at its least over a look of some seconds.
    """

    def __init__(self, time: float) -> None:
        self.origin = time
        self.elapsed = 0.0  # kept apart from the origin, whose size would round samples away
        self._presumed = 0.0  # seconds taken for missed, that no gap has accounted for
        self._looked = 0.0
        self._first_lag = self._least_lag = math.inf
        self._past_lags: deque[float] = deque(maxlen=3)

    @property
    def time(self) -> float:
        return self.origin + self.elapsed

    def until(self, time: float) -> float:
        return time - self.origin - self.elapsed

    def account(self, gap: float) -> float:
        """Return how much of a gap is news, and was not presumed while it lasted."""
        known = min(gap, self._presumed)
        self._presumed -= known
        return gap - known

    def follow(self, wall: float, awake: float, burst: float) -> float:
        """Return the seconds to take for missed; or, negative, to take back as they came after all.

        Only time spent `awake` counts towards a look, so a backlog can come in after a suspension.
        """
        lag = self.until(wall)
        if lag < 0 and self._presumed:
            late = min(-lag, self._presumed)
            self._presumed -= late
            return -late
        self._looked += awake
        self._least_lag = least = min(self._least_lag, lag)
        if self._looked < SLACK + burst:
            return 0.0
        wander = STEADY + burst / 2
        is_catching_up = least < self._first_lag - burst - STEADY
        is_steady = any(abs(least - past) < wander for past in self._past_lags)
        self._past_lags.append(least)
        missed = slip = 0.0
        if least > SLACK + burst / 2 and not is_catching_up:
            missed = least
        elif is_steady and abs(least) > wander:
            slip = least
        if missed or slip:
            self._past_lags.clear()
        self._presumed += missed
        self.elapsed += slip
        self._looked, self._first_lag = 0.0, lag - missed - slip
        self._least_lag = self._first_lag
        return missed
