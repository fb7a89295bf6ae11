"""The default method: short runs of frames, crossfaded, then improved by listening back.

From the bottom up: `views` are analyses of the rendered audio, `targets` say what each should find,
and `loss` how far off it is, and would be after a swap. `listener` renders and analyses, `draft`
keeps the swaps that help, and `search` runs the rounds.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Indices
from musum_stream.core.capacity import LEAN_FRAMES
from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import Selection, render
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.baselines import uniform
from musum_stream.methods.refined.search import search
from musum_stream.methods.refined.views import View, views_of

FADE = 660  # samples, at the default settings
LONGEST_RUN = 4  # frames
FEWEST_RUNS = 50  # a run's frames are alike, so a short summary cannot afford long ones
MOST_CANDIDATES = 24_000  # in one search, which needs some kilobytes for each
DEALT_TOGETHER = 64  # frames
SKETCH_EFFORT = 0.16  # of the usual rounds
LEAN_EFFORT = 2


def select(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Choose k frames whose rendered audio loses little, and never more than a random pick."""

    def kl(selection: Selection) -> float:
        summary = measure(render(snapshot, selection), snapshot.settings).model
        return kl_divergence(snapshot.model, summary) if summary.count else float("inf")

    # Drawn first, this is the very pick behind `kl_random`.
    yardstick = uniform.random(snapshot, k, rng)
    if k == len(snapshot.frames):
        return yardstick
    views = views_of(snapshot, k)
    # A small sample, such as a station keeps, is made up for by a longer search.
    effort = LEAN_EFFORT if len(snapshot.frames) <= LEAN_FRAMES and not snapshot.is_whole else 1
    faded = improved(snapshot, k, views, snapshot.settings.scaled(FADE), effort, rng)
    if kl(faded) <= kl(yardstick) / 2:
        return faded
    # On a steady tone, a crossfade does more harm than a cut.
    cut = improved(snapshot, k, views[:1], 0, effort, rng)
    return min(yardstick, faded, cut, key=kl)


def sketch(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Choose frames whose KL is about that of `select`'s, with no care for any other analysis."""
    return improved(snapshot, k, views_of(snapshot, k)[:1], 0, SKETCH_EFFORT, rng)


def improved(
    snapshot: Snapshot, k: int, views: list[View], fade: int, effort: float, rng: Generator
) -> Selection:
    """Search from even runs. Very many frames are dealt into hands, each a fair sample of them."""
    total = len(snapshot.frames)
    hands = np.arange(total) // DEALT_TOGETHER % math.ceil(total / MOST_CANDIDATES)
    picks, dealt = [], 0
    for hand in range(hands.max() + 1):
        rows = np.flatnonzero(hands == hand)
        share = k * (dealt + len(rows)) // total - k * dealt // total
        dealt += len(rows)
        if share:
            start = Selection(even_runs(len(rows), share, rng), fade)
            some = replace(snapshot, frames=snapshot.frames[rows])
            picks.append(rows[search(some, views, start, effort, rng).indices])
    return Selection(np.concatenate(picks), fade)


def even_runs(total: int, k: int, rng: Generator) -> Indices:
    """Return k rows, in runs spread evenly over the stream: a start with few joins."""
    slots, run = np.arange(k), min(max(k // FEWEST_RUNS, 1), LONGEST_RUN)
    rows_between_runs = (total - k) / math.ceil(k / run)
    skipped = (slots // run + rng.random()) * rows_between_runs
    return slots + skipped.astype(np.intp)
