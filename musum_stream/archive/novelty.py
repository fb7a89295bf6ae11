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

HOUR, DAY = 3600, 86400
MIN_WINDOWS = 4  # with fewer, no window gets a novelty
MIN_DAYS = 5  # from this many days on, peers are the windows at the same time of day
NEAR_HOURS = 3  # before that, peers lie within this many hours of the same time of day
MIN_NEAR_PEERS = 12  # or further away, if there would be fewer than this
NEAREST_DAYS = 60  # peers come from this many days, so that what is usual follows the seasons
QUARTER_HOUR = 900  # windows that start in the same quarter of an hour have the same time of day
ORDINARY = 4.0  # a peer is ordinary if its KL is at most this many times the median
RIDGE = 5e-3  # the variance of 0.3 dB: smaller variances are treated as equal
MIN_KL = 0.1  # nats; a smaller difference is never unusual, however steady the source


@dataclass(frozen=True, eq=False)
class Novelty:
    scores: Floats  # (n,)
    means: Floats  # (n, BANDS) each band's usual mean, for each window
    deviations: Floats  # (n, BANDS) each band's usual standard deviation
    is_daily: bool  # the peers are those at the same time of day
    is_too_soon: bool  # some time of day has not been heard on MIN_DAYS days yet


def novelty(frames: Floats, means: Floats, covariances: Floats, clock: Floats) -> Novelty | None:
    """Score n windows, in time order, by their models. Return None if there are too few.

    `clock` has their starts in seconds of local time, so that midnight is a multiple of DAY.
    """
    if len(frames) < MIN_WINDOWS:
        return None
    is_daily = len(np.unique(clock // DAY)) >= MIN_DAYS
    losses, medians = np.empty((2, len(frames)))
    usual_means, usual_deviations = np.empty((2, *means.shape))
    for candidates, groups in _by_time_of_day(clock) if is_daily else _by_part_of_day(clock):
        models = _PeerModels.of(frames[candidates], means[candidates], covariances[candidates])
        for members, span in groups:
            peers = models[span]
            ordinary, distances = peers.ordinary()
            windows = candidates[members]
            losses[windows] = distances[members - span.start]
            medians[windows] = np.median(distances[peers.is_full])
            usual_means[windows] = peers.means[ordinary].mean(axis=0)
            usual_deviations[windows] = peers.deviations[ordinary].mean(axis=0)
    # Dawn varies more from day to day than night does, so each time of day is scaled by its own
    # median. The overall median is a lower limit, or a very steady hour would magnify any change.
    scales = np.maximum(medians, max(np.median(medians), MIN_KL))
    scores = np.sqrt(losses / scales)
    return Novelty(scores, usual_means, usual_deviations, is_daily, _is_too_soon(clock))


def _is_too_soon(clock: Floats) -> bool:
    """From noon on Monday to noon on Friday there are five dates, but only four nights."""
    hours = np.unique(clock // HOUR)
    days_of_each_hour = np.unique(hours % 24, return_counts=True)[1]
    # In a long archive, an hour that is seldom recorded is no reason to wait.
    is_short = np.ptp(clock) < MIN_DAYS * DAY and days_of_each_hour.min() < MIN_DAYS
    return bool(is_short or len(np.unique(clock // DAY)) < MIN_DAYS)


@dataclass(frozen=True, eq=False)
class _PeerModels:
    frames: Floats  # (n,)
    means: Floats  # (n, BANDS)
    deviations: Floats  # (n, BANDS)
    covariances: Floats  # (n, BANDS²)
    precisions: Floats  # (n, BANDS²) their inverses

    @classmethod
    def of(cls, frames: Floats, means: Floats, covariances: Floats) -> _PeerModels:
        variances = np.maximum(np.einsum("nii->ni", covariances), 0)
        # A few frames underestimate a covariance of 26 dimensions. So shrink a short window's
        # covariance towards the mean covariance of the windows whose variances are most usual.
        away = np.abs(variances - np.median(variances, axis=0)).sum(axis=1)
        typical = covariances[away <= np.median(away)].mean(axis=0, dtype=np.float64)
        shrinkage = (BANDS**2 / (BANDS**2 + frames**2))[:, None, None]
        widened = covariances + shrinkage * (typical - covariances)
        # The level varies from window to window, even if it is steady within each. Add that
        # variance, so that an everyday change of level is not novel.
        levels = means.mean(axis=1)
        widened += np.median(np.abs(levels - np.median(levels))) ** 2 + RIDGE * np.eye(BANDS)
        flat = len(frames), -1
        precisions = np.linalg.inv(widened).reshape(flat)
        return cls(frames, means, np.sqrt(variances), widened.reshape(flat), precisions)

    def __getitem__(self, rows: slice) -> _PeerModels:
        return _PeerModels(*(array[rows] for array in vars(self).values()))

    @property
    def is_full(self) -> Flags:
        """Which models have at least half the usual number of frames."""
        return self.frames >= np.median(self.frames) / 2

    def ordinary(self) -> tuple[Flags, Floats]:
        """Return which models are ordinary, and each model's KL with their pooled model.

        If all were pooled, unusual models would widen the result until they looked ordinary. So
        pool the half that is nearest the median first, and then add those that are near that.
        """
        is_full = self.is_full
        curves = np.hstack([self.means, self.deviations])
        distances = np.abs(curves - np.median(curves[is_full], axis=0)).sum(axis=1)
        # By chance alone, a window half as long has twice the KL.
        relative_length = np.minimum(self.frames / np.median(self.frames), 1)
        for reach in 1, ORDINARY, ORDINARY:
            ordinary = is_full & (distances <= reach * np.median(distances[is_full]))
            distances = self._divergences(ordinary / ordinary.sum()) * relative_length
        return ordinary, distances

    def _divergences(self, weights: Floats) -> Floats:
        """Return KL(model ‖ pooled) + KL(pooled ‖ model), in which the determinants cancel."""
        steps = self.means - weights @ self.means
        pooled = (weights @ self.covariances).reshape(BANDS, BANDS) + steps.T * weights @ steps
        inverse = np.linalg.inv(pooled)
        traces = self.covariances @ inverse.ravel() + self.precisions @ pooled.ravel()
        weighted_steps = (
            steps @ inverse + (self.precisions.reshape(-1, BANDS, BANDS) @ steps[..., None])[..., 0]
        )
        return np.maximum((traces + (weighted_steps * steps).sum(axis=1)) / 2 - BANDS, 0)


# The indices of the windows that may be each other's peers, and the groups in which to score them.
# A group has the positions of its members among those indices, and the slice of their peers.
_Candidates = tuple[Indices, list[tuple[Indices, slice]]]


def _by_part_of_day(clock: Floats) -> Iterator[_Candidates]:
    """Yield the windows of each hour, with those of the hours around it as their peers.

    Beside the windy afternoons, a helicopter at night would look ordinary. Within the first day
    and a half all windows are peers, or a sound that lasts a few hours would be its own majority.
    """
    hours = clock % DAY // HOUR if np.ptp(clock) >= 1.5 * DAY else np.zeros(len(clock))
    for hour in np.unique(hours):
        away = np.minimum((hours - hour) % 24, (hour - hours) % 24)
        reach = max(NEAR_HOURS, np.sort(away)[:MIN_NEAR_PEERS][-1])
        candidates = np.flatnonzero(away <= reach)
        yield candidates, [(np.flatnonzero(away[candidates] == 0), slice(0, len(candidates)))]


def _by_time_of_day(clock: Floats) -> Iterator[_Candidates]:
    """Yield the windows at each time of day, in groups of a fortnight that share their peers."""
    # If the clocks go back from 00:30 to 23:30, keep the days in ascending order.
    days, quarters = np.maximum.accumulate(clock // DAY), clock % DAY // QUARTER_HOUR
    for quarter in np.unique(quarters):
        away = np.minimum(
            np.abs(quarters - quarter), DAY // QUARTER_HOUR - np.abs(quarters - quarter)
        )
        # If this time of day was recorded on too few days, add the nearest times of day.
        for reach in np.unique(away):
            candidates = np.flatnonzero(away <= reach)
            if len(recorded := np.unique(days[candidates])) >= MIN_DAYS:
                break
        members = np.flatnonzero(away[candidates] == 0)
        fortnights = days[candidates[members]] // 14
        groups = []
        for fortnight in np.unique(fortnights):
            first = np.searchsorted(recorded, 14 * fortnight + 7) - NEAREST_DAYS // 2
            near = recorded[max(min(first, len(recorded) - NEAREST_DAYS), 0) :][:NEAREST_DAYS]
            span = slice(*np.searchsorted(days[candidates], [near[0], near[-1] + 1]))
            groups.append((members[fortnights == fortnight], span))
        yield candidates, groups
