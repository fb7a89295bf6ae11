"""Sums over any range of a audio, or of a summary, at the cost of a subtraction."""

import numpy as np

from musum_stream.core.arrays import Floats, Indices


def pooled(rows: Floats, size: int) -> Floats:
    """Return (cells, size, d) groups of rows. The last is filled up with the last row."""
    padded = np.pad(rows, [(0, -len(rows) % size), (0, 0)], mode="edge")
    return padded.reshape(-1, size, rows.shape[1])


class Sums:
    """Running totals of a row for each *cell* of so many samples. Ranges are rounded to cells."""

    def __init__(self, rows: Floats, cell: int) -> None:
        self._cell = cell
        # About the mean, single precision is enough for hours.
        self.mean = rows.mean(axis=0)
        self._totals = np.zeros((len(rows) + 1, rows.shape[1]), np.float32)
        np.subtract(rows, self.mean, out=self._totals[1:])
        np.cumsum(self._totals, axis=0, out=self._totals)

    def means(self, starts: Indices, stops: Indices) -> Floats:
        """Return the (..., d) mean of each (..., n) set of ranges."""
        first, end = self._cells(starts), self._cells(stops)
        total = (self._totals[end] - self._totals[first]).sum(axis=-2)
        return self._mean(total, (end - first).sum(axis=-1))

    def window_means(self, starts: Indices, stops: Indices, windows: Floats) -> Floats:
        """Return the (trials, w, d) means in windows on the splice of each (trials, n) ranges.

        `windows` are (2, w) starts and stops, as shares of a splice's length.
        """
        first, end = self._cells(starts), self._cells(stops)
        ends = np.cumsum(end - first, axis=1)
        at = np.rint(ends[:, -1:] * windows.ravel()).astype(np.intp)
        trials = np.arange(len(starts))[:, None]
        piece = (at[:, :, None] > ends[:, None]).sum(axis=2)
        before = np.cumsum(self._totals[end] - self._totals[first], axis=1) - self._totals[end]
        totals = before[trials, piece] + self._totals[at + (end - ends)[trials, piece]]
        w = windows.shape[1]
        return self._mean(totals[:, w:] - totals[:, :w], at[:, w:] - at[:, :w])

    def _cells(self, positions: Indices) -> Indices:
        return np.minimum((positions + self._cell // 2) // self._cell, len(self._totals) - 1)

    def _mean(self, total: Floats, cells: Indices) -> Floats:
        total /= np.maximum(cells, 1).astype(np.float32)[..., None]
        total += self.mean
        return total
