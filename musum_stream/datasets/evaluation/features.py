"""The vector by which an evaluation's models know a clip: MFCCs, or the user's own features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import soxr
import xxhash
from numpy.typing import ArrayLike

from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.pcm import as_array
from musum_stream.errors import UsageError
from musum_stream.runtime.blas import single_threaded_blas

Reader: TypeAlias = Callable[[int, int], Audio]  # gives the samples from a start to a stop
FeatureFunction: TypeAlias = Callable[[Audio, int], ArrayLike]

MFCCS = "the means and deviations of 20 MFCCs, and the deviations of their deltas"
AT_ONCE = 256  # FFT windows, so that a long track is never transformed whole
SR, FFT, HOP, TOP_DB = 22050, 2048, 512, 80  # librosa's defaults
TEST_RATES = SR, 16000, 8000  # a function that is made for speech may refuse the first


def mfcc_statistics(read: Reader, length: int, sr: int) -> Floats:
    """Return the 60 numbers that MFCCS names, from librosa.

    Every clip is first brought to one rate, as `librosa.load` does, so that all can be compared.
    """
    import librosa

    if sr != SR:
        read, length = _resampled(read, sr), length * SR // sr

    def decibels_from(start: int) -> Floats:
        first, last = start - FFT // 2, min(start + (AT_ONCE - 1) * HOP, length) + FFT // 2
        y = np.pad(read(max(first, 0), min(last, length)), (max(-first, 0), max(last - length, 0)))
        mel = librosa.feature.melspectrogram(y=y, sr=SR, center=False)
        return librosa.power_to_db(mel, top_db=None)

    with single_threaded_blas():
        pieces = [decibels_from(start) for start in range(0, length + 1, AT_ONCE * HOP)]
        floor = max(piece.max() for piece in pieces) - TOP_DB
        mfcc = np.hstack([librosa.feature.mfcc(S=np.maximum(piece, floor)) for piece in pieces])
    deltas = librosa.feature.delta(mfcc, mode="nearest")  # the default needs nine windows
    return np.concatenate([mfcc.mean(axis=1), mfcc.std(axis=1), deltas.std(axis=1)])


def _resampled(read: Reader, sr: int) -> Reader:
    def read_at_our_rate(start: int, stop: int) -> Audio:
        y = soxr.resample(read(start * sr // SR, stop * sr // SR), sr, SR)[: stop - start]
        return np.pad(y, (0, stop - start - len(y)))

    return read_at_our_rate


@dataclass(frozen=True)
class OwnFeatures:
    """A user's function of `(y, sr)`, whose results are checked."""

    function: FeatureFunction

    def __call__(self, read: Reader, length: int, sr: int) -> Floats:
        y = np.array(read(0, length))  # a copy, since the function may write to it
        try:
            vector = np.squeeze(as_array(self.function(y, sr)).astype(np.float64))
        except Exception as error:
            raise UsageError(f"the features failed: {type(error).__name__}: {error}") from error
        if vector.ndim > 1 or not vector.size:
            raise UsageError(
                f"the features have the shape {vector.shape}, and must be one vector for a clip. "
                "Pool them over time, for example with mean(axis=1)."
            )
        if not np.isfinite(vector).all():
            raise UsageError("the features hold NaN or infinite values.")
        return np.atleast_1d(vector)

    @property
    def name(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__name__)

    def identity(self) -> str:
        """Return a key for the cache, from the features of two made-up clips."""
        errors = []
        for sr in TEST_RATES:
            try:
                short, long = (self._of_test_clip(seconds, sr) for seconds in (4, 7))
                break
            except UsageError as error:
                errors.append(error)
        else:
            raise errors[0]
        if len(short) != len(long):
            raise UsageError("the features must be a vector of one size, however long the clip is.")
        return xxhash.xxh3_64_hexdigest(np.concatenate([short, long]).tobytes())

    def _of_test_clip(self, seconds: int, sr: int) -> Floats:
        t = np.arange(seconds * sr) / sr
        notes = 0.3 * np.sin(2 * np.pi * 220 * 2 ** (np.floor(2 * t) % 7 / 4) * t)
        noise = np.random.default_rng(0).normal(0, 0.03, len(t))
        y = ((notes + noise) * 0.01 ** (t % 0.5)).astype(np.float32)
        return self(lambda start, stop: y[start:stop], len(y), sr)
