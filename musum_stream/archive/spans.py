"""Spans of time, as (n, 2) arrays of starts and ends."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from musum_stream.core.arrays import Floats


def union(*groups: ArrayLike, bridge: float = 0.0) -> Floats:
    """Return the time that any span covers, in order. Spans within `bridge` seconds are joined.

    >>> union([(5, 7), (0, 2)], [(1, 3)]).tolist()
    [[0.0, 3.0], [5.0, 7.0]]
    """
    spans = np.concatenate([np.asarray(group, float).reshape(-1, 2) for group in groups])
    starts, ends = spans[np.argsort(spans[:, 0])].T
    ends = np.maximum.accumulate(ends)
    is_first = np.ones(len(starts), bool)
    is_first[1:] = starts[1:] > ends[:-1] + bridge
    return np.c_[starts[is_first], ends[np.roll(is_first, -1)]]


def seconds_before(spans: Floats, times: Floats) -> Floats:
    """Return how much of a `union` lies before each time."""
    if not len(spans):
        return np.zeros_like(times)
    totals = np.append(0, np.cumsum(np.diff(spans)))
    return np.interp(times, spans.ravel(), totals.repeat(2)[1:-1])


def overlap(spans: Floats, windows: Floats) -> Floats:
    """Return the seconds of each window that the spans cover."""
    return np.diff(seconds_before(union(spans), windows)).ravel()


def gap_spans(gaps: list[dict[str, Any]]) -> Floats:
    """Return the spans of gap events, whose times are their ends."""
    ends = np.array([gap["time"].timestamp() for gap in gaps])
    return np.c_[ends - [gap.get("seconds") or 0 for gap in gaps], ends]
