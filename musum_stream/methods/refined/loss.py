"""The loss in one view, and how it changes when frames are added to the summary or taken out.

A loss is a function of *moments*, which are means over the summary's frames. To second order,
adding the frames i (sign +1) and removing others (sign −1) changes it by

    Σᵢ signᵢ slopeᵢ + Σᵢ Σⱼ signᵢ signⱼ overlapᵢⱼ

A frame's overlap with itself is its *size*. Points come as (windows, d, frames), because numpy is
quickest along a long last axis.
"""

from typing import TypeAlias

import numpy as np

from musum_stream.core.arrays import Floats

LEAST_VARIANCE = 0.02  # of the target's, so that a slope is always finite
MOST_LEVERAGE = 0.99  # so that a penalty is too


class JointLoss:
    """A weighted KL, from the moments M: the mean of a aᵀ over the points a = [1, z].

    M holds the mean and the covariance of the whitened features z at once, and

        KL(target ‖ summary) = (tr M⁻¹ + log det M − dimensions) / 2

    In coordinates b where M is the identity and a window adds b bᵀ, a change Δ changes the KL by
    its slope plus about ‖Δ‖² / 4. The overlap of two windows is therefore (b · b′)² / 4.
    """

    def __init__(self, moments: Floats, count: int, weight: float) -> None:
        variances, axes = np.linalg.eigh(moments)
        # With few frames some variances must be small, and their steep slopes would mislead.
        variances = np.maximum(variances, np.clip(len(moments) / count, LEAST_VARIANCE, 0.5))
        self._weight = weight
        self._scaling = (axes / np.sqrt(variances * count)).T.astype(np.float32)
        self._slopes = (weight * (1 - 1 / variances) / 2).astype(np.float32)

    def slopes_and_sizes(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the slope and the size of each frame, as (frames,)."""
        scaled = self._scaled(points)
        slopes = self._slopes @ np.einsum("wdf,wdf->df", scaled, scaled) / len(points)
        products = np.einsum("vdf,wdf->vwf", scaled, scaled)
        sizes = np.einsum("vwf,vwf->f", products, products)
        return slopes, sizes * (self._weight / 4 / len(points) ** 2)

    def removal_penalties(self, chosen: Floats) -> Floats:
        """Return what removing each chosen frame costs beyond the second order, as (frames,).

        A window's leverage ‖b‖² is its share of the summary's variance in its own direction. Near
        1, as for a rare sound, removing it leaves no variance there, and the KL has no bound. The
        penalty starts halfway between the mean leverage and 1.
        """
        scaled = self._scaling @ chosen
        leverages = np.einsum("wdf,wdf->wf", scaled, scaled) / len(chosen)
        leverages = np.minimum(leverages, MOST_LEVERAGE)
        excess = np.maximum(leverages - (1 + leverages.mean()) / 2, 0)
        return self._weight * (excess**2 / (1 - leverages)).sum(axis=0)

    def overlaps(self, points: Floats) -> Floats:
        """Return the overlap of each pair of frames, as (frames, frames)."""
        scaled = self._scaled(points)
        products = scaled.swapaxes(1, 2).copy()[:, None] @ scaled
        squares = np.einsum("vwfg,vwfg->fg", products, products)
        return squares * (self._weight / 4 / len(points) ** 2)

    def _scaled(self, points: Floats) -> Floats:
        """Return b. The KL grows only with the logarithm of a long b, so outliers are shortened."""
        scaled = self._scaling @ points
        squares = np.maximum(np.einsum("wdf,wdf->f", scaled, scaled) / len(points), 1)
        scaled *= np.sqrt((1 + np.log(squares)) / squares)
        return scaled


class SeparateLoss:
    """A sum of one term for each moment, given by its first two derivatives.

    The moments are the mean of the points, which have one window for each frame.
    """

    def __init__(self, slopes: Floats, curvatures: Floats, count: int) -> None:
        self._slopes = (slopes / count).astype(np.float32)
        self._squares = (curvatures / 2 / count**2).astype(np.float32)

    def slopes_and_sizes(self, points: Floats) -> tuple[Floats, Floats]:
        return self._slopes @ points[0], self._squares @ points[0] ** 2

    def removal_penalties(self, chosen: Floats) -> Floats:
        return np.zeros(chosen.shape[2], np.float32)

    def overlaps(self, points: Floats) -> Floats:
        return points[0].T * self._squares @ points[0]


Loss: TypeAlias = JointLoss | SeparateLoss
