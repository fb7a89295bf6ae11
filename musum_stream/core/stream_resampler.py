"""Resampling a stream whose rate may change, where nothing needs to copy the resampler."""

import math

import numpy as np
import soxr

from musum_stream.core.arrays import Audio


class StreamResampler:
    """Converts blocks of shape (n, *channels) to `target_sr`. The output has no delay in it."""

    def __init__(self, target_sr: int, channels: tuple[int, ...] = ()) -> None:
        self._target_sr = self._sr = target_sr
        self._nothing = np.empty((0, *channels), np.float32)
        self._stream: soxr.ResampleStream | None = None

    def push(self, y: Audio, sr: int) -> Audio:
        """Take a block, and return the output that is ready so far."""
        earlier = self._nothing
        if sr != self._sr:
            earlier, self._sr = self.flush(), sr
            if sr != self._target_sr:
                self._stream = soxr.ResampleStream(sr, self._target_sr, math.prod(y.shape[1:]))
        if self._stream:
            y = self._stream.resample_chunk(np.ascontiguousarray(y))
        return np.concatenate([earlier, y]) if len(earlier) else y

    def flush(self) -> Audio:
        """Return the rest of the output, at the end of the stream."""
        stream, self._stream, self._sr = self._stream, None, self._target_sr
        return stream.resample_chunk(self._nothing, last=True) if stream else self._nothing
