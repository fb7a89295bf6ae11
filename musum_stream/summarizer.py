"""The incremental summarizer: blocks of samples in, a summary whenever one is wanted."""

from __future__ import annotations

import sys
import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from musum_stream.compose import default_duration, make_summary
from musum_stream.core.analysis import Analysis
from musum_stream.core.arrays import Pcm
from musum_stream.core.drift import Drift
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.pcm import check_pcm, to_clean_mono
from musum_stream.core.reservoir import CANDIDATES_PER_PICK, capacity_for
from musum_stream.core.settings import (
    DEFAULT_FRAME,
    DEFAULT_SR,
    Settings,
    TargetRate,
    check_duration,
    check_rate,
)
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import StateError, UsageError
from musum_stream.methods import DEFAULT_METHOD, Method
from musum_stream.store import state
from musum_stream.store.files import StrPath
from musum_stream.summary import Summary

DEFAULT_MAX_DURATION = 100.0
WHOLE_TRACK_LIMIT = 2 * 3600.0  # seconds; at the default settings, every frame of that is 1.2 GB
GATHER_BYTES = 2**17  # numpy costs microseconds a call, so smaller blocks wait to be joined
PIECE_SAMPLES = 2**18  # and larger ones are taken in pieces, to bound temporary memory
USUAL_CHANNELS = 8


