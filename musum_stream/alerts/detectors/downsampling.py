"""Taking a stream down to a low rate, for a fraction of what soxr alone would cost."""

import weakref

import numpy as np
import soxr

from musum_stream.core.arrays import Audio
from musum_stream.runtime.blas import single_threaded_blas


class Downsampler:
    """A triangular filter decimates to about twice the target rate, and soxr does the rest.

    What the triangle lets alias into the band that is kept is 23 dB down or more.
    """

    def __init__(self, sr: int, target_sr: int) -> None:
        self.sr = sr
        self._factor = factor = max(sr // (2 * target_sr), 1)
        rising = np.arange(factor, dtype=np.float32)
        self._slopes = np.stack([rising, factor - rising]) / factor**2
        self._unused = np.zeros(factor, np.float32)
        # soxr prints a warning if a stream still exists when Python exits.
        self._stream = [soxr.ResampleStream(sr / factor, target_sr, 1, quality="LQ")]
        weakref.finalize(self, self._stream.clear)

    def push(self, y: Audio) -> Audio:
        y = np.concatenate([self._unused, y])
        whole = len(y) // self._factor * self._factor
        self._unused = y[whole - self._factor :].copy()
        with single_threaded_blas():
            rising, falling = self._slopes @ y[:whole].reshape(-1, self._factor).T
        return self._stream[0].resample_chunk(rising[:-1] + falling[1:])
