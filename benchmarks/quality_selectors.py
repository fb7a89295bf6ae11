"""The strongest outside ways to pick a representative subset, given the same frames as ours."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.select import FADE
from musum_stream.methods.table import Method

Picker = Callable[[Snapshot, int], Indices]


def _kernel(point: Floats, points: Floats) -> Floats:
    """(1 + z·z′)²: sets that are close under this kernel have close means and covariances."""
    return (1 + np.einsum("...d,...d", point, points)) ** 2


@lru_cache(maxsize=1)  # the same picks are rendered with cuts and then with fades
def kernel_thinning(snapshot: Snapshot, k: int) -> Indices:
    from goodpoints import kt

    points = snapshot.model.whiten(snapshot.frames.features)
    # Thinning only halves. So it starts from k · 2ᵐ frames, and its last pass sees all of them.
    halvings = (len(points) // k).bit_length() - 1
    picks = np.random.default_rng(0).permutation(len(points))[: k << halvings]
    if halvings:
        thinned = kt.thin(
            points[picks], halvings, _kernel, _kernel, seed=0, store_K=True, unique=True
        )
        picks = picks[thinned]
    return kt.refine_X(points, picks, _kernel, unique=True)


@lru_cache(maxsize=1)
def facility_location(snapshot: Snapshot, k: int) -> Indices:
    from apricot import FacilityLocationSelection

    points = snapshot.model.whiten(snapshot.frames.features)
    return FacilityLocationSelection(k, metric="euclidean", optimizer="lazy").fit(points).ranking


def _method(name: str, pick: Picker, fade: int) -> Method:
    return Method(name, lambda snapshot, k, _: Selection(np.sort(pick(snapshot, k)), fade))


OUTSIDE = [
    _method("kernel thinning", kernel_thinning, 0),
    _method("kernel thinning, faded", kernel_thinning, FADE),
    _method("facility location", facility_location, 0),
    _method("facility location, faded", facility_location, FADE),
]
