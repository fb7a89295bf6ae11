"""The grid of an evaluation: each method at each duration, frame and vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass

from musum_stream.core.settings import DEFAULT_FRAME, MAX_DURATION, Settings, check_range
from musum_stream.methods import RANKERS, Method, find_method, phrase_method

SHORTEST = 0.1  # seconds: one window of the features


@dataclass(frozen=True)
class SetUp:
    """One way to summarize every track."""

    method: str
    duration: float
    frame: float = DEFAULT_FRAME
    vocabulary: float | None = None  # only the phrase rankers have one

    def find_method(self) -> Method:
        if self.vocabulary is None:
            return find_method(self.method)
        return phrase_method(self.method, self.vocabulary)


FULL = SetUp("full", 0)  # the clips themselves, without their silence


def make_grid(
    methods: Sequence[str],
    durations: Sequence[float],
    frames: Sequence[float],
    vocabularies: Sequence[float],
) -> list[SetUp]:
    """Return every combination once, having checked each."""
    grid = {
        SetUp(name, float(duration), Settings(frame=frame).frame, vocabulary): None
        for name in [find_method(method).name for method in methods]
        for frame in frames
        for vocabulary in ([*map(float, vocabularies)] if name in RANKERS else [None])
        for duration in sorted(durations)
    }
    for setup in grid:
        check_range("a duration", setup.duration, SHORTEST, MAX_DURATION, "seconds")
        setup.find_method()
    return list(grid)
