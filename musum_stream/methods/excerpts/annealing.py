"""Simulated annealing for a sequence of excerpts, under a quadratic loss and costs at joins."""

from collections import deque

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Floats, Indices

OVERLAP_COST = 1000.0  # relative to the loss of a random choice

# The budget is a count and never a time, so that results repeat.
STEPS = 24
STEPS_KEPT = 12
TEMPERATURE = 0.04  # relative to the mean loss of one candidate by itself


def anneal(
    products: Floats, penalties: Floats, joins: Floats, count: int, chains: int, rng: Generator
) -> Indices:
    """Return (choices, count) sequences of candidates whose loss is low.

    The loss is the sum of `products[i, j]` over all i and j in a sequence, plus `penalties[i]`
    for each i, plus `joins[i, j]` wherever j comes directly after i. That is infinite if j begins
    before i ends. In crowded audio such joins may remain, so the caller must check for them.

    Several `chains` search side by side. Each starts from candidates that are spread evenly, and
    each step replaces one candidate with the best after noise has been added.
    """
    own = products.diagonal() + penalties.astype(np.float32)
    unit = abs(products.diagonal().mean()) + np.float32(1e-12)
    leaving = np.minimum(joins, OVERLAP_COST * count * unit)
    arriving = leaving.T.copy()
    picks = ((np.arange(count) + rng.random((chains, 1))) * len(own) / count).astype(np.intp)
    totals = sum((products[column] for column in picks.T), np.float32(0))
    visited = deque([picks.copy()], STEPS_KEPT)
    for step in range(STEPS + 2 * count):
        slot = step % count
        totals -= products[picks[:, slot]]
        costs = 2 * totals + own
        if slot > 0:
            costs += leaving[picks[:, slot - 1]]
        if slot < count - 1:
            costs += arriving[picks[:, slot + 1]]
        costs -= TEMPERATURE * unit * rng.standard_exponential(costs.shape, np.float32)
        picks[:, slot] = costs.argmin(axis=1)
        totals += products[picks[:, slot]]
        visited.append(picks.copy())
    return np.unique(np.concatenate(visited), axis=0)
