"""Rearranges a summary so that its slow deltas vary as much as the source's.

A slow delta spans several runs, so smooth joins do not keep it: a chain of small steps can still
go far. It depends on the order, and can be found from the frames' stored cepstra.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from musum_stream.core.arrays import Flags, Floats, Indices, squared_norms
from musum_stream.core.gaussian import RIDGE
from musum_stream.methods.refined.order import join_costs, shortened

FILTER = np.array([-1, -1, 0, 1, 1], np.float32)  # a slope over 200 ms, at the default settings
SPAN = len(FILTER) - 1
WEIGHT = 12  # against the joins; more would raise the fast deltas
FEWEST_DELTAS = 20  # in the source, to tell their variance
MOST_FRAMES = 1000  # that are rearranged together, since the cost grows with the square of this
ROUNDS = 10


def match_slow_deltas(
    rows: Indices, cepstra: Floats, continues: Flags, ends: tuple[Floats, Floats], rng: Generator
) -> Indices:
    """Improve a playing order by moving groups of runs, and keep the joins nearly as smooth."""
    runs = np.cumsum(~continues)
    is_unbroken = runs[SPAN:] == runs[:-SPAN]
    if is_unbroken.sum() < FEWEST_DELTAS:
        return rows
    target = (deltas(cepstra)[is_unbroken] ** 2).mean(axis=0) + RIDGE
    heads, tails = ends

    def rearranged(loop: Indices) -> Indices:
        excess = np.zeros_like(target)
        for number in range(1, ROUNDS + 1):
            frames = cepstra[loop.take(np.arange(-SPAN, len(loop)), mode="wrap")]
            variances = (deltas(frames) ** 2).mean(axis=0) + RIDGE
            # The latest excess alone would overshoot. Where it is negative, change is welcome.
            excess += (np.log(variances / target) - excess) / number
            before = np.roll(loop, 1)
            joins = np.flatnonzero((loop != before + 1) | ~continues[loop])
            roughness = squared_norms(tails[before[joins]] - heads[loop[joins]])
            cuts = spaced(joins[np.argsort(-roughness * rng.random(len(joins)))], len(loop))
            if len(cuts) < 3:
                break
            around = loop.take(cuts[:, None] + np.arange(-SPAN, SPAN), mode="wrap")
            costs = delta_costs(cepstra[around], WEIGHT * excess / target)
            costs += join_costs(tails[before[cuts]], heads[loop[cuts]])
            # Each piece ends at the cut after the one where it begins.
            tour = shortened(np.arange(len(cuts)), np.roll(costs, -1, axis=0))
            pieces = np.split(np.roll(loop, -cuts[0]), cuts[1:] - cuts[0])
            loop = np.concatenate([pieces[piece] for piece in tour])
        return loop

    parts = np.array_split(rows, math.ceil(len(rows) / MOST_FRAMES))
    return np.concatenate([rearranged(part) for part in parts])


def deltas(frames: Floats) -> Floats:
    """Turn (..., n, d) cepstra into (..., n − SPAN, d) deltas."""
    return np.tensordot(sliding_window_view(frames, len(FILTER), axis=-2), FILTER, 1)


def spaced(places: Indices, length: int) -> Indices:
    """Keep each place in a loop that is at least SPAN from all kept so far, and sort them.

    No delta then crosses two cuts, so the cost of each is known whatever happens at the others.
    """
    kept: list[int] = []
    near: set[int] = set()
    for place in places.tolist():
        if place not in near:
            kept.append(place)
            near.update((place + step) % length for step in range(1 - SPAN, SPAN))
    return np.sort(kept)


def delta_costs(around: Floats, weights: Floats) -> Floats:
    """Return the weighted squares of the deltas from what is before cut a to what is after cut b.

    `around` holds the SPAN frames on each side of each cut, as (cuts, 2 * SPAN, d).
    """
    is_before = np.arange(2 * SPAN)[:, None] < SPAN
    before, after = (
        deltas(around * side).reshape(len(around), -1) for side in (is_before, ~is_before)
    )
    weights = np.tile(weights, SPAN)
    return (before**2 @ weights)[:, None] + after**2 @ weights + 2 * before * weights @ after.T
