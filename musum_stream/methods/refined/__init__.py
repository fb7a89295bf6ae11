"""The default method: short runs of frames, crossfaded, then improved by listening back.

From the bottom up: `views` are analyses of the rendered audio, `targets` say what each should find,
and `loss` how far off it is. `listener` renders and analyses, `guesses` foresee what it will hear,
`draft` keeps the swaps that help, and `search` runs the rounds.
"""

import math

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Indices
from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import Selection, render
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.baselines import uniform
from musum_stream.methods.refined.search import search
from musum_stream.methods.refined.views import views_of

FADE = 660  # samples, at the default settings
LONGEST_RUN = 4  # frames
FEWEST_RUNS = 50  # a run's frames are alike, so a short summary cannot afford long ones


def select(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Choose k frames whose rendered audio loses little, and never more than a random pick."""

    def kl(selection: Selection) -> float:
        summary = measure(render(snapshot, selection), snapshot.settings).model
        return kl_divergence(snapshot.model, summary) if summary.count else float("inf")

    # Drawn first, this is the very pick behind `kl_random`.
    yardstick = uniform.random(snapshot, k, rng)
    if k == len(snapshot.frames):
        return yardstick
    start = even_runs(len(snapshot.frames), k, rng)
    views = views_of(snapshot, k)
    faded = search(snapshot, views, Selection(start, snapshot.settings.scaled(FADE)), rng)
    if kl(faded) <= kl(yardstick) / 2:
        return faded
    # On a steady tone, a crossfade does more harm than a cut.
    cut = search(snapshot, views[:1], Selection(start), rng)
    return min(yardstick, faded, cut, key=kl)


def even_runs(total: int, k: int, rng: Generator) -> Indices:
    """Return k rows, in runs spread evenly over the stream: a start with few joins."""
    slots, run = np.arange(k), min(max(k // FEWEST_RUNS, 1), LONGEST_RUN)
    rows_between_runs = (total - k) / math.ceil(k / run)
    skipped = (slots // run + rng.random()) * rows_between_runs
    return slots + skipped.astype(np.intp)
