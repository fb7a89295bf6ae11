"""The loss in one view, as a function of one matrix that a swap changes by addition."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.core.gaussian import Gaussian

PRIOR = 0.3  # windows' worth of the target mixed in, so that a few windows still have a loss


class Target:
    """The Gaussian that a summary should have in one view."""

    def __init__(self, model: Gaussian, ridge: float) -> None:
        whitening = model.whitening(ridge)
        self._mean = model.mean.astype(np.float32)
        self._whitening = np.pad(whitening, ((0, 0), (1, 0))).astype(np.float32)
        self.ridge = np.pad(ridge * whitening.T @ whitening, (1, 0))

    def points(self, features: Floats) -> Floats:
        """Return [1, z] for (..., d) features, where z is whitened by the target."""
        points = transform(features - self._mean, self._whitening)
        points[..., 0] = 1
        return points


def transform(points: Floats, matrix: Floats) -> Floats:
    """Return points @ matrix as one product: numpy would make one for each leading row."""
    return (points.reshape(-1, len(matrix)) @ matrix).reshape(*points.shape[:-1], -1)


def outer_sum(points: Floats) -> Floats:
    rows = points.reshape(-1, points.shape[-1]).astype(np.float64)
    return rows.T @ rows


@dataclass(frozen=True, eq=False)
class Loss:
    moments: Floats
    count: float
    weight: float

    @classmethod
    def of(cls, points: Floats, target: Target, weight: float) -> Loss:
        count = points[..., 0].size + PRIOR
        moments = (outer_sum(points) + PRIOR * np.eye(points.shape[-1])) / count + target.ridge
        return cls(moments, count, weight)

    def swapped(self, old: Floats, new: Floats) -> Loss:
        return replace(self, moments=self.moments + (outer_sum(new) - outer_sum(old)) / self.count)

    @cached_property
    def value(self) -> float:
        variances = np.linalg.eigvalsh(self.moments)
        return self.weight * float((1 / variances + np.log(variances) - 1).sum()) / 2

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        variances, axes = np.linalg.eigh(self.moments)
        scaling = axes / np.sqrt(variances * self.count)
        return scaling.astype(np.float32), ((1 - 1 / variances) / 2).astype(np.float32)

    def scaled(self, points: Floats) -> Floats:
        return transform(points, self._axes[0])

    def slope(self, scaled: Floats) -> Floats:
        return np.einsum("nwd,nwd->nd", scaled, scaled) @ self._axes[1]

    def estimate(self, old: Floats, new: Floats) -> Floats:
        old, new = self.scaled(old), self.scaled(new)
        size = overlap(new, new) + overlap(old, old) - 2 * overlap(old, new)
        return self.weight * (self.slope(new) - self.slope(old) + size / 4)


def overlap(first: Floats, second: Floats) -> Floats:
    products = first @ second.transpose(0, 2, 1)
    return np.einsum("nij,nij->n", products, products)
