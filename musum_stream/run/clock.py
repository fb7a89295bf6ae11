"""What time it is in a stream, for cutting it into windows."""

import time

SLACK = 2.0  # seconds by which audio may come late without the clock jumping ahead
SLEW = 0.001  # sound cards run fast by a tenth of this at most


class StreamClock:
    """Seconds since the epoch at the next sample. It runs on the audio, so windows are exact.

    On a live source it is also held to the wall clock, through stalls and through weeks.
    """

    def __init__(self, live: bool) -> None:
        self.start = time.time()
        self._live = live
        self.elapsed = 0.0  # kept apart from `start`, whose size would round samples away
        self._last_sync = time.monotonic()

    def advance(self, seconds: float) -> None:
        self.elapsed += seconds

    def miss(self, seconds: float) -> None:
        # A live clock has already kept up with the wall while that audio failed to come.
        if not self._live:
            self.elapsed += seconds

    def sync(self) -> None:
        if not self._live:
            return
        ahead = self.start + self.elapsed - time.time()
        since = time.monotonic() - self._last_sync
        if ahead < -SLACK:
            self.elapsed -= ahead + SLACK / 2
        elif since > 60:
            self.elapsed -= min(max(ahead, -SLEW * since), SLEW * since)
            self._last_sync += since
