"""An evenly spread sample of a stream's frames or passages, in fixed memory.

Each candidate gets a priority between 0 and 1, and those with the lowest priorities are held.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.frames import Frames
from musum_stream.core.passages import Passages

Candidates = TypeVar("Candidates", Frames, Passages)

RUN_FRAMES = 8  # consecutive frames that are kept or dropped together, so that deltas survive
DIGITS = np.arange(48, dtype=np.uint64)  # the binary digits of a priority
SHAPE_RANGE = 12.0  # log power: a band that is further below the strongest is mostly rounding
SHAPE_STEPS = 16  # for each unit of log power
SHAPE_PARTS = 4  # of a spectrum: one number alone would give only a few different seeds


@dataclass(frozen=True, eq=False)
class Ranking:
    """What a reservoir needs, besides its audio, to stay even when it is resumed or merged."""

    ranks: Floats  # of the candidates held, in time order: the priority times the number seen
    seed: int
    drawn: int  # how many priorities have been drawn


class Reservoir(Generic[Candidates]):
    """Holds up to `capacity` of the `seen` candidates offered so far, each with equal chance.

    With `packs`, their audio is stored at 16 bits.
    """

    def __init__(self, kind: type[Candidates], capacity: int, packs: bool = False) -> None:
        self.capacity = capacity
        self.seen = 0
        self._draws = _Draws(kind)
        self._packs = packs
        self._slots: Candidates = kind.blank(0)
        self._priorities: Floats = np.empty(0)  # of the candidates held, lowest first
        self._rows: Indices = np.empty(0, np.intp)  # the slot of each of those

    def copy(self) -> Reservoir[Candidates]:
        twin = copy.copy(self)
        twin._slots = self._slots.join(self.held)
        twin._draws = copy.copy(self._draws)
        return twin

    @property
    def held(self) -> Candidates:
        return self._slots[: len(self._rows)]

    def by_priority(self) -> Candidates:
        """Return the candidates held, with those last that would be dropped first."""
        return self._slots[self._rows]

    def in_time_order(self) -> tuple[Candidates, Ranking]:
        order = np.argsort(self.held.times, kind="stable")
        ranks = np.empty(len(order))
        ranks[self._rows] = self._priorities * self.seen
        return self.held[order], Ranking(ranks[order], self._draws.seed, self._draws.drawn)

    def offer(self, count: int, cut: Callable[[Indices], Candidates]) -> None:
        """Offer the next `count` candidates.

        Few candidates of a long stream are kept, so `cut` builds only the rows that are needed.
        """
        self.seen += count
        rows, slots = self._admit(self._draws.next(count, cut))
        if len(rows):
            self._slots.put(slots, cut(rows).packed() if self._packs else cut(rows).detached())

    def merge(self, sample: Candidates, seen: int, ranking: Ranking | None = None) -> None:
        """Add another reservoir's sample of `seen` candidates, as if those had been offered."""
        ranking = ranking or _rank(sample)
        if len(sample) < seen and len(sample) < self.capacity:
            self.shrink(len(sample))  # the other side could not fill its share of more places
        if self.seen:
            offset = self._draws.next(self._draws.run, lambda _: sample[:1])[-1]
            ranks = _spaced(ranking.ranks, offset)
        else:
            ranks, self._draws.seed, self._draws.drawn = ranking.ranks, ranking.seed, ranking.drawn
        self.seen += seen
        rows, slots = self._admit(ranks / seen)
        self._slots.put(slots, sample[rows].packed() if self._packs else sample[rows])

    def shrink(self, capacity: int) -> None:
        self.capacity, self._priorities = capacity, self._priorities[:capacity]
        self._slots = self._slots[self._rows[:capacity]]
        self._rows = np.arange(len(self._slots))

    def _admit(self, priorities: Floats) -> tuple[Indices, Indices]:
        """Make room for the new candidates that are kept. Return their rows and their slots."""
        held = len(self._rows)
        if held == self.capacity and priorities.min(initial=1) >= self._priorities[-1]:
            return self._rows[:0], self._rows[:0]
        # The sort is stable, so a run that only partly fits loses its last frames.
        both = np.concatenate([self._priorities, priorities])
        order = np.argsort(both, kind="stable")
        kept, dropped = order[: self.capacity], order[self.capacity :]
        admitted = kept[kept >= held]
        slots = np.concatenate([self._rows[dropped[dropped < held]], np.arange(held, len(kept))])
        rows = np.concatenate([self._rows, np.empty(len(priorities), np.intp)])
        rows[admitted] = slots
        self._priorities, self._rows = both[kept], rows[kept]
        if len(kept) > len(self._slots):
            extra = min(2 * len(kept), self.capacity) - len(self._slots)
            self._slots = self._slots.join(self._slots, self._slots.blank(extra))
        return admitted - held, slots


