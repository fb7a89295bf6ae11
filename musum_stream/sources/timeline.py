"""Estimating the time that a live source has lost, by comparing its audio with the clock.

A source's lag is the time that has passed, minus the audio that it has delivered. Late audio
raises the lag for a while, and lost audio raises it for good.
"""

import math
import sys
import time
from collections.abc import Iterator

from musum_stream.sources.base import Block, Gap

DRIFT = 1e-3  # a sender's clock may run this much slower than ours with no audio missing
CATCH_UP = 1.5  # seconds for which a source that has reconnected may send a backlog
LONGEST_BACKLOG = 60.0  # seconds of audio
PERIOD_IN_BURSTS = 5  # how long a lag must last, when the source has reported no failure
NEGLIGIBLE = 0.1  # seconds; a smaller loss cannot be told from a late delivery


def now() -> float:
    """Return seconds on a clock that is never set, and keeps running while the computer sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "darwin":  # where time.monotonic stops during sleep
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()


class LagMeter:
    """Audio can arrive late but never early, so the time lost is the least lag over a period."""

    def __init__(self) -> None:
        self.least = 0.0
        self._first = 0.0
        self._since: float | None = None

    def reset(self) -> None:
        self._since = None

    def measure(self, lag: float, time: float, period: float, jitter: float = math.inf) -> bool:
        """Record a lag, and return whether `least` now covers a whole period.

        A lag that falls by more than `jitter` is being made up, so the period starts again.
        """
        if self._since is None or lag < self._first - jitter:
            self._since, self._first, self.least = time, lag, lag
        self.least = min(self.least, lag)
        return time - self._since >= period


class Timeline:
    """Puts Gaps among a live source's Blocks, so that together they add up to the time passed."""

    def __init__(self, burst: float) -> None:
        """A lasting lag of over `burst` seconds is a loss, even if the source saw no failure."""
        self.burst = burst
        self._meter = LagMeter()
        self._accounted: float | None = None  # the time up to which Blocks and Gaps reach
        self._outage: str | None = None  # the cause of an outage whose length is not yet known
        self._held: list[Block | Gap] = []  # the items since then, which must follow its Gap

    def interrupt(self, cause: str, began: float | None = None) -> Iterator[Block | Gap]:
        """Start an outage. If there has been no audio at all, it counts from `began`."""
        if self._held:
            yield from self._report(self._meter.least)
        if self._accounted is None:
            self._accounted = began
        self._outage = self._outage or cause
        self._meter.reset()

    def add(self, item: Block | Gap, arrival: float) -> Iterator[Block | Gap]:
        """Take the source's next item. A Gap that directly follows an outage gives its length."""
        if self._accounted is None:
            self._accounted = arrival
        if isinstance(item, Gap):
            if item.seconds is None:
                yield from self.interrupt(item.reason)
                return
            if item.seconds > arrival - self._accounted + self.burst + LONGEST_BACKLOG:
                return  # a wrong timestamp; if anything was lost, the lag will show it
            if self._outage and not self._held:
                item, self._outage = Gap(item.seconds, self._outage), None
        self._accounted = min(self._accounted + (item.seconds or 0) * (1 + DRIFT), arrival)
        if self._outage:
            self._held.append(item)
        else:
            yield item
        if self._is_lost(arrival - self._accounted, arrival):
            yield from self._report(self._meter.least)

    def finish(self, end: float) -> Iterator[Block | Gap]:
        """Account for the time up to when the source was closed."""
        if self._held:
            yield from self._report(self._meter.least)
        if self._accounted is not None and (self._outage or end - self._accounted > self.burst):
            yield from self._report(end - self._accounted)

    def ignore_lag(self) -> None:
        """Note that the next item is late because we are slow to read, and not through a loss."""
        if not self._outage:
            self._meter.reset()

    def cancel(self) -> list[Block | Gap]:
        """Stop, because the source has turned out to be a file. Return the items that were held."""
        held, self._held, self._accounted = self._held, [], None
        return held

    def _is_lost(self, lag: float, arrival: float) -> bool:
        if self._outage:
            is_full = sum(item.seconds or 0 for item in self._held) > LONGEST_BACKLOG
            return self._meter.measure(lag, arrival, CATCH_UP) or lag < NEGLIGIBLE or is_full
        if lag <= self.burst:
            self._meter.reset()
            return False
        return self._meter.measure(lag, arrival, PERIOD_IN_BURSTS * self.burst, self.burst)

    def _report(self, lag: float) -> Iterator[Block | Gap]:
        assert self._accounted is not None
        lost = lag if lag >= NEGLIGIBLE else 0.0
        self._accounted += lost
        items = [Gap(lost, self._outage or "less audio came than time passed"), *self._held]
        self._outage, self._held = None, []
        self._meter.reset()
        yield from items
