"""The intervals of recordings that a state or an archive holds, so that none is counted twice."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

TOUCH = 1e-3  # seconds. Intervals this close are joined, and an overlap this short is ignored.


def key_of(*facts: object) -> str:
    """Return 32 hex digits that stand for these values."""
    return hashlib.blake2b(repr(facts).encode(errors="replace"), digest_size=16).hexdigest()


class Interval(NamedTuple):
    key: str  # 32 hex digits that stand for a recording, or for one run on a live source
    start: float  # seconds into it
    end: float  # infinite once it has been read to its end


@dataclass(frozen=True)
class IntervalSet:
    """A set of intervals, in which adjacent ones with the same key are joined.

    >>> hours = IntervalSet.of(Interval("a", 3600 * n, 3600 * (n + 1)) for n in range(720))
    >>> list(hours), hours.holds(IntervalSet.of([Interval("a", 10, 20)]))
    ([Interval(key='a', start=0, end=2592000)], True)
    """

    _by_key: Mapping[str, tuple[Interval, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, intervals: Iterable[Interval]) -> IntervalSet:
        by_key: dict[str, list[Interval]] = {}
        for interval in sorted(intervals):
            joined = by_key.setdefault(interval.key, [])
            if joined and interval.start <= joined[-1].end + TOUCH:
                joined[-1] = joined[-1]._replace(end=max(joined[-1].end, interval.end))
            else:
                joined.append(interval)
        return cls({key: tuple(joined) for key, joined in by_key.items()})

    def __iter__(self) -> Iterator[Interval]:
        return (interval for intervals in self._by_key.values() for interval in intervals)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def __or__(self, other: IntervalSet) -> IntervalSet:
        shared = [interval for key in other._by_key for interval in self.under(key)]
        return IntervalSet({**self._by_key, **IntervalSet.of([*shared, *other])._by_key})

    def under(self, key: str) -> tuple[Interval, ...]:
        """Return the intervals of one recording, in order."""
        return self._by_key.get(key, ())

    def holds(self, other: IntervalSet) -> bool:
        """Return whether this set covers all of `other`."""
        return all(
            any(ours.start - TOUCH <= start and end <= ours.end + TOUCH for ours in self.under(key))
            for key, start, end in other
        )

    def overlaps(self, other: IntervalSet) -> bool:
        return any(
            min(end, ours.end) - max(start, ours.start) > TOUCH
            for key, start, end in other
            for ours in self.under(key)
        )
