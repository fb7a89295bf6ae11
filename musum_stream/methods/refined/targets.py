"""Targets: what a summary should be like in a view.

A target turns each window's features into a *point* a, in such a way that the mean of a aᵀ, plus
the target's ridge, is the identity for the stream. One loss then serves every kind of target.
"""

from typing import Protocol

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.core.gaussian import RIDGE, Gaussian


class Target(Protocol):
    ridge: Floats  # (d, d)

    def points(self, features: Floats) -> Floats:
        """Return the (windows, d) points of (windows, features)."""


class Joint:
    """The mean and the full covariance: a = [1, z], with z whitened by the stream's model."""

    def __init__(self, model: Gaussian) -> None:
        whitening = model.whitening()
        # Without the model's ridge, the search would chase outliers in bands that are empty.
        self.ridge: Floats = np.pad(RIDGE * whitening.T @ whitening, (1, 0))
        self._mean = model.mean.astype(np.float32)
        self._whitening = whitening.astype(np.float32)

    def points(self, features: Floats) -> Floats:
        return _after_a_one((features - self._mean) @ self._whitening)


class Marginals:
    """Each feature's own mean and deviation, which is all that many classifiers are given.

    These are a few of the hundreds of numbers in a joint target, and worth matching more closely.
    Both are means, of a feature and of its square: a = [1, ε z], with z those two standardised.
    For a small ε the loss is ε² ‖mean z‖² / 2, since the covariance counts only as ε⁴.
    """

    EPSILON = 0.1

    def __init__(self, features: Floats) -> None:
        self._centre = features.mean(axis=0)
        model = Gaussian.fit(self._with_squares(features))
        scale = self.EPSILON / np.sqrt(np.diag(model.covariance) + RIDGE)
        covariance = np.outer(scale, scale) * model.covariance
        self.ridge: Floats = np.pad(np.eye(len(scale)) - covariance, (1, 0))
        self._mean = model.mean.astype(np.float32)
        self._scale = scale.astype(np.float32)

    def points(self, features: Floats) -> Floats:
        return _after_a_one((self._with_squares(features) - self._mean) * self._scale)

    def _with_squares(self, features: Floats) -> Floats:
        return np.hstack([features, (features - self._centre) ** 2])


class Power:
    """The mean square of the samples: a is a window's amplitude over the stream's."""

    def __init__(self, power: float) -> None:
        self.ridge: Floats = np.zeros((1, 1))
        self._amplitude = power**0.5

    def points(self, features: Floats) -> Floats:
        return features / self._amplitude


def _after_a_one(rows: Floats) -> Floats:
    return np.hstack([np.ones((len(rows), 1), np.float32), rows])
