"""Turning blocks of any size, type and layout into clean mono, for the analysis."""

import warnings
from typing import Any

import numpy as np

from musum_stream.core.analysis import Analysis
from musum_stream.core.arrays import Pcm
from musum_stream.core.capacity import check_whole_track
from musum_stream.core.mixing import Mixer, describe
from musum_stream.core.pcm import check_pcm
from musum_stream.core.settings import check_rate
from musum_stream.errors import UsageError

GATHER_BYTES = 2**19  # numpy costs microseconds a call, so smaller blocks wait to be joined
PIECE_SAMPLES = 2**18  # and larger ones are taken in pieces, to bound temporary memory
USUAL_CHANNELS = 8


class Intake:
    """Feeds one analysis. It is not thread-safe."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._mixer = Mixer(analysis.sr)
        self._seconds = 0.0
        self._invalid = 0  # samples that earlier mixers replaced by zero
        self._has_warned = False
        self._gathered = bytearray()
        self._dtype: np.dtype[Any] = np.dtype(np.float32)
        self._channels: tuple[int, ...] = ()  # a block's shape after its first axis

    def take(self, block: Pcm, sr: int | None) -> None:
        if block.dtype != self._dtype or block.shape[1:] != self._channels or not block.ndim:
            self._change_layout(block)
        if sr is not None and sr != self._mixer.sr:
            self._change_rate(check_rate(sr))
        if block.nbytes >= GATHER_BYTES:
            self._flush()
            self._analyse(block)
        else:
            self._gathered += block.tobytes()
            if len(self._gathered) >= GATHER_BYTES:
                self._flush()

    @property
    def seconds(self) -> float:
        """The seconds of audio that `take` has been given."""
        self._flush()
        return self._seconds

    @property
    def heard(self) -> float:
        """The same, plus the seconds of any streams that were merged in."""
        self._flush()
        return self._analysis.heard + self._mixer.held / self._mixer.sr

    @property
    def invalid(self) -> int:
        self._flush()
        return self._invalid + self._mixer.invalid

    @property
    def inverted(self) -> tuple[int, ...]:
        self._flush()
        return self._mixer.inverted

    def drained(self) -> Analysis:
        """Pass on all buffered audio, as at a gap, and return the analysis."""
        self._flush()
        self._analysis.push(self._mixer.flush())
        return self._analysis

    def drained_copy(self) -> Analysis:
        """Return a copy of what `drained` would, without interrupting the stream."""
        self._flush()
        analysis = self._analysis.copy()
        analysis.push(self._mixer.copy().flush())
        return analysis

    def _change_rate(self, sr: int) -> None:
        self.drained().change_rate(sr)
        self._invalid += self._mixer.invalid
        self._mixer = Mixer(sr)

    def _change_layout(self, block: Pcm) -> None:
        check_pcm(block)
        wide = block.ndim == 2 and block.shape[1] > max(len(block), USUAL_CHANNELS)
        if wide and len(block) and block.shape[1:] != self._channels:
            raise UsageError(
                f"a block of shape {block.shape} looks like (channels, n). Pass its transpose."
            )
        self._flush()
        self._dtype, self._channels = block.dtype, block.shape[1:]

    def _flush(self) -> None:
        if self._gathered:
            gathered, self._gathered = self._gathered, bytearray()
            self._analyse(np.frombuffer(gathered, self._dtype).reshape(-1, *self._channels))

    def _analyse(self, block: Pcm) -> None:
        analysis, seconds = self._analysis, len(block) / self._mixer.sr
        if analysis.capacity.whole_track:
            check_whole_track(analysis.heard + seconds, analysis.settings)
        self._seconds += seconds
        for start in range(0, len(block), PIECE_SAMPLES):
            analysis.push(self._mixer.mix(block[start : start + PIECE_SAMPLES]))
        if self._mixer.inverted and not self._has_warned:
            self._has_warned = True
            warnings.warn(describe(self._mixer.inverted), stacklevel=4)
