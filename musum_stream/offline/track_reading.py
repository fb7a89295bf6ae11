"""Hearing a track, or many stretches of a file in one decode."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from musum_stream.errors import SourceError
from musum_stream.offline.tables.track import END_TOLERANCE, Track
from musum_stream.offline.workers import Failure, attempt
from musum_stream.progress import Progress
from musum_stream.sources import Block, FileSource, Gap, Item, Notice, Part, Source
from musum_stream.units import format_time

Order = TypeVar("Order")  # what is to be done with a track
Result = TypeVar("Result")

# A file's stretches are heard in visits, so that workers share them and a stop loses little.
# These grow, since a file that cannot seek is decoded from its start for each.
FIRST_VISIT, LARGEST_VISIT = 32, 512  # stretches
LONGEST_OVERLAP = 60.0  # seconds that are held for the next stretch; for more it is decoded again
REASONS_SHOWN = 5


def visits(tracks: Iterable[Track]) -> Iterator[list[Track]]:
    """Group tracks, which come by file and in time order, into those that one decode serves."""
    for _, stretches in groupby(tracks, attrgetter("source")):
        visit: list[Track] = []
        most, reached = FIRST_VISIT, 0.0
        for track in stretches:
            if visit and (len(visit) >= most or reached - track.start > LONGEST_OVERLAP):
                yield visit
                visit, most, reached = [], min(most * 3 // 2, LARGEST_VISIT), 0.0
            visit.append(track)
            reached = max(reached, track.end)
        yield visit


def on_disk(
    tracks: Iterable[Track], fail: Callable[[Track, Failure], None], progress: Progress
) -> Iterator[Track]:
    """Fail missing files without a worker: a table may list far more than was fetched."""
    for track in tracks:
        if os.path.lexists(track.source):
            yield track
        else:
            fail(track, Failure("cannot read the file: there is no such file."))
            progress.advance()


def by_track(
    finished: Iterable[tuple[dict[Track, Order], list[Result | Failure] | Failure]],
) -> Iterator[tuple[Track, Order, Result | Failure]]:
    """Take apart what workers made of `for_each`. The failure of a visit is that of each track."""
    for orders, outcomes in finished:
        for number, (track, order) in enumerate(orders.items()):
            yield track, order, outcomes if isinstance(outcomes, Failure) else outcomes[number]


def for_each(
    orders: dict[Track, Order], channel: int | None, work: Callable[[Track, Order, Source], Result]
) -> list[Result | Failure]:
    """Give `work` each track of a visit as a source of its own. One that fails fails alone."""
    visit = list(orders)
    path = visit[0].source
    if os.path.exists(path) and not os.path.isfile(path):  # a worker could wait on it for ever
        raise SourceError(f"{path} is not a file.")
    with closing(FileSource(path, start=visit[0].start)) as file:
        if not visit[0].stretch:
            return [attempt(work, visit[0], orders[visit[0]], file)]
        playback = _Playback(file.mono_blocks(channel), visit[0].start)
        next_starts = [*(track.start for track in visit[1:]), math.inf]
        return [
            attempt(work, track, orders[track], _StretchSource(file, playback, track, next_start))
            for track, next_start in zip(visit, next_starts, strict=True)
        ]


def in_brief(reasons: Sequence[str]) -> str:
    """Join the first few distinct reasons. A damaged file can have thousands."""
    distinct = list(dict.fromkeys(reasons))
    more = len(distinct) - REASONS_SHOWN
    return "; ".join(distinct[:REASONS_SHOWN]) + (f"; and {more:,} more" if more > 0 else "")


class _Playback:
    """A file's blocks and gaps, each with its time. What is played again is held, not decoded."""

    def __init__(self, items: Iterator[Item], start: float) -> None:
        self._items = items
        self._held: deque[tuple[float, Block | Gap]] = deque()
        self._error: Exception | None = None
        self.time = start  # that has been reached
        self.notices: list[Notice] = []

    def play(self, hold_from: float) -> Iterator[tuple[float, Block | Gap]]:
        held = list(self._held)
        while self._held and self._held[0][0] + _length(self._held[0][1]) < hold_from:
            self._held.popleft()
        yield from held
        while item := self._next():
            if isinstance(item, Notice):
                self.notices.append(item)
            elif not isinstance(item, Part):
                time = (
                    round(self.time * item.sr) / item.sr if isinstance(item, Block) else self.time
                )
                self.time = time + _length(item)
                if self.time >= hold_from:
                    self._held.append((time, item))
                yield time, item

    def _next(self) -> Item | None:
        if self._error:  # it is the cause for the later stretches too
            raise self._error
        try:
            return next(self._items, None)
        except Exception as error:
            self._error = error
            raise


def _length(item: Block | Gap) -> float:
    return 0.0 if isinstance(item, Gap) and item.kind == "zeroed" else item.seconds or 0.0


class _StretchSource(Source):
    """What a playback holds between a track's start and its end."""

    def __init__(self, file: Source, playback: _Playback, track: Track, next_start: float) -> None:
        self.name, self.stem, self.file, self.advice = file.name, file.stem, file.file, file.advice
        self.parts = file.parts
        self._playback = playback
        self._track = track
        self._next_start = next_start

    def mono_blocks(self, channel: int | None = None) -> Iterator[Item]:
        """The playback has chosen the channel already."""
        yield replace(self.parts[0], start=self._track.start)
        yield from self
        yield from self._playback.notices

    def __iter__(self) -> Iterator[Block | Gap]:
        start, end = self._track.start, self._track.end
        for time, item in self._playback.play(hold_from=self._next_start):
            until = time + _length(item)
            if isinstance(item, Block):
                first, last = (
                    max(round(min(edge, until) * item.sr) - round(time * item.sr), 0)
                    for edge in (start, end)
                )
                if first < last:
                    yield Block(item.samples[first:last].copy(), item.sr)
            elif until > start:
                inside = min(until, end) - max(time, start)
                yield replace(item, seconds=inside) if inside else item
            if until >= end:
                return
        if self._playback.time <= start:
            raise SourceError(f"{self.name} ends before this start, {format_time(start)}.")
        if END_TOLERANCE < end - self._playback.time < math.inf:
            early = f"the file ends at {format_time(self._playback.time)}, before this row does"
            yield Gap(None, early)
