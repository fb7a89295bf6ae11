"""Which stretches of which recordings a state holds, so that none is counted twice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

TOUCH = 1e-3  # seconds; stretches this near are one, and an overlap this short is rounding


class Interval(NamedTuple):
    key: str  # 32 hex digits that stand for a recording, or for one run on a live source
    start: float  # seconds into it
    end: float  # infinite once it has been heard to its end


@dataclass(frozen=True)
class IntervalSet:
    """A set of stretches. Neighbours join up, so a month of one station's windows is one.

    >>> hours = Contents.of(Stretch("a", 3600 * n, 3600 * (n + 1)) for n in range(720))
    >>> list(hours), hours.holds(Contents.of([Stretch("a", 10, 20)]))
    ([Stretch(key='a', start=0, end=2592000)], True)
    """

    _by_key: Mapping[str, tuple[Interval, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, stretches: Iterable[Interval]) -> IntervalSet:
        by_key: dict[str, list[Interval]] = {}
        for stretch in sorted(stretches):
            joined = by_key.setdefault(stretch.key, [])
            if joined and stretch.start <= joined[-1].end + TOUCH:
                joined[-1] = joined[-1]._replace(end=max(joined[-1].end, stretch.end))
            else:
                joined.append(stretch)
        return cls({key: tuple(joined) for key, joined in by_key.items()})

    def __iter__(self) -> Iterator[Interval]:
        return (stretch for stretches in self._by_key.values() for stretch in stretches)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def __or__(self, other: IntervalSet) -> IntervalSet:
        shared = [stretch for key in other._by_key for stretch in self.under(key)]
        return IntervalSet({**self._by_key, **IntervalSet.of([*shared, *other])._by_key})

    def under(self, key: str) -> tuple[Interval, ...]:
        """Return the stretches of one recording, in order."""
        return self._by_key.get(key, ())

    def holds(self, other: IntervalSet) -> bool:
        """Is all of `other` among these?"""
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
