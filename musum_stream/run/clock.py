"""What time it is in a stream, for cutting it into windows."""

from collections import deque
from time import time as wall_time

SLACK = 2.0  # seconds by which audio may come late without the clock jumping ahead
STEADY = 0.3  # seconds by which a lead may wander while audio comes at its own pace
LOOK_SECONDS = 3.0
LOOKS = 10  # enough to span the bursts that HLS comes in


class StreamClock:
    """The time at the next sample. It runs on the audio, so that windows are exact.

    On a live source it is also held to the wall clock: through stalls, after a backlog, and over
    weeks of a sound card's error. Only audio that keeps coming faster than it plays runs ahead.
    """

    def __init__(self, live: bool) -> None:
        self.start = self._last_look = wall_time()
        self.elapsed = 0.0  # kept apart from `start`, whose size would round samples away
        self._live = live
        self._leads: deque[float] = deque(maxlen=LOOKS)

    def advance(self, seconds: float) -> None:
        self.elapsed += seconds

    def miss(self, seconds: float) -> None:
        # A live clock has already kept up with the wall while that audio failed to come.
        if not self._live:
            self.elapsed += seconds

    def sync(self) -> None:
        now = wall_time()
        lead = self.start + self.elapsed - now
        if lead < -SLACK:
            self.elapsed -= lead + SLACK / 2
        elif abs(now - self._last_look) >= LOOK_SECONDS:
            self._last_look = now
            if abs(lead) > STEADY and any(abs(lead - past) < STEADY for past in self._leads):
                self.elapsed -= lead
                self._leads.clear()
            else:
                self._leads.append(lead)
