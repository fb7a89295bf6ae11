"""The search: swap frames, put them in order, measure the rendered audio, and repeat."""

import math

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Flags, Indices
from musum_stream.core.render import Selection, is_join
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.features import source_features, summary_features
from musum_stream.methods.refined.order import ends_of, in_smooth_order
from musum_stream.methods.refined.slow_deltas import match_slow_deltas
from musum_stream.methods.refined.swaps import swap_frames
from musum_stream.methods.refined.views import features_by_view, model_view, views_of

# The budget is a count and never a time, so that results repeat.
ROUNDS = (2, 4, 6)  # of swaps in each pass. The audio is measured between passes.
PICKS_PER_REPEAT = 1000  # a long summary needs more swaps, so its rounds are repeated
MOST_REPEATS = 3
FIRST_RUN = 3  # frames in each run at the start


def search(snapshot: Snapshot, k: int, fade: int, rng: Generator) -> Indices:
    """Return k rows in playing order, whose rendered audio loses little in every view."""
    source, continues = source_features(snapshot), continuations(snapshot)
    views, ends = views_of(snapshot, source), ends_of(source.short, source.long)
    rows = even_runs(len(snapshot.frames), k, FIRST_RUN, rng)
    for number, rounds in enumerate(ROUNDS):
        if number:
            selection = Selection(in_smooth_order(rows, continues, *ends), fade)
            for name, rendered in features_by_view(summary_features(snapshot, selection)).items():
                # Later swaps make other joins, so the mean of all measurements is the best guess.
                views[name].correct(rows, rendered, share=1 / number)
        for _ in range(rounds * min(1 + k // PICKS_PER_REPEAT, MOST_REPEATS)):
            rows = swap_frames(views.values(), rows, continues)
    played = in_smooth_order(rows, continues, *ends)
    return match_slow_deltas(played, source.long, continues, ends, rng)


def match_model(
    snapshot: Snapshot, k: int, rounds: int, rng: Generator, run: int = FIRST_RUN
) -> Indices:
    """Return k rows in time order, whose stored features match the model. It reads no audio."""
    views, continues = [model_view(snapshot)], continuations(snapshot)
    rows = even_runs(len(snapshot.frames), k, run, rng)
    for _ in range(rounds):
        rows = swap_frames(views, rows, continues)
    return rows


def continuations(snapshot: Snapshot) -> Flags:
    """Say which frames directly followed the row before them in the source."""
    rows = np.arange(len(snapshot.frames))
    return ~is_join(snapshot, rows - 1, rows)


def even_runs(total: int, k: int, run: int, rng: Generator) -> Indices:
    """Return k rows: one run from a random place in each of as many equal parts of the stream.

    A fixed step could fall on the same beat of every bar.
    """
    slots, runs = np.arange(k), math.ceil(k / run)
    skipped = (np.arange(runs) + rng.random(runs)) * (total - k) / runs
    return slots + skipped.astype(np.intp)[slots // run]
