"""Guesses: which swaps are worth rendering, judged from the frames' own features."""

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.methods.refined.loss import Loss

NEAREST = 0.05


def guess_changes(loss: Loss, old: Floats, new: Floats, k: int) -> Floats:
    """Return (slots, candidates) guesses of the change in one view's loss."""
    windows = loss.count / k
    old, new = loss.scaled(old), loss.scaled(new)
    slope = (loss.slope(new) - loss.slope(old)[:, None]) * (windows / new.shape[1])
    old, new = old.mean(axis=1), new.mean(axis=1)
    size = np.vecdot(new, new) ** 2 + np.vecdot(old, old)[:, None] ** 2 - 2 * (old @ new.T) ** 2
    return loss.weight * (slope + size * (windows**2 / 4))


def strangeness(neighbours: Floats, candidates: Floats) -> Floats:
    """Return how unlike each slot's surroundings each candidate is, as (slots, candidates)."""
    distances = (
        np.vecdot(neighbours, neighbours)[:, None]
        + np.vecdot(candidates, candidates)
        - 2 * neighbours @ candidates.T
    )
    return np.log(NEAREST + np.maximum(distances, 0))
