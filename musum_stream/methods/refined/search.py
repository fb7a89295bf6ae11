"""The search: guess at good swaps, listen to them, keep those that help, and repeat."""

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Indices
from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.draft import SPACING, Draft
from musum_stream.methods.refined.guesses import insertion_costs, removal_costs, strangeness
from musum_stream.methods.refined.listener import Listener
from musum_stream.methods.refined.views import View

# The budget is a count and never a time, so that results repeat.
ROUNDS = 33
SLOTS_PER_EXTRA_ROUND = 50
TRIALS = 64  # swaps rendered in a round, at most
SLOTS_GUESSED = 200  # the trials' slots are the best of so many
PAIRS_GUESSED = 40_000  # and their frames the best of so many pairs of a slot and a candidate

STRANGENESS_WEIGHT = 2.0


def search(snapshot: Snapshot, views: list[View], start: Selection, rng: Generator) -> Selection:
    """Improve a selection. A new frame takes the slot of the old one; nothing is sorted again."""
    k = len(start.indices)
    trials = min(TRIALS, k // SPACING, len(snapshot.frames) - k)
    if trials == 0:
        return start
    draft = Draft(Listener(snapshot, views, start.fade), start.indices)
    least_loss, best_picks = draft.loss, start.indices
    for temperature in np.linspace(1, 0, ROUNDS + k // SLOTS_PER_EXTRA_ROUND):
        slots = choose_slots(draft, trials, rng)
        rows = choose_rows(draft, slots, draw_candidates(draft, slots, rng))
        # To get out of local minima, a swap may at first add as much as one slot's share of loss.
        draft.try_swaps(slots, rows, tolerance=temperature * draft.loss / k)
        if draft.loss < least_loss:
            least_loss, best_picks = draft.loss, draft.picks.copy()
    return Selection(best_picks, start.fade)


def choose_slots(draft: Draft, count: int, rng: Generator) -> Indices:
    """Return well-spaced slots whose frames would be missed the least."""
    k = len(draft.picks)
    slots = (rng.integers(k) + SPACING * rng.permutation(k // SPACING)[:SLOTS_GUESSED]) % k
    costs = np.zeros(len(slots))
    for loss, heard in zip(draft.losses, draft.points, strict=True):
        costs += removal_costs(loss, heard[slots])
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
    listener = draft.listener
    typical_slope = max(draft.loss, 0) ** 0.5 / len(draft.picks)
    costs = strangeness(listener.snapshot, draft.neighbours(slots), candidates)
    costs *= STRANGENESS_WEIGHT * typical_slope
    for loss, heard, own in zip(draft.losses, draft.points, listener.own_points, strict=True):
        costs += insertion_costs(loss, heard[slots], own[candidates])
    rows = np.empty_like(slots)
    for trial, slot_costs in enumerate(costs):
        best = slot_costs.argmin()
        rows[trial] = candidates[best]
        costs[:, best] = np.inf
    return rows
