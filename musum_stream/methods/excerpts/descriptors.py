"""Descriptors: features of a few seconds of audio that predict a network's embedding of them.

The features and their weights were fitted to the embeddings of a speech model and a music tagger,
on music, speech and wildlife together. See docs/method.md.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from musum_stream.core.arrays import Floats, Indices, squared_norms
from musum_stream.core.gaussian import Gaussian
from musum_stream.methods.excerpts.spectra import BANDS

CELL = 4  # steps of the spectrogram that are averaged into one row of features
COMPRESSION = 0.25  # loudness grows roughly as this power of a band's energy
CEPSTRA = 20
PROJECTIONS = 48

WINDOWS = 256  # that represent the whole audio, at most
POWER = 1.6  # of a distance: 2 would compare only the means, and 1 would neglect them
DIAGONAL = 0.88  # at 1, the loss prefers average excerpts more than networks do

JOIN_STEPS = 24  # on each side of a cut, that are compared at a join
QUIET = -9.0  # log power, relative to the stream's: differences below this do not count at a join


class Feature(NamedTuple):
    rows: Floats  # (cells, d)
    weight: float  # of its mean over a window; all the weights add up to about 1
    deviation_weight: float = 0  # of its standard deviation


def coverage(spectra: Floats, step: int, starts: Indices, stops: Indices, size: int) -> Floats:
    """Return the matrix K for which w @ K @ w is the coverage loss of ranges that have shares w.

    That loss is the energy distance between the ranges' descriptors and those of all the audio's
    windows of `size` samples. K is scaled so that a single range loses 1 on average.
    """
    total = len(spectra) * step
    windows = np.linspace(0, total - size, min(WINDOWS, 2 * total // size)).astype(np.intp)
    n = len(windows)
    blocks = describe(spectra, step, np.append(windows, starts), np.append(windows + size, stops))
    points = np.hstack([_scaled(rows, weight, n) for rows, weight in blocks])
    distances = _squared_distances(points, points) ** np.float32(POWER / 2)
    return _energy_matrix(distances, slice(n), slice(n, None))


def clip_coverage(descriptors: Sequence[tuple[Floats, float]], clips: Indices) -> Floats:
    """Return a matrix like that of `coverage`, for clips that together are all of the audio.

    Each feature has an energy distance of its own here, which suits many clips better than one
    distance over all the features.
    """
    matrix = np.zeros((len(clips), len(clips)), np.float32)
    for rows, weight in descriptors:
        points = _scaled(rows[clips], 1, len(clips))
        distances = np.sqrt(_squared_distances(points, points))
        matrix += np.float32(weight) * _energy_matrix(distances, slice(None), slice(None))
    return matrix


def _energy_matrix(distances: Floats, source: slice, chosen: slice) -> Floats:
    """Return the matrix of the energy distance to the `source` points, for the `chosen` points."""
    to_source = distances[:, source].mean(axis=1)
    matrix = to_source[chosen, None] + to_source[chosen] - to_source[source].mean()
    matrix -= distances[chosen, chosen]
    matrix[np.diag_indices(len(matrix))] *= DIAGONAL
    return matrix / (abs(matrix.diagonal().mean()) + np.float32(1e-9))


def mismatches(spectra: Floats, step: int, starts: Indices, stops: Indices) -> Floats:
    """Return how much the sound around each stop differs from that around each start.

    The shape is (stops, starts), and the mean is 1.
    """
    cuts, reach = np.append(stops, starts), JOIN_STEPS * step
    bands = _in_bands(np.maximum(_by_cell(spectra), np.float32(QUIET)), 24)
    around = _means(bands - bands.mean(axis=0), CELL * step, cuts - reach, cuts + reach)
    distances = np.sqrt(_squared_distances(*np.split(around, 2)))
    return distances / (distances.mean() + np.float32(1e-9))


def describe(
    spectra: Floats, step: int, starts: Indices, stops: Indices
) -> Iterator[tuple[Floats, float]]:
    """Yield each feature's mean in every range, and perhaps its deviation, with their weights."""
    for rows, weight, deviation_weight in _features(spectra):
        centred = rows - rows.mean(axis=0)  # so that single precision is enough for hours
        means = _means(centred, CELL * step, starts, stops)
        yield means, weight
        if deviation_weight:
            variances = _means(centred**2, CELL * step, starts, stops) - means**2
            yield np.sqrt(np.maximum(variances, 0)), deviation_weight


