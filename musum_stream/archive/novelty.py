"""Novelty: how far a window's model lies from what is usual for its source.

A window's *peers* are the windows that it is compared with. The distance is the square root of the
KL, in both directions, between the window and the pooled model of its ordinary peers. It is given
in multiples of the peers' median distance, so about 1 is ordinary.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from musum_stream.core.arrays import Flags, Floats, Indices
from musum_stream.core.features import BANDS

DAY = 86400
MIN_WINDOWS = 4  # with fewer, nothing is usual yet
MIN_DAYS = 5  # for a time of day to have a sound of its own
NEAREST_DAYS = 60  # so that what is usual follows the seasons
SLOT = 900  # seconds; shorter windows share their time of day
ORDINARY = 4.0  # times the median KL; a peer that lies further away is left out of the pool
RIDGE = 5e-3  # the variance of 0.3 dB: smaller variances are treated as equal
MIN_KL = 0.1  # nats; a smaller difference is never unusual, however steady the source


@dataclass(frozen=True, eq=False)
class Novelty:
    scores: Floats  # (n,)
    means: Floats  # (n, BANDS) what is usual for each window
    deviations: Floats  # (n, BANDS) and how far its bands usually vary within it
    is_daily: bool  # the peers are those at the same time of day


def novelty(frames: Floats, means: Floats, covariances: Floats, clock: Floats) -> Novelty | None:
    """Score n windows, in time order, by their models. Return None if there are too few.

    `clock` is when each starts, in seconds, with midnight at the multiples of a day.
    """
    if len(frames) < MIN_WINDOWS:
        return None
    is_daily = len(np.unique(clock // DAY)) >= MIN_DAYS
    losses, medians = np.empty((2, len(frames)))
    usual_means, usual_deviations = np.empty((2, *means.shape))
    for pool, groups in _pools(clock) if is_daily else [_everything(len(frames))]:
        models = _Models.of(frames[pool], means[pool], covariances[pool])
        for members, span in groups:
            peers = models[span]
            ordinary, distances = peers.ordinary()
            windows = pool[members]
            losses[windows] = distances[members - span.start]
            medians[windows] = np.median(distances[peers.is_full])
            usual_means[windows] = peers.means[ordinary].mean(axis=0)
            usual_deviations[windows] = peers.deviations[ordinary].mean(axis=0)
    # Dawn differs more from day to day than night does, so each has its own median.
    standards = np.maximum(medians, max(np.median(medians), MIN_KL))
    return Novelty(np.sqrt(losses / standards), usual_means, usual_deviations, is_daily)


@dataclass(frozen=True, eq=False)
class _Models:
    frames: Floats  # (n,)
    means: Floats  # (n, BANDS)
    deviations: Floats  # (n, BANDS)
    covariances: Floats  # (n, BANDS²)
    precisions: Floats  # (n, BANDS²) their inverses

    @classmethod
    def of(cls, frames: Floats, means: Floats, covariances: Floats) -> _Models:
        variances = np.maximum(np.einsum("nii->ni", covariances), 0)
        # A few frames underestimate a covariance of 26 dimensions. So a short window's is shrunk
        # towards that of the windows whose variances are most usual.
        away = np.abs(variances - np.median(variances, axis=0)).sum(axis=1)
        typical = covariances[away <= np.median(away)].mean(axis=0, dtype=np.float64)
        shrinkage = (BANDS**2 / (BANDS**2 + frames**2))[:, None, None]
        widened = covariances + shrinkage * (typical - covariances)
        # Allow for the usual change of level between windows, even if each one is steady.
        levels = means.mean(axis=1)
        widened += np.median(np.abs(levels - np.median(levels))) ** 2 + RIDGE * np.eye(BANDS)
        flat = len(frames), -1
        precisions = np.linalg.inv(widened).reshape(flat)
        return cls(frames, means, np.sqrt(variances), widened.reshape(flat), precisions)

    def __getitem__(self, rows: slice) -> _Models:
        return _Models(*(array[rows] for array in vars(self).values()))

    @property
    def is_full(self) -> Flags:
        return self.frames >= np.median(self.frames) / 2

    def ordinary(self) -> tuple[Flags, Floats]:
        """Return which models are ordinary, and each one's KL with the pool of those.

        Odd models would widen the pool until they looked ordinary. So it starts from the half
        that is nearest the median, and then takes in those that turn out to be near it.
        """
        is_full = self.is_full
        curves = np.hstack([self.means, self.deviations])
        distances = np.abs(curves - np.median(curves[is_full], axis=0)).sum(axis=1)
        # By chance alone, a window half as long has twice the KL.
        fullness = np.minimum(self.frames / np.median(self.frames), 1)
        for reach in 1, ORDINARY, ORDINARY:
            ordinary = is_full & (distances <= reach * np.median(distances[is_full]))
            distances = self._divergences(ordinary / ordinary.sum()) * fullness
        return ordinary, distances

    def _divergences(self, weights: Floats) -> Floats:
        """Return KL(model ‖ pool) + KL(pool ‖ model), in which the determinants cancel."""
        steps = self.means - weights @ self.means
        pooled = (weights @ self.covariances).reshape(BANDS, BANDS) + steps.T * weights @ steps
        inverse = np.linalg.inv(pooled)
        traces = self.covariances @ inverse.ravel() + self.precisions @ pooled.ravel()
        pulls = (
            steps @ inverse + (self.precisions.reshape(-1, BANDS, BANDS) @ steps[..., None])[..., 0]
        )
        return np.maximum((traces + (pulls * steps).sum(axis=1)) / 2 - BANDS, 0)


# The indices of some windows, and groups of them to score, each with the slice of its peers.
_Pool = tuple[Indices, list[tuple[Indices, slice]]]


def _everything(count: int) -> _Pool:
    return np.arange(count), [(np.arange(count), slice(0, count))]


def _pools(clock: Floats) -> Iterator[_Pool]:
    """Yield a pool for each time of day, and in it a group for each fortnight."""
    # Where the clocks go back over midnight, a day must not begin twice.
    days, slots = np.maximum.accumulate(clock // DAY), clock % DAY // SLOT
    for slot in np.unique(slots):
        away = np.minimum(np.abs(slots - slot), DAY // SLOT - np.abs(slots - slot))
        for reach in np.unique(away):  # a time that is seldom recorded uses its neighbours too
            pool = np.flatnonzero(away <= reach)
            if len(recorded := np.unique(days[pool])) >= MIN_DAYS:
                break
        members = np.flatnonzero(away[pool] == 0)
        fortnights = days[pool[members]] // 14
        groups = []
        for fortnight in np.unique(fortnights):
            first = np.searchsorted(recorded, 14 * fortnight + 7) - NEAREST_DAYS // 2
            near = recorded[max(min(first, len(recorded) - NEAREST_DAYS), 0) :][:NEAREST_DAYS]
            span = slice(*np.searchsorted(days[pool], [near[0], near[-1] + 1]))
            groups.append((members[fortnights == fortnight], span))
        yield pool, groups
