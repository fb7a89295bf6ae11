"""The search: propose swaps, render and analyse them, keep those that help, and repeat."""

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Floats, Indices, squared_norms
from musum_stream.core.gaussian import RIDGE
from musum_stream.core.render import Selection, is_join
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.analyser import Analyser
from musum_stream.methods.refined.solution import SPACING, Solution
from musum_stream.methods.refined.views import View

# The budget is a count and never a time, so that results repeat.
ROUNDS = 27
SLOTS_PER_EXTRA_ROUND = 33
TRIALS = 64  # swaps rendered in a round, at most
SLOTS_ESTIMATED = 200  # the slots to try are the best of this many
PAIRS_ESTIMATED = 36_000  # their new frames are the best of this many (slot, candidate) pairs

MISMATCH_WEIGHT = 2.0
FAILURE_WEIGHT = 0.3
SIMILAR = 0.2  # frames nearer than this share of the stream's variance join equally well


def search(
    snapshot: Snapshot, views: list[View], start: Selection, effort: float, rng: Generator
) -> Selection:
    """Improve a selection. A new frame takes the slot of the old one; nothing is sorted again."""
    k = len(start.indices)
    trials = min(TRIALS, k // SPACING, len(snapshot.frames) - k)
    if trials == 0:
        return start
    solution = Solution(Analyser(snapshot, views, start.fade), start.indices)
    least_loss, best_picks = solution.loss, start.indices
    rounds = round(effort * (ROUNDS + k // SLOTS_PER_EXTRA_ROUND))
    for temperature in np.linspace(1, 0, rounds):
        slots = choose_slots(solution, trials, rng)
        rows = choose_rows(solution, slots, draw_candidates(solution, slots, rng))
        # To get out of local minima, a swap may at first add as much as one slot's share of loss.
        solution.try_swaps(slots, rows, tolerance=temperature * solution.loss / k)
        if solution.loss < least_loss:
            least_loss, best_picks = solution.loss, solution.picks.copy()
    return Selection(best_picks, start.fade)


def choose_slots(solution: Solution, count: int, rng: Generator) -> Indices:
    """Return well-spaced slots whose frames are the least useful, and join the worst."""
    k = len(solution.picks)
    slots = (rng.integers(k) + SPACING * rng.permutation(k // SPACING)[:SLOTS_ESTIMATED]) % k
    if len(slots) == count:
        return slots
    costs = -join_costs(solution, slots, solution.picks[slots]).diagonal()
    for loss, rendered in zip(solution.losses, solution.points, strict=True):
        costs += loss.removal_costs(rendered[slots])
    costs += FAILURE_WEIGHT * costs.std() * solution.failures[slots]
    return slots[np.argsort(costs, kind="stable")[:count]]


def draw_candidates(solution: Solution, slots: Indices, rng: Generator) -> Indices:
    """Return random unused frames, and the source's neighbours of the frames around these slots.

    The latter make a small change, or continue a neighbour without a join.
    """
    total = len(solution.analyser.snapshot.frames)
    drawn = rng.random(total) < PAIRS_ESTIMATED / len(slots) / (total - len(solution.picks))
    current, (before, after) = solution.picks[slots], solution.neighbours(slots).T
    drawn.put([current - 1, current + 1, before + 1, after - 1], True, mode="clip")
    drawn[solution.picks] = False
    return np.flatnonzero(drawn)


def choose_rows(solution: Solution, slots: Indices, candidates: Indices) -> Indices:
    """Return the most promising candidate for each slot, and none twice."""
    costs = join_costs(solution, slots, candidates)
    for loss, rendered, own in zip(
        solution.losses, solution.points, solution.analyser.own_points, strict=True
    ):
        costs += loss.insertion_costs(rendered[slots], own[candidates])
    rows = np.empty_like(slots)
    for trial, slot_costs in enumerate(costs):
        best = slot_costs.argmin()
        rows[trial] = candidates[best]
        costs[:, best] = np.inf
    return rows


def join_costs(solution: Solution, slots: Indices, rows: Indices) -> Floats:
    """Estimate the loss that each row's joins would add in each slot, as (slots, rows)."""
    typical_slope = max(solution.loss, 0) ** 0.5 / len(solution.picks)
    costs = join_mismatch(solution.analyser.snapshot, solution.neighbours(slots), rows)
    return MISMATCH_WEIGHT * typical_slope * costs


def join_mismatch(snapshot: Snapshot, neighbours: Indices, candidates: Indices) -> Floats:
    """Return how unlike each slot's two neighbours each candidate is, as (slots, candidates).

    The other estimates ignore joins, yet a join between different sounds resembles nothing in the
    source. A frame that continues a neighbour needs no join at all, so it costs 1 less.
    """
    features, mean = snapshot.frames.features, snapshot.model.mean.astype(np.float32)
    around, new = features[neighbours].mean(axis=1) - mean, features[candidates] - mean
    distances = squared_norms(around)[:, None] + squared_norms(new) - 2 * around @ new.T
    variance = float(np.trace(snapshot.model.covariance)) + RIDGE
    costs = np.log(SIMILAR + np.maximum(distances, 0) / variance)
    costs -= ~is_join(snapshot, neighbours[:, :1], candidates)
    costs -= ~is_join(snapshot, candidates, neighbours[:, 1:])
    return costs
