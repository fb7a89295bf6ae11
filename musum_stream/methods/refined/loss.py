"""The loss in one view, as a function of one matrix that a swap changes by addition.

A summary's *moments* M are the mean of a aᵀ over its windows' points, plus the target's ridge.
With a = [1, z] they hold the mean and the covariance of z at once, and

    KL(target ‖ summary) = (tr M⁻¹ + log det M − dimensions) / 2
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from musum_stream.core.arrays import Floats

PRIOR = 0.02  # windows' worth of the target mixed in, so that a few windows have a finite loss


@dataclass(frozen=True, eq=False)
class Loss:
    """One view's weighted KL, and how swaps would change it.

    Points come in groups, as (groups, windows, d): a group is the windows of one frame or swap.
    """

    moments: Floats  # (d, d), in float64 so that swaps leave no rounding behind
    count: float  # windows in the summary
    weight: float

    @classmethod
    def of(cls, points: Floats, ridge: Floats, weight: float) -> Loss:
        count = points[..., 0].size + PRIOR
        total = _outer_sum(points) + PRIOR * np.eye(points.shape[-1])
        return cls(total / count + ridge, count, weight)

    def swapped(self, old: Floats, new: Floats) -> Loss:
        """Return the loss with the old points taken out and the new ones put in."""
        return replace(
            self, moments=self.moments + (_outer_sum(new) - _outer_sum(old)) / self.count
        )

    @property
    def value(self) -> float:
        variances, _ = self._principal_axes
        return self.weight * float((1 / variances + np.log(variances) - 1).sum()) / 2

    def scaled(self, points: Floats) -> Floats:
        """Return points b in the coordinates where M is the identity and a window adds b bᵀ."""
        variances, axes = self._principal_axes
        scaling = (axes / np.sqrt(variances * self.count)).astype(np.float32)
        # Flat, this is one product. numpy would else make one for each group.
        return (points.reshape(-1, len(scaling)) @ scaling).reshape(points.shape)

    def slope(self, scaled: Floats) -> Floats:
        """Return the first-order change in KL from adding each group of scaled points."""
        variances, _ = self._principal_axes
        gradient = ((1 - 1 / variances) / 2).astype(np.float32)
        return np.einsum("gwd,gwd->gd", scaled, scaled) @ gradient

    def effects(self, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        """Return what each swap changes alone, and what each two add to that when both are made.

        The first, (swaps,), is exact. The second, (swaps, swaps), is right to second order.
        """
        variances, _ = self._principal_axes
        points = self.scaled(np.concatenate([new, old], axis=1))
        signs = np.repeat(np.array([1, -1], np.float32), new.shape[1])

        # Woodbury's identity needs only a matrix with a row for each window that changes.
        rows = points.astype(np.float64)
        capacitance = np.diag(signs) + rows @ rows.mT
        log_det_change = np.linalg.slogdet(capacitance).logabsdet
        trace_change = -np.linalg.trace(np.linalg.solve(capacitance, rows / variances @ rows.mT))
        alone = (trace_change + log_det_change) / 2

        moment_changes = (points.mT * signs @ points).reshape(len(points), -1)
        together = moment_changes @ moment_changes.T / 2
        return self.weight * alone, self.weight * together

    @cached_property
    def _principal_axes(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh(self.moments)


def _outer_sum(points: Floats) -> Floats:
    rows = points.reshape(-1, points.shape[-1]).astype(np.float64)
    return rows.T @ rows
