"""Guesses: which swaps are worth rendering, judged without rendering any.

To second order, a change ΔM in the scaled moments changes the KL by its slope plus ‖ΔM‖² / 4.
A swap's ΔM is the new frame's Σ b bᵀ less the old frame's, so the square falls into three parts:
the size of the old, the size of the new, and their overlap.
"""

import numpy as np

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.gaussian import RIDGE
from musum_stream.core.render import is_join
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.loss import Loss

ALIKE = 0.05  # frames nearer than this share of the stream's variance join equally well


def removal_costs(loss: Loss, heard: Floats) -> Floats:
    """Guess the change in a view's loss from taking out each slot's frame, as (slots,)."""
    old = loss.scaled(heard)
    return loss.weight * (_size(old) / 4 - loss.slope(old))


def insertion_costs(loss: Loss, heard: Floats, own: Floats) -> Floats:
    """Guess the change from then putting each candidate in, as (slots, candidates).

    A candidate's own points stand in for those that it would have once rendered.
    """
    old, new = loss.scaled(heard), loss.scaled(own)
    repeats = old.shape[1] / new.shape[1]  # how many rendered windows an own one stands for
    alone = repeats * loss.slope(new) + repeats**2 * _size(new) / 4
    return loss.weight * (alone - repeats / 2 * _overlaps(old, new))


def strangeness(snapshot: Snapshot, neighbours: Indices, candidates: Indices) -> Floats:
    """Return how unlike each slot's two neighbours each candidate is, as (slots, candidates).

    Own points know nothing of joins, and a join between unlike frames is like nothing in the
    source. A frame that continues a neighbour needs no join at all, so it gets a point off.
    """
    features, mean = snapshot.frames.features, snapshot.model.mean.astype(np.float32)
    around, new = features[neighbours].mean(axis=1) - mean, features[candidates] - mean
    distances = np.vecdot(around, around)[:, None] + np.vecdot(new, new) - 2 * around @ new.T
    variance = float(np.trace(snapshot.model.covariance)) + RIDGE
    costs = np.log(ALIKE + np.maximum(distances, 0) / variance)
    costs -= ~is_join(snapshot, neighbours[:, :1], candidates)
    costs -= ~is_join(snapshot, candidates, neighbours[:, 1:])
    return costs


def _size(groups: Floats) -> Floats:
    """Return ‖Σ b bᵀ‖² for each group of points."""
    products = np.vecdot(groups[:, :, None], groups[:, None])
    return np.einsum("gij,gij->g", products, products)


def _overlaps(old: Floats, new: Floats) -> Floats:
    """Return the inner product of Σ b bᵀ between every old group and every new one."""
    dimensions = old.shape[-1]
    products = old.reshape(-1, dimensions) @ new.swapaxes(0, 1).reshape(-1, dimensions).T
    products = products.reshape(len(old), -1, len(new))
    return np.einsum("own,own->on", products, products)
