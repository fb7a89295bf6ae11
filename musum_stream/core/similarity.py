"""Turn Gaussian models into plain vectors, and find the vectors nearest to a query."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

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
LOST_BANDS = 0.01  # of a usual squared distance: what a row would gain if it lacked every band
IDENTICAL = 1e-6  # a squared distance that rounding alone can cause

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


def usable_lengths(means: Floats, rates: ArrayLike, target_sr: int) -> Indices:
    """Return how many leading entries of each vector describe the bands that its audio contains.

    The top bands are empty if the audio's sample rate is low, or a codec has cut them off.

    Args:
        means: The models' means, one in each row.
        rates: The sample rate of each model's audio. Where it is 0, the spectrum alone decides.
    """
    tops, levels = mel_edges(target_sr, BANDS)[2:], means * TO_DB
    rates = np.broadcast_to(rates, len(means))
    highest = np.where((rates > 0) & (rates < target_sr), PASSBAND * rates / 2, tops[-1])
    loudest, above = levels.max(axis=1), levels[:, -1]
    for band in range(BANDS - 1, 2, -1):
        above = np.maximum(above, levels[:, band])
        is_steep = above < levels[:, band - 2] - CUTOFF_DROP
        is_empty = above < loudest - np.where(is_steep, EMPTY_AFTER_DROP, EMPTY_BAND)
        if tops[band - 3] > LOWEST_CUTOFF:  # a codec also thins the bands below its cutoff
            highest[is_empty] = np.minimum(highest[is_empty], tops[band - 3])
    differences = np.maximum(tops.searchsorted(highest, "right") - 1, 1)
    return _ENTRIES[0].searchsorted(differences)


def nearest(
    vectors: Floats, query: Floats, left_out: Sequence[int] = (), lengths: Indices | None = None
) -> tuple[Indices, Floats]:
    """Return the nearest rows, nearest first, and their distances corrected for hubs.

    The query may be shorter than the rows, and `lengths` may say that only the beginning of a row
    is usable. Two vectors are compared on the entries that both have.
    """
    width = len(query)
    lengths = np.full(len(vectors), width) if lengths is None else lengths
    shared = np.minimum(lengths, width)

    def differences(rows: slice | Indices) -> Floats:
        return (vectors[rows, :width] - query) * (np.arange(width) < shared[rows, None])

    squares, totals = np.empty(len(vectors)), np.zeros(width)
    for start in range(0, len(vectors), ROWS_AT_ONCE):
        some = slice(start, start + ROWS_AT_ONCE)
        each = differences(some) ** 2
        squares[some] = each.sum(axis=1)
        totals += each.sum(axis=0)
    # Fewer entries give a smaller distance, so a short row would be near to everything. If its
    # entries usually make up half of the squared distance, its own is therefore doubled.
    counts = len(shared) - np.sort(shared).searchsorted(np.arange(width), "right")
    usual = np.cumsum(totals / np.maximum(counts, 1)) + IDENTICAL
    scales = usual[-1] / usual
    # A track and its copy at a lower rate match a query equally well. The whole track comes first.
    penalties = LOST_BANDS * usual[-1] * (1 - lengths / lengths.max()) * (squares > IDENTICAL)

    order = np.argsort(squares * scales[shared - 1] + penalties, kind="stable")
    rows = order[~np.isin(order, left_out)][:MAX_RESULTS]
    if not len(rows):
        return rows, squares[rows]
    points = np.vstack([np.zeros(width), differences(rows)])
    last, penalties = np.append(width, shared[rows]) - 1, np.append(0, penalties[rows])
    # These matrices take 8 MB each, so they are changed in place.
    pairs = np.cumsum(points**2, axis=1)[:, last]  # each point's norm, on each other's entries
    pairs += pairs.T
    pairs -= 2 * points @ points.T
    pairs *= scales[np.minimum.outer(last, last)]
    pairs += penalties[:, None] + penalties
    np.fill_diagonal(pairs, 0)
    distances = _without_hubs(np.sqrt(pairs.clip(0, out=pairs), out=pairs))
    order = np.argsort(distances, kind="stable")
    return rows[order], distances[order]


def _without_hubs(plain: Floats) -> Floats:
    """Correct the distances from the first point to the others, which are sorted nearest first.

    `plain` has the distance between each two points. A hub is a point that is near to many others,
    and so turns up in many results. Dividing by the radius of the two points' neighbourhoods
    removes that advantage (local scaling). The result is then multiplied by how much their lists
    of nearest neighbours differ.
    """
    radii = np.sort(plain)[:, 1 : RADIUS_NEIGHBOURS + 1].mean(axis=1)
    # Duplicates shrink each other's radius to nothing, and must not be treated as extreme hubs.
    radii = np.maximum(radii, radii.mean() / 2 + np.finfo(np.float32).tiny)
    scaled = plain / np.sqrt(radii[:, None] * radii)
    neighbours = np.argsort(scaled)[:, :SHARED_NEIGHBOURS].copy()  # or the view keeps them all
    weights = np.arange(neighbours.shape[1], 0, -1)
    lists = np.zeros_like(scaled)
    np.put_along_axis(lists, neighbours, weights / np.linalg.norm(weights), axis=1)
    lists -= lists[0].copy()
    distances = (scaled[0] * np.sqrt(squared_norms(lists)))[1:]

    # The lists find the right neighbourhood, but blur which of its points is the very nearest, so
    # they do not decide first place. Nor does the scaling if one point has a clear lead without it:
    # damage moves a copy away from all points alike, and the scaling could outweigh that lead.
    has_clear_lead = np.ptp(plain[0, 1:3] ** 2) > (CLEAR_LEAD * np.median(radii)) ** 2
    direct = (plain if has_clear_lead else scaled)[0, 1:]
    first, best = direct.argmin(), distances.argmin()
    if direct[first] < direct[best]:
        distances[first] = distances[best] * direct[first] / direct[best]
    return distances
