"""Clips: pieces of one exact length, for a tool that cuts audio into windows of that length.

The audio that is held is cut into clips end to end, as such a tool would cut the source, and a
method chooses some of them. Each function that chooses returns their numbers, in time order.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.features import SILENCE
from musum_stream.core.render import Cut, Splice
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import TooShortError, UsageError
from musum_stream.methods.embedder import Embedder, OnProgress
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.descriptors import clip_coverage, describe
from musum_stream.methods.excerpts.network import BudgetedEmbedder
from musum_stream.methods.excerpts.spectra import spectrogram, step_length
from musum_stream.runtime.blas import single_threaded_blas

MOST_CANDIDATES = 1000  # in one search, whose matrix has the square of this many entries
MOST_PICKS = 250  # in one search; more are chosen from consecutive parts of the audio
MOST_STARTS = 64  # of the search, from different choices
BUDGET = 2e7  # swaps that all the starts may try: a count, so that results repeat
LEAST_GAIN = 1e-5  # of a swap, relative to the loss of one clip; less could be rounding


class Clips:
    """All the clips of `seconds` that a snapshot holds, except for those that are only silence."""

    def __init__(self, snapshot: Snapshot, seconds: float) -> None:
        self.snapshot, settings = snapshot, snapshot.settings
        self.size = size = round(seconds * settings.target_sr)
        if size < settings.frame_length:
            raise UsageError(f"a clip of {seconds:g} s is shorter than a frame of {settings}.")
        takes = snapshot.takes(to_the_end=True)
        self.cuts = [
            Cut(take, start, start + size)
            for take in takes
            for start in range(0, len(take) - size + 1, size)
            if take.audio(start, start + size).std() >= SILENCE
        ]
        if not self.cuts:
            longest = max(map(len, takes), default=0) / settings.target_sr
            advice = "" if snapshot.is_whole else f", or read it again with --clip {seconds:g}"
            raise TooShortError(
                f"no clip of {seconds:g} s with sound fits into the audio, whose longest unbroken "
                f"stretch is {longest:.2f} s. Use a shorter clip{advice}."
            )

    def __len__(self) -> int:
        return len(self.cuts)

    def splice(self, numbers: Indices) -> Splice:
        """Join clips with hard cuts. Neighbours in the source stay separate pieces."""
        return Splice([self.cuts[number] for number in numbers], fade=0)

    def embed(self, embedder: Embedder, progress: OnProgress) -> Floats:
        """Return the embedding of each clip."""
        network = BudgetedEmbedder(embedder, self.snapshot.settings.target_sr, len(self), progress)
        embeddings = network.embed(take.audio(start, stop) for take, start, stop in self.cuts)
        network.finish()
        return embeddings


def evenly(clips: Clips, count: int, rng: Generator) -> Indices:
    """Take the middle clip of each of `count` equal parts."""
    return _middles(len(clips), count)


def randomly(clips: Clips, count: int, rng: Generator) -> Indices:
    return np.sort(rng.choice(len(clips), count, replace=False))


def by_descriptors(clips: Clips, count: int, rng: Generator) -> Indices:
    """Choose clips whose descriptors are distributed like those of all the clips."""
    audio = CandidateAudio(clips.snapshot, clips.cuts)
    step, starts, stops = step_length(audio.sr), audio.edges[:-1], audio.edges[1:]
    descriptors = list(describe(spectrogram(audio), step, starts, stops))
    return _choose(lambda numbers: clip_coverage(descriptors, numbers), len(clips), count, rng)


def by_embeddings(embeddings: Floats, count: int, rng: Generator) -> Indices:
    """Choose clips whose mean embedding is nearest to that of all the clips."""
    points = embeddings - embeddings.mean(axis=0)
    points /= np.abs(points).max() or 1  # so that their products neither overflow nor vanish
    with single_threaded_blas():
        return _choose(lambda numbers: points[numbers] @ points[numbers].T, len(points), count, rng)


def _middles(total: int, count: int) -> Indices:
    return (2 * np.arange(count) + 1) * total // (2 * count)


def _choose(
    matrix_of: Callable[[Indices], Floats], total: int, count: int, rng: Generator
) -> Indices:
    """Choose `count` of `total` clips. Their loss is the sum of the matrix of those clips."""
    chosen, parts = [], -(-count // MOST_PICKS)
    for numbers, picks in zip(
        np.array_split(np.arange(total), parts),
        np.array_split(np.arange(count), parts),
        strict=True,
    ):
        candidates = numbers[_middles(len(numbers), min(len(numbers), MOST_CANDIDATES))]
        chosen.append(candidates[_search(matrix_of(candidates), len(picks), rng)])
    return np.sort(np.concatenate(chosen))


def _search(matrix: Floats, count: int, rng: Generator) -> Indices:
    """Improve several choices that are spread evenly, and return the best."""
    total = len(matrix)
    matrix = matrix.astype(np.float64) / (abs(matrix.diagonal().mean()) or 1)
    starts = min(max(int(BUDGET / (count**2 * total)), 1), MOST_STARTS)
    spread = (np.arange(count) * total + rng.integers(total, size=(starts, 1))) // count
    choices = [_improved(matrix, choice) for choice in spread]
    return min(choices, key=lambda choice: matrix[np.ix_(choice, choice)].sum())


def _improved(matrix: Floats, choice: Indices) -> Indices:
    """Swap a chosen clip for another, always the pair that gains most, until none gains."""
    own = matrix.diagonal()
    while True:
        rows = matrix[choice]
        totals = rows.sum(axis=0)
        removed = 2 * totals[choice] - own[choice]  # what each chosen clip adds to the loss
        added = 2 * (totals - rows) + own  # what each clip would add in its place
        gains = removed[:, None] - added
        gains[:, choice] = 0
        slot, clip = np.unravel_index(gains.argmax(), gains.shape)
        if not gains[slot, clip] > LEAST_GAIN:
            return choice
        choice[slot] = clip
