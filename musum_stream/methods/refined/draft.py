"""A summary while it is being improved, with its loss kept up to date swap by swap."""

import numpy as np

from musum_stream.core.arrays import Floats, Indices
from musum_stream.methods.refined.listener import Listener
from musum_stream.methods.refined.loss import Loss
from musum_stream.methods.refined.views import Windows

SPACING = 3  # swaps this many slots apart touch none of the same windows


class Draft:
    """The frame in each slot, and the rendered audio's points and loss in every view."""

    def __init__(self, listener: Listener, picks: Indices) -> None:
        self.listener = listener
        self.picks = picks.copy()
        self.points = listener.hear(picks, np.arange(len(picks)), picks, Windows.own)
        self.losses = [
            Loss.of(points, target.ridge, view.weight)
            for points, target, view in zip(
                self.points, listener.targets, listener.views, strict=True
            )
        ]

    @property
    def loss(self) -> float:
        return sum(loss.value for loss in self.losses)

    def neighbours(self, slots: Indices) -> Indices:
        """Return the frames before and after each slot, as (slots, 2)."""
        return self.picks.take(slots[:, None] + np.array([-1, 1]), mode="wrap")

    def try_swaps(self, slots: Indices, rows: Indices, tolerance: float = 0) -> None:
        """Render each row in its slot, and keep the swaps that add less loss than `tolerance`.

        The slots must be at least SPACING apart, and the rows unused.
        """
        touched = [self._touched(view.analysis.windows, slots) for view in self.listener.views]
        old = [points[places] for points, places in zip(self.points, touched, strict=True)]
        new = self.listener.hear(self.picks, slots, rows, Windows.touched)
        alone, together = zip(*map(Loss.effects, self.losses, old, new), strict=True)
        kept = best_swaps(np.sum(alone, axis=0) - tolerance, np.sum(together, axis=0))

        self.picks[slots[kept]] = rows[kept]
        for view, (in_slot, number) in enumerate(touched):
            self.points[view][in_slot[kept], number[kept]] = new[view][kept]
            self.losses[view] = self.losses[view].swapped(old[view][kept], new[view][kept])

    def _touched(self, windows: Windows, slots: Indices) -> tuple[Indices, Indices]:
        """Return the slot of every window that each swap touches, and its number in that slot."""
        numbers = slots[:, None] * windows.per_frame + windows.touched()
        return np.divmod(numbers % (len(self.picks) * windows.per_frame), windows.per_frame)


def best_swaps(alone: Floats, together: Floats) -> Indices:
    """Take the swap that helps most, given those already taken, until none helps."""
    changes = alone.copy()
    while changes[best := changes.argmin()] < 0:
        changes += together[best]
        changes[best] = np.inf
    return np.flatnonzero(np.isinf(changes))
