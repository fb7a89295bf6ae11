"""Resampling in fixed batches at fixed positions, so that block sizes leave no trace."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr

from musum_stream.core.arrays import Audio
from musum_stream.core.features import SILENCE

BATCH_SECONDS = 10  # long enough to hide Python, short enough to cache
BATCH_SAMPLES = 2**19  # at most, at either rate
FILTER_REACH = 512  # at the lower rate: soxr's HQ filter has died away well within this


class Batch(NamedTuple):
    """The same audio at both rates. Either may be a view of a buffer that is about to be reused."""

    source: Audio
    resampled: Audio


class Resampler:
    """Converts a stream from `sr` to `target_sr`, and can be copied at any point.

    soxr's own stream cannot be copied, and a summary must look at the last samples without
    disturbing what follows. So each batch is resampled by itself, with context on both sides.
    """

    def __init__(self, sr: int, target_sr: int, lean: bool = False) -> None:
        self.sr = sr
        self._target_sr = target_sr
        period = sr // math.gcd(sr, target_sr)  # input samples between points on both grids
        self._context = period * math.ceil(FILTER_REACH * max(sr / target_sr, 1) / period)
        seconds = min(BATCH_SECONDS, BATCH_SAMPLES / max(sr, target_sr)) / (2 if lean else 1)
        self._batch = period * math.ceil(seconds * sr / period)
        self._buffer = np.empty(self._batch + 2 * self._context, np.float32)
        self._filled = self._context
        self._started = False

    def copy(self) -> Resampler:
        twin = copy.copy(self)
        twin._buffer = self._buffer.copy()
        return twin

    def push(self, y: Audio) -> Iterator[Batch]:
        """Take samples, and yield each batch that they complete."""
        while len(y):
            taken = min(len(y), len(self._buffer) - self._filled)
            self._buffer[self._filled : self._filled + taken] = y[:taken]
            self._filled += taken
            y = y[taken:]
            if self._filled == len(self._buffer):
                yield self._resample(self._buffer, self._batch)
                self._filled = 2 * self._context
                self._buffer[: self._filled] = self._buffer[self._batch :]

    def finish(self) -> Batch:
        """Return what is left, taking the stream to end here."""
        waiting = self._buffer[self._context : self._filled]
        after = np.full(self._context, _resting_level(waiting[-self._context :]), np.float32)
        return self._resample(np.concatenate([self._buffer[: self._filled], after]), len(waiting))

    def _resample(self, padded: Audio, length: int) -> Batch:
        """Resample the `length` samples that follow the leading context."""
        context = self._context
        if not self._started:
            padded[:context] = _resting_level(padded[context : 2 * context])
            self._started = True
        source = padded[context : context + length]
        if self.sr != self._target_sr:
            padded = soxr.resample(padded, self.sr, self._target_sr, "HQ")
        start = context * self._target_sr // self.sr
        return Batch(source, padded[start : start + round(length * self._target_sr / self.sr)])


def _resting_level(edge: Audio) -> float:
    """Return what lies beyond an end of the stream: zero, or an offset that would else ring."""
    return float(edge[0]) if len(edge) and edge.std(dtype=np.float64) < SILENCE else 0.0
