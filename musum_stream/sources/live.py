"""The reconnection policy that stations and microphones share."""

import threading
from abc import abstractmethod
from collections.abc import Iterator

from musum_stream.errors import MusumError, SourceError, ThreadError, is_bug
from musum_stream.logs import get_logger
from musum_stream.sources.base import Block, Gap, Source
from musum_stream.sources.timeline import Timeline, now

log = get_logger(__name__)

FIRST_PAUSE = 0.5  # seconds
STABLE = 5.0  # seconds of playing after which earlier failures are forgotten


def backoff(failures: int, longest: float) -> float:
    """Return the seconds to wait after so many failures in a row: 0, 0.5, 1, 2 and so on."""
    return min(FIRST_PAUSE * 2.0 ** min(failures - 2, 30), longest) if failures > 1 else 0.0


class ReconnectingSource(Source):
    """A live source that connects again whenever it fails, and yields a Gap for each outage.

    A source that fails before its first audio raises, because its name is probably wrong. With
    `wait` it does not: it first connects when it is iterated, and tries until it is closed.
    """

    live = paced = True
    longest_pause: float  # seconds between attempts

    def __init__(self, closed: threading.Event, wait: bool) -> None:
        self._closed, self._wait = closed, wait
        self._timeline = Timeline(self.burst)
        if not wait:
            try:
                self._connect()
            except MusumError as error:
                self.close()
                raise self._cannot_read(error) from None

    @abstractmethod
    def _connect(self) -> None:
        """Get ready for `_read`, or raise a SourceError that gives only the cause."""

    @abstractmethod
    def _read(self) -> Iterator[Block | Gap]:
        """Yield items through the timeline, until closed or until a SourceError gives the cause."""

    def __iter__(self) -> Iterator[Block | Gap]:
        try:
            yield from self._read_until_closed()
            self.trouble = None  # the last Gap reports any outage, which must not count twice
            yield from self._timeline.finish(now())
        finally:
            self.close()

    def _read_until_closed(self) -> Iterator[Block | Gap]:
        began, failures, may_reconnect = now(), 0, self._wait
        while True:
            playing_since = None
            try:
                if may_reconnect:
                    self._connect()
                for item in self._read():
                    if playing_since is None and isinstance(item, Block):
                        may_reconnect, playing_since, self.trouble = True, now(), None
                    yield item
                return
            except ThreadError:
                raise
            except Exception as error:  # nothing that a station sends may end it for good
                if self._closed.is_set():
                    return
                if not may_reconnect:
                    raise self._cannot_read(error) from None
                text = str(error) if isinstance(error, MusumError) else type(error).__name__
                if is_bug(error):
                    self.bug, text = error, "musum had a programming error"
                else:
                    log.info("%s failed:", self.name, exc_info=error)
            cause = text.partition("\n")[0].rstrip(".")
            self.trouble = f"reconnecting: {cause}"
            yield from self._timeline.interrupt(cause, began)
            was_stable = playing_since is not None and now() - playing_since > STABLE
            failures = 1 if was_stable else failures + 1
            pause = backoff(failures, self.longest_pause)
            log.info("%s: connecting again in %g s.", self.name, pause)
            if self._closed.wait(pause):
                return

    def _cannot_read(self, error: Exception) -> Exception:
        is_cause = isinstance(error, SourceError)
        return SourceError(f"cannot read {self.name}: {error}.") if is_cause else error
