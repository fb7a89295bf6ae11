"""The incremental pipeline: resample, frame, log-mel, then the statistics and the reservoir."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from musum_stream.core.arrays import Audio, Flags, Floats, Indices
from musum_stream.core.band import Balance
from musum_stream.core.capacity import Capacity
from musum_stream.core.frames import Frames, measure
from musum_stream.core.highlight_detector import HighlightDetector, find_highlights
from musum_stream.core.passages import Passage, Passages
from musum_stream.core.resampling import Batch, Resampler
from musum_stream.core.reservoir import Reservoir
from musum_stream.core.settings import Settings
from musum_stream.core.snapshot import Snapshot
from musum_stream.core.statistics import Statistics
from musum_stream.runtime.allocator import keep_freed_memory
from musum_stream.runtime.blas import single_threaded_blas

MAX_MISSED = 1e10  # seconds, or 300 years; beyond that, two frames could get the same time


@dataclass(frozen=True)
class Grid:
    """Where in the source each frame lies, allowing for the audio that was missed.

    Frames lie end to end, from the start of a stream or from a merge. Gaps take no room.
    """

    settings: Settings
    start: float  # the seconds of audio before it
    gaps: tuple[tuple[int, float], ...]  # (samples from the start, seconds missed up to there)
    framed: int = 0

    @classmethod
    def starting(cls, settings: Settings, heard: float, missed: float) -> Grid:
        return cls(settings, heard, ((0, missed),))

    def with_gap(self, heard: float, missed: float) -> Grid:
        at = round((heard - self.start) * self.settings.target_sr)
        earlier = self.gaps[:-1] if self.gaps[-1][0] == at else self.gaps
        return replace(self, gaps=(*earlier, (at, missed)))

    def advance(self, count: int) -> tuple[Grid, Floats, Flags]:
        """Pass over some frames. Return their times too, and which follow on with no gap."""
        length = self.settings.frame_length
        numbers = self.framed + np.arange(count)
        positions, missed = np.array(self.gaps).T

        def last_gap(offset: int) -> Indices:
            return np.searchsorted(positions, numbers * length + offset, side="right") - 1

        at_start = last_gap(0)
        times = self.start + numbers * self.settings.frame_seconds + missed[at_start]
        follows = last_gap(-length) == last_gap(length - 1)
        grid = replace(self, gaps=self.gaps[at_start[-1] :], framed=self.framed + count)
        return grid, times, follows

    @property
    def is_at_break(self) -> bool:
        """Does the start, or a gap, lie after the last frame?"""
        return self.gaps[-1][0] >= self.framed * self.settings.frame_length


class Analysis:
    """The running state of one stream of mono audio. It is not thread-safe."""

    capacity: Capacity
    _most_frames: int  # in all the passages together
    _grid: Grid
    _resampler: Resampler
    _unframed: Audio
    _taken: int

    def __init__(self, settings: Settings, sr: int, capacity: Capacity) -> None:
        keep_freed_memory()
        self.settings = settings
        self.statistics = Statistics.empty(settings)  # as of the last batch
        self._heard_before = 0.0
        self._tail: Audio | None = None  # as of the last time that the frames were ended
        self._detector = HighlightDetector(settings, capacity) if capacity.highlights else None
        self._start_reservoir(capacity)
        self._start_resampler(sr)
        self._start_frames()

    @property
    def sr(self) -> int:
        return self._resampler.sr

    @property
    def heard(self) -> float:
        return self._heard_before + self._samples / self.sr

    def copy(self) -> Analysis:
        duplicate = copy.copy(self)
        duplicate._resampler = self._resampler.copy()
        duplicate.reservoir = self.reservoir.copy()
        duplicate._detector = copy.copy(self._detector)
        return duplicate

    def push(self, y: Audio) -> None:
        self._samples += len(y)
        for batch in self._resampler.push(y):
            self._take(batch)

    def change_rate(self, sr: int) -> None:
        """Continue at another input rate, with no break in the frames."""
        if sr != self.sr:
            self.mark_edge(self.heard)
        self._take(self._resampler.finish())
        self._heard_before = self.heard
        self._start_resampler(sr)

    def skip(self, seconds: float) -> None:
        """Record a gap at this point. An impossible length is treated as unknown."""
        if (missed := self.statistics.missed + seconds) <= MAX_MISSED:
            self.statistics = replace(self.statistics, missed=missed)
        self._grid = self._grid.with_gap(self.heard, self.statistics.missed)

    def mark_edge(self, heard: float) -> None:
        """Note that another recording begins after so much audio. Only highlights depend on it."""
        if self._detector:
            self._detector.mark_edge(heard + self.statistics.missed)

    def follow(self, other: Analysis) -> None:
        """Begin with the frame that `other` would leave unfinished if it ended here.

        The two models then add up to that of one stream. Times count from the start of that frame,
        so what `other` has already heard of it counts here as missed.
        """
        settings = self.settings
        self._resampler, self._unframed = other._resampler.copy(), other._unframed
        waiting = len(self._unframed) + len(self._resampler.copy().finish().resampled)
        frames, rest = divmod(waiting - settings.margin - other._taken, settings.frame_length)
        self._taken = other._taken + frames * settings.frame_length
        begun = rest / settings.target_sr
        self.statistics = replace(self.statistics, missed=begun)
        self._grid = Grid.starting(settings, -begun, begun)
        if self._detector and other._detector:
            (ended := other.copy())._end_frames()
            self._detector.follow(ended._detector or other._detector)

    def finish(self) -> Snapshot:
        """End the stream here. To get a snapshot and continue, call this on a copy."""
        self._end_frames()
        held, ranking = self.reservoir.in_time_order()
        snapshot = Snapshot.of(self.statistics, held, self.reservoir.seen, ranking)
        highlights = self._detector.finish() if self._detector else None
        return replace(
            snapshot, highlights=highlights, tail=self._tail if snapshot.passages else None
        )

    def append(self, other: Snapshot, capacity: Capacity) -> None:
        """Add another stream as if it followed this one, and continue with the given capacity.

        Passages can be converted to frames only if the reservoir has not yet dropped any.
        """
        self._end_frames()
        if bool(capacity.passage) != bool(self.capacity.passage):
            before = self.finish()
            self._start_reservoir(capacity)
            self._merge(before, 0)
        self.capacity = capacity
        self._merge(other, self.heard + self.statistics.missed)
        self._merge_highlights(other, self.heard + self.statistics.missed)
        self.statistics += other
        self._heard_before += other.heard
        if other.heard:
            self._tail = other.tail
        self._start_frames()

    def _merge(self, other: Snapshot, delay: float) -> None:
        reservoir = self.reservoir
        held = other.passages if self.capacity.passage else other.frames
        if held:
            if not reservoir.seen and not self.capacity.lean:  # keep all that a state holds
                reservoir.capacity = max(reservoir.capacity, len(held))
                if isinstance(held, Passages):
                    self._most_frames = max(self._most_frames, len(held) * max(held.lengths))
            if other.passages and not self.capacity.passage:  # its ranks are those of passages
                other = Snapshot.of(other, other.frames, other.model.count)
            reservoir.merge(held.delayed(delay), other.seen, other.ranking)
            self._limit_passages()

    def _merge_highlights(self, other: Snapshot, delay: float) -> None:
        if self.capacity.highlights:
            theirs = other.highlights
            if theirs is None:
                theirs = find_highlights(other.passages or (), self.settings, self.capacity)
            ours = self._detector.finish() if self._detector else ()
            both = [*ours, *(candidate.delayed(delay) for candidate in theirs)]
            self._detector = HighlightDetector(self.settings, self.capacity, both)

    def _limit_passages(self) -> None:
        """Hold fewer passages if they are longer than the reservoir was sized for.

        That happens when streams with passages of different lengths have been merged.
        """
        if self.capacity.passage:
            frames = np.cumsum(self.reservoir.by_priority().lengths)
            if frames[-1] > self._most_frames:
                self.reservoir.shrink(max(int((frames <= self._most_frames).sum()), 1))

    def _start_reservoir(self, capacity: Capacity) -> None:
        self.capacity = capacity
        kind: Any = Passages if capacity.passage else Frames
        places = capacity.places(self.settings)
        self.reservoir: Reservoir[Any] = Reservoir(kind, places, packs=capacity.lean)
        self._most_frames = places * capacity.passage

    def _start_resampler(self, sr: int) -> None:
        self._resampler = Resampler(sr, self.settings.target_sr, self.capacity.lean)
        self._samples = 0

    def _start_frames(self) -> None:
        self._unframed = np.zeros(self.settings.margin, np.float32)  # begins with a left margin
        self._taken = 0  # upcoming samples that the previous analysis has already framed
        self._grid = Grid.starting(self.settings, self.heard, self.statistics.missed)

    def _end_frames(self) -> None:
        self.change_rate(self.sr)
        margin = self.settings.margin
        self._frame(np.zeros(margin, np.float32), is_last=True)  # a right margin
        if len(rest := self._unframed[margin:-margin]) or self._grid.framed:
            self._tail = None if self._grid.is_at_break else rest
        self.statistics = replace(self.statistics, heard=self.heard)
        self._start_frames()

    def _take(self, batch: Batch) -> None:
        with single_threaded_blas():
            balance = Balance.of(batch.source, self.sr, batch.resampled, self.settings.target_sr)
        self.statistics = replace(self.statistics, balance=self.statistics.balance + balance)
        self._frame(batch.resampled)

    def _frame(self, resampled: Audio, is_last: bool = False) -> None:
        """Analyse every whole passage, or else every whole frame, and keep the rest for later."""
        length, margins = self.settings.frame_length, 2 * self.settings.margin
        passage = self.capacity.passage
        y = np.concatenate([self._unframed, resampled])
        y, self._taken = y[self._taken :], max(self._taken - len(y), 0)
        count = max(len(y) - margins, 0) // length
        if passage and not is_last:
            count -= count % passage
        step = passage or max(count, 1)
        for first in range(0, count, step):
            self._analyse(y[first * length : min(first + step, count) * length + margins])
        self._unframed = y[count * length :].copy()

    def _analyse(self, y: Audio) -> None:
        settings = self.settings
        body = y[settings.margin : -settings.margin]
        count = len(body) // settings.frame_length
        with single_threaded_blas():
            found = measure(body, settings)
        self._grid, times, follows = self._grid.advance(count)
        passage = Passage(y, times, follows, found.sounding, found.features)
        if self._detector:
            self._detector.add(passage)
        if not self.capacity.passage:
            self.reservoir.offer(len(found.sounding), partial(passage.frames, settings))
        elif len(found.sounding):
            self.reservoir.offer(1, lambda _: Passages.of([passage]))
            self._limit_passages()
        heard = count * settings.frame_seconds
        silent = (count - len(found.sounding)) * settings.frame_seconds
        self.statistics += Statistics(
            settings, found.model, found.raw, found.features, heard, silent, missed=0.0
        )
