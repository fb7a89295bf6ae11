"""A run's two clocks: the wall's and the stream's. Both are told the time, and never read it."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

from musum_stream.run.jobs import Window
from musum_stream.sources.timeline import LagMeter

SLACK = 2.0  # seconds by which audio may be late, in addition to the source's bursts
JITTER = 0.3  # seconds by which the lag may vary while audio arrives in real time
SMALLEST_STEP = 0.5  # seconds by which the wall clock must jump to count as having been set


class Now(NamedTuple):
    wall: float  # Unix time
    steady: float  # seconds on a clock that is never set


class WallClock:
    """The time of day, and how much time has passed since the last reading."""

    def __init__(self, now: Now) -> None:
        self.time, self._steady = now
        self.uptime = self.passed = 0.0
        self.awake = 0.0  # the part of `passed` for which the process was not suspended

    def update(self, now: Now, burst: float) -> float:
        """Take a reading. Return the seconds by which the clock was set forward, if it was set."""
        self.passed = max(now.steady - self._steady, 0)
        self.uptime += self.passed
        # Readings are frequent, so a long interval between two means a suspension.
        self.awake = min(self.passed, (SLACK + burst) / 2)
        step = now.wall - self.time - self.passed
        self.time, self._steady = now
        return step if abs(step) > SMALLEST_STEP else 0.0


class StreamClock:
    """The time of the next sample, and the window that it falls in.

    It advances with the audio, so that windows are exact. For a live source, `follow` also keeps
    it near the wall clock, so that windows close on time while no audio arrives.
    """

    def __init__(self, window: Window, length: float | None) -> None:
        self.window = window
        self._length, self._grid = length, window.start
        self._origin = window.until
        self._elapsed = 0.0  # kept apart from the origin, whose size would round samples away
        self._meter = LagMeter()
        self._awake = 0.0
        self._unreported = 0.0  # seconds counted as missed, that no Gap has reported yet
        self._past_lags: deque[float] = deque(maxlen=3)

    @property
    def time(self) -> float:
        return self._origin + self._elapsed

    @property
    def room(self) -> float:
        """The seconds left in the window."""
        return self.until(self.window.end)

    def until(self, time: float) -> float:
        return time - self._origin - self._elapsed

    def advance(self, seconds: float, missed: float = 0.0) -> None:
        self._elapsed += seconds
        self.window = self.window.covered(self.time, missed)

    def jump(self, seconds: float) -> None:
        """Change the time, without counting anything as covered."""
        self._origin += seconds

    def next_window(self) -> None:
        self.window = Window.holding(self.time, self._length, self._grid)

    def join_empty_windows(self, seconds: float) -> None:
        """Extend this empty window over any others that pass in the next `seconds`."""
        if self._length and seconds - max(self.room, 0) > self._length:
            last = Window.holding(self.time + seconds, self._length, self._grid)
            self.window = replace(self.window, end=last.start)

    def already_missed(self, gap: float) -> float:
        """Return the part of a Gap that `follow` counted as missed while it lasted."""
        seconds = min(gap, self._unreported)
        self._unreported -= seconds
        return seconds

    def expect_backlog(self) -> float:
        """Return the missed seconds that no Gap has reported. Their audio is about to arrive."""
        if seconds := self.already_missed(self._unreported):
            self._meter.reset()  # or the same lag would be counted as missed again
        return seconds

    def follow(self, wall: WallClock, burst: float) -> float:
        """Correct a small, steady error, and return the seconds to count as missed.

        Only time spent awake is measured, so that a backlog can arrive after a suspension.
        """
        lag = self.until(wall.time)
        if lag < 0 and self._unreported:  # audio that was counted as missed has come after all
            late = self.already_missed(-lag)
            self.advance(-late, missed=-late)
            return 0.0
        self._awake += wall.awake
        if not self._meter.measure(lag, self._awake, SLACK + burst, JITTER + burst):
            return 0.0
        least, tolerance = self._meter.least, JITTER + burst / 2
        is_missed = least > SLACK + burst / 2
        is_steady = any(abs(least - past) < tolerance for past in self._past_lags)
        self._past_lags.append(least)
        if is_missed or (is_steady and abs(least) > tolerance):
            self._past_lags.clear()
            lag -= least
            if is_missed:
                self._unreported += least
            else:  # a sound card's error, or a station's opening burst
                self.jump(least)
        self._meter.reset()
        self._meter.measure(lag, self._awake, 0)
        return least if is_missed else 0.0
