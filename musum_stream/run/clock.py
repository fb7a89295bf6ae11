"""What time it is in a stream, for cutting it into windows."""

from time import time as wall_time

SLACK = 2.0  # seconds by which audio may come late without the clock jumping ahead
SLEW = 0.001  # sound cards run fast by a tenth of this at most


class StreamClock:
    """Seconds since the epoch at the next sample. It runs on the audio, so windows are exact.

    On a live source it is also held to the wall clock, through stalls and through weeks.
    """

    def __init__(self, live: bool) -> None:
        self.start = self._last_slew = wall_time()
        self._live = live
        self.elapsed = 0.0  # kept apart from `start`, whose size would round samples away

    def advance(self, seconds: float) -> None:
        self.elapsed += seconds

    def miss(self, seconds: float) -> None:
        # A live clock has already kept up with the wall while that audio failed to come.
        if not self._live:
            self.elapsed += seconds

    def sync(self) -> None:
        if not self._live:
            return
        now = wall_time()
        ahead, since = self.start + self.elapsed - now, now - self._last_slew
        if ahead < -SLACK:
            self.elapsed -= ahead + SLACK / 2
        elif since > 60:
            self.elapsed -= min(max(ahead, -SLEW * since), SLEW * since)
            self._last_slew = now
