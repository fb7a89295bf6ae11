"""The single Gaussian model, its Welford update, and the KL divergence between two."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.errors import SilenceError
from musum_stream.runtime.blas import single_threaded_blas

RIDGE = 1e-4  # added to the diagonal, so that a band which never varies stays invertible


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Count, mean and scatter of a set of vectors. `a + b` models both sets together."""

    count: int
    mean: Floats  # (d,)
    scatter: Floats  # (d, d): the sum of outer products about the mean

    @classmethod
    def fit(cls, rows: Floats) -> Gaussian:
        """Model the rows of an (n, d) array, in float64. With no rows, the model is empty."""
        mean = rows.sum(axis=0, dtype=np.float64) / max(len(rows), 1)
        centred = rows - mean
        return cls(len(rows), mean, centred.T @ centred)

    @classmethod
    def empty(cls, dimensions: int) -> Gaussian:
        return cls.fit(np.empty((0, dimensions)))

    def __repr__(self) -> str:
        return f"Gaussian(count={self.count}, dimensions={len(self.mean)})"

    def __add__(self, other: Gaussian) -> Gaussian:
        """Chan's form of Welford's update. It sums about the means, so weeks lose no precision."""
        if other.count == 0:
            return self
        count = self.count + other.count
        weight = other.count / count
        step = other.mean - self.mean
        scatter = self.scatter + other.scatter + np.outer(step, step) * (self.count * weight)
        return Gaussian(count, self.mean + weight * step, scatter)

    @property
    def covariance(self) -> Floats:
        """The maximum-likelihood covariance, without a ridge."""
        if self.count == 0:
            raise SilenceError("the model is empty: the audio held only silence.")
        return self.scatter / self.count

    def whitening(self, ridge: float = RIDGE) -> Floats:
        """Return W such that (x − mean) @ W has the identity as its covariance, ridge included."""
        variances, axes = np.linalg.eigh(self.covariance)
        return axes / np.sqrt(np.maximum(variances, 0) + ridge) @ axes.T

    def whiten(self, rows: Floats) -> Floats:
        """Move (n, d) rows to where this model's Mahalanobis distance is Euclidean."""
        return (rows - self.mean) @ self.whitening()


@single_threaded_blas()
def kl_divergence(original: Gaussian, summary: Gaussian, ridge: float = RIDGE) -> float:
    """Return KL(original ‖ summary) in nats, with `ridge` added to both covariances.

    >>> narrow = Gaussian.fit(np.array([[-1.0], [1.0]]))
    >>> shifted = Gaussian.fit(np.array([[0.0], [2.0]]))
    >>> kl_divergence(narrow, shifted, ridge=0)
    0.5
    """
    whitening = summary.whitening(ridge)
    covariance = original.covariance + ridge * np.eye(len(original.mean))
    whitened = whitening.T @ covariance @ whitening
    shift = (original.mean - summary.mean) @ whitening
    twice = np.trace(whitened) - np.linalg.slogdet(whitened)[1] - len(shift) + shift @ shift
    return max(float(twice) / 2, 0.0)
