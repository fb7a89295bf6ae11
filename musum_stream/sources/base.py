"""What every source is, and what it yields."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from musum_stream.core.arrays import Pcm
from musum_stream.core.pcm import to_clean_mono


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
    # "zeroed" samples are in the blocks, so they take no time of their own. "unrecorded" is the
    # time between a recorder's files, which is no fault.
    kind: Literal["lost", "zeroed", "unrecorded"] = "lost"


@dataclass(frozen=True)
class Notice:
    """Something that the user should know about how the source is being heard."""

    message: str


@dataclass(frozen=True)
class Part:
    """One file of a source. Among a source's items, it says where the next blocks come from."""

    name: str
    path: str
    track: int | None = None  # from 1; with none, the default one
    start: float = 0.0  # seconds into the file at which hearing begins
    time: float | None = None  # the Unix time of the file's first sample, if it is dated

    @cached_property
    def digest(self) -> str:
        """The same for this file's copies, and for no other file or track."""
        import hashlib

        with open(self.path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]


Item: TypeAlias = Block | Gap | Notice | Part


class Source(ABC):
    """Audio from somewhere: iterate over it once, on any thread.

    Making one opens it, and raises SourceError if that cannot be done. Iterating may block for as
    long as nothing arrives. A live source yields audio as it arrives, holding none back.
    """

    name: str  # for messages and events: it holds no password or token
    stem: str  # for naming files after it
    live: bool = False  # it has no set end, and what it said cannot be heard again
    paced: bool = False  # it comes as fast as it plays, and its gaps account for the rest
    burst: float = 0.0  # seconds that may pass between a healthy source's deliveries
    file: str | int | None = None  # the path or descriptor that no output may replace
    parts: Sequence[Part] = ()  # the files that it will read; a listener may first leave some out
    trouble: str | None = None  # why a live source is down, for as long as it is
    title: str | None = None  # what a station says is playing
    advice: str = ""  # what to try if it turns out to hold only silence

    @abstractmethod
    def __iter__(self) -> Iterator[Block | Gap]: ...

    def programme(self, channel: int | None = None) -> Iterator[Item]:
        """Yield what is to be heard: one channel (from 1) or their mix, in place of iterating.

        The blocks are mono, finite float32, and the caller's to keep.
        """
        yield from self.parts[:1]
        for item in self:
            if isinstance(item, Gap):
                yield item
                continue
            samples = np.atleast_2d(item.samples.T)[channel - 1] if channel else item.samples
            y, invalid = to_clean_mono(samples)
            yield Block(y.copy(), item.sr)
            if invalid:
                yield Gap(invalid / item.sr, "NaN or infinite samples were taken as zero", "zeroed")

    @property
    def progress(self) -> float | None:
        """The share that has been read, from 0 to 1, if that is known."""
        return None

    def close(self) -> None:  # noqa: B027 (most sources have nothing to do)
        """Make the iteration end soon. May be called from any thread, and returns at once."""
