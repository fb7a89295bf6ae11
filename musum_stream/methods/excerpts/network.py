"""Excerpts chosen by the user's network: its own windows, whose mean embedding is the stream's.

A tool that cuts the summary into the same windows sees the very ones that were chosen. One whose
windows slide also hears the joins, so the network listens to those of the most promising choices.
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
from musum_stream.methods.excerpts.windows import Forecast, Windows
from musum_stream.runtime.blas import single_threaded_blas

JOIN_WINDOWS = 120  # that the network hears across joins, at most: a count, so that results repeat
AUDITIONS = 24  # whole summaries that it hears, where they cannot be made of its windows
CHOICES = 1500  # kept in view while it listens
NEIGHBOURS = 40  # added to those in each round
CAUTION = 0.3  # the share of an unheard join's likely harm that counts against trying it
ROUND_HOPS = 7680  # samples: a multiple of 160, 256, 320, 480 and 512


class BudgetedEmbedder:
    """The network, and how many more windows it may hear."""

    def __init__(self, embedder: Embedder, sr: int, budget: int, tell: OnProgress) -> None:
        self._embedder, self._sr, self._tell = embedder, sr, tell
        self._budget = self.left = budget
        tell(0, budget)
        # A tool slides by whole hops of the network's own frames. Between them, as much changes
        # as at a join. The hop is not known, but it divides the window, and most are round.
        samples = embedder.length(embedder.sr)
        hops = max(samples // math.gcd(samples, ROUND_HOPS), 3)
        self.thirds = [round(n * hops / 3) * embedder.length(sr) // hops for n in (1, 2)]

    def hear(self, windows: Iterable[Audio]) -> Floats:
        batches = []
        for batch in self._embedder.batches(windows, self._sr):
            batches.append(batch)
            self.left -= len(batch)
            self._tell(min(self._budget - self.left, self._budget - 1), self._budget)
        return np.concatenate(batches)

    def finish(self) -> None:
        self._tell(self._budget, self._budget)


def choose(
    embedder: Embedder, audio: CandidateAudio, length: int, rng: Generator, tell: OnProgress
) -> tuple[Splice, Floats]:
    """Return the excerpts, and the embeddings of the source's windows as `embed_source` does."""
    windows = Windows(audio, embedder.length(audio.sr), length)
    extra = min(JOIN_WINDOWS, 2 * len(audio) // windows.size + 1)
    ear = BudgetedEmbedder(embedder, audio.sr, len(windows.starts) + extra, tell)
    embeddings = ear.hear(audio.read(start, stop) for start, stop in windows.ranges())
    forecast = Forecast(windows, embeddings)
    # One long window would be one excerpt, where several have more to tell.
    is_enough = windows.count > 1 or (windows.count and embedder.window <= 2 * CROP)
    if is_enough and len(choices := forecast.promising(CHOICES, rng)):
        best = windows.starts[_listen_to_joins(ear, audio, windows, forecast, choices)]
        chosen = audio.splice(best, best + windows.lengths)
    else:
        with single_threaded_blas():
            drafts = search(audio, length, rng)
        chosen = _audition(ear, windows, forecast.target, drafts)
    ear.finish()
    return chosen, embeddings[windows.is_on_grid]


def embed_source(embedder: Embedder, audio: CandidateAudio) -> Floats:
    """Return the embeddings of the windows that lie end to end in the audio, in time order."""
    size = embedder.length(audio.sr)
    windows = Windows(audio, size, size)
    ranges = compress(windows.ranges(), windows.is_on_grid)
    return np.concatenate([*embedder.batches(starmap(audio.read, ranges), audio.sr)])


def _listen_to_joins(
    ear: BudgetedEmbedder,
    audio: CandidateAudio,
    windows: Windows,
    forecast: Forecast,
    choices: Indices,
) -> Indices:
    """Hear the joins of the choice that promises most, think again, and return the best."""
    size, slot = windows.size, 0
    while True:
        best = choices[forecast.losses(choices, caution=1).argmin()]
        slot = (slot + 1) % len(best)
        others = windows.with_each_at(best, slot)
        others = others[np.argsort(forecast.losses(others, CAUTION), kind="stable")[:NEIGHBOURS]]
        choices = np.concatenate([choices, others])

        unheard = forecast.unheard(choices)
        costs = 2 * unheard.sum(axis=1)
        affordable = np.flatnonzero((costs > 0) & (costs <= ear.left))
        if not len(affordable):
            return choices[forecast.losses(choices, caution=1).argmin()]
        next_up = affordable[forecast.losses(choices[affordable], CAUTION).argmin()]
        joins = windows.joins(choices[next_up])[unheard[next_up]]
        spliced = (audio.splice(starts, starts + size).audio() for starts in windows.starts[joins])
        heard = ear.hear(y[at : at + size] for y in spliced for at in ear.thirds)
        forecast.learn(joins, (heard[::2] + heard[1::2]) / 2)


def _audition(
    ear: BudgetedEmbedder, windows: Windows, target: Floats, drafts: list[Splice]
) -> Splice:
    """Return the draft whose mean embedding is nearest the target, of as many as can be heard."""
    size, count = windows.size, max(windows.count, 1)
    wanted = max(min(AUDITIONS, ear.left // count), 1)
    drafts = drafts[:: -(-len(drafts) // wanted)]
    spliced = (draft.audio() for draft in drafts)
    heard = ear.hear(y[n * size : (n + 1) * size] for y in spliced for n in range(count))
    return drafts[squared_norms(heard.reshape(len(drafts), count, -1).mean(1) - target).argmin()]
