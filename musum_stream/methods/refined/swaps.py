"""Improves the set of chosen frames by swapping some for others. Nothing is rendered here."""

from collections.abc import Collection

import numpy as np

from musum_stream.core.arrays import Flags, Floats, Indices
from musum_stream.methods.refined.views import View

CHOSEN_SHORTLIST = 64
UNUSED_SHORTLIST = 128
MOST_SWAPS = 64  # in a round; after more, the estimates are stale
JOIN_COST = 0.4  # in sizes of a typical frame


def swap_frames(views: Collection[View], rows: Indices, continues: Flags) -> Indices:
    """Make one round of swaps that lower the loss, and return the new rows in time order.

    `continues` says which candidates follow the one before them in the source. Each run of
    consecutive frames needs a join, so each adds a cost, and frames tend to come in runs.
    """
    if len(rows) == len(continues):
        return rows
    losses = [(view.loss(rows), view.points) for view in views]
    slopes, sizes = np.sum([loss.slopes_and_sizes(points) for loss, points in losses], axis=0)
    slopes[rows] -= sum(loss.removal_penalties(points[..., rows]) for loss, points in losses)
    chosen = np.zeros(len(continues), bool)
    chosen[rows] = True
    join_cost = JOIN_COST * np.median(sizes)
    slopes += join_cost * (1 - chosen_neighbours(chosen, continues))

    # Every pair would be too many, so only frames that look good by themselves are paired.
    # Only half of a frame's size counts here, since its partner will overlap with it.
    unused = np.flatnonzero(~chosen)
    old = _lowest(rows, (sizes / 2 - slopes)[rows], CHOSEN_SHORTLIST)
    new = _lowest(unused, (sizes / 2 + slopes)[unused], UNUSED_SHORTLIST)
    listed = np.concatenate([old, new])
    overlaps = sum(loss.overlaps(points.take(listed, axis=2)) for loss, points in losses)
    adjacent = (listed[:, None] + 1 == listed) & continues[listed]
    overlaps -= join_cost / 2 * (adjacent | adjacent.T)

    chosen[old] = False
    chosen[listed[best_subset(slopes[listed], overlaps, len(old))]] = True
    return np.flatnonzero(chosen)


def chosen_neighbours(chosen: Flags, continues: Flags) -> Floats:
    """Count how many of each candidate's two neighbours in the source are chosen."""
    counts = np.zeros(len(chosen), np.float32)
    counts[1:] += chosen[:-1] & continues[1:]
    counts[:-1] += chosen[1:] & continues[1:]
    return counts


def best_subset(slopes: Floats, overlaps: Floats, count: int) -> Indices:
    """Start with the first `count` frames, and make the best swap until none lowers the loss."""
    inside, outside = np.arange(count), np.arange(count, len(slopes))
    sizes, slopes = overlaps.diagonal(), slopes.copy()
    # The part of a swap's cost that does not depend on earlier swaps. It is low for similar frames.
    distances = sizes[:, None] + sizes - 2 * overlaps
    pairs = distances[:count, count:].copy()
    for _ in range(MOST_SWAPS):
        changes = pairs + slopes[outside] - slopes[inside, None]
        old, new = divmod(changes.argmin(), len(outside))
        if changes[old, new] >= 0:
            break
        slopes += 2 * (overlaps[outside[new]] - overlaps[inside[old]])
        inside[old], outside[new] = outside[new], inside[old]
        pairs[old], pairs[:, new] = distances[inside[old], outside], distances[inside, outside[new]]
    return inside


def _lowest(rows: Indices, costs: Floats, count: int) -> Indices:
    return rows if len(rows) <= count else rows[np.argpartition(costs, count)[:count]]
