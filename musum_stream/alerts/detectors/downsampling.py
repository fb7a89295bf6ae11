"""Taking a stream down to a low rate with one matrix product, at a fraction of soxr's cost."""

from fractions import Fraction

import numpy as np

from musum_stream.core.arrays import Audio
from musum_stream.runtime.blas import single_threaded_blas

ROWS = 8  # that the filter spans
CUTOFF = 0.42  # of the new rate


class Downsampler:
    """A polyphase filter, whose `rate` is near the target: 44,100 Hz / 11 for 4000 Hz.

    The input is cut into rows, each of which gives from one to four samples.
    """

    def __init__(self, sr: int, target_sr: int) -> None:
        ratio = Fraction(sr, target_sr).limit_denominator(4)
        self.sr, self.rate = sr, float(sr / ratio)
        self._row, phases = ratio.as_integer_ratio()
        # Each phase is a windowed sinc, delayed by one more output sample than the phase before.
        half = (ROWS - 1) / 2 * self._row
        times = np.arange(ROWS * self._row) - half - float(ratio) * np.arange(phases)[:, None]
        window = np.cos(np.pi / 2 * np.clip(times / half, -1, 1)) ** 2
        taps = np.sinc(2 * CUTOFF * times / float(ratio)) * window
        taps /= taps.sum(axis=1, keepdims=True)
        self._filters = taps.astype(np.float32).reshape(-1, self._row)
        self._unused = np.zeros((ROWS - 1) * self._row, np.float32)

    def push(self, y: Audio) -> Audio:
        y = np.concatenate([self._unused, y])
        rows = y[: len(y) // self._row * self._row].reshape(-1, self._row)
        count = len(rows) - (ROWS - 1)
        self._unused = y[count * self._row :].copy()
        with single_threaded_blas():
            products = (self._filters @ rows.T).reshape(-1, ROWS, len(rows))
        result = products[:, 0, :count].copy()
        for lag in range(1, ROWS):
            result += products[:, lag, lag : lag + count]
        return result.T.ravel()
