"""What a few seconds sound like, in terms that predict where networks would embed them."""

from typing import NamedTuple

import numpy as np

from musum_stream.core.arrays import Floats, Indices, squared_norms
from musum_stream.methods.excerpts.sums import Sums, pooled

CELL = 4  # steps
PITCHED_BANDS = 48  # up to 1.9 kHz, where bands are narrow enough to tell notes apart
QUIET = -5.0  # log power, against the stream's: networks hear little of what lies below
LAGS = range(4, 68, 2)  # steps
DEVIATION_WEIGHT = 0.65  # of a quality's deviation, against its mean


class Quality(NamedTuple):
    rows: Floats  # (cells, d)
    weight: float


class Descriptors:
    """Blocks of means and deviations, each scaled by how much it varies along the audio."""

    def __init__(self, spectra: Floats, onsets: Floats, step: int, reference: Indices) -> None:
        """`reference` are the (2, n) starts and stops of windows that stand for the audio."""
        varied, averaged = _qualities(spectra, onsets)
        rows = np.hstack([quality.rows for quality in varied + averaged])
        rows -= rows.mean(axis=0)
        self._varied = sum(quality.rows.shape[1] for quality in varied)
        self._sums = Sums(np.hstack([rows, rows[:, : self._varied] ** 2]), CELL * step)

        self._scale = np.ones(1, np.float32)
        points = self.of_ranges(*reference)
        blocks = varied + averaged + [(rows, DEVIATION_WEIGHT * weight) for rows, weight in varied]
        sizes = np.array([rows.shape[1] for rows, _ in blocks])
        weights = np.array([weight for _, weight in blocks])
        squares = np.add.reduceat((points - points.mean(axis=0)) ** 2, sizes.cumsum() - sizes, 1)
        scales = weights / weights.sum() / (np.median(squares, axis=0) + 1e-4)
        self._scale = np.repeat(np.sqrt(scales), sizes).astype(np.float32)
        self.reference = points * self._scale

    def of_ranges(self, starts: Indices, stops: Indices) -> Floats:
        return self._points(self._sums.means(starts[..., None], stops[..., None]))

    def of_windows(self, starts: Indices, stops: Indices, windows: Floats) -> Floats:
        """Describe windows on splices, as a network that slides over their joins hears them."""
        return self._points(self._sums.window_means(starts, stops, windows))

    def _points(self, means: Floats) -> Floats:
        squares = means[..., -self._varied :]
        squares[:] = np.sqrt(np.maximum(squares - means[..., : self._varied] ** 2, 0))
        means *= self._scale
        return means


def distances(points: Floats, others: Floats) -> Floats:
    """Return |x − y|^1.5 for each of (..., n, d) points and each of (..., m, d).

    In an energy distance, the power 2 would compare means alone, and 1 gives them too little say.
    """
    squares = points @ (others.swapaxes(-1, -2) * np.float32(-2))
    squares += squared_norms(points)[..., None]
    squares += squared_norms(others)[..., None, :]
    lengths = np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    return lengths * np.sqrt(lengths)


def _qualities(spectra: Floats, onsets: Floats) -> tuple[list[Quality], list[Quality]]:
    """Return those that count by their mean and deviation, and those that do by their mean."""
    cells = _by_cell(spectra)
    bands = _in_bands(cells, 24)
    peaks = np.zeros_like(cells)
    around = cells[:, :-4] + cells[:, 1:-3] + cells[:, 3:-1] + cells[:, 4:]
    peaks[:, 2:-2] = cells[:, 2:-2] - around / 4

    colour = bands - bands.mean(axis=1, keepdims=True)
    loudness = _by_cell(_in_bands(np.maximum(spectra, np.float32(QUIET)), 12))
    attack = _by_cell(np.maximum(_change(_in_bands(spectra, 12)), 0))
    notes = peaks[:, 2:PITCHED_BANDS]
    swell = _in_bands(np.abs(_change(bands)), 12)
    tonality = _in_bands(np.abs(peaks), 12)
    melody = _in_bands(np.abs(_change(peaks)), 12)
    time = np.linspace(0, 1, len(cells), dtype=np.float32)[:, None]
    return (
        [Quality(colour, 1), Quality(loudness, 1), Quality(attack, 1.2), Quality(notes, 0.8)],
        [
            Quality(swell, 0.6),
            Quality(tonality, 0.7),
            Quality(melody, 0.7),
            Quality(_by_cell(_echoes(onsets)), 1.2),
            Quality(time, 1),
        ],
    )


def _echoes(onsets: Floats) -> Floats:
    """Return the products whose means are the onsets' autocorrelation at LAGS."""
    pulse = _smooth(onsets, 3) - _smooth(onsets, 65)
    pulse /= np.sqrt(_smooth(pulse**2, 129)) + 1e-3
    return np.stack([np.roll(pulse, lag // 2) * np.roll(pulse, -lag // 2) for lag in LAGS]).T


def _smooth(values: Floats, size: int) -> Floats:
    kernel = np.full(size, 1 / size, np.float32)
    return np.convolve(np.pad(values, size // 2, mode="edge"), kernel, mode="valid")


def _by_cell(rows: Floats) -> Floats:
    return np.einsum("csd->cd", pooled(rows, CELL)) / CELL


def _in_bands(rows: Floats, bands: int) -> Floats:
    width = rows.shape[1] // bands
    return rows @ np.repeat(np.eye(bands, dtype=np.float32) / width, width, axis=0)


def _change(rows: Floats) -> Floats:
    return np.diff(rows, axis=0, prepend=rows[:1])
