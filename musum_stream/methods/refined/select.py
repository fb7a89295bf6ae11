"""The default method: short runs of frames, chosen by their statistics and joined smoothly.

`features` analyses frames, `views` lists the statistics to keep, and `targets` and `loss` measure
how far a summary is from them. `swaps` improves the set of frames, `order` decides how they are
joined, and `search` alternates between the two. `slow_deltas` then adjusts the order.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import Selection, render
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.baselines import uniform
from musum_stream.methods.refined.search import match_model, search

FADE = 660  # samples, at the default settings
FEWEST_SPARE = 2000  # candidates besides the k that are chosen, if the reservoir has so many
MOST_SPARE = 8000
SPARE_PER_PICK = 5
LONGEST_SNIPPET = 2**18  # samples; the spectra and filters of longer ones take hundreds of MB
CANDIDATE_ROUNDS = 3
CANDIDATE_RUN = 6  # frames, so that there are slow deltas to measure
SKETCH_ROUNDS = 3
MODEL_ONLY_ROUNDS = 10


def select(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Choose k frames whose rendered audio loses little, and never more than a random pick."""

    def kl(selection: Selection) -> float:
        summary = measure(render(snapshot, selection), snapshot.settings).model
        return kl_divergence(snapshot.model, summary) if summary.count else float("inf")

    # This is drawn first, so it is the same pick that `kl_random` measures.
    at_random = uniform.random(snapshot, k, rng)
    if k == len(snapshot.frames):
        return at_random
    faded = crossfaded(snapshot, k, rng)
    if kl(faded) <= kl(at_random) / 2:
        return faded
    # On a steady tone, a crossfade does more harm than a cut.
    cut = Selection(match_model(snapshot, k, MODEL_ONLY_ROUNDS, rng))
    return min(at_random, faded, cut, key=kl)


def sketch(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Quickly choose frames with about the same KL as `select`, ignoring the other views."""
    return Selection(match_model(snapshot, k, SKETCH_ROUNDS, rng))


def crossfaded(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Search among some candidates. Analysing a whole reservoir would cost more than the search."""
    fade = snapshot.settings.scaled(FADE)
    if snapshot.settings.snippet_length > LONGEST_SNIPPET:
        return Selection(match_model(snapshot, k, MODEL_ONLY_ROUNDS, rng), fade)
    count = min(k + np.clip(SPARE_PER_PICK * k, FEWEST_SPARE, MOST_SPARE), len(snapshot.frames))
    # They stand for the stream in most views, so they must resemble it too.
    rows = match_model(snapshot, count, CANDIDATE_ROUNDS, rng, CANDIDATE_RUN)
    candidates = replace(snapshot, frames=snapshot.frames[rows])
    return Selection(rows[search(candidates, k, fade, rng)], fade)
