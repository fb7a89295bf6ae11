"""Skimming: which stretches of a file to decode, and checking that the decoder found them."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from musum_stream.errors import MusumError
from musum_stream.sources.base import Block, Gap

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

    def place(self, start: float, stated: float | None, delay: float = 0) -> "Stretches | None":
        """Put a stretch at a random place in each of `count` equal parts, if that saves time.

        Exactly even spacing could fall in step with something regular, such as an hourly jingle.
        The track lasts from `delay` until `stated`.
        """
        if not stated:
            raise SkimError("it does not state its length")
        begin = max(start, delay)
        first = begin + TOLERANCE
        last = min(begin + (self.stop_after or math.inf), stated - 2 * TOLERANCE)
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
    stated: float  # the end of the track, according to its header

    def ranges(self) -> Iterator[tuple[float, float | None]]:
        """Yield what a decoder must cover: each stretch, and then the end, to check the length."""
        for start in self.starts:
            yield start, start + self.length
        yield self.stated - TOLERANCE, None

    def cut(self, items: Iterable[Block | Gap]) -> Iterator[Block | Gap]:
        """Yield exactly the stretches from a decoder's items, each after a "skipped" Gap."""
        position = 0.0  # of the next item
        reached = self.origin  # where the last stretch ended
        remaining = 0.0  # seconds left of the current stretch; any rounding error carries over
        starts = iter(self.starts)
        start = next(starts)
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
                    yield Gap(start - reached, "skimming", "skipped")
                    remaining, reached = remaining + self.length, start + self.length
                first = max(round((start - begins) * item.sr), 0)
                piece = item.cut(first, first + round(remaining * item.sr))
                yield piece
                remaining -= piece.seconds
                start = position if remaining >= SAMPLE else next(starts, math.inf)
        if position < self.stated - TOLERANCE / 2:
            raise SkimError(f"it is shorter than its stated {self.stated:.1f} s")
