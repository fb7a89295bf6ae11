"""From what a method chose to audio: hard cuts, or crossfades centred on the joins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio, Floats, Indices
from musum_stream.core.frames import SLICE_SAMPLES
from musum_stream.core.passages import Take
from musum_stream.core.snapshot import Snapshot

Spans: TypeAlias = tuple[tuple[float, float], ...]  # (start, end) in the source, in seconds


@dataclass(frozen=True, eq=False)
class Selection:
    """A choice of single frames."""

    indices: Indices  # rows of the snapshot's frames, in the order that they are played
    fade: int = 0  # samples in each crossfade, at most two margins; 0 for hard cuts

    def audio(self, snapshot: Snapshot) -> Audio:
        return render(snapshot, self)

    def times(self, snapshot: Snapshot) -> Floats:
        return snapshot.frames.times[self.indices]

    def spans(self, snapshot: Snapshot) -> Spans:
        times = self.times(snapshot)
        joins = np.flatnonzero(is_join(snapshot, self.indices[:-1], self.indices[1:]))
        starts = times[np.append(0, joins + 1)]
        ends = times[np.append(joins, -1)] + snapshot.settings.frame_seconds
        return tuple(zip(starts.tolist(), ends.tolist(), strict=True))


class Cut(NamedTuple):
    """Some of a take's samples."""

    take: Take
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True, eq=False)
class Splice:
    """A choice of excerpts, which begin and end at any sample."""

    cuts: list[Cut]
    fade: int

    @classmethod
    def of(cls, cuts: Iterable[Cut], fade: int) -> Splice:
        """Make one cut of any that were neighbours in the source."""
        joined: list[Cut] = []
        for cut in cuts:
            if joined and joined[-1].take is cut.take and joined[-1].stop == cut.start:
                cut = cut._replace(start=joined.pop().start)
            joined.append(cut)
        return cls(joined, fade)

    def audio(self, snapshot: Snapshot | None = None) -> Audio:
        """Crossfade each cut into the next, with the audio that lies just outside them.

        Where a take has none to spare, that side's fade moves inwards. The two ends are left alone.
        """
        y = np.zeros(sum(cut.length for cut in self.cuts), np.float32)
        rising, at = fade_in(self.fade), 0
        for take, start, stop in self.cuts:
            end = at + stop - start
            before = min(self.fade // 2, start, at)
            after = min(self.fade // 2, len(take) - stop, len(y) - end)
            piece = take.audio(start - before, stop + after)
            if at:
                piece[: self.fade] *= rising[: len(piece)]
            if end < len(y):
                piece[::-1][: self.fade] *= rising[: len(piece)]
            y[at - before : end + after] += piece
            at = end
        return y

    def times(self, snapshot: Snapshot) -> Floats:
        """Return where in the source each frame of the audio begins."""
        settings = snapshot.settings
        offsets = np.cumsum([0, *(cut.length for cut in self.cuts)])
        frames = np.arange(offsets[-1] // settings.frame_length) * settings.frame_length
        cuts = np.searchsorted(offsets, frames, side="right") - 1
        starts = np.array(self.spans(snapshot))[cuts, 0]
        return starts + (frames - offsets[cuts]) / settings.target_sr

    def spans(self, snapshot: Snapshot) -> Spans:
        sr = snapshot.settings.target_sr
        return tuple((take.start + a / sr, take.start + b / sr) for take, a, b in self.cuts)


@lru_cache(maxsize=8)
def fade_in(length: int) -> Audio:
    """Return gains that rise smoothly from 0 to 1. With their reverse, they keep the power."""
    progress = (np.arange(length) + 0.5) / length
    return np.sin(np.pi / 2 * np.sin(np.pi / 2 * progress) ** 2).astype(np.float32)


def is_join(snapshot: Snapshot, before: Indices, after: Indices) -> NDArray[np.bool_]:
    """Say which of these pairs of rows did not follow each other in the source."""
    times, settings = snapshot.frames.times, snapshot.settings
    jumps = times[after] - times[before] - settings.frame_seconds
    return np.abs(jumps) > 0.5 / settings.target_sr


def render(snapshot: Snapshot, selection: Selection) -> Audio:
    """Join the chosen frames in a loop: the last fades into the first, so no join is special.

    A fade uses the margins, so every frame keeps its place and its length. Frames that were
    neighbours in the source join without one.
    """
    settings, rows, half = snapshot.settings, selection.indices, selection.fade // 2
    start, end = settings.margin, settings.margin + settings.frame_length
    frames, rising = np.empty((len(rows), end - start), np.float32), fade_in(2 * half)
    step = max(SLICE_SAMPLES // settings.frame_length, 1)  # so that only `frames` is large
    for first in range(0, len(rows), step):
        some = frames[first : first + step]
        around = rows.take(np.arange(first - 1, first + len(some) + 1), mode="wrap")
        snippets = snapshot.frames.audio(around)
        some[:] = snippets[1:-1, start:end]
        if half:
            fades = snippets[:-1, end - half : end + half] * rising[::-1].copy()
            fades += snippets[1:, start - half : start + half] * rising
            joins = is_join(snapshot, around[:-1], around[1:])[:, None]
            np.copyto(some[:, :half], fades[:-1, half:], where=joins[:-1])
            np.copyto(some[:, -half:], fades[1:, :half], where=joins[1:])
    return frames.ravel()
