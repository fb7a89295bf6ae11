"""A summary while it is being improved, with its loss kept up to date swap by swap."""

import numpy as np

from musum_stream.core.arrays import Floats, Indices
from musum_stream.methods.refined.listener import Listener
from musum_stream.methods.refined.views import Framing

SPACING = 3  # swaps this many slots apart touch none of the same windows


class Draft:
    """The frame in each slot, and the rendered audio's points and loss in every view."""

    def __init__(self, listener: Listener, picks: Indices) -> None:
        self.listener = listener
        self.picks = picks.copy()
        self.failures = np.zeros(len(picks))  # trials in each slot since it last changed
        self.points = listener.hear(picks, np.arange(len(picks)), picks, Framing.own)
        self.losses = [
            target.loss(points, view.weight)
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
        touched = [self._touched(view.extractor.framing, slots) for view in self.listener.views]
        old = [points[places] for points, places in zip(self.points, touched, strict=True)]
        new = self.listener.hear(self.picks, slots, rows, Framing.touched)
        effects = (loss.effects(*swap) for loss, *swap in zip(self.losses, old, new, strict=True))
        alone, together = zip(*effects, strict=True)
        kept = best_swaps(np.sum(alone, axis=0) - tolerance, np.sum(together, axis=0))

        self.picks[slots[kept]] = rows[kept]
        self.failures[slots] += 1
        self.failures[slots[kept]] = 0
        for view, (in_slot, number) in enumerate(touched):
            self.points[view][in_slot[kept], number[kept]] = new[view][kept]
            self.losses[view] = self.losses[view].swapped(old[view][kept], new[view][kept])

    def _touched(self, framing: Framing, slots: Indices) -> tuple[Indices, Indices]:
        """Return the slot of every window that each swap touches, and its number in that slot."""
        numbers = slots[:, None] * framing.per_frame + framing.touched()
        return np.divmod(numbers % (len(self.picks) * framing.per_frame), framing.per_frame)


def best_swaps(alone: Floats, together: Floats) -> Indices:
    """Take or drop the swap that helps most, or else the two that do, until none helps.

    Two can help where neither does, since their faults may cancel.
    """
    together = together - np.diag(together.diagonal())
    changes, signs = alone.astype(np.float64), np.ones(len(alone))  # a taken swap's sign is -1
    for _ in range(4 * len(alone)):  # rounding could else go in circles
        singly = signs * changes
        best = [singly.argmin()]
        if singly[best] >= 0:
            in_pairs = singly[:, None] + singly + np.outer(signs, signs) * together
            best = list(divmod(in_pairs.argmin(), len(alone)))
            if in_pairs.min() >= 0:
                break
        changes += signs[best] @ together[best]
        signs[best] *= -1
    return np.flatnonzero(signs < 0)
