"""Targets: what a summary should be like in a view.

A target turns features into *points*, a summary's points into moments, and those into a loss.
Features are (frames, d), or (frames, windows, d). Points are always (windows, d, frames).
"""

from typing import Protocol

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.core.gaussian import RIDGE, Gaussian
from musum_stream.methods.refined.loss import LEAST_VARIANCE, JointLoss, Loss, SeparateLoss


class Target(Protocol):
    def points(self, features: Floats) -> Floats: ...

    def moments(self, points: Floats) -> Floats: ...

    def loss(self, moments: Floats, count: int, weight: float) -> Loss:
        """Return the loss of a summary that has these moments and `count` frames."""


class Joint:
    """The mean and the full covariance. A point is [1, z], with z whitened by the model."""

    def __init__(self, model: Gaussian) -> None:
        whitening = model.whitening()
        # Without the model's ridge, the search would try to match outliers in empty bands.
        self._ridge = np.pad(RIDGE * whitening.T @ whitening, (1, 0))
        self._mean = model.mean.astype(np.float32)
        self._whitening = whitening.T.astype(np.float32)

    def points(self, features: Floats) -> Floats:
        centred = _frames_last(features - self._mean)
        points = np.ones((len(centred), len(self._ridge), len(features)), np.float32)
        points[:, 1:] = self._whitening @ centred
        return points

    def moments(self, points: Floats) -> Floats:
        return (points @ points.swapaxes(1, 2)).mean(axis=0) / points.shape[2] + self._ridge

    def loss(self, moments: Floats, count: int, weight: float) -> Loss:
        return JointLoss(moments, count, weight)


class Marginals:
    """Each feature's own mean and deviation, which is all that many classifiers are given.

    These are a few of the hundreds of numbers in a joint target, and worth matching more closely.
    Both are means, of a feature and of its square, so a point is those two standardised. The loss
    is half the squared length of the mean point.
    """

    def __init__(self, features: Floats) -> None:
        self._centre = features.mean(axis=0)
        both = self._with_squares(features)
        self._mean, self._scale = both.mean(axis=0), (both.var(axis=0) + RIDGE) ** -0.5

    def points(self, features: Floats) -> Floats:
        return _frames_last((self._with_squares(features) - self._mean) * self._scale)

    def moments(self, points: Floats) -> Floats:
        return points[0].mean(axis=1)

    def loss(self, moments: Floats, count: int, weight: float) -> Loss:
        return SeparateLoss(weight * moments, np.full_like(moments, weight), count)

    def _with_squares(self, features: Floats) -> Floats:
        return np.hstack([features, (features - self._centre) ** 2])


class Variances:
    """The variances of signals whose mean is 0, such as samples or deltas, under the KL.

    Its features are mean squares, and a point is those divided by the target's. Where the mean
    point is v, the KL is (1 / v + log v − 1) / 2.
    """

    def __init__(self, variances: Floats) -> None:
        self._variances = variances.astype(np.float32) + RIDGE

    def points(self, features: Floats) -> Floats:
        return _frames_last((features + RIDGE) / self._variances)

    def moments(self, points: Floats) -> Floats:
        return points[0].mean(axis=1)

    def loss(self, moments: Floats, count: int, weight: float) -> Loss:
        inverses = 1 / np.maximum(moments, LEAST_VARIANCE)
        slopes, curvatures = inverses * (1 - inverses) / 2, inverses**2 / 2
        return SeparateLoss(weight * slopes, weight * curvatures, count)


def _frames_last(features: Floats) -> Floats:
    by_window = features.reshape(len(features), -1, features.shape[-1])
    return np.ascontiguousarray(by_window.transpose(1, 2, 0))
