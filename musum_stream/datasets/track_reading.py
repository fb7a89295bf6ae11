"""Read tracks in worker processes. Many stretches of one file share a single decode."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from musum_stream.core.speakers import Speakers
from musum_stream.datasets.tables.track import END_TOLERANCE, Track
from musum_stream.datasets.workers import Failure, Workers, attempt
from musum_stream.errors import SourceError
from musum_stream.progress import Progress
from musum_stream.sources import Block, FileSource, Gap, Item, Notice, Part, Source
from musum_stream.units import format_time

Request = TypeVar("Request")  # what is to be done with a track
Result = TypeVar("Result")

# A file's stretches are split into groups, so that workers share them and a stop loses little.
# The groups grow, because a file that cannot seek is decoded from its start for each one.
FIRST_GROUP, LARGEST_GROUP = 32, 512  # stretches
LONGEST_OVERLAP = 60.0  # seconds kept in memory for the next stretch; more is decoded again
REASONS_SHOWN = 5


def decode_groups(tracks: Iterable[Track]) -> Iterator[list[Track]]:
    """Group the tracks that can share a decode. They must be sorted by file and by time."""
    for _, stretches in groupby(tracks, attrgetter("source")):
        group: list[Track] = []
        limit, reached = FIRST_GROUP, 0.0
        for track in stretches:
            if group and (len(group) >= limit or reached - track.start > LONGEST_OVERLAP):
                yield group
                group, limit, reached = [], min(limit * 3 // 2, LARGEST_GROUP), 0.0
            group.append(track)
            reached = max(reached, track.end)
        yield group


def process_tracks(
    tracks: Iterable[Track],
    request_for: Callable[[Track], Request],
    work: Callable[[dict[Track, Request]], list[Result | Failure]],
    workers: Workers,
    fail: Callable[[Track, str], None],
    progress: Progress,
) -> Generator[tuple[Track, Request, Result], None, None]:
    """Have the workers process each track, and yield the results. Failures go to `fail`."""

    def on_disk() -> Iterator[Track]:  # a table may list far more files than were downloaded
        for track in tracks:
            if os.path.lexists(track.source):
                yield track
            else:
                fail(track, "cannot read the file: there is no such file.")
                progress.advance()

    tasks = ({track: request_for(track) for track in group} for group in decode_groups(on_disk()))
    with closing(workers.run(work, tasks)) as finished:
        for requests, outcomes in finished:
            for number, (track, request) in enumerate(requests.items()):
                outcome = outcomes if isinstance(outcomes, Failure) else outcomes[number]
                if isinstance(outcome, Failure):
                    fail(track, outcome.about(track.source))
                else:
                    yield track, request, outcome
                progress.advance()


def for_each(
    requests: dict[Track, Request],
    channel: int | None,
    work: Callable[[Track, Request, Source], Result],
) -> list[Result | Failure]:
    """Call `work` with a source for each track of a group. One failure does not stop the rest."""
    group = list(requests)
    path = group[0].source
    if os.path.exists(path) and not os.path.isfile(path):  # a worker could wait on it for ever
        raise SourceError(f"{path} is not a file.")
    with closing(FileSource(path, start=group[0].start)) as file:
        if not group[0].stretch:
            return [attempt(work, group[0], requests[group[0]], file)]
        decode = _SharedDecode(file.mono_blocks(channel), group[0].start)
        next_starts = [*(track.start for track in group[1:]), math.inf]
        return [
            attempt(work, track, requests[track], _MixedStretch(file, decode, track, next_start))
            for track, next_start in zip(group, next_starts, strict=True)
        ]


def join_reasons(reasons: Sequence[str]) -> str:
    """Join the first few distinct reasons. A damaged file can have thousands."""
    distinct = list(dict.fromkeys(reasons))
    more = len(distinct) - REASONS_SHOWN
    return "; ".join(distinct[:REASONS_SHOWN]) + (f"; and {more:,} more" if more > 0 else "")


class _SharedDecode:
    """A file's blocks and gaps with their times. Those that the next stretch needs are kept."""

    def __init__(self, items: Iterator[Item], start: float) -> None:
        self._items = items
        self._held: deque[tuple[float, Block | Gap]] = deque()
        self._error: Exception | None = None
        self.time = start  # how far the file has been decoded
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
        if self._error:  # the later stretches fail for the same reason
            raise self._error
        try:
            return next(self._items, None)
        except Exception as error:
            self._error = error
            raise


def _length(item: Block | Gap) -> float:
    return item.missed if isinstance(item, Gap) else item.seconds


class _StretchSource(Source):
    """The part of a file between a track's start and its end."""

    def __init__(
        self, file: Source, decode: _SharedDecode, track: Track, next_start: float
    ) -> None:
        self.name, self.stem, self.file, self.advice = file.name, file.stem, file.file, file.advice
        self.parts = [replace(file.parts[0], start=track.start)]
        self.reopen = partial(_open_stretch, track)
        self._decode = decode
        self._track = track
        self._next_start = next_start

    def stated_speakers(self) -> Speakers:
        with closing(FileSource(self._track.source)) as file:  # the shared one is being read
            return file.stated_speakers()

    def __iter__(self) -> Iterator[Block | Gap]:
        start, end = self._track.start, self._track.end
        for time, item in self._decode.play(hold_from=self._next_start):
            until = time + _length(item)
            if isinstance(item, Block):
                first, last = (
                    max(round(min(edge, until) * item.sr) - round(time * item.sr), 0)
                    for edge in (start, end)
                )
                if first < last:
                    yield replace(item, samples=item.samples[first:last].copy())
                if until >= end:
                    return
            elif item.is_read_error:  # it may come after a gap that reaches past this stretch
                yield item
            elif until > start and time < end:
                inside = min(until, end) - max(time, start)
                yield replace(item, seconds=inside) if inside else item
        if self._decode.time <= start:
            raise SourceError(f"{self.name} ends before this start, {format_time(start)}.")
        if END_TOLERANCE < end - self._decode.time < math.inf:
            early = f"the file ends at {format_time(self._decode.time)}, before this row does"
            yield Gap(None, early)


class _MixedStretch(_StretchSource):
    """A stretch of a decode that is mono already, since its channel was chosen at the start."""

    def mono_blocks(self, channel: int | None = None) -> Iterator[Item]:
        yield from self._items()
        yield from self._decode.notices


def _open_stretch(track: Track) -> Source:
    file = FileSource(track.source, start=track.start)
    return _StretchSource(file, _SharedDecode(iter(file), track.start), track, math.inf)
