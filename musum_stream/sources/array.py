"""An array of samples as a source."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from musum_stream.core.pcm import check_pcm
from musum_stream.core.settings import check_rate
from musum_stream.sources.base import Block, Source

BLOCK_SAMPLES = 2**18


class ArraySource(Source):
    """Samples as (n,), (n, channels) or librosa's (channels, n): time is the longer axis."""

    name = "the array"
    stem = "array"

    def __init__(self, y: ArrayLike, sr: int) -> None:
        y = np.asarray(y)
        self._y = y.T if y.ndim == 2 and 0 < y.shape[0] < y.shape[1] else y
        self._sr = check_rate(sr)
        self._position = 0
        self.reopen = partial(ArraySource, y, sr)
        check_pcm(self._y)

    @property
    def progress(self) -> float | None:
        return self._position / len(self._y) if len(self._y) else None

    def __iter__(self) -> Iterator[Block]:
        for start in range(0, len(self._y), BLOCK_SAMPLES):
            samples = self._y[start : start + BLOCK_SAMPLES]
            self._position += len(samples)
            yield Block(samples, self._sr)
