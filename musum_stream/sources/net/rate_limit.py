"""Cutting off a live source that sends audio far faster than it plays."""

from collections.abc import Iterator

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.timeline import Timeline, now

FLOOD = 600.0  # seconds by which audio may run ahead of the clock; no burst comes near
PROBATION = 3.0  # seconds for which a source that has flooded is watched before it is heard
LONGEST_BURST = 30.0  # seconds of audio that a healthy one may send meanwhile, besides segments
FLOODING = "it sends audio far faster than it plays"


class RateLimit:
    """Lasts from one connection to the next, so a source stays down until it keeps time."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._has_flooded = False

    def __call__(self, items: Iterator[Block | Gap]) -> Iterator[Block | Gap]:
        """Pass on one connection's items, which the caller adds to the timeline."""
        began, unheard = now(), 0.0
        burst = LONGEST_BURST + 2 * self._timeline.slack
        for item in items:
            if self._has_flooded and now() < began + PROBATION:
                unheard += item.seconds or 0
                if unheard > burst:
                    raise SourceError(FLOODING)
                continue
            self._has_flooded = False
            yield item
            if self._timeline.surplus > FLOOD:
                self._has_flooded, self._timeline.surplus = True, FLOOD - burst
                raise SourceError(FLOODING)
