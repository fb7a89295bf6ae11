"""A uniform sample of a stream's frames or passages in fixed memory: Algorithm R, and its merge."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from musum_stream.core.arrays import Indices
from musum_stream.core.frames import Frames
from musum_stream.core.passages import Passages

Candidates = TypeVar("Candidates", Frames, Passages)


class Reservoir(Generic[Candidates]):
    """Holds up to `capacity` of the `seen` candidates offered so far, each as likely as any."""

    def __init__(
        self, kind: type[Candidates], capacity: int, seed: int = 0, packs: bool = False
    ) -> None:
        self.capacity = capacity
        self.seen = 0
        self._seed = seed
        self._packs = packs
        self._slots: Candidates = kind.blank(0)

    def copy(self) -> Reservoir[Candidates]:
        twin = copy.copy(self)
        twin._slots = self._slots.join(self.held)
        return twin

    @property
    def held(self) -> Candidates:
        return self._slots[: min(self.seen, self.capacity)]

    def offer(self, count: int, cut: Callable[[Indices], Candidates]) -> None:
        """Let the nth candidate of the stream in with probability capacity / n.

        Few of a long stream's get in, so `cut` is asked for only those, out of the next `count`.
        """
        rows, slots = _admit(self.seen, count, self.capacity, self._seed)
        self.seen += count
        self._make_room()
        if not len(rows):
            return
        admitted = cut(rows)
        # If a slot comes up twice, the later candidate stays, as it would one at a time.
        self._slots.put(slots, admitted.packed() if self._packs else admitted.detached())

    def merge(self, sample: Candidates, seen: int) -> None:
        """Take in a uniform sample of `seen` other candidates, as if those had been offered."""
        # If the other side has let some go, no larger sample than its own can be uniform.
        capacity = self.capacity if len(sample) == seen else min(self.capacity, len(sample))
        total = self.seen + seen
        size = min(capacity, total)
        rng = np.random.default_rng([self._seed, self.seen, seen])
        # A hypergeometric draw; numpy's own stops at 10⁹ frames, under two years.
        ours = int((rng.choice(total, size, replace=False) < self.seen).sum())

        def some(count: int, of: int) -> Indices:
            return np.sort(rng.choice(of, count, replace=False))

        mine = self.held
        mine, theirs = mine[some(ours, len(mine))], sample[some(size - ours, len(sample))]
        self._slots = mine.join(mine, theirs.packed() if self._packs else theirs)
        self.capacity, self.seen = capacity, total

    def _make_room(self) -> None:
        slots, needed = self._slots, min(self.seen, self.capacity)
        if needed > len(slots):
            extra = min(2 * needed, self.capacity) - len(slots)
            self._slots = slots.join(slots, slots.blank(extra))


def survivors(total: int, capacity: int) -> Indices:
    """Return, in order, which of a stream's candidates a reservoir is left with."""
    rows, slots = _admit(0, total, capacity, seed=0)
    held = np.empty(min(total, capacity), np.intp)
    held[slots] = rows
    return np.sort(held)


def _admit(seen: int, count: int, capacity: int, seed: int) -> tuple[Indices, Indices]:
    """Return which of the next `count` candidates get in, and their slots."""
    numbers = seen + np.arange(count)
    # A draw depends on its number alone, which leaves no generator to copy or to save.
    draws = np.random.Generator(np.random.PCG64(seed).advance(seen)).random(count)
    slots = np.where(numbers < capacity, numbers, draws * (numbers + 1)).astype(np.intp)
    rows = np.flatnonzero(slots < capacity)
    return rows, slots[rows]
