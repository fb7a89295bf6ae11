"""The loss in one view, as a function of sums over windows, which a swap changes by addition.

Points come in groups, as (groups, windows, d): a group is the windows of one frame or swap.

Rendering a swap is slow, so each loss can also estimate its effect from the points that the new
frame has in the source. An estimate has two parts: removing the old frame, and inserting the new.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from musum_stream.core.arrays import Floats, squared_norms

PRIOR = 0.02  # windows of the target that are mixed in, so that a few windows have a finite loss


class JointLoss:
    """A weighted KL, from the *moments* M: the mean of a aᵀ over the points, plus a ridge.

    With a = [1, z] they hold the mean and the covariance of z at once, and

        KL(target ‖ summary) = (tr M⁻¹ + log det M − dimensions) / 2

    In coordinates b where M is the identity and a window adds b bᵀ, a change Δ changes the KL by
    its slope plus ‖Δ‖² / 4, to second order. A swap's Δ is the new frame's Σ b bᵀ less the old
    frame's, so the square splits into the size of the old, that of the new, and their overlap.
    """

    def __init__(self, moments: Floats, count: float, weight: float) -> None:
        self.moments = moments  # (d, d), in float64 so that swaps leave no rounding behind
        self.count = count  # windows in the summary
        self.weight = weight
        variances, axes = np.linalg.eigh(moments)
        self.value = weight * float((1 / variances + np.log(variances) - 1).sum()) / 2
        self._scaling = (axes / np.sqrt(variances * count)).astype(np.float32)
        self._precisions = (1 / variances).astype(np.float32)

    @classmethod
    def of(cls, points: Floats, ridge: Floats, weight: float) -> JointLoss:
        count = points[..., 0].size + PRIOR
        total = _outer_sum(points) + PRIOR * np.eye(points.shape[-1])
        return cls(total / count + ridge, count, weight)

    def swapped(self, old: Floats, new: Floats) -> JointLoss:
        """Return the loss with the old points taken out and the new ones put in."""
        change = (_outer_sum(new) - _outer_sum(old)) / self.count
        return JointLoss(self.moments + change, self.count, self.weight)

    def effects(self, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        """Return the change in loss from each swap alone, and the extra change from each pair.

        The first, (swaps,), is exact. The second, (swaps, swaps), is right to second order.
        """
        both = np.concatenate([new, old], axis=1)
        # Flattened, this is one matrix product, and not one for each group.
        rows = (both.reshape(-1, both.shape[-1]) @ self._scaling).reshape(both.shape)
        columns = np.ascontiguousarray(rows.swapaxes(1, 2))
        signs = np.repeat(np.array([1, -1], np.float32), new.shape[1])

        # Woodbury's identity needs only a matrix with a row for each window that changes.
        capacitance = np.diag(signs) + rows @ columns
        log_det_change = np.linalg.slogdet(capacitance)[1]
        weighted = rows * self._precisions @ columns
        trace_change = -np.einsum("sij,sij->s", np.linalg.inv(capacitance), weighted)
        alone = (trace_change + log_det_change) / 2

        moment_changes = (columns * signs @ rows).reshape(len(rows), -1)
        together = moment_changes @ moment_changes.T / 2
        return self.weight * alone, self.weight * together

    def removal_costs(self, rendered: Floats) -> Floats:
        """Estimate the change from taking out each slot's frame, as (slots,)."""
        return self._cost_alone(self._scaled(rendered), -1)

    def insertion_costs(self, rendered: Floats, own: Floats) -> Floats:
        """Estimate the change from then putting each candidate in, as (slots, candidates)."""
        old, new = self._scaled(rendered), self._scaled(own)
        repeats = len(old) / len(new)  # rendered windows for each window from the source
        products = old.swapaxes(1, 2).reshape(-1, old.shape[1]) @ new
        products = products.reshape(-1, len(rendered), len(own))
        overlaps = np.einsum("won,won->on", products, products)
        return self._cost_alone(new, repeats) - self.weight * repeats / 2 * overlaps

    def _scaled(self, points: Floats) -> Floats:
        """Return b, as (windows, d, groups): numpy is quickest along a long last axis."""
        return self._scaling.T @ points.transpose(1, 2, 0)

    def _cost_alone(self, scaled: Floats, times: float) -> Floats:
        slope = ((1 - self._precisions) / 2) @ np.einsum("wdg,wdg->dg", scaled, scaled)
        products = np.einsum("vdg,wdg->vwg", scaled, scaled)
        size = np.einsum("vwg,vwg->g", products, products)
        return self.weight * (times * slope + times**2 / 4 * size)


class MeanLoss:
    """Half the squared length of the mean point, weighted. It has JointLoss's methods."""

    def __init__(self, mean: Floats, count: int, weight: float) -> None:
        self.mean = mean
        self.count = count
        self.weight = weight
        self.value = weight * float(mean @ mean) / 2

    @classmethod
    def of(cls, points: Floats, weight: float) -> MeanLoss:
        return cls(points.mean(axis=(0, 1), dtype=np.float64), points[..., 0].size, weight)

    def swapped(self, old: Floats, new: Floats) -> MeanLoss:
        return MeanLoss(self.mean + self._shares(new - old).sum(axis=0), self.count, self.weight)

    def effects(self, old: Floats, new: Floats) -> tuple[Floats, Floats]:
        shifts = self._shares(new - old)
        return self._cost_alone(shifts), self.weight * shifts @ shifts.T

    def removal_costs(self, rendered: Floats) -> Floats:
        return self._cost_alone(-self._shares(rendered))

    def insertion_costs(self, rendered: Floats, own: Floats) -> Floats:
        new = self._shares(own) * (rendered.shape[1] / own.shape[1])
        return self._cost_alone(new) - np.dot(self.weight * self._shares(rendered), new.T)

    def _shares(self, points: Floats) -> Floats:
        """Return what each group adds to the mean."""
        return np.einsum("gwd->gd", points) / self.count

    def _cost_alone(self, shifts: Floats) -> Floats:
        return self.weight * (shifts @ self.mean.astype(np.float32) + squared_norms(shifts) / 2)


Loss: TypeAlias = JointLoss | MeanLoss


def _outer_sum(points: Floats) -> Floats:
    rows = points.reshape(-1, points.shape[-1]).astype(np.float64)
    return rows.T @ rows