def _means(rows: Floats, cell: int, starts: Indices, stops: Indices) -> Floats:
    """Return the mean row in each range of samples. Each row covers `cell` samples."""
    first = np.clip((starts + cell // 2) // cell, 0, len(rows) - 1)
    end = np.clip((stops + cell // 2) // cell, first + 1, len(rows))
    totals = np.cumsum(np.pad(rows, [(1, 0), (0, 0)]), axis=0)
    return (totals[end] - totals[first]) / (end - first).astype(np.float32)[:, None]


def _scaled(rows: Floats, weight: float, windows: int) -> Floats:
    """Scale rows so that the variation among the first `windows` of them is `weight`."""
    rows = rows - rows[:windows].mean(axis=0)
    variation = np.median(squared_norms(rows[:windows])) + 1e-6
    return (rows * np.sqrt(weight / variation)).astype(np.float32)


def _squared_distances(points: Floats, others: Floats) -> Floats:
    squares = squared_norms(points)[:, None] + squared_norms(others) - 2 * (points @ others.T)
    return np.maximum(squares, 0)


def _features(spectra: Floats) -> list[Feature]:
    loudness = np.exp(np.float32(COMPRESSION) * spectra)
    loud_cells, cells = _by_cell(loudness), _by_cell(spectra)
    bands, peaks = _in_bands(cells, 24), _peaks(cells)

    cosines = np.cos(np.pi / BANDS * np.outer(np.arange(BANDS) + 0.5, np.arange(CEPSTRA)))
    cepstra = Gaussian.fit(rows := cells @ cosines).whiten(rows)
    # The spread along fixed random directions stands in for a full covariance.
    directions = np.random.default_rng(0).normal(size=(CEPSTRA, PROJECTIONS))

    rise = _change(loudness)
    attack = _by_cell(_in_bands(np.maximum(rise, 0, out=rise), 12))
    decay = _by_cell(np.maximum(-_change(_in_bands(spectra, 12)), 0))
    return [
        Feature(_in_bands(loud_cells, 24), 0.19, 0.07),
        Feature(attack, 0.22, 0.07),
        Feature(decay, 0.04),
        Feature(bands, 0, 0.06),
        Feature(bands - bands.mean(axis=1, keepdims=True), 0.1),  # the spectrum's shape
        Feature(cepstra, 0.05),
        Feature(np.abs(cepstra @ directions), 0.1),
        Feature(np.maximum(_peaks(loud_cells), 0), 0.005, 0.055),  # which notes sound
        Feature(_in_bands(np.abs(peaks), 12), 0.06),  # how tonal it is
        Feature(_in_bands(np.abs(_change(peaks)), 12), 0.03),  # how quickly its notes change
        Feature(np.linspace(0, 1, len(cells))[:, None], 0.015),  # its place in the stream
    ]


def _peaks(rows: Floats) -> Floats:
    """Return how far each band lies above its four neighbours."""
    around = rows[:, :-4] + rows[:, 1:-3] + rows[:, 3:-1] + rows[:, 4:]
    return np.pad(rows[:, 2:-2] - around / 4, [(0, 0), (2, 2)])


def _by_cell(rows: Floats) -> Floats:
    padded = np.pad(rows, [(0, -len(rows) % CELL), (0, 0)], mode="edge")
    return np.einsum("csd->cd", padded.reshape(-1, CELL, rows.shape[1])) / CELL


def _in_bands(rows: Floats, bands: int) -> Floats:
    width = rows.shape[1] // bands
    return rows @ np.repeat(np.eye(bands, dtype=np.float32) / width, width, axis=0)


def _change(rows: Floats) -> Floats:
    change = np.zeros_like(rows)
    np.subtract(rows[1:], rows[:-1], out=change[1:])
    return change
