"""An array of samples, or an iterator of arrays, as a source."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

from numpy.typing import ArrayLike

from musum_stream.core.arrays import Pcm
from musum_stream.core.pcm import as_array, check_pcm, time_first
from musum_stream.core.settings import MAX_CHANNELS, check_rate
from musum_stream.core.speakers import UNASSIGNED, Speakers
from musum_stream.errors import UsageError
from musum_stream.sources.base import Block, Source

BLOCK_SAMPLES = 2**18
USUAL_CHANNELS = 8  # at most, so a longer axis of a short block is taken to be time


class ArraySource(Source):
    """Samples as (n,), (n, channels) or librosa's (channels, n): time is the longer axis."""

    name = "the array"
    stem = "array"

    def __init__(self, y: ArrayLike, sr: int) -> None:
        self._y = time_first(y := as_array(y))
        self._sr = check_rate(sr)
        self._position = 0
        self.reopen = partial(ArraySource, y, sr)
        check_pcm(self._y)

    def stated_speakers(self) -> Speakers:
        return (UNASSIGNED,) * math.prod(self._y.shape[1:])

    @property
    def progress(self) -> float | None:
        return self._position / len(self._y) if len(self._y) else None

    def __iter__(self) -> Iterator[Block]:
        for start in range(0, len(self._y), BLOCK_SAMPLES):
            samples = self._y[start : start + BLOCK_SAMPLES]
            self._position += len(samples)
            yield Block(samples, self._sr)


class IteratorSource(Source):
    """Consecutive blocks of one stream, each shaped as for `ArraySource`. None is kept."""

    name = "the iterator"
    stem = "blocks"
    may_read_ahead = False  # a generator may use something that belongs to its thread

    def __init__(self, blocks: Iterable[ArrayLike], sr: int) -> None:
        self._blocks, self._sr = blocks, check_rate(sr)
        self._is_time_last: bool | None = None

    def __iter__(self) -> Iterator[Block]:
        for number, item in enumerate(self._blocks, 1):
            try:
                samples = self._samples(item)
            except (UsageError, ValueError) as error:
                raise UsageError(f"item {number} of the iterator: {error}") from error
            if samples.size:
                yield Block(samples, self._sr)

    def _samples(self, item: ArrayLike) -> Pcm:
        if isinstance(item, bytes | bytearray):
            raise UsageError('it is bytes. For raw PCM, yield np.frombuffer(data, "<i2").')
        if isinstance(item, tuple) or not (y := as_array(item)).ndim:
            raise UsageError(
                f"{type(item).__name__} is not a block of samples. Yield arrays, or give files "
                "and other clips as a list."
            )
        if not y.size:
            return y
        # A block can have fewer samples than channels, so a short one is read like the one before.
        if y.ndim == 2 and (self._is_time_last is None or max(y.shape) > MAX_CHANNELS):
            self._is_time_last = y.shape[1] > max(y.shape[0], USUAL_CHANNELS)
        check_pcm(y := y.T if self._is_time_last else y)
        return y
