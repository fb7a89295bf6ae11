"""Holding a station to real time when its server sends audio too fast."""

import math
from collections import deque
from collections.abc import Iterator

from musum_stream.run.provenance import EngineInput
from musum_stream.sources import Block, Gap, Notice, Source
from musum_stream.sources.timeline import DRIFT

LEAD = 0.5  # seconds by which audio may run ahead of the clock
FAST_CLOCK = 0.1  # a sender that mislabels its sample rate may be this much too fast
SHORTEST_QUEUE = 3.0  # seconds of audio
LONGEST_BURST = 120.0  # seconds of audio
BURST_END = 2.0  # an opening burst is over when the queue has not grown for so many seconds
MEMORY = 60.0  # seconds for which a source counts as too fast after a drop
TOO_FAST = "the source is sending audio faster than it plays, so the surplus is being dropped."


class Seam:
    """Marks the place where audio was dropped. No time was lost there, so it is no Gap."""


class FirstAudio:
    """A station's first items, which are held until it is known how far back its burst reaches."""

    def __init__(self, away: float) -> None:
        self.away = away  # seconds between what an earlier run covered and the start of this one
        self.items: list[EngineInput | Seam] = []
        self.arrived_at = 0.0  # of the last item, in seconds since the start

    @property
    def lead(self) -> float:
        """The seconds of the audio that were played before this run started."""
        seconds = sum(item.seconds or 0 for item in self.items if isinstance(item, Block | Gap))
        return max(seconds - self.arrived_at, 0)

    def after(self, seconds: float) -> Iterator[EngineInput | Seam]:
        """Yield the items, without the first `seconds` of audio."""
        for item in self.items:
            if seconds <= 0 or not isinstance(item, Block):
                yield item
            elif (seconds := seconds - item.seconds) < 0:
                yield item.cut(int((seconds + item.seconds) * item.sr))


class RateLimit:
    """Queues audio that is ahead of the clock, and drops what does not fit in the queue.

    A server opens each connection with a burst of recent audio. At first that looks the same as
    sending too fast, so it waits in the queue, and is all let through once it has stopped growing.
    """

    def __init__(self, source: Source) -> None:
        self.is_dropping = False  # until the queue is empty, so that seams are few
        self.is_opening = False  # an opening burst may still be arriving
        self._source = source
        self._queue: deque[EngineInput | Seam] = deque()
        self._reached = math.inf  # the time up to which audio has been let through
        self._lead = 0.0  # seconds let through beyond that
        self._now = self._arrived_at = self._dropped_at = -math.inf
        self._opened_at: float | None = None  # during an opening burst
        self._grew_at = self._peak = 0.0

    @property
    def _is_too_fast(self) -> bool:
        return self._now < self._dropped_at + MEMORY

    def add(self, item: EngineInput, now: float) -> None:
        is_opening = isinstance(item, Gap) or self._reached == math.inf
        if is_opening and self._opened_at is None and not self._is_too_fast:
            self._opened_at, self._grew_at, self._peak = now, now, 0.0
        self._reached, self._arrived_at = min(self._reached, now), now
        if not (self.is_dropping and isinstance(item, Block)):
            self._queue.append(item)

    def release(self, now: float) -> Iterator[EngineInput | Seam]:
        """Yield the items whose time has come."""
        if not self._is_too_fast:
            self._lead = max(self._lead - FAST_CLOCK * (now - self._now), 0)
        self._now = now
        yield from self._pop(now, LEAD)
        self.is_dropping &= bool(self._queue)
        queued = sum(item.seconds for item in self._queue if isinstance(item, Block))
        limit = max(SHORTEST_QUEUE, self._source.burst)
        if queued > self._peak + LEAD:
            self._peak, self._grew_at = queued, now
        is_burst = self._opened_at is not None and self._grew_at - self._opened_at < 2 * limit
        is_burst &= queued < LONGEST_BURST + 2 * limit
        is_over = now - self._grew_at > BURST_END
        self.is_opening = is_burst and not is_over
        is_full = not is_burst and queued > limit
        if (is_burst and is_over) or (is_full and self._source.may_be_file):
            yield from self.flush()
        elif is_full:
            self._drop(queued - limit)
            if not self._is_too_fast:
                yield Notice(TOO_FAST)
            self._dropped_at = now

    def flush(self) -> Iterator[EngineInput | Seam]:
        """Yield all that is queued, unless the source has been too fast."""
        if self._is_too_fast:
            self._drop(math.inf)
        yield from self._pop(self._arrived_at, math.inf)
        self._lead, self._opened_at, self.is_dropping = 0.0, None, False

    def _pop(self, now: float, lead: float) -> Iterator[EngineInput | Seam]:
        while self._queue:
            item = self._queue.popleft()
            if isinstance(item, Block):
                room = now - self._reached + lead - self._lead
                if room < item.seconds:
                    size = max(int(room * item.sr), 0)
                    self._queue.appendleft(item.cut(size))
                    if not size:
                        return
                    item = item.cut(0, size)
                end = self._reached + item.seconds * (1 + DRIFT)
                self._reached, self._lead = min(end, now), self._lead + max(end - now, 0)
            elif isinstance(item, Gap) and item.kind == "lost":
                self._reached = min(self._reached + (item.seconds or 0), now)
            yield item

    def _drop(self, seconds: float) -> None:
        """Drop at least so many seconds of the newest audio."""
        others: list[EngineInput | Seam] = []
        while self._queue and seconds > 0:
            if not isinstance(item := self._queue.pop(), Block):
                others.append(item)
            elif (seconds := seconds - item.seconds) < 0:
                self._queue.append(item.cut(0, int(-seconds * item.sr)))
        self._queue.extend([*reversed(others), Seam()])
        self._opened_at, self.is_dropping = None, True
