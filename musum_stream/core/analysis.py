"""The incremental pipeline: resample, frame, log-mel, then the Gaussian and the reservoir."""

from __future__ import annotations

import copy

import numpy as np

from musum_stream.core.allocator import keep_freed_memory
from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.blas import single_threaded_blas
from musum_stream.core.drift import Drift
from musum_stream.core.features import BANDS
from musum_stream.core.frames import Frames, measure
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.resampling import Resampler
from musum_stream.core.reservoir import Reservoir
from musum_stream.core.settings import Settings
from musum_stream.core.snapshot import Snapshot


class Analysis:
    """The running state of one stream of mono audio. Not for two threads at once."""

    def __init__(self, settings: Settings, sr: int, capacity: int) -> None:
        keep_freed_memory()
        self.settings = settings
        self.reservoir = Reservoir(capacity)
        self.drift = Drift(settings, Gaussian.empty(BANDS), np.empty((0, BANDS), np.float32))
        self._raw = Gaussian.empty(1)
        self._silent = 0.0
        self._missed = 0.0
        self._heard_before = 0.0
        self._gaps: list[tuple[float, float]]  # (seconds heard, seconds missed up to there)
        self._start_resampler(sr)
        self._start_frames()

    @property
    def sr(self) -> int:
        return self._resampler.sr

    @property
    def heard(self) -> float:
        return self._heard_before + self._samples / self.sr

    def copy(self) -> Analysis:
        twin = copy.copy(self)
        twin._resampler = self._resampler.copy()
        twin.reservoir = self.reservoir.copy()
        return twin

    def push(self, y: Audio) -> None:
        self._samples += len(y)
        for batch in self._resampler.push(y):
            self._analyse(batch)

    def change_rate(self, sr: int) -> None:
        """Go on at another input rate. The grid of frames runs on unbroken."""
        self._analyse(self._resampler.finish())
        self._heard_before = self.heard
        self._start_resampler(sr)

    def skip(self, seconds: float) -> None:
        """Note audio that was missed here, so that later frames keep their true times."""
        self._missed += seconds
        self._gaps = [*self._gaps, (self.heard, self._missed)]

    def finish(self) -> Snapshot:
        """Take the stream to end here. To look without ending it, call this on a copy."""
        self.change_rate(self.sr)
        self._analyse(np.zeros(self.settings.margin, np.float32))  # the last frame's right margin
        self._start_frames()
        frames = self.reservoir.frames
        return Snapshot(
            self.settings,
            self.drift.model,
            self._raw,
            frames[np.argsort(frames.times, kind="stable")],
            self.drift.recent,
            self.heard,
            self._silent,
            self._missed,
        )

    def append(self, other: Snapshot) -> None:
        """Take in another stream, as if it followed this one."""
        self.finish()
        self.reservoir.merge(other.frames.delayed(self.heard + self._missed), other.model.count)
        self._add(other.model, other.raw, other.recent, other.silent)
        self._heard_before += other.heard
        self._missed += other.missed
        self._start_frames()

    def _start_resampler(self, sr: int) -> None:
        self._resampler = Resampler(sr, self.settings.target_sr)
        self._samples = 0

    def _start_frames(self) -> None:
        self._unframed = np.zeros(self.settings.margin, np.float32)  # begins with a left margin
        self._grid_start = self.heard
        self._framed = 0
        self._gaps = [(-np.inf, self._missed)]

    def _analyse(self, batch: Audio) -> None:
        settings = self.settings
        length, margin = settings.frame_length, settings.margin
        y = np.concatenate([self._unframed, batch])
        count = max(len(y) - 2 * margin, 0) // length
        self._unframed = y[count * length :].copy()
        if count == 0:
            return
        with single_threaded_blas():
            found = measure(y[margin : margin + count * length], settings)
        starts = (found.sounding * length).tolist()
        size = settings.snippet_length
        snippets = np.fromiter((y[start : start + size] for start in starts), object, len(starts))
        times = self._next_times(count)[found.sounding]
        self.reservoir.offer(Frames(snippets, found.features, times))
        silent = (count - len(starts)) * settings.frame_seconds
        self._add(found.model, found.raw, found.features, silent)

    def _add(self, model: Gaussian, raw: Gaussian, features: Floats, silent: float) -> None:
        self.drift += Drift(self.settings, model, features)
        self._raw += raw
        self._silent += silent

    def _next_times(self, count: int) -> Floats:
        """Return the source times of the next frames, and forget the gaps that they have passed."""
        heard = self._grid_start + (self._framed + np.arange(count)) * self.settings.frame_seconds
        self._framed += count
        gap_starts, missed = np.array(self._gaps).T
        last_gap = np.searchsorted(gap_starts, heard, side="right") - 1
        self._gaps = self._gaps[last_gap[-1] :]
        return heard + missed[last_gap]
