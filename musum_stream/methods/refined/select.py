"""The default method: short runs of frames, crossfaded, then improved by swapping frames.

`views` are analyses of the rendered audio, and `targets` say what each should find. `loss` measures
the difference, and how a swap would change it. `analyser` renders and analyses frames, `solution`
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
FEWEST_RUNS = 50  # a run's frames are similar, so a short summary needs short runs
MOST_CANDIDATES = 24_000  # in one search, which needs some kilobytes for each
SHARD_BLOCK = 64  # consecutive frames that go to the same shard
SKETCH_EFFORT = 0.16  # of the usual rounds
LEAN_EFFORT = 2


def select(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Choose k frames whose rendered audio loses little, and never more than a random pick."""

    def kl(selection: Selection) -> float:
        summary = measure(render(snapshot, selection), snapshot.settings).model
        return kl_divergence(snapshot.model, summary) if summary.count else float("inf")

    # This is drawn first, so it is the same pick that `kl_random` measures.
    at_random = uniform.random(snapshot, k, rng)
    if k == len(snapshot.frames):
        return at_random
    views = views_of(snapshot, k)
    # A longer search makes up for a small reservoir, such as a station's.
    effort = LEAN_EFFORT if len(snapshot.frames) <= LEAN_FRAMES and not snapshot.is_whole else 1
    faded = improved(snapshot, k, views, snapshot.settings.scaled(FADE), effort, rng)
    if kl(faded) <= kl(at_random) / 2:
        return faded
    # On a steady tone, a crossfade does more harm than a cut.
    cut = improved(snapshot, k, views[:1], 0, effort, rng)
    return min(at_random, faded, cut, key=kl)


def sketch(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Quickly choose frames with about the same KL as `select`, ignoring the other views."""
    return improved(snapshot, k, views_of(snapshot, k)[:1], 0, SKETCH_EFFORT, rng)


def improved(
    snapshot: Snapshot, k: int, views: list[View], fade: int, effort: float, rng: Generator
) -> Selection:
    """Search from evenly spaced runs. Too many frames are split into interleaved shards."""
    total = len(snapshot.frames)
    shards = np.arange(total) // SHARD_BLOCK % math.ceil(total / MOST_CANDIDATES)
    picks, done = [], 0
    for shard in range(shards.max() + 1):
        rows = np.flatnonzero(shards == shard)
        share = k * (done + len(rows)) // total - k * done // total
        done += len(rows)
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
