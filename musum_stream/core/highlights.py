"""Highlights, which are sounds that stand out, and the choice of the most distinct of them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from musum_stream.core.arrays import Floats, Indices, squared_norms
from musum_stream.core.features import BANDS
from musum_stream.core.passages import Chunk, Take

LEAD = 0.25  # seconds of a piece that come before its sound
SHORTEST_PIECE, LONGEST_PIECE = 1.5, 3.0  # seconds
DESCRIPTOR_SIZE = BANDS + 1
# Two sounds are of one kind if their descriptors are this near, and unrelated if they are this far.
SAME_KIND, OTHER_KIND = 0.4, 0.9


@dataclass(frozen=True)
class Highlight:
    """A sound that stands out from the audio around it. Times are seconds in the source."""

    start: float
    end: float
    score: float  # how far it stands out, in dB; it can be compared between streams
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

    def take(self) -> Take:
        offsets = np.array([0, len(self.audio.samples)])
        return Take(self.start, np.empty(0, np.intp), [self.audio], offsets)

    def delayed(self, seconds: float) -> Candidate:
        return Candidate(self.highlight.delayed(seconds), self.start + seconds, self.audio)


def most_distinct(scores: ArrayLike, descriptors: ArrayLike, count: int) -> Indices:
    """Choose up to `count` highlights, with each kind of sound once. Return their rows, best first.

    Each step takes the highest score, and then lowers the scores of the sounds that resemble it.
    Fewer are returned if there are not that many kinds. The time grows as rows times `count`.

    >>> bark, louder_bark, whistle = [1.0, 0.0], [0.9, 0.1], [0.0, 1.0]
    >>> most_distinct([30, 40, 10], [bark, louder_bark, whistle], 3).tolist()
    [1, 2]
    """
    left, points = np.array(scores, np.float64), np.asarray(descriptors, np.float32)
    chosen: list[int] = []
    while len(chosen) < count and left.max(initial=0) > 0:
        chosen.append(best := int(left.argmax()))
        left *= unlikeness(points, points[best])
    return np.array(chosen, np.intp)


def unlikeness(descriptors: Floats, other: Floats) -> Floats:
    """Return 0 for each sound of the other's kind, 1 for an unrelated one, or a number between."""
    distances = np.sqrt(squared_norms(descriptors - other))
    return np.interp(distances, [SAME_KIND, OTHER_KIND], [0, 1])


def best_candidates(candidates: list[Candidate], count: int) -> list[Candidate]:
    """Return the most distinct candidates, best first."""
    scores = [each.highlight.score for each in candidates]
    descriptors = [each.highlight.descriptor for each in candidates]
    return [candidates[row] for row in most_distinct(scores, descriptors, count)]
