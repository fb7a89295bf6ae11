"""The search: guess at good swaps, listen to them, keep those that help, and repeat."""

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Floats, Indices, squared_norms
from musum_stream.core.gaussian import RIDGE
from musum_stream.core.render import Selection, is_join
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.draft import SPACING, Draft
from musum_stream.methods.refined.listener import Listener
from musum_stream.methods.refined.views import View

# The budget is a count and never a time, so that results repeat.
ROUNDS = 27
SLOTS_PER_EXTRA_ROUND = 33
TRIALS = 64  # swaps rendered in a round, at most
SLOTS_GUESSED = 200  # the trials' slots are the best of so many
PAIRS_GUESSED = 36_000  # and their frames the best of so many pairs of a slot and a candidate

STRANGENESS_WEIGHT = 2.0
FAILURE_WEIGHT = 0.3
ALIKE = 0.2  # frames nearer than this share of the stream's variance join equally well


def search(
    snapshot: Snapshot, views: list[View], start: Selection, effort: float, rng: Generator
) -> Selection:
    """Improve a selection. A new frame takes the slot of the old one; nothing is sorted again."""
    k = len(start.indices)
    trials = min(TRIALS, k // SPACING, len(snapshot.frames) - k)
    if trials == 0:
        return start
    draft = Draft(Listener(snapshot, views, start.fade), start.indices)
    least_loss, best_picks = draft.loss, start.indices
    rounds = round(effort * (ROUNDS + k // SLOTS_PER_EXTRA_ROUND))
    for temperature in np.linspace(1, 0, rounds):
        slots = choose_slots(draft, trials, rng)
        rows = choose_rows(draft, slots, draw_candidates(draft, slots, rng))
        # To get out of local minima, a swap may at first add as much as one slot's share of loss.
        draft.try_swaps(slots, rows, tolerance=temperature * draft.loss / k)
        if draft.loss < least_loss:
            least_loss, best_picks = draft.loss, draft.picks.copy()
    return Selection(best_picks, start.fade)


def choose_slots(draft: Draft, count: int, rng: Generator) -> Indices:
    """Return well-spaced slots whose frames would be missed the least, and fit the worst."""
    k = len(draft.picks)
    slots = (rng.integers(k) + SPACING * rng.permutation(k // SPACING)[:SLOTS_GUESSED]) % k
    if len(slots) == count:
        return slots
    costs = -join_costs(draft, slots, draft.picks[slots]).diagonal()
    for loss, heard in zip(draft.losses, draft.points, strict=True):
        costs += loss.removal_costs(heard[slots])
    costs += FAILURE_WEIGHT * costs.std() * draft.failures[slots]
    return slots[np.argsort(costs, kind="stable")[:count]]


def draw_candidates(draft: Draft, slots: Indices, rng: Generator) -> Indices:
    """Return unused frames at random, and those that lie next to these slots' in the source.

    The latter make a small change, or continue a neighbour without a join.
    """
    total = len(draft.listener.snapshot.frames)
    drawn = rng.random(total) < PAIRS_GUESSED / len(slots) / (total - len(draft.picks))
    current, (before, after) = draft.picks[slots], draft.neighbours(slots).T
    drawn.put([current - 1, current + 1, before + 1, after - 1], True, mode="clip")
    drawn[draft.picks] = False
    return np.flatnonzero(drawn)


def choose_rows(draft: Draft, slots: Indices, candidates: Indices) -> Indices:
    """Return the most promising candidate for each slot, and none twice."""
    costs = join_costs(draft, slots, candidates)
    for loss, heard, own in zip(draft.losses, draft.points, draft.listener.own_points, strict=True):
        costs += loss.insertion_costs(heard[slots], own[candidates])
    rows = np.empty_like(slots)
    for trial, slot_costs in enumerate(costs):
        best = slot_costs.argmin()
        rows[trial] = candidates[best]
        costs[:, best] = np.inf
    return rows


def join_costs(draft: Draft, slots: Indices, rows: Indices) -> Floats:
    """Guess the loss that each row's joins would add in each slot, as (slots, rows)."""
    typical_slope = max(draft.loss, 0) ** 0.5 / len(draft.picks)
    costs = strangeness(draft.listener.snapshot, draft.neighbours(slots), rows)
    return STRANGENESS_WEIGHT * typical_slope * costs


def strangeness(snapshot: Snapshot, neighbours: Indices, candidates: Indices) -> Floats:
    """Return how unlike each slot's two neighbours each candidate is, as (slots, candidates).

    Own points know nothing of joins, and a join between unlike frames is like nothing in the
    source. A frame that continues a neighbour needs no join at all, so it gets a point off.
    """
    features, mean = snapshot.frames.features, snapshot.model.mean.astype(np.float32)
    around, new = features[neighbours].mean(axis=1) - mean, features[candidates] - mean
    distances = squared_norms(around)[:, None] + squared_norms(new) - 2 * around @ new.T
    variance = float(np.trace(snapshot.model.covariance)) + RIDGE
    costs = np.log(ALIKE + np.maximum(distances, 0) / variance)
    costs -= ~is_join(snapshot, neighbours[:, :1], candidates)
    costs -= ~is_join(snapshot, candidates, neighbours[:, 1:])
    return costs
