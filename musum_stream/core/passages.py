"""Passages: seconds of consecutive frames, pauses included, and the takes that they join into."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio, Flags, Floats, Indices
from musum_stream.core.frames import Frames
from musum_stream.core.settings import Settings


@dataclass(frozen=True, eq=False)
class Passage:
    """Frames that were heard one after another. Its arrays are never written to."""

    audio: Audio  # a margin, the frames, and a margin
    times: Floats  # (n,) each frame's start in the source, in seconds
    follows: Flags  # (n,) no gap or seam lies in this frame, or between it and the last's start
    sounding: Indices  # the frames that are not silence
    features: Floats  # (len(sounding), BANDS) log-mel

    def frames(self, settings: Settings) -> Frames:
        """Return the sounding frames, whose snippets are views of this audio."""
        size, starts = settings.snippet_length, (self.sounding * settings.frame_length).tolist()
        views = (self.audio[start : start + size] for start in starts)
        snippets = np.fromiter(views, object, len(starts))
        return Frames(snippets, self.features, self.times[self.sounding])


@dataclass(frozen=True, eq=False)
class Passages:
    """The other kind of candidate that a reservoir can hold. Copies share their audio."""

    items: NDArray[np.object_]

    @classmethod
    def of(cls, passages: Iterable[Passage]) -> Passages:
        return cls(np.fromiter(passages, object))

    @classmethod
    def blank(cls, count: int) -> Passages:
        return cls(np.empty(count, object))

    @classmethod
    def join(cls, *parts: Passages) -> Passages:
        return cls(np.concatenate([part.items for part in parts]))

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Passage]:
        return iter(self.items)

    def __getitem__(self, rows: Indices | slice) -> Passages:
        return Passages(self.items[rows])

    @property
    def times(self) -> Floats:
        return np.array([passage.times[0] for passage in self])

    def detached(self) -> Passages:
        return Passages.of(replace(passage, audio=passage.audio.copy()) for passage in self)

    def put(self, rows: Indices, passages: Passages) -> None:
        self.items[rows] = passages.items

    def delayed(self, seconds: float) -> Passages:
        return Passages.of(replace(passage, times=passage.times + seconds) for passage in self)

    def frames(self, settings: Settings) -> Frames:
        return Frames.join(Frames.blank(0), *(passage.frames(settings) for passage in self))

    def takes(self, settings: Settings) -> list[Take]:
        """Join passages in time order where they were neighbours, and cut them at every gap."""
        if not len(self):
            return []
        times = np.concatenate([passage.times for passage in self])
        follows = np.concatenate([passage.follows for passage in self])
        follows[1:] &= np.abs(np.diff(times) / settings.frame_seconds - 1) < 0.5
        firsts = np.cumsum([0, *(len(passage.times) for passage in self)])
        sounding = np.concatenate([p.sounding + at for p, at in zip(self, firsts, strict=False)])
        rows = np.full(len(times), -1)
        rows[sounding] = np.arange(len(sounding))

        length, margin = settings.frame_length, settings.margin
        bodies = [passage.audio[margin:-margin] for passage in self]
        takes = []
        for first, end in pairwise([0, *np.flatnonzero(~follows[1:]) + 1, len(times)]):
            # A frame that a gap falls in follows nothing, and nothing follows it.
            if end - first > 1 and rows[first:end].max() >= 0:
                pieces = _cut(bodies, firsts * length, first * length, end * length)
                takes.append(Take(float(times[first]), rows[first:end], pieces))
        return takes


@dataclass(frozen=True, eq=False)
class Take:
    """Audio that was unbroken in the source: a whole number of frames, and `len` samples."""

    start: float  # in the source, in seconds
    rows: Indices  # each frame's row among the snapshot's frames, or -1 for silence
    _pieces: list[Audio]  # views of the passages, since joining them would copy the reservoir

    def __len__(self) -> int:
        return sum(map(len, self._pieces))

    def audio(self, start: int = 0, stop: int | None = None) -> Audio:
        """Return a copy of some of the samples, with zeros for any that lie outside the take."""
        offsets = np.cumsum([0, *map(len, self._pieces)])
        stop = offsets[-1] if stop is None else stop
        y = np.zeros(stop - start, np.float32)
        filled = max(-start, 0)
        for piece in _cut(self._pieces, offsets, start, stop):
            y[filled : filled + len(piece)] = piece
            filled += len(piece)
        return y


def _cut(pieces: list[Audio], offsets: Indices, start: int, stop: int) -> list[Audio]:
    """Return views of the samples from `start` to `stop`, given where each piece begins."""
    first = max(int(np.searchsorted(offsets, start, side="right")) - 1, 0)
    end = min(int(np.searchsorted(offsets, stop)), len(pieces))
    return [pieces[n][max(start - offsets[n], 0) : stop - offsets[n]] for n in range(first, end)]
