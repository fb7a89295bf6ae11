"""What microphones and radio share: once they have played, only `close` ends them."""

import threading
from abc import abstractmethod
from collections.abc import Iterator

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap, Source
from musum_stream.sources.timeline import Timeline, now

FIRST_PAUSE = 0.5  # seconds; it doubles with each failure
STEADY = 5.0  # seconds of playing after which the next break is again retried at once


class ReconnectingSource(Source):
    """A live source that is opened again whenever it fails, with a Gap for each break."""

    live = paced = True
    longest_pause: float  # seconds between attempts
    _closed: threading.Event
    _timeline: Timeline

    @abstractmethod
    def _reopen(self) -> None:
        """Make ready for `_listen`, or raise a SourceError that holds only the cause."""

    @abstractmethod
    def _listen(self) -> Iterator[Block | Gap]:
        """Yield by way of the timeline, until closed or until a SourceError gives the cause."""

    def __iter__(self) -> Iterator[Block | Gap]:
        try:
            yield from self._listen_until_closed()
            yield from self._timeline.finish(now())
        finally:
            self.close()

    def _listen_until_closed(self) -> Iterator[Block | Gap]:
        has_played = False
        pause = 0.0
        while True:
            playing_since = None
            try:
                if has_played:
                    self._reopen()
                for item in self._listen():
                    if playing_since is None and isinstance(item, Block):
                        has_played, playing_since, self.trouble = True, now(), None
                    yield item
                return
            except SourceError as error:
                cause = str(error)
            if self._closed.is_set():
                return
            if not has_played:
                raise SourceError(f"cannot read {self.name}: {cause}.")
            self.trouble = f"reconnecting: {cause}"
            yield from self._timeline.interrupt(cause)
            if playing_since is not None and now() - playing_since > STEADY:
                pause = 0
            if self._closed.wait(pause):
                return
            pause = min(2 * pause or FIRST_PAUSE, self.longest_pause)
