"""The table of methods. Each chooses k of a snapshot's frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from numpy.random import Generator

from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import UsageError
from musum_stream.methods import refined, sampler, uniform


@dataclass(frozen=True)
class Method:
    name: str
    select: Callable[[Snapshot, int, Generator], Selection]  # given 1 <= k <= len(frames)
    whole_track: bool = False  # a reservoir will not do: it needs every frame


METHODS = {
    method.name: method
    for method in [
        Method("refined", refined.select),
        Method("gaussian", sampler.select),
        Method("gaussian-no-shift", partial(sampler.select, mean_shift=False)),
        Method("random", uniform.random),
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
