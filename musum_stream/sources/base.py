"""What every source is, and what it yields."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from musum_stream.core.arrays import Pcm


@dataclass(frozen=True, eq=False)
class Block:
    """Samples, (n,) or (n, channels), float or integer PCM."""

    samples: Pcm
    sr: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sr


@dataclass(frozen=True)
class Gap:
    """Audio that was missed, damaged or left unread."""

    seconds: float | None  # None if unknown
    reason: str


class Source(ABC):
    """Audio from somewhere: iterate over it once, on any thread.

    Making one opens it, and raises SourceError if that cannot be done. Iterating may block for as
    long as nothing arrives. A live source yields audio as it arrives, holding none back.
    """

    name: str  # for messages and events: it holds no password or token
    stem: str  # for naming files after it
    live: bool = False  # it has no set end, so stopping it is the normal way to finish
    file: str | int | None = None  # the path or descriptor that no output may replace
    trouble: str | None = None  # why a live source is down, for as long as it is
    may_mix: bool = False  # set by a reader that needs only the mean of the channels

    @abstractmethod
    def __iter__(self) -> Iterator[Block | Gap]: ...

    @property
    def progress(self) -> float | None:
        """The share that has been read, from 0 to 1, if that is known."""
        return None

    def close(self) -> None:  # noqa: B027 (most sources have nothing to do)
        """Make the iteration end soon. May be called from any thread, and returns at once."""