def survivors(candidates: Candidates, capacity: int) -> Indices:
    """Return, in order, the rows that a reservoir would hold after being offered all of these."""
    return np.sort(np.argsort(_rank(candidates).ranks, kind="stable")[:capacity])


def _rank(candidates: Candidates) -> Ranking:
    """Rank candidates as a new reservoir would."""
    draws = _Draws(type(candidates))
    priorities = draws.next(len(candidates), candidates.__getitem__)
    return Ranking(priorities * len(candidates), draws.seed, draws.drawn)


def _spaced(ranks: Floats, offset: float) -> Floats:
    """Renumber ranks as 0, 1, 2 and so on, plus `offset`. The frames of a run still share one.

    The offset decides whether a stream's share is rounded up or down. Offsets are drawn like
    priorities, so if 1,000 streams share 100 places, about every tenth stream gets one.
    """
    _, runs, lengths = np.unique(ranks, return_inverse=True, return_counts=True)
    return (np.cumsum(lengths) - (1 - offset) * lengths)[runs]


class _Draws:
    """The priorities of a stream's candidates, seeded by the audio itself.

    With a fixed seed, every stream would keep the same positions, and some minutes of every hour
    could never be chosen. With a random seed, results would not repeat. Streams may begin alike,
    so another spectrum is mixed into the seed each time that the stream has doubled in length.
    """

    def __init__(self, kind: type[Frames | Passages]) -> None:
        self.run = RUN_FRAMES if kind is Frames else 1
        self.seed = 0
        self.drawn = 0

    def next(self, count: int, cut: Callable[[Indices], Frames | Passages]) -> Floats:
        """Return the priorities of the next `count` candidates."""
        priorities, first = np.empty(count), 0
        while first < count:
            number, into_run = divmod(self.drawn, self.run)
            if number.bit_count() <= 1 and not into_run:
                self._reseed(cut(np.array([first])))
            size = min((self.run << number.bit_length()) - self.drawn, count - first)
            runs = np.arange(number, (self.drawn + size - 1) // self.run + 1, dtype=np.uint64)
            each = _stratified(runs, self.seed).repeat(self.run)
            priorities[first : first + size] = each[into_run : into_run + size]
            first, self.drawn = first + size, self.drawn + size
        return priorities

    def _reseed(self, candidate: Frames | Passages) -> None:
        """Mix in the shape of its spectrum, coarsely, so that its level does not matter."""
        [spectrum] = candidate.features.astype(np.float64)
        depths = np.minimum(spectrum.max() - spectrum, SHAPE_RANGE)
        shape = [round(SHAPE_STEPS * bands.mean()) for bands in np.array_split(depths, SHAPE_PARTS)]
        self.seed = int(np.random.SeedSequence([self.seed, *shape]).generate_state(1)[0])


def _stratified(numbers: NDArray[np.uint64], seed: int) -> Floats:
    """Return a priority for each number. Any threshold on them gives a stratified sample.

    Of the numbers 0 and 1, one gets a priority under 1/2, and so does one of 2 and 3. Of 0 to 3,
    one gets a priority under 1/4, and so on for larger groups. Which one it is, is random in each
    group. A regular pattern, even the golden ratio's, would lock onto audio of the same period.

    This is van der Corput's sequence, which reverses a number's binary digits, except that each
    digit is first flipped at random, depending on the digits above it.
    """
    upper = numbers[:, None] >> DIGITS
    groups = (upper >> np.uint64(1)) * np.uint64(len(DIGITS)) + DIGITS
    digits = (upper ^ _random_bits(groups, seed)) & np.uint64(1)
    return (digits * 0.5 ** (DIGITS + 1.0)).sum(axis=1)


def _random_bits(keys: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """Return a random bit for each key: the top bit of that output of the SplitMix64 generator."""
    mixed = keys * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed >> np.uint64(63)
