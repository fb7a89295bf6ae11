"""Excerpts chosen by the user's network, so that their mean embedding is near the stream's.

The excerpts are whole windows of the network. A tool that cuts the summary into windows end to end
therefore gets exactly those that were chosen. A tool whose windows slide also gets windows across
the joins, so the joins of the most promising choices are embedded too.
"""

import math
from collections.abc import Iterable
from itertools import compress, starmap

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Audio, Floats, Indices, squared_norms
from musum_stream.core.render import Splice
from musum_stream.methods.embedder import Embedder, OnProgress
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.crops import CROP
from musum_stream.methods.excerpts.search import search
from musum_stream.methods.excerpts.windows import Predictor, Windows
from musum_stream.runtime.blas import single_threaded_blas

JOIN_WINDOWS = 120  # the most that are embedded across joins: a count, so that results repeat
SPLICES_TESTED = 24  # whole summaries that are embedded, if none can be made of whole windows
CHOICES = 1500  # that are compared while joins are embedded
NEIGHBOURS = 40  # added to those in each round
CAUTION = 0.3  # the share of an unknown join's expected error that counts against trying it
ROUND_HOPS = 7680  # samples: a multiple of 160, 256, 320, 480 and 512


class BudgetedEmbedder:
    """An embedder that counts how many more windows it may embed, and reports progress."""

    def __init__(self, embedder: Embedder, sr: int, budget: int, progress: OnProgress) -> None:
        self._embedder, self._sr, self._progress = embedder, sr, progress
        self._budget = self.left = budget
        progress(0, budget)
        # A tool slides by whole hops of the network's own frames, and a shift by part of a hop can
        # matter as much as a join. The hop is unknown, but it divides the window and is round.
        samples = embedder.length(embedder.sr)
        hops = max(samples // math.gcd(samples, ROUND_HOPS), 3)
        self.thirds = [round(n * hops / 3) * embedder.length(sr) // hops for n in (1, 2)]

    def embed(self, windows: Iterable[Audio]) -> Floats:
        batches = []
        for batch in self._embedder.batches(windows, self._sr):
            batches.append(batch)
            self.left -= len(batch)
            self._progress(min(self._budget - self.left, self._budget - 1), self._budget)
        return np.concatenate(batches)

    def finish(self) -> None:
        self._progress(self._budget, self._budget)


def choose(
    embedder: Embedder, audio: CandidateAudio, length: int, rng: Generator, progress: OnProgress
) -> tuple[Splice, Floats]:
    """Return the excerpts, and the embeddings of the source's windows as `embed_source` does."""
    windows = Windows(audio, embedder.length(audio.sr), length)
    extra = min(JOIN_WINDOWS, 2 * len(audio) // windows.size + 1)
    network = BudgetedEmbedder(embedder, audio.sr, len(windows.starts) + extra, progress)
    embeddings = network.embed(audio.read(start, stop) for start, stop in windows.ranges())
    predictor = Predictor(windows, embeddings)
    # One long window would be one excerpt, and several shorter excerpts represent more.
    is_enough = windows.count > 1 or (windows.count and embedder.window <= 2 * CROP)
    if is_enough and len(choices := predictor.promising(CHOICES, rng)):
        best = windows.starts[_test_joins(network, audio, windows, predictor, choices)]
        chosen = audio.splice(best, best + windows.lengths)
    else:
        with single_threaded_blas():
            splices = search(audio, length, rng)
        chosen = _best_splice(network, windows, predictor.target, splices)
    network.finish()
    return chosen, embeddings[windows.is_on_grid]


def embed_source(embedder: Embedder, audio: CandidateAudio) -> Floats:
    """Return the embeddings of the windows that lie end to end in the audio, in time order."""
    size = embedder.length(audio.sr)
    windows = Windows(audio, size, size)
    ranges = compress(windows.ranges(), windows.is_on_grid)
    return np.concatenate([*embedder.batches(starmap(audio.read, ranges), audio.sr)])


def _test_joins(
    network: BudgetedEmbedder,
    audio: CandidateAudio,
    windows: Windows,
    predictor: Predictor,
    choices: Indices,
) -> Indices:
    """Embed the joins of the most promising choice and predict again, until the budget is spent."""
    size, slot = windows.size, 0
    while True:
        best = choices[predictor.losses(choices, caution=1).argmin()]
        slot = (slot + 1) % len(best)
        others = windows.with_each_at(best, slot)
        others = others[np.argsort(predictor.losses(others, CAUTION), kind="stable")[:NEIGHBOURS]]
        choices = np.concatenate([choices, others])

        unknown = predictor.is_unknown(choices)
        costs = 2 * unknown.sum(axis=1)
        affordable = np.flatnonzero((costs > 0) & (costs <= network.left))
        if not len(affordable):
            return choices[predictor.losses(choices, caution=1).argmin()]
        tested = affordable[predictor.losses(choices[affordable], CAUTION).argmin()]
        joins = windows.joins(choices[tested])[unknown[tested]]
        spliced = (audio.splice(starts, starts + size).audio() for starts in windows.starts[joins])
        embeddings = network.embed(y[at : at + size] for y in spliced for at in network.thirds)
        predictor.learn(joins, (embeddings[::2] + embeddings[1::2]) / 2)


def _best_splice(
    network: BudgetedEmbedder, windows: Windows, target: Floats, splices: list[Splice]
) -> Splice:
    """Return the splice whose mean embedding is nearest the target, of as many as can be tested."""
    size, count = windows.size, max(windows.count, 1)
    wanted = max(min(SPLICES_TESTED, network.left // count), 1)
    splices = splices[:: -(-len(splices) // wanted)]
    spliced = (splice.audio() for splice in splices)
    embeddings = network.embed(y[n * size : (n + 1) * size] for y in spliced for n in range(count))
    return splices[
        squared_norms(embeddings.reshape(len(splices), count, -1).mean(1) - target).argmin()
    ]
