"""Turn Gaussian models into plain vectors, and find the vectors nearest to a query."""

from collections.abc import Sequence

import numpy as np

from musum_stream.core.arrays import Floats, Indices, squared_norms
from musum_stream.core.features import BANDS, TO_DB, mel_edges
from musum_stream.core.gaussian import Gaussian

MEAN_WEIGHT = 0.6  # of the mean spectrum, against its covariance
VARIANCE_FLOOR = 0.05  # so that a steady band's tiny variance, which codecs change, counts little
PASSBAND = 0.92  # the share of its Nyquist frequency up to which a resampled file is intact
EMPTY_BAND = 80  # dB below the loudest band
EMPTY_AFTER_DROP = 50  # the same, where the spectrum has just dropped steeply
CUTOFF_DROP = 25  # dB within two bands: steeper than natural spectra fall
LOWEST_CUTOFF = 2500  # Hz

MAX_RESULTS = 1000  # this many of the nearest rows are ranked again, to correct for hubs
RADIUS_NEIGHBOURS = 10
SHARED_NEIGHBOURS = 30
CLEAR_LEAD = 0.5  # in radii of a usual neighbourhood
ROWS_AT_ONCE = 1024

_ENTRIES = np.tril_indices(BANDS - 1, 1, BANDS)
VECTOR_LENGTH = len(_ENTRIES[0])


def model_vectors(models: Sequence[Gaussian]) -> Floats:
    """Return a float32 row for each model. Models that sound alike are near in Euclidean distance.

    A row describes the differences between adjacent bands, which do not depend on level. For each
    difference, from the lowest up, it holds the mean and that row of the covariance's LDLᵀ
    factorization, with the logarithm of D on the diagonal.
    """
    slopes = np.diff([model.mean for model in models])
    covariances = np.diff(np.diff([model.covariance for model in models], axis=1), axis=2)
    factors = np.linalg.cholesky(covariances + VARIANCE_FLOOR * np.eye(BANDS - 1))
    diagonal = np.arange(BANDS - 1)
    deviations = factors[:, diagonal, diagonal]
    factors *= np.sqrt(2) / deviations[:, None, :]  # each entry stands for two of the covariance
    factors[:, diagonal, diagonal] = 2 * np.log(deviations)
    table = np.concatenate([MEAN_WEIGHT * slopes[:, :, None], factors], axis=2)
    return table[:, *_ENTRIES].astype(np.float32)


def usable_length(model: Gaussian, sr: int, target_sr: int) -> int:
    """Return how many leading entries of a vector describe the bands that its audio contains.

    The top bands are empty if the audio's sample rate `sr` is low, or a codec has cut them off.
    """
    tops, levels = mel_edges(target_sr, BANDS)[2:], model.mean * TO_DB
    highest = PASSBAND * sr / 2 if sr < target_sr else tops[-1]
    for band in range(BANDS - 1, 2, -1):
        above = levels[band:].max()
        is_steep = above < levels[band - 2] - CUTOFF_DROP
        is_empty = above < levels.max() - (EMPTY_AFTER_DROP if is_steep else EMPTY_BAND)
        if is_empty and tops[band - 3] > LOWEST_CUTOFF:
            highest = min(highest, tops[band - 3])  # a codec also thins the bands below its cutoff
    return int(np.sum(_ENTRIES[0] < max(int(np.sum(tops <= highest)) - 1, 1)))


def nearest(vectors: Floats, query: Floats, left_out: Sequence[int] = ()) -> tuple[Indices, Floats]:
    """Return the nearest rows, nearest first, and their distances corrected for hubs."""
    starts = range(0, len(vectors), ROWS_AT_ONCE)
    squares = np.concatenate([squared_norms(vectors[i : i + ROWS_AT_ONCE] - query) for i in starts])
    order = np.argsort(squares, kind="stable")
    rows = order[~np.isin(order, left_out)][:MAX_RESULTS]
    if not len(rows):
        return rows, squares[rows]
    points = np.vstack([query, vectors[rows]], dtype=np.float64) - query
    distances = _without_hubs(points)
    order = np.argsort(distances, kind="stable")
    return rows[order], distances[order]


def _without_hubs(points: Floats) -> Floats:
    """Return the distances from the first point to the others, which are sorted nearest first.

    A hub is a point that is near to many others, and so turns up in many results. Dividing by
    the radius of the two points' neighbourhoods removes that advantage (local scaling). The result
    is then multiplied by how much their lists of nearest neighbours differ.
    """
    norms = squared_norms(points)
    plain = np.sqrt(np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0))
    radii = np.sort(plain)[:, 1 : RADIUS_NEIGHBOURS + 1].mean(axis=1)
    # Duplicates shrink each other's radius to nothing, and must not be treated as extreme hubs.
    radii = np.maximum(radii, radii.mean() / 2 + np.finfo(np.float32).tiny)
    scaled = plain / np.sqrt(radii[:, None] * radii)
    neighbours = np.argsort(scaled)[:, :SHARED_NEIGHBOURS]
    weights = np.arange(neighbours.shape[1], 0, -1)
    lists = np.zeros_like(scaled)
    np.put_along_axis(lists, neighbours, weights / np.linalg.norm(weights), axis=1)
    distances = (scaled[0] * np.sqrt(squared_norms(lists - lists[0])))[1:]

    # The lists find the right neighbourhood, but blur which of its points is the very nearest, so
    # they do not decide first place. Nor does the scaling if one point has a clear lead without it:
    # damage moves a copy away from all points alike, and the scaling could outweigh that lead.
    has_clear_lead = np.ptp(plain[0, 1:3] ** 2) > (CLEAR_LEAD * np.median(radii)) ** 2
    direct = (plain if has_clear_lead else scaled)[0, 1:]
    first, best = direct.argmin(), distances.argmin()
    if direct[first] < direct[best]:
        distances[first] = distances[best] * direct[first] / direct[best]
    return distances
