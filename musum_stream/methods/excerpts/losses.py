"""What a choice of excerpts loses, heard as it would be spliced.

Each loss takes (trials, n) starts and stops. Its `guess` foresees what each of the *candidates*,
which are (2, c) starts and stops, would add in place of one excerpt.
"""

from __future__ import annotations

import numpy as np

from musum_stream.core.arrays import Floats, Indices, squared_norms
from musum_stream.core.gaussian import Gaussian
from musum_stream.methods.excerpts import rhythm
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.descriptors import Descriptors, distances
from musum_stream.methods.excerpts.spectra import BANDS, step_length
from musum_stream.methods.excerpts.sums import Sums, pooled

WINDOW = 3.0  # seconds that a typical network hears at once
REFERENCES = 256  # windows that stand for the audio
MOST_WINDOWS = 28  # on a summary, unless it has more excerpts than that
CEPSTRA = 20
MOMENT_CELL = 8  # steps
MOST_CELLS = 6000  # each takes kilobytes, so those of a very long audio are longer
PRIOR = 0.002  # of the target mixed in, so that a few frames have a finite loss
SHARPNESS = 100.0  # how surely an estimator takes the more salient of two tempi


class Coverage:
    """The energy distance between the audio's windows and those that slide over the summary."""

    def __init__(
        self, spectra: Floats, onsets: Floats, sr: int, length: int, candidates: Indices
    ) -> None:
        step = step_length(sr)
        size, total = min(round(WINDOW * sr), length), len(spectra) * step
        starts = np.linspace(0, total - size, min(REFERENCES, 2 * total // size)).astype(np.intp)
        self._descriptors = Descriptors(spectra, onsets, step, np.stack([starts, starts + size]))
        self._reference = self._descriptors.reference
        self._spread = distances(self._reference, self._reference).mean()
        count = max(min(round((length - size) / sr) + 1, MOST_WINDOWS), length // size)
        shares = np.linspace(0, 1 - size / length, count)
        self._windows = np.stack([shares, shares + size / length])
        self._candidates = self._descriptors.of_ranges(*candidates)
        self._remoteness = distances(self._candidates, self._reference).mean(axis=1)

    def __call__(self, starts: Indices, stops: Indices) -> Floats:
        points = self._descriptors.of_windows(starts, stops, self._windows)
        across = distances(points.reshape(-1, points.shape[-1]), self._reference)
        within = distances(points, points).mean(axis=(1, 2))
        return 2 * across.reshape(len(points), -1).mean(axis=1) - within - self._spread

    def guess(self, starts: Indices, stops: Indices, slot: int) -> Floats:
        shares = ((stops - starts) / (stops - starts).sum()).astype(np.float32)
        share, shares[slot] = float(shares[slot]), 0
        points = self._descriptors.of_ranges(starts, stops)
        apart = distances(self._candidates, points) @ shares
        return 2 * share * (self._remoteness - apart)


class Divergence:
    """KL(target ‖ summary), from the moments of [1, z], where z is white under the target."""

    def __init__(self, points: Floats, hop: int, pool: int, candidates: Indices) -> None:
        pool = max(pool, len(points) // MOST_CELLS + 1)
        cells = pooled(points, pool)
        self._size = points.shape[1]
        moments = (cells.swapaxes(1, 2).copy() @ cells).reshape(len(cells), -1)
        self._sums = Sums(moments, pool * hop)
        self._candidates = self._moments(*candidates[:, :, None]).reshape(candidates.shape[1], -1)
        self._norms = squared_norms(self._candidates)

    @classmethod
    def of_cepstra(cls, spectra: Floats, step: int, candidates: Indices) -> Divergence:
        cosines = np.cos(np.pi / BANDS * np.outer(np.arange(BANDS) + 0.5, np.arange(CEPSTRA)))
        cepstra = spectra @ cosines.astype(np.float32)
        model = Gaussian.fit(cepstra)
        points = np.ones((len(cepstra), 1 + CEPSTRA), np.float32)
        points[:, 1:] = model.whiten(cepstra)
        return cls(points, step, MOMENT_CELL, candidates)

    @classmethod
    def of_model(cls, audio: CandidateAudio, candidates: Indices) -> Divergence:
        """The paper's loss. Its target is the whole stream's."""
        pool = max(MOMENT_CELL * step_length(audio.sr) // audio.frame, 1)
        return cls(audio.points(), audio.frame, pool, candidates)

    def __call__(self, starts: Indices, stops: Indices) -> Floats:
        moments = self._moments(starts, stops).astype(np.float64)
        trace = np.einsum("tii->t", np.linalg.inv(moments))
        return (trace + np.linalg.slogdet(moments)[1] - self._size) / 2

    def guess(self, starts: Indices, stops: Indices, slot: int) -> Floats:
        """To second order, with the curvature that the KL has at its least."""
        share = float((stops - starts)[slot] / (stops - starts).sum())
        inverse = np.linalg.inv(self._moments(starts, stops))
        leaving = self._moments(starts[slot, None], stops[slot, None])
        slope = share * (inverse - inverse @ inverse) / 2 - share**2 * leaving / 2
        return self._candidates @ slope.ravel() + share**2 * self._norms / 4

    def _moments(self, starts: Indices, stops: Indices) -> Floats:
        means = self._sums.means(starts, stops)
        means /= np.maximum(means[..., :1], 1e-3)  # by the share that is not silence
        means[..., :: self._size + 1] += PRIOR
        return means.reshape(*means.shape[:-1], self._size, self._size)


class Tempo:
    """How unlikely an estimator is to find in the summary the tempo that it finds on the audio."""

    def __init__(self, spectra: Floats, onsets: Floats, step: int, length: int) -> None:
        self._spectra, self._onsets, self._step = spectra, onsets, step
        self._steps = np.arange(max(length // step, 1))
        self._target = _log_odds(onsets)

    def __call__(self, starts: Indices, stops: Indices) -> Floats:
        trials, joins = np.arange(len(starts))[:, None], np.cumsum(stops - starts, axis=1)[:, :-1]
        joins = np.minimum(joins // self._step, self._steps[-1])
        # Each step of a splice is a step of the audio, which jumps ahead at each join.
        first = starts // self._step
        jumps = np.zeros((len(starts), len(self._steps)), np.intp)
        jumps[:, 0] = first[:, 0]
        jumps[trials, joins] += np.diff(first) - np.diff(joins, prepend=0)
        rows = (self._steps + np.cumsum(jumps, axis=1)).clip(0, len(self._onsets) - 1)
        onsets = self._onsets[rows]
        # A join is an onset, of whatever is louder after it. The fade spreads that over two steps.
        rise = rhythm.onset_strength(
            self._spectra[first[:, 1:]], self._spectra[rows[trials, joins - 1]]
        )
        onsets[trials, joins - 1] += rise / 2
        onsets[trials, joins] += rise / 2
        kl = (self._target - _log_odds(onsets)) @ np.exp(self._target)
        return np.log1p(np.maximum(kl, 0))


def _log_odds(onsets: Floats) -> Floats:
    """Return the log of the chance that an estimator takes each period for the beat's."""
    scores = SHARPNESS * rhythm.salience(rhythm.periodicities(onsets).mean(axis=-2))
    scores -= scores.max(axis=-1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True))
