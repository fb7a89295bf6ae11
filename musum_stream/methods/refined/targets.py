"""Targets: what a summary should be like in a view.

A target turns each window's features into a *point*, and the summary's points into a loss.
"""

from typing import Protocol

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.core.gaussian import RIDGE, Gaussian
from musum_stream.methods.refined.loss import JointLoss, Loss, MeanLoss


class Target(Protocol):
    def points(self, features: Floats) -> Floats:
        """Return the (windows, d) points of (windows, features)."""

    def loss(self, points: Floats, weight: float) -> Loss:
        """Return the loss of a summary that has these (slots, windows, d) points."""


class Joint:
    """The mean and the full covariance: a = [1, z], with z whitened by the stream's model."""

    def __init__(self, model: Gaussian) -> None:
        whitening = model.whitening()
        # Without the model's ridge, the search would try to match outliers in empty bands.
        self._ridge = np.pad(RIDGE * whitening.T @ whitening, (1, 0))
        self._mean = model.mean.astype(np.float32)
        self._whitening = whitening.astype(np.float32)

    def points(self, features: Floats) -> Floats:
        points = np.ones((len(features), len(self._ridge)), np.float32)
        points[:, 1:] = (features - self._mean) @ self._whitening
        return points

    def loss(self, points: Floats, weight: float) -> Loss:
        return JointLoss.of(points, self._ridge, weight)


class Marginals:
    """Each feature's own mean and deviation, which is all that many classifiers are given.

    These are a few of the hundreds of numbers in a joint target, and worth matching more closely.
    Both are means, of a feature and of its square, so a point is those two standardised.
    """

    def __init__(self, features: Floats) -> None:
        self._centre = features.mean(axis=0)
        model = Gaussian.fit(self._with_squares(features))
        self._mean = model.mean.astype(np.float32)
        self._scale = (np.diag(model.covariance) + RIDGE).astype(np.float32) ** -0.5

    def points(self, features: Floats) -> Floats:
        return (self._with_squares(features) - self._mean) * self._scale

    def loss(self, points: Floats, weight: float) -> Loss:
        return MeanLoss.of(points, weight)

    def _with_squares(self, features: Floats) -> Floats:
        return np.hstack([features, (features - self._centre) ** 2])


class Power:
    """The mean square of the samples. Where that is off by a small share x, the KL is x² / 4."""

    def __init__(self, power: float) -> None:
        self._power = power

    def points(self, features: Floats) -> Floats:
        return features / self._power - 1

    def loss(self, points: Floats, weight: float) -> Loss:
        return MeanLoss.of(points, weight / 2)
