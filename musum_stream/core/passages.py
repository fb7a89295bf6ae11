"""Passages, which are some seconds of consecutive frames with their silences.

Passages that were neighbours in the source join into a *take*: an unbroken stretch of recording.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio, Flags, Floats, Indices, Pcm
from musum_stream.core.features import BANDS
from musum_stream.core.frames import Frames, can_pack, pack
from musum_stream.core.settings import Settings


@dataclass(frozen=True, eq=False)
class Passage:
    """Consecutive frames of the stream. Its arrays are never written to."""

    samples: Pcm  # a margin, the frames, and a margin
    times: Floats  # (n,) each frame's start in the source, in seconds
    follows: Flags  # (n,) this frame and the previous one hold no gap and no merge point
    sounding: Indices  # the frames that are not silence
    features: Floats  # (len(sounding), BANDS) log-mel
    gain: float = 1  # the factor that restores the samples, if they are packed to 16 bits

    def audio(self) -> Audio:
        return self.samples * np.float32(self.gain)

    def packed(self) -> Passage:
        if can_pack(self.features).mean() < 0.5:
            return replace(self, samples=self.samples.copy())
        samples, gain = pack(self.audio())
        return replace(self, samples=samples, gain=float(gain))

    def frames(self, settings: Settings, rows: Indices | slice = slice(None)) -> Frames:
        """Return the sounding frames, or some of them. Their snippets are views."""
        sounding = self.sounding[rows]
        size, starts = settings.snippet_length, (sounding * settings.frame_length).tolist()
        views = (self.samples[start : start + size] for start in starts)
        snippets = np.fromiter(views, object, len(starts))
        gains = np.full(len(starts), self.gain, np.float32)
        return Frames(snippets, self.features[rows], self.times[sounding], gains)


@dataclass(frozen=True, eq=False)
class Passages:
    """A set of passages, which a reservoir can hold in place of Frames. Copies share the audio."""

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

    @property
    def lengths(self) -> list[int]:
        """The frames in each passage, silent ones included."""
        return [len(passage.times) for passage in self]

    @property
    def features(self) -> Floats:
        """The features of each passage's first sounding frame."""
        return np.array([passage.features[0] for passage in self]).reshape(-1, BANDS)

    def detached(self) -> Passages:
        return Passages.of(replace(passage, samples=passage.samples.copy()) for passage in self)

    def packed(self) -> Passages:
        return Passages.of(map(Passage.packed, self))

    def put(self, rows: Indices, passages: Passages) -> None:
        self.items[rows] = passages.items

    def delayed(self, seconds: float) -> Passages:
        return Passages.of(replace(passage, times=passage.times + seconds) for passage in self)

    def frames(self, settings: Settings) -> Frames:
        return Frames.join(Frames.blank(0), *(passage.frames(settings) for passage in self))

    def takes(self, settings: Settings, tail: Audio | None = None) -> list[Take]:
        """Join passages in time order where they were neighbours, and cut them at every gap.

        The `tail` is audio that directly follows the last passage.
        """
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
        bodies = [Chunk(passage.samples[margin:-margin], passage.gain) for passage in self]
        takes = []
        for first, end in pairwise([0, *np.flatnonzero(~follows[1:]) + 1, len(times)]):
            # A frame with a gap inside it is cut off on both sides, and is dropped here.
            if end - first > 1 and rows[first:end].max() >= 0:
                chunks = _cut(bodies, firsts * length, first * length, end * length)
                if tail is not None and end == len(times):
                    chunks.append(Chunk(tail, 1.0))
                offsets = np.cumsum([0, *(len(piece.samples) for piece in chunks)])
                takes.append(Take(float(times[first]), rows[first:end], chunks, offsets))
        return takes


class Chunk(NamedTuple):
    samples: Pcm
    gain: float


@dataclass(frozen=True, eq=False)
class Take:
    """Audio that was unbroken in the source. It starts on a frame. Its `len` is in samples."""

    start: float  # in the source, in seconds
    rows: Indices  # each frame's row among the snapshot's frames, or -1 for silence
    _chunks: list[Chunk]  # views of the passages, since joining them would copy the reservoir
    _offsets: Indices  # where each begins, and where the last ends

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def audio(self, start: int = 0, stop: int | None = None) -> Audio:
        """Return a copy of some of the samples, with zeros for any that lie outside the take."""
        stop = len(self) if stop is None else stop
        y = np.zeros(stop - start, np.float32)
        filled = max(-start, 0)
        for samples, gain in _cut(self._chunks, self._offsets, start, stop):
            np.multiply(samples, np.float32(gain), out=y[filled : filled + len(samples)])
            filled += len(samples)
        return y


def _cut(chunks: list[Chunk], offsets: Indices, start: int, stop: int) -> list[Chunk]:
    """Return views of the samples from `start` to `stop`, given where each chunk begins."""
    first = max(int(np.searchsorted(offsets, start, side="right")) - 1, 0)
    end = min(int(np.searchsorted(offsets, stop)), len(chunks))
    return [
        Chunk(samples[max(start - offset, 0) : stop - offset], gain)
        for (samples, gain), offset in zip(chunks[first:end], offsets[first:end], strict=True)
    ]
