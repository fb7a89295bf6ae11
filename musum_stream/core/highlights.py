"""Highlights, which are sounds that stand out, and the choice of the most distinct of them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from musum_stream.core.arrays import Indices, squared_norms
from musum_stream.core.features import BANDS
from musum_stream.core.passages import Chunk, Take

LEAD = 0.25  # seconds of a piece that come before its sound
SHORTEST_PIECE, LONGEST_PIECE = 1.5, 3.0  # seconds
DESCRIPTOR_SIZE = BANDS + 1
# Two sounds are of one kind if their descriptors are this near, and unrelated if they are this far.
SAME_KIND, OTHER_KIND = 0.5, 0.8
# The share of its score that a sound keeps, if it is only just of another kind than a better one.
SIMILAR_SHARE = 0.7
RARITY, COMMON = 0.2, 12  # a kind that was heard n times ranks as n**-RARITY, with n up to COMMON
SHORTLIST = 4  # so many times the kinds that are wanted are counted


@dataclass(frozen=True)
class Highlight:
    """A sound that stands out from the audio around it. Times are seconds in the source."""

    start: float
    end: float
    score: float  # how far it stands out, in dB over all the bands; comparable between streams
    low_hz: float  # the range of frequencies in which it stands out
    high_hz: float
    # Sounds of one kind have descriptors that lie near each other. A file's tags do not hold it.
    descriptor: tuple[float, ...] = field(default=(), repr=False, compare=False)
    piece: int | None = None  # in a summary, the index of the span that holds it

    def as_dict(self) -> dict[str, Any]:
        """Return what tags and events say of it, which is all but the descriptor."""
        return {name: value for name, value in vars(self).items() if name != "descriptor"}

    def delayed(self, seconds: float) -> Highlight:
        return replace(self, start=self.start + seconds, end=self.end + seconds)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A highlight, with some seconds of unbroken audio that hold the start of its sound."""

    highlight: Highlight
    start: float  # of the audio in the source, in seconds
    audio: Chunk
    heard: int = 1  # how many sounds of its kind it stands for

    def take(self) -> Take:
        offsets = np.array([0, len(self.audio.samples)])
        return Take(self.start, np.empty(0, np.intp), [self.audio], offsets)

    def delayed(self, seconds: float) -> Candidate:
        return replace(self, highlight=self.highlight.delayed(seconds), start=self.start + seconds)


def most_distinct(scores: ArrayLike, descriptors: ArrayLike, count: int) -> Indices:
    """Choose up to `count` highlights, with each kind of sound once. Return their rows, best first.

    A kind is represented by its highest score, and ranks lower if it is common. Fewer rows are
    returned if there are not that many kinds. The time grows as rows times `count`.

    >>> bark, louder_bark, whistle = [1.0, 0.0], [0.9, 0.1], [0.0, 1.0]
    >>> most_distinct([30, 40, 10], [bark, louder_bark, whistle], 3).tolist()
    [1, 2]
    """
    kinds = _best_kinds(scores, descriptors, np.ones(np.size(scores), int), count)
    return np.array([row for row, _ in kinds], np.intp)


def best_candidates(candidates: list[Candidate], count: int) -> list[Candidate]:
    """Choose as `most_distinct` does. Each result also counts the others of its kind."""
    scores = [each.highlight.score for each in candidates]
    descriptors = [each.highlight.descriptor for each in candidates]
    kinds = _best_kinds(scores, descriptors, np.array([each.heard for each in candidates]), count)
    return [replace(candidates[row], heard=heard) for row, heard in kinds]


def _best_kinds(
    scores: ArrayLike, descriptors: ArrayLike, heard: Indices, count: int
) -> list[tuple[int, int]]:
    """Return the best row of each of the best kinds, and how often that kind was heard."""
    left, points = np.array(scores, np.float64), np.asarray(descriptors, np.float32)
    kinds: list[tuple[float, int, int]] = []
    while len(kinds) < SHORTLIST * count and left.max(initial=0) > 0:
        best = int(left.argmax())
        distances = np.sqrt(squared_norms(points - points[best]))
        times = int(heard[(distances < SAME_KIND) & (left > 0)].sum())
        kinds.append((left[best] * min(times, COMMON) ** -RARITY, best, times))
        left *= np.interp(distances, [SAME_KIND, OTHER_KIND], [SIMILAR_SHARE, 1], left=0)
    kinds.sort(key=lambda kind: -kind[0])
    return [(row, times) for _, row, times in kinds[:count]]
