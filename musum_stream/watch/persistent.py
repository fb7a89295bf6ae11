"""A station that need not be on the air when listening begins."""

import threading
from collections.abc import Callable, Iterator

from musum_stream.errors import MusumError, SourceError
from musum_stream.sources import Block, Gap, Item, Source, timeline

FIRST_PAUSE = 0.5  # seconds; it doubles with each failure
LONGEST_PAUSE = 30.0


class PersistentSource(Source):
    """Opens a source on the thread that reads it, and again for as long as that fails."""

    live = paced = True

    def __init__(self, name: str, open: Callable[[], Source]) -> None:
        self.name = self.stem = name
        self._open = open
        self._source: Source | None = None
        self._closed = threading.Event()
        self._cause: str | None = None

    @property
    def trouble(self) -> str | None:  # type: ignore[override]
        return self._cause or (self._source.trouble if self._source else None)

    @property
    def title(self) -> str | None:  # type: ignore[override]
        return self._source.title if self._source else None

    @property
    def burst(self) -> float:  # type: ignore[override]
        return self._source.burst if self._source else 0.0

    def __iter__(self) -> Iterator[Block | Gap]:
        return (item for item in self.mono_blocks() if isinstance(item, Block | Gap))

    def mono_blocks(self, channel: int | None = None) -> Iterator[Item]:
        pause, down_since = FIRST_PAUSE, timeline.now()
        while not self._closed.is_set():
            try:
                self._source = self._open()
                if self._closed.is_set():
                    break
                if not self._source.live:  # such as a server's apology, in place of the station
                    raise SourceError("it is a recording, not a live stream.")
                for item in self._source.mono_blocks(channel):
                    if self._cause and isinstance(item, Block):
                        yield Gap(max(timeline.now() - down_since - item.seconds, 0), self._cause)
                        self._cause, pause = None, FIRST_PAUSE
                    yield item
                    down_since = down_since if self._cause else timeline.now()
                break
            except Exception as error:  # one station must not end for what it was sent
                cause = str(error) if isinstance(error, MusumError) else type(error).__name__
                self._cause = cause.splitlines()[0].rstrip(".")
            finally:
                if self._source:
                    self._source.close()
            self._closed.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        if self._cause:
            yield Gap(timeline.now() - down_since, self._cause)

    def close(self) -> None:
        self._closed.set()
        if self._source:
            self._source.close()
