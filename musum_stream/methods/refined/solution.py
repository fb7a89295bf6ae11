"""The search's current choice of frames, whose loss is updated after each swap."""

import numpy as np

from musum_stream.core.arrays import Floats, Indices
from musum_stream.methods.refined.analyser import Analyser
from musum_stream.methods.refined.views import Framing

SPACING = 3  # swaps this many slots apart touch none of the same windows


class Solution:
    """The frame in each *slot* of the summary, and the rendered audio's loss in every view."""

    def __init__(self, analyser: Analyser, picks: Indices) -> None:
        self.analyser = analyser
        self.picks = picks.copy()
        self.failures = np.zeros(len(picks))  # trials in each slot since it last changed
        self.points = analyser.rendered_points(picks, np.arange(len(picks)), picks, Framing.own)
        self.losses = [
            target.loss(points, view.weight)
            for points, target, view in zip(
                self.points, analyser.targets, analyser.views, strict=True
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
        touched = [self._touched(view.extractor.framing, slots) for view in self.analyser.views]
        old = [points[places] for points, places in zip(self.points, touched, strict=True)]
        new = self.analyser.rendered_points(self.picks, slots, rows, Framing.touched)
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
    """Return the swaps to make, given the change in loss from each alone and from each pair.

    It greedily adds or removes one swap, or else two, until that no longer lowers the loss. Two
    can help where neither does alone, because their errors may cancel.
    """
    together = together - np.diag(together.diagonal())
    changes, signs = alone.astype(np.float64), np.ones(len(alone))  # a taken swap's sign is -1
    for _ in range(4 * len(alone)):  # without a limit, rounding could cause an endless loop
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
