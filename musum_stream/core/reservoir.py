"""A uniform sample of a stream's frames in fixed memory: Algorithm R, and its merge."""

from __future__ import annotations

import copy

import numpy as np

from musum_stream.core.arrays import Indices
from musum_stream.core.frames import Frames
from musum_stream.core.settings import Settings

CANDIDATES = 8192
CANDIDATES_PER_PICK = 4
SAMPLE_BUDGET = CANDIDATES * 2048  # 67 MB: longer frames get fewer places rather than more memory


def capacity_for(max_duration: float, settings: Settings) -> int:
    """Return how many frames to keep, for summaries of up to `max_duration` seconds."""
    usual = min(CANDIDATES, SAMPLE_BUDGET // settings.snippet_length)
    return max(usual, CANDIDATES_PER_PICK * settings.frames_in(max_duration))


class Reservoir:
    """Holds up to `capacity` of the `seen` frames offered so far, each as likely as any other."""

    def __init__(self, capacity: int, seed: int = 0) -> None:
        self.capacity = capacity
        self.seen = 0
        self._seed = seed
        self._held = Frames.blank(0)

    def copy(self) -> Reservoir:
        twin = copy.copy(self)
        twin._held = Frames.join(self.frames)
        return twin

    @property
    def frames(self) -> Frames:
        return self._held[: min(self.seen, self.capacity)]

    def offer(self, frames: Frames) -> None:
        """Let the nth frame of the stream in with probability capacity / n."""
        numbers = self.seen + np.arange(len(frames))
        # Seeding by position leaves no generator to copy or to save.
        draws = np.random.default_rng([self._seed, self.seen]).random(len(frames))
        slots = np.where(numbers < self.capacity, numbers, draws * (numbers + 1)).astype(np.intp)
        self.seen += len(frames)
        self._make_room()
        rows = np.flatnonzero(slots < self.capacity)
        # If a slot comes up twice, the later frame stays, as it would one at a time.
        self._held.put(slots[rows], frames[rows].detached())

    def merge(self, frames: Frames, seen: int) -> None:
        """Take in a uniform sample of `seen` other frames, as if those had been offered."""
        # If the other side has let frames go, no larger sample than its own can be uniform.
        capacity = self.capacity if len(frames) == seen else min(self.capacity, len(frames))
        total = self.seen + seen
        size = min(capacity, total)
        rng = np.random.default_rng([self._seed, self.seen, seen])
        # A hypergeometric draw; numpy's own stops at 10⁹ frames, under two years.
        ours = int((rng.choice(total, size, replace=False) < self.seen).sum())

        def some(count: int, of: Frames) -> Indices:
            return np.sort(rng.choice(len(of), count, replace=False))

        mine = self.frames
        self._held = Frames.join(mine[some(ours, mine)], frames[some(size - ours, frames)])
        self.capacity, self.seen = capacity, total

    def _make_room(self) -> None:
        needed = min(self.seen, self.capacity)
        if needed > len(self._held):
            extra = min(2 * needed, self.capacity) - len(self._held)
            self._held = Frames.join(self._held, Frames.blank(extra))
