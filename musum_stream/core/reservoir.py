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

RESEEDS = 8  # while a reservoir fills; after that, whenever the stream has grown by an eighth
SHAPE_RANGE = (
    12.0  # log power: bands that are weaker than the strongest by more are mostly rounding
)
SHAPE_STEPS = 32  # for each unit of log power


class Reservoir(Generic[Candidates]):
    """Holds up to `capacity` of the `seen` candidates offered so far, each with equal chance.

    With `packs`, their audio is stored at 16 bits.
    """

    def __init__(self, kind: type[Candidates], capacity: int, packs: bool = False) -> None:
        self.capacity = capacity
        self.seen = 0
        self._draws = _Draws()
        self._packs = packs
        self._slots: Candidates = kind.blank(0)

    def copy(self) -> Reservoir[Candidates]:
        twin = copy.copy(self)
        twin._slots = self._slots.join(self.held)
        twin._draws = copy.copy(self._draws)
        return twin

    @property
    def held(self) -> Candidates:
        return self._slots[: min(self.seen, self.capacity)]

    def offer(self, count: int, cut: Callable[[Indices], Candidates]) -> None:
        """Offer the next `count` candidates. The stream's nth is kept with chance capacity / n.

        Few candidates of a long stream are kept, so `cut` builds only the rows that are needed.
        """
        rows, slots = self._draws.admit(self.seen, count, self.capacity, cut)
        self.seen += count
        self._make_room()
        if not len(rows):
            return
        admitted = cut(rows)
        # If a slot comes up twice, the later candidate stays, as it would one at a time.
        self._slots.put(slots, admitted.packed() if self._packs else admitted.detached())

    def merge(self, sample: Candidates, seen: int) -> None:
        """Add a uniform sample of `seen` other candidates, as if those had been offered."""
        # If the other side has discarded some, no larger sample than its own can be uniform.
        capacity = self.capacity if len(sample) == seen else min(self.capacity, len(sample))
        total = self.seen + seen
        size = min(capacity, total)
        self._draws.reseed(sample[:: len(sample) // RESEEDS + 1], due=total)
        rng = np.random.default_rng([self._draws.seed, self.seen, seen])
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


def survivors(candidates: Candidates, capacity: int) -> Indices:
    """Return, in order, the rows that a reservoir would hold after being offered all of these."""
    rows, slots = _Draws().admit(0, len(candidates), capacity, candidates.__getitem__)
    held = np.empty(min(len(candidates), capacity), np.intp)
    held[slots] = rows
    return np.sort(held)


class _Draws:
    """The random draws of Algorithm R, seeded by the audio itself.

    With a fixed seed, every stream would keep the same positions, and some minutes of every hour
    could never be chosen. With a random seed, results would not repeat. So the spectra of a few
    candidates are mixed into the seed. That goes on throughout, because streams may begin alike.
    """

    def __init__(self) -> None:
        self.seed = 0
        self._due = 0  # the number of the next candidate to be mixed into the seed

    def admit(
        self, seen: int, count: int, capacity: int, cut: Callable[[Indices], Frames | Passages]
    ) -> tuple[Indices, Indices]:
        """Return which of the next `count` candidates are kept, and their slots."""
        draws, first = np.empty(count), 0
        while first < count:
            if (number := seen + first) == self._due:
                interval = max(capacity, number) // RESEEDS + 1
                self.reseed(cut(np.array([first])), due=number + interval)
            end = min(self._due - seen, count)
            # A draw depends only on the seed and its number, so block sizes do not matter.
            np.random.Generator(np.random.PCG64(self.seed).advance(number)).random(
                out=draws[first:end]
            )
            first = end
        numbers = seen + np.arange(count)
        slots = np.where(numbers < capacity, numbers, draws * (numbers + 1)).astype(np.intp)
        rows = np.flatnonzero(slots < capacity)
        return rows, slots[rows]

    def reseed(self, candidates: Frames | Passages, due: int) -> None:
        """Mix in the shape of each one's spectrum, coarsely, so that its level does not matter."""
        spectra = candidates.features.astype(np.float64)
        depths = np.minimum(spectra.max(axis=1, keepdims=True) - spectra, SHAPE_RANGE)
        shapes = np.rint(SHAPE_STEPS * depths.mean(axis=1)).astype(int).tolist()
        self.seed = int(np.random.SeedSequence([self.seed, *shapes]).generate_state(1)[0])
        self._due = due
