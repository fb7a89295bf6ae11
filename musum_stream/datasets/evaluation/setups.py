"""The grid of an evaluation: each method at each duration, frame and vocabulary."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from musum_stream.core.settings import DEFAULT_FRAME, MAX_DURATION, Settings, check_range
from musum_stream.errors import UsageError
from musum_stream.methods.table import METHODS, RANKERS, Method, find_method, phrase_method
from musum_stream.units import parse_time

Item = TypeVar("Item")
Several: TypeAlias = str | Item | Iterable[str | Item]  # or text with commas between them

SHORTEST = 0.1  # seconds: one window of the features
WITH_EMBEDDER = "excerpts+embedder"


@dataclass(frozen=True)
class SetUp:
    """One way to summarize every track."""

    method: str
    duration: float
    frame: float = DEFAULT_FRAME
    vocabulary: float | None = None  # only the phrase rankers have one

    def find_method(self) -> Method:
        if self.vocabulary is None:
            return find_method("excerpts" if self.method == WITH_EMBEDDER else self.method)
        return phrase_method(self.method, self.vocabulary)


FULL = SetUp("full", 0)  # the clips themselves, without their silence


def make_grid(
    methods: Several[str],
    durations: Several[float],
    frames: Several[float],
    vocabularies: Several[float],
    has_embedder: bool = False,
) -> list[SetUp]:
    """Check the options, and return every combination of them once."""
    names: list[str] = []
    for name in as_list("--methods", methods, str.lower):
        if name == WITH_EMBEDDER and not has_embedder:
            raise UsageError(f"{WITH_EMBEDDER} needs --embedder.")
        for each in (
            METHODS
            if name == "all"
            else [name if name == WITH_EMBEDDER else find_method(name).name]
        ):
            names += [each, WITH_EMBEDDER] if each == "excerpts" and has_embedder else [each]
    lengths = sorted(as_list("--durations", durations, parse_time))
    frame_lengths = as_list("--frames", frames, parse_time)
    shares = as_list("--vocabulary", vocabularies, float)
    grid = {
        SetUp(name, duration, Settings(frame=frame).frame, vocabulary): None
        for name in names
        for frame in frame_lengths
        for vocabulary in (shares if name in RANKERS else [None])
        for duration in lengths
    }
    for setup in grid:
        check_range("a duration", setup.duration, SHORTEST, MAX_DURATION, "seconds")
        setup.find_method()
    return list(grid)


def as_list(option: str, values: Any, parse: Callable[[str], Item]) -> list[Item]:
    if isinstance(values, str):
        values = values.split(",")
    texts = [str(each).strip() for each in (values if isinstance(values, Iterable) else [values])]
    try:
        items = [parse(text) for text in texts if text]
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
    if not items:
        raise UsageError(f"{option} needs one or more values, with commas between them.")
    return items
