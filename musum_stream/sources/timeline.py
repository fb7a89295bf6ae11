"""Measuring what a live source missed, by setting the audio that came against the clock."""

import sys
import time
from collections.abc import Iterator

from musum_stream.sources.base import Block, Gap

DRIFT = 1e-3  # a sender's clock may run this much slower than ours, and nothing is missing
HASTE = 0.1  # a sender that mislabels its rate may be this much faster, and is no flood
CATCH_UP = 1.5  # seconds for which a source that is back may send a backlog
LONGEST_BACKLOG = 60.0  # seconds of audio
SLACKS_TO_SETTLE = 5
NEGLIGIBLE = 0.1  # seconds; the clock cannot tell less than this from a late delivery


def now() -> float:
    """Seconds on a clock that is never set, and that runs on while the computer sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    if sys.platform == "darwin":  # where time.monotonic stands still in sleep
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()


class Timeline:
    """Puts Gaps among a live source's Blocks, so that the two together span the time elapsed.

    Audio can arrive late but never early. So its lag behind the clock is taken at its least over
    a while, and what a source has not made up by then is lost.
    """

    def __init__(self, slack: float) -> None:
        """A lasting lag of over `slack` seconds is a loss, even if the source saw nothing wrong."""
        self.slack = slack
        self.surplus = 0.0  # seconds of audio beyond the time that has passed
        self._last_arrival = 0.0
        self._edge: float | None = None  # the time up to which audio is accounted for
        self._interruption: str | None = None
        self._held: list[Block | Gap] = []  # what followed an interruption of unknown length
        self._late_since: float | None = None
        self._first_lag = self._least_lag = 0.0

    def interrupt(self, reason: str) -> Iterator[Block | Gap]:
        """Note a break. Its Gap comes once the audio is back, and so its length is known."""
        if self._held:
            yield from self._settle(self._least_lag)
        self._interruption = self._interruption or reason
        self._late_since = None

    def add(self, item: Block | Gap, arrival: float) -> Iterator[Block | Gap]:
        """Take the source's next item. A Gap right after a break states that break's length."""
        if self._edge is None:
            self._edge = self._last_arrival = arrival
        if isinstance(item, Gap):
            if item.seconds is None:
                yield from self.interrupt(item.reason)
                return
            if item.seconds > arrival - self._edge + self.slack + LONGEST_BACKLOG:
                return  # a wild timestamp. If anything was lost, the clock will show it.
            if self._interruption and not self._held:
                item, self._interruption = Gap(item.seconds, self._interruption), None
        end = self._edge + (item.seconds or 0) * (1 + DRIFT)
        forgiven = HASTE * (arrival - self._last_arrival)
        self.surplus = max(self.surplus - forgiven, 0) + max(end - arrival, 0)
        self._edge, self._last_arrival = min(end, arrival), arrival
        if self._interruption:
            self._held.append(item)
        else:
            yield item
        yield from self._judge(arrival - self._edge, arrival)

    def finish(self, end: float) -> Iterator[Block | Gap]:
        """Account for the time up to the end of listening."""
        if self._held:
            yield from self._settle(self._least_lag)
        if self._edge is not None and (self._interruption or end - self._edge > self.slack):
            yield from self._settle(end - self._edge)

    def excuse(self) -> None:
        """Note that the next item is late by our own doing, which is no sign of a loss."""
        if not self._interruption:
            self._late_since = None

    def dismiss(self) -> list[Block | Gap]:
        """Stop accounting, since the source is not live after all. Return what was held back."""
        held, self._held, self._edge, self.surplus = self._held, [], None, 0
        return held

    def _judge(self, lag: float, arrival: float) -> Iterator[Block | Gap]:
        if not self._interruption and lag <= self.slack:
            self._late_since = None
            return
        is_catching_up = not self._interruption and lag < self._first_lag - self.slack
        if self._late_since is None or is_catching_up:
            self._late_since, self._first_lag, self._least_lag = arrival, lag, lag
        self._least_lag = min(self._least_lag, lag)
        patience = CATCH_UP if self._interruption else SLACKS_TO_SETTLE * self.slack
        is_full = sum(item.seconds or 0 for item in self._held) > LONGEST_BACKLOG
        if arrival - self._late_since >= patience or lag < NEGLIGIBLE or is_full:
            yield from self._settle(self._least_lag)

    def _settle(self, lag: float) -> Iterator[Block | Gap]:
        assert self._edge is not None
        lost = lag if lag >= NEGLIGIBLE else 0.0
        self._edge += lost
        items = [Gap(lost, self._interruption or "less audio came than time passed"), *self._held]
        self._interruption, self._held, self._late_since = None, [], None
        yield from items
