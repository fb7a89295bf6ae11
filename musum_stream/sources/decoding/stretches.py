"""Skimming: which stretches of a file to decode, and checking that the decoder found them."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from musum_stream.errors import MusumError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.shards import Shard

# Seconds by which a stated length may be wrong, and so the most that a position can be.
TOLERANCE = 1.0
LONGEST_RUN_UP = 0.5  # seconds that are decoded before a stretch, to prime the decoder
SAMPLE = 1e-3  # seconds; one sample at the lowest rate


class SkimError(MusumError):
    """The file cannot be skimmed, and must be read whole. The message is only the cause."""

    @property
    def notice(self) -> str:
        return f"the whole file is read, since it could not be skimmed: {self}."


@dataclass(frozen=True)
class Skim:
    """A request for `count` stretches of `length` seconds each."""

    count: int
    length: float
    seed: int
    stop_after: float | None = None

    def place(self, start: float, stated: float | None) -> "Stretches | None":
        """Put a stretch at a random place in each of `count` equal parts, if that saves time.

        Exactly even spacing could fall in step with something regular, such as an hourly jingle.
        """
        if not stated:
            raise SkimError("it does not state its length")
        first = start + TOLERANCE
        last = min(start + (self.stop_after or math.inf), stated - 2 * TOLERANCE)
        part, rng = (last - first) / self.count, random.Random(self.seed)
        room = part - self.length - LONGEST_RUN_UP
        if room < self.length + LONGEST_RUN_UP:
            return None
        starts = (first + number * part + rng.uniform(0, room) for number in range(self.count))
        return Stretches(tuple(starts), self.length, start, stated)


@dataclass(frozen=True)
class Stretches:
    """Equally long stretches of a track. All times are in seconds."""

    starts: tuple[float, ...]
    length: float
    origin: float  # where the caller's count of time begins
    stated: float  # the length of the whole track, according to its header
    share: int | None = None  # if two decoders take turns, 0 or 1: this one's first stretch

    def _numbers(self) -> range:
        """The stretches for this decoder: all of them, or every other one."""
        first, step = (0, 1) if self.share is None else (self.share, 2)
        return range(first, len(self.starts), step)

    def ranges(self) -> Iterator[tuple[float, float | None]]:
        """Yield what a decoder must cover: each stretch, and then the end, to check the length."""
        for number in self._numbers():
            yield self.starts[number], self.starts[number] + self.length
        yield self.stated - TOLERANCE, None

    def cut(self, items: Iterable[Block | Gap], shard: Shard | None) -> Iterator[Block | Gap]:
        """Yield exactly the stretches from a decoder's items, each after a "skipped" Gap."""
        starts, numbers = [*self.starts, math.inf], iter(self._numbers())
        ends = [self.origin, *(start + self.length for start in self.starts)]
        number = next(numbers)
        start, position = starts[number], 0.0  # of the next sample wanted, and of the next item
        remaining = 0.0  # seconds left of the current stretch
        for item in items:
            begins, position = position, position + (item.seconds or 0)
            if isinstance(item, Gap) and item.kind != "skipped":
                raise SkimError(item.reason)
            if position > self.stated + TOLERANCE:
                raise SkimError(f"it is longer than its stated {self.stated:.1f} s")
            while position > start:
                if isinstance(item, Gap):
                    raise SkimError("seeking in it is not exact")
                if remaining < SAMPLE:
                    if shard and number:  # from the other decoder
                        shard.hand_over(number - 1)
                    yield Gap(start - ends[number], "skimming", "skipped")
                    # Round the running total, so that the stretches stay in step with the frames.
                    total = self.length * item.sr
                    remaining = (round((number + 1) * total) - round(number * total)) / item.sr
                first = max(round((start - begins) * item.sr), 0)
                piece = Block(item.samples[first : first + round(remaining * item.sr)], item.sr)
                yield piece
                remaining -= piece.seconds
                if remaining >= SAMPLE:
                    start = position
                    continue
                if shard and number + 1 < len(self.starts):  # to the other decoder
                    shard.hand_over(number)
                start = starts[number := next(numbers, len(self.starts))]
        if position < self.stated - TOLERANCE / 2:
            raise SkimError(f"it is shorter than its stated {self.stated:.1f} s")