class Summarizer:
    """Listens to audio of any length in fixed memory. Safe to share between threads.

    Args:
        sr: The sample rate of the blocks, in Hz.
        target_sr: The rate of the analysis and of summaries, or "native" for `sr`.
        frame: The length of a frame, in seconds.
        max_duration: The longest summary that will be asked for, which sizes the reservoir.
        whole_track: Keep every frame, as most baselines need. Memory then grows with the audio.

    >>> summarizer = Summarizer(sr=48000)
    >>> for block in np.random.default_rng(0).normal(size=(100, 4800, 2)):
    ...     summarizer.update(block)
    >>> summarizer.heard, round(summarizer.summary(duration=3).duration, 1)
    (10.0, 3.0)
    """

    def __init__(
        self,
        sr: int,
        *,
        target_sr: TargetRate = DEFAULT_SR,
        frame: float = DEFAULT_FRAME,
        max_duration: float = DEFAULT_MAX_DURATION,
        whole_track: bool = False,
    ) -> None:
        sr = check_rate(sr)
        check_duration(max_duration, "max_duration")
        self.settings = Settings.for_input(sr, target_sr, frame)
        self.max_duration = float(max_duration)
        self.whole_track = whole_track
        self.latest: Summary | None = None  # the summary that `kl` is measured against
        capacity = sys.maxsize if whole_track else capacity_for(max_duration, self.settings)
        self._analysis = Analysis(self.settings, sr, capacity)
        self._lock = threading.Lock()
        self._invalid = 0
        self._gathered = bytearray()
        self._dtype: np.dtype[Any] = np.dtype(np.float32)
        self._channels: tuple[int, ...] = ()  # a block's shape after its first axis

    def update(self, block: ArrayLike, sr: int | None = None) -> None:
        """Hear the next samples: (n,) or (n, channels), float or integer PCM.

        The block is copied, so the caller may reuse it. Give `sr` when the rate has changed.
        """
        block = np.asarray(block)
        with self._lock:
            if block.dtype != self._dtype or block.shape[1:] != self._channels or not block.ndim:
                self._change_layout(block)
            if sr is not None and sr != self._analysis.sr:
                self._flush().change_rate(check_rate(sr))
            if block.nbytes >= GATHER_BYTES:
                self._flush()
                self._hear(block)
            else:
                self._gathered += block.tobytes()
                if len(self._gathered) >= GATHER_BYTES:
                    self._flush()

    def skip(self, seconds: float) -> None:
        """Note that audio was missed here, so that a summary's `times` stay true to the source."""
        if not 0 <= seconds < np.inf:
            raise UsageError(f"a gap cannot last {seconds} seconds.")
        with self._lock:
            self._flush().skip(float(seconds))

    def snapshot(self) -> Snapshot:
        """Freeze all that has been heard. The stream goes on as if nobody had looked."""
        with self._lock:
            analysis = self._flush().copy()
        return analysis.finish()

    def summary(
        self, duration: float | None = None, method: str | Method = DEFAULT_METHOD, seed: int = 0
    ) -> Summary:
        """Summarize what has been heard, without holding up `update`.

        With no `duration`, the summary is a quarter of the sound, between 3 and 30 seconds.
        """
        snapshot = self.snapshot()
        if duration is None:
            duration = min(default_duration(snapshot), self.max_duration)
        self.check_duration(duration)
        summary = self.latest = make_summary(snapshot, duration, method, seed)
        return summary

    def check_duration(self, duration: float | None) -> None:
        """Refuse a summary that the reservoir is too small for."""
        if duration is not None and duration > self.max_duration and not self.whole_track:
            raise UsageError(
                f"a summary of {duration:g} s is over the max_duration of {self.max_duration:g} s "
                "that the audio was heard with."
            )

    @property
    def sr(self) -> int:
        """The rate of the blocks."""
        return self._analysis.sr

    @property
    def heard(self) -> float:
        """Seconds of audio so far, silence included."""
        with self._lock:
            return self._flush().heard

    @property
    def invalid(self) -> int:
        """How many samples were NaN or infinite, and so were heard as zero."""
        with self._lock:
            self._flush()
            return self._invalid

    @property
    def model(self) -> Gaussian:
        """The log-mel model of all the sound so far."""
        return self.snapshot().model

    @property
    def kl(self) -> float | None:
        """The online KL: the stream now ‖ the latest summary. None before the first summary."""
        return None if self.latest is None else kl_divergence(self.model, self.latest.model)

    @property
    def drift(self) -> float | None:
        """How far the last 30 s of sound are from the whole stream. None before any sound."""
        return self.snapshot().drift.value

    def settled_drift(self) -> Drift:
        """Return the drift as of the last whole batch, which is seconds old and costs nothing."""
        return self._analysis.drift

    def merge(self, other: Summarizer) -> Summarizer:
        """Take in what `other` has heard, as if it followed this stream, and return self."""
        if other.settings != self.settings:
            raise StateError(
                f"the settings differ: frames of {other.settings} cannot join "
                f"frames of {self.settings}."
            )
        self._append(other.snapshot(), other.max_duration)
        return self

    def save(self, path: StrPath) -> None:
        """Write the state, readable by its owner alone: it holds minutes of the audio itself."""
        if self.whole_track:
            raise UsageError("a state holds a reservoir, so a whole track cannot be saved.")
        state.write(path, state.State(self.snapshot(), self.sr, self.max_duration))

    @classmethod
    def load(cls, path: StrPath) -> Summarizer:
        """Go on from a saved state."""
        saved = state.read(path)
        settings = saved.snapshot.settings
        summarizer = cls(
            saved.sr,
            target_sr=settings.target_sr,
            frame=settings.frame,
            max_duration=saved.max_duration,
        )
        summarizer._append(saved.snapshot, saved.max_duration)
        return summarizer

    def _append(self, snapshot: Snapshot, max_duration: float) -> None:
        with self._lock:
            self._flush().append(snapshot)
            if len(snapshot.frames) < snapshot.model.count:  # the reservoir may have shrunk
                supported = len(snapshot.frames) / CANDIDATES_PER_PICK * self.settings.frame_seconds
                self.max_duration = min(self.max_duration, max(max_duration, int(supported)))
                self.whole_track = False

    def _change_layout(self, block: Pcm) -> None:
        check_pcm(block)
        wide = block.ndim == 2 and block.shape[1] > max(len(block), USUAL_CHANNELS)
        if wide and len(block) and block.shape[1:] != self._channels:
            raise UsageError(
                f"a block of shape {block.shape} looks like (channels, n). Pass its transpose."
            )
        self._flush()
        self._dtype, self._channels = block.dtype, block.shape[1:]

    def _flush(self) -> Analysis:
        """Hand the gathered blocks on, and return the analysis that is now up to date."""
        if self._gathered:
            gathered, self._gathered = self._gathered, bytearray()
            self._hear(np.frombuffer(gathered, self._dtype).reshape(-1, *self._channels))
        return self._analysis

    def _hear(self, block: Pcm) -> None:
        if self.whole_track:
            check_whole_track(self._analysis.heard + len(block) / self.sr)
        for start in range(0, len(block), PIECE_SAMPLES):
            y, invalid = to_clean_mono(block[start : start + PIECE_SAMPLES])
            self._invalid += invalid
            self._analysis.push(y)


def check_whole_track(seconds: float) -> None:
    if seconds > WHOLE_TRACK_LIMIT:
        raise UsageError(
            f"methods that need the whole track take at most {WHOLE_TRACK_LIMIT / 3600:g} hours "
            "of audio. refined, gaussian and random take any length."
        )
