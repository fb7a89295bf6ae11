"""Orders runs of frames so that each begins much as the one before it ends.

A join between unlike sounds is a sudden change that the source does not have, and it inflates the
deltas. Finding the order with the least change is a travelling salesman problem.
"""

import math

import numpy as np

from musum_stream.core.arrays import Flags, Floats, Indices, squared_norms
from musum_stream.core.gaussian import RIDGE

MOST_RUNS = 400  # in one tour, whose cost grows with the square of this
WHOLE_FRAME_WEIGHT = 2.5
WORST_JOINS = 20  # in each tour, that are tried again
PARTNERS = 16  # new successors that are tried at each of them
PRIORITY = 0.7  # the share of a run's cheapest join that is taken off all its joins


def ends_of(short: Floats, long: Floats) -> tuple[Floats, Floats]:
    """Describe how each frame begins and ends, from the short and the long windows' cepstra.

    The first two short windows lie around a frame's start, and the last two around its end. They
    are noisy, so the mean of all five is compared too, and so is the long window, which resolves
    notes. Each counts relative to its usual change.
    """
    early, late = short[:, :2], short[:, 3:]
    whole = np.einsum("fwd->fd", short) * (WHOLE_FRAME_WEIGHT / 5)
    whole /= _deviations((late - early).mean(axis=1))
    timbre = long / _deviations(np.diff(long, axis=0))
    usual = _deviations(short[:, 3] - short[:, 1])
    heads, tails = ((windows / usual).reshape(len(short), -1) for windows in (early, late))
    return np.hstack([heads, whole, timbre]), np.hstack([tails, whole, timbre])


def in_smooth_order(rows: Indices, continues: Flags, heads: Floats, tails: Floats) -> Indices:
    """Reorder rows that are in time order, and keep each run of consecutive frames whole."""
    breaks = np.flatnonzero((np.diff(rows) > 1) | ~continues[rows[1:]]) + 1
    starts, stops = np.r_[0, breaks], np.r_[breaks, len(rows)]
    order = []
    for runs in np.array_split(np.arange(len(starts)), math.ceil(len(starts) / MOST_RUNS)):
        costs = join_costs(tails[rows[stops[runs] - 1]], heads[rows[starts[runs]]])
        order += runs[shortened(greedy_tour(costs), costs)].tolist()
    return np.concatenate([rows[starts[run] : stops[run]] for run in order])


def join_costs(tails: Floats, heads: Floats) -> Floats:
    """Return the squared distance from each tail to each head."""
    return squared_norms(tails)[:, None] + squared_norms(heads) - 2 * tails @ heads.T


def greedy_tour(costs: Floats) -> Indices:
    """Return a loop through every run, cheapest joins first. costs[a, b] is for b after a."""
    count = len(costs)
    if count < 3:
        return np.arange(count)
    costs = costs + np.diag(np.full(count, np.inf, np.float32))
    # A run that is unlike all others would be left with the worst join, so it gets an earlier turn.
    costs -= PRIORITY * costs.min(axis=1, keepdims=True)
    costs -= PRIORITY * costs.min(axis=0)
    following: dict[int, int] = {}
    other_end = list(range(count))  # of each chain that has been joined so far
    lasts, firsts = set(range(count)), set(range(count))
    while len(lasts) > 1:
        free_lasts, free_firsts = np.array(sorted(lasts)), np.array(sorted(firsts))
        # Looping over every pair would be slow, so each turn tries only the cheapest free ones.
        cheapest = np.argsort(costs[np.ix_(free_lasts, free_firsts)], axis=None)[: 4 * count]
        down, across = np.divmod(cheapest, len(lasts))
        for last, first in np.column_stack([free_lasts[down], free_firsts[across]]).tolist():
            if last in lasts and first in firsts and other_end[last] != first:
                following[last] = first
                lasts.remove(last)
                firsts.remove(first)
                start, end = other_end[last], other_end[first]
                other_end[start], other_end[end] = end, start
    tour = [firsts.pop()]
    while tour[-1] in following:
        tour.append(following[tour[-1]])
    return np.array(tour)


def shortened(tour: Indices, costs: Floats) -> Indices:
    """Try to replace each of the worst joins, by letting two stretches of the loop trade places."""
    for run in tour[np.argsort(-costs[tour, np.roll(tour, -1)])[:WORST_JOINS]]:
        start = np.argmax(tour == run)
        loop = np.concatenate([tour[start:], tour[: start + 1]])  # from this run back to itself
        lasts, firsts = loop[:-1], loop[1:]  # the runs on each side of every join
        now = costs[lasts, firsts]
        # Joins 0, i and j are cut, and the stretch from i to j moves to directly after this run.
        savings = now - costs[run, firsts]
        i, j = np.argsort(-savings)[:PARTNERS, None], np.arange(len(tour))
        savings = savings[i] + now[0] + now - costs[lasts, firsts[0]] - costs[lasts[i], firsts]
        savings *= (i > 0) & (j > i)
        if savings.max() > 0:
            best, end = divmod(savings.argmax(), len(tour))
            cut = i[best, 0]
            tour = np.concatenate([[run], firsts[cut:end], firsts[:cut], firsts[end:-1]])
    return tour


def _deviations(changes: Floats) -> Floats:
    return np.sqrt((changes**2).mean(axis=0) + RIDGE)
