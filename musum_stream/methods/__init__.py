"""The table of methods. Each chooses k of a snapshot's frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from numpy.random import Generator

from musum_stream.core.render import Selection
from musum_stream.core.settings import check_range
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import UsageError
from musum_stream.methods import refined, sampler
from musum_stream.methods.baselines import phrases, rankers, sections, uniform


@dataclass(frozen=True)
class Method:
    name: str
    select: Callable[[Snapshot, int, Generator], Selection]  # given 1 <= k <= len(frames)
    whole_track: bool = False  # a reservoir will not do: it needs every frame


RANKERS: dict[str, phrases.Ranker] = {
    "lexrank": rankers.lexrank,
    "grasshopper": rankers.grasshopper,
    "lsa": rankers.lsa,
    "mmr": rankers.mmr,
    "support-sets": rankers.support_sets,
}


def phrase_method(name: str, vocabulary: float = phrases.DEFAULT_VOCABULARY) -> Method:
    """Return one of RANKERS as a method, with this share of a track's terms as its vocabulary."""
    check_range("the vocabulary", vocabulary, 0.001, 1)
    select = partial(phrases.select, rank=RANKERS[name], vocabulary=vocabulary)
    return Method(name, select, whole_track=True)


METHODS = {
    method.name: method
    for method in [
        Method("refined", refined.select),
        Method("gaussian", sampler.select),
        Method("gaussian-no-shift", partial(sampler.select, mean_shift=False)),
        Method("random", uniform.random),
        Method("even", uniform.even, whole_track=True),
        Method("beginning", sections.beginning, whole_track=True),
        Method("middle", sections.middle, whole_track=True),
        Method("end", sections.end, whole_track=True),
        Method("avs", sections.average_similarity, whole_track=True),
        *map(phrase_method, RANKERS),
    ]
}
DEFAULT_METHOD = "refined"


def find_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    name = method.strip().lower().replace("_", "-")
    if name not in METHODS:
        raise UsageError(f"there is no method {method!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]
