"""Turning a method's choice into audio, with hard cuts or with crossfades centred on the joins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio, Floats, Indices
from musum_stream.core.frames import SLICE_SAMPLES
from musum_stream.core.passages import Take
from musum_stream.core.snapshot import Snapshot

Spans: TypeAlias = tuple[tuple[float, float], ...]  # (start, end) in the source, in seconds


class Piece(NamedTuple):
    """An unbroken stretch of a summary, and how it is joined. Lengths are in samples."""

    start: float  # in the source, in seconds
    length: int
    before: int  # the audio on each side of it that overlaps its neighbours
    after: int
    fade_in: int
    fade_out: int


def spans_of(pieces: Iterable[Piece], sr: int) -> Spans:
    return tuple((piece.start, piece.start + piece.length / sr) for piece in pieces)


def split(y: Audio, lengths: Iterable[int]) -> list[Audio]:
    """Return views of the consecutive parts of `y` that have these numbers of samples."""
    return [y[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]


def join(
    pieces: Sequence[Piece], read: Callable[[float, int, int], Audio], scale: float = 1.0
) -> Audio:
    """Crossfade pieces into one array, with every length multiplied by `scale`.

    `read(start, before, length)` returns a new array of shape (length,) or (length, channels),
    which begins `before` samples ahead of the time `start`. It is called in the source's order.
    """
    edges = np.cumsum([0, *(piece.length for piece in pieces)]).tolist()
    y, gains = None, np.zeros(round(edges[-1] * scale), np.float32)
    for number in sorted(range(len(pieces)), key=lambda number: pieces[number].start):
        piece, at, end = pieces[number], edges[number], edges[number + 1]
        first, stop = round((at - piece.before) * scale), round((end + piece.after) * scale)
        samples = read(piece.start, round(at * scale) - first, stop - first)
        envelope = np.ones(len(samples), np.float32)
        for side, fade in (envelope, piece.fade_in), (envelope[::-1], piece.fade_out):
            rising = fade_in(round(fade * scale))[: len(side)]
            side[: len(rising)] *= rising
        samples.T[...] *= envelope
        if y is None:
            y = np.zeros((len(gains), *samples.shape[1:]), np.float32)
        _add_around(y, samples, first)
        _add_around(gains, envelope, first)
    assert y is not None
    for previous, piece, at in zip([pieces[-1], *pieces], pieces, edges, strict=False):
        first, stop = at + previous.after - previous.fade_out, at - piece.before + piece.fade_in
        fade_at = np.arange(round(first * scale), round(stop * scale)) % len(y)
        y[fade_at] = _with_steady_offset(y[fade_at].T.copy(), gains[fade_at]).T
        gains[fade_at] = 1  # the fades of a very short piece overlap
    return y


def _add_around(y: Audio, samples: Audio, first: int) -> None:
    """Add samples to a loop. Where the last piece fades into the first, they pass its ends."""
    stop = first + len(samples)
    early, late = max(-first, 0), max(stop - len(y), 0)
    y[first + early : stop - late] += samples[early : len(samples) - late]
    y[len(y) - early :] += samples[:early]
    y[:late] += samples[len(samples) - late :]


def _with_steady_offset(fades: Audio, gains: Audio) -> Audio:
    """Undo what crossfades, as (..., samples), did to a DC offset. `gains` sums both sides' gains.

    Gains that keep the power add up to as much as 1.41, which would turn an offset into a thump.
    The offset is measured in the fade itself, so it is right for any channel or stem.
    """
    excess = gains - 1
    weights = np.abs(excess)  # they taper, so that bass is not taken for an offset
    if total := weights @ gains:
        fades -= np.einsum("...i,i", fades, weights / total)[..., None] * excess
    return fades


@dataclass(frozen=True, eq=False)
class Selection:
    """A choice of single frames."""

    indices: Indices  # rows of the snapshot's frames, in the order that they are played
    fade: int = 0  # samples in each crossfade, at most two margins; 0 for hard cuts

    def audio(self, snapshot: Snapshot) -> Audio:
        return render(snapshot, self)

    def times(self, snapshot: Snapshot) -> Floats:
        return snapshot.frames.times[self.indices]

    def pieces(self, snapshot: Snapshot) -> list[Piece]:
        """Describe what `render` does. Frames that were neighbours in the source are one piece."""
        rows, half = self.indices, self.fade // 2
        joins = is_join(snapshot, np.roll(rows, 1), rows)  # before each frame, in a loop
        firsts = np.union1d(0, np.flatnonzero(joins))
        lengths = np.diff(firsts, append=len(rows)) * snapshot.settings.frame_length
        before = half * joins[firsts]
        after = np.roll(before, -1)
        columns = self.times(snapshot)[firsts], lengths, before, after, 2 * before, 2 * after
        return list(map(Piece, *(column.tolist() for column in columns)))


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
        """Merge consecutive cuts that were neighbours in the source."""
        joined: list[Cut] = []
        for cut in cuts:
            if joined and joined[-1].take is cut.take and joined[-1].stop == cut.start:
                cut = cut._replace(start=joined.pop().start)
            joined.append(cut)
        return cls(joined, fade)

    def pieces(self, snapshot: Snapshot) -> list[Piece]:
        """Crossfade each cut into the next, with the audio that lies just outside them.

        If a take ends too soon for that, its fade moves inwards. The two ends are not faded.
        """
        return self._pieces(self._starts(snapshot))

    def audio(self, snapshot: Snapshot | None = None) -> Audio:
        def read(number: float, before: int, length: int) -> Audio:
            take, start, _ = self.cuts[int(number)]
            return take.audio(start - before, start - before + length)

        if not self.cuts:
            return np.zeros(0, np.float32)
        # Each cut is found by its number here, which stands in for its time.
        return join(self._pieces(range(len(self.cuts))), read)

    def times(self, snapshot: Snapshot) -> Floats:
        """Return where in the source each frame of the audio begins."""
        settings = snapshot.settings
        offsets = np.cumsum([0, *(cut.length for cut in self.cuts)])
        frames = np.arange(offsets[-1] // settings.frame_length) * settings.frame_length
        cuts = np.searchsorted(offsets, frames, side="right") - 1
        starts = np.array(self._starts(snapshot))[cuts]
        return starts + (frames - offsets[cuts]) / settings.target_sr

    def _starts(self, snapshot: Snapshot) -> list[float]:
        return [take.start + start / snapshot.settings.target_sr for take, start, _ in self.cuts]

    def _pieces(self, starts: Iterable[float]) -> list[Piece]:
        pieces, at, total = [], 0, sum(cut.length for cut in self.cuts)
        for time, (take, start, stop) in zip(starts, self.cuts, strict=True):
            end = at + stop - start
            before = min(self.fade // 2, start, at)
            after = min(self.fade // 2, len(take) - stop, total - end)
            fades = self.fade * (at > 0), self.fade * (end < total)
            pieces.append(Piece(time, stop - start, before, after, *fades))
            at = end
        return pieces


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
            fades = _with_steady_offset(fades, rising + rising[::-1])
            joins = is_join(snapshot, around[:-1], around[1:])[:, None]
            np.copyto(some[:, :half], fades[:-1, half:], where=joins[:-1])
            np.copyto(some[:, -half:], fades[1:, :half], where=joins[1:])
    return frames.ravel()
