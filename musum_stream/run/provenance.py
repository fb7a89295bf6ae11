"""Marking which file each second of a source comes from, and leaving out what is already stored."""

import math
import os
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TypeAlias

from musum_stream.core.intervals import TOUCH, Interval, IntervalSet
from musum_stream.errors import SourceError
from musum_stream.events import ErrorEvent, Event, GapEvent
from musum_stream.logs import get_logger, log_failure
from musum_stream.parsers import LONGEST_TIME
from musum_stream.run.catalog.base import Catalog, File, RefusedError
from musum_stream.run.catalog.fingerprint import fingerprint_of_packets
from musum_stream.run.catalog.scan import Scan, scan_file
from musum_stream.run.catalog.spool import Spool
from musum_stream.run.plan import Plan
from musum_stream.sources import Block, Gap, Item, Notice, Part, Recordings, Source
from musum_stream.sources.files.digest import digest_of, version_of
from musum_stream.times import from_unix

log = get_logger(__name__)

MOST_NAMED = 3  # skipped files that get a notice each


@dataclass(frozen=True)
class SourcePosition:
    """The audio that follows is from here."""

    key: str  # of the recording; empty for a gap, which must not be marked as stored
    offset: float  # seconds into it
    time: float | None  # Unix time, if it is dated
    # Stored audio was skipped just before this. So the jump in time is not a recorder's pause.
    is_past_held: bool = False
    file: str | None = None
    delay: float = 0.0  # seconds into that file at which the recording starts


# What a reader thread gives the engine. An Interval says that a file has been read to its end.
EngineInput: TypeAlias = Block | Gap | Notice | SourcePosition | Interval | Event


class Provenance:
    """Yields a source's items with their positions. A `catalog` says which audio to leave out."""

    def __init__(self, source: Source, plan: Plan, catalog: Catalog | None) -> None:
        self._source, self._plan = source, plan
        self._catalog = catalog if source.parts else None
        self._told: set[str] = set()
        self._skipped: dict[str, list[str]] = defaultdict(list)  # file names, by where they are
        self._has_placed = self._has_skipped = self._is_closed = False
        self._position = 0.0
        self._start(None, secrets.token_hex(16))

    def close(self) -> None:
        """Make a scan raise, since it would otherwise go on to the end of its file."""
        self._is_closed = True

    def _unless_closed(self, item: Item) -> Item:
        if self._is_closed:
            raise CancelledError
        return item

    def items(self) -> Iterator[EngineInput]:
        if self._catalog:
            yield from self._new_audio(self._catalog)
            return
        for item in self._source.mono_blocks(self._plan.channel):
            if isinstance(item, Part):
                self._start(item, "")
                yield from self._warn(item)
            else:
                yield from self._with_position(item)

    def _new_audio(self, catalog: Catalog) -> Iterator[EngineInput]:
        source, plan, name_counts = self._source, self._plan, Counter[str]()
        if isinstance(source, Recordings) and not catalog.lists_refusals:
            source.check_times()
        if isinstance(source, Recordings):
            yield from map(Notice, source.notices)
        for part in source.parts:
            name_counts[name := os.path.basename(part.path)] += 1
            label = (name, name_counts[name]) if part.time is None else part.time
            version = version_of(part.path)  # before any reading, so that no change is missed
            file = File(part, digest_of(part.path, part.track), label, plan.channel, version)
            if plan.stop_after and len(source.parts) == 1:
                file = replace(file, stop_after=plan.stop_after)
            try:
                yield from self._new_in(file, catalog)
            except RefusedError as error:
                log.info("%s is left out: %s", part.name, error)
                catalog.left_out.append(part.name)
                again = Notice(f"as in an earlier run, {error}")
                yield ErrorEvent(str(error)) if error.is_new else again
            except SourceError as error:
                if len(source.parts) == 1 and not catalog.lists_refusals:
                    raise
                log_failure(log, f"{part.name} failed", error)
                catalog.left_out.append(part.name)
                cause = str(error).splitlines()[0]
                yield ErrorEvent(cause) if catalog.lists_refusals else Gap(None, cause.rstrip("."))
        for holder, names in self._skipped.items():
            if len(names) > MOST_NAMED:
                names = [f"{len(names):,} files, from {names[0]} to {names[-1]}"]
            yield from (Notice(f"skipped {name}, which {holder} already has.") for name in names)

    def _new_in(self, file: File, catalog: Catalog) -> Iterator[EngineInput]:
        part = file.part
        if holder := catalog.find(file):
            self._skip(part, holder)
            catalog.known_files += 1
            return
        source, channel = self._source, self._plan.channel
        packets = fingerprint_of_packets(part, channel)
        # Decoding a lossy file twice is slower than keeping its audio on disk. For other files,
        # it is faster.
        with closing(Spool(catalog.folder if packets else None)) as spool:
            with closing(spool.record(source.read_part(replace(part, start=0), channel))) as items:
                scan = scan_file(part, map(self._unless_closed, items), packets, catalog.band_sr)
            if catalog.accepts_better_copies:  # a state could not take the rest later
                file.check_unchanged()
            is_kept = spool.is_whole and not part.start
            again = spool.replay() if is_kept else self._read_again(file, catalog)
            yield from self._admitted(replace(file, delay=scan.delay), scan, again, catalog)

    def _read_again(self, file: File, catalog: Catalog) -> Iterator[Item]:
        """Yield a file's audio, but give an archive none that may differ from what was scanned."""
        for item in self._source.read_part(file.part, self._plan.channel):
            if catalog.accepts_better_copies:
                file.check_unchanged()
            yield item

    def _admitted(
        self, file: File, scan: Scan, items: Iterable[Item], catalog: Catalog
    ) -> Iterator[EngineInput]:
        """Yield what is new in a file that has been scanned, unless the catalog refuses it."""
        part, key = file.part, catalog.admit(file, scan)
        stored, end = catalog.seconds_of(key), min(scan.end, file.end)
        is_known = stored.holds(IntervalSet.of([Interval(key, file.start, end)]))
        if scan.read_error:  # a second reading may get further, but the rest has not been checked
            stored |= IntervalSet.of([Interval(key, end, math.inf)])
        if not is_known:
            self._start(part, key, stored.under(key), file.delay)
            yield from self._warn(part)
            for item in items:
                if isinstance(item, Gap) and item.is_read_error:
                    raise _incomplete(part, item.reason)
                if not (isinstance(item, Gap) and item.is_outside_track):
                    yield from self._with_position(item)
                elif self._position < 0:  # it counts once, with the first audio that is stored
                    yield from () if self._stored else self._with_position(item)
                    self._position = 0.0
            if self._position < end - TOUCH < math.inf:
                raise _incomplete(part, "it was shorter when it was read a second time")
        if scan.read_error:
            raise _incomplete(part, scan.read_error)
        if is_known:
            self._skip(part, catalog.holder)
            catalog.known_files += 1
        else:
            catalog.added_files += 1
            if not catalog.accepts_better_copies:  # so mark its gaps and all the rest as stored
                catalog.add(Interval(key, file.start, max(end, self._position)))
                yield Interval(key, self._position, math.inf)
        if file.end >= scan.end or not is_known:
            # This key is looked up before any scan, so its start is the one that the user gives.
            start = part.start if file.start else 0
            catalog.add(done := Interval(file.key(file.needs_label(scan)), start, math.inf))
            yield done

    def _skip(self, part: Part, holder: str) -> None:
        log.info("%s is skipped, since %s already has its audio.", part.name, holder)
        self._skipped[holder].append(part.name)
        self._has_skipped = self._has_placed

    def _warn(self, part: Part) -> Iterator[EngineInput]:
        if isinstance(self._source, Recordings) and (warning := self._source.warning(part)):
            yield from self._with_position(Notice(warning))

    def _start(
        self, part: Part | None, key: str, stored: tuple[Interval, ...] = (), delay: float = 0
    ) -> None:
        self._part, self._key, self._stored, self._delay = part, key, stored, delay
        # It counts from the first audio, so it is negative while a video has only its picture.
        self._position = part.start - delay if part else 0.0
        self._is_placed = False  # the engine knows the position

    def _with_position(self, item: Item) -> Iterator[EngineInput]:
        if isinstance(item, Gap) and not 0 <= (item.seconds or 0) <= LONGEST_TIME:
            item = replace(item, seconds=None)
        match item:
            case Notice(message) if message not in self._told:
                if self._part:  # each of a card's files might say the same
                    self._told.add(message)
                yield item
            case Gap(kind="zeroed"):
                yield item
            case Gap(kind="lost", seconds=None | 0):
                time = self._time(self._position)
                if time is None or self._is_placed:
                    yield item
                else:  # no audio has moved the engine's clock to this file yet, so give the time
                    yield GapEvent(item.seconds, item.reason, time=from_unix(time))
            case Block() | Gap(kind="lost" | "skipped"):  # the engine finds unrecorded time
                yield from self._place(item)

    def _place(self, item: Block | Gap) -> Iterator[EngineInput]:
        """Yield what is new of a block or a gap, with its position if that has jumped."""
        seconds, file = item.seconds or 0.0, self._part.path if self._part else None
        # A better copy of the file may fill the gap later, so it must not be marked as stored.
        may_be_filled = self._catalog is not None and self._catalog.accepts_better_copies
        is_open_gap = isinstance(item, Gap) and (may_be_filled or item.is_outside_track)
        new = _new_spans(self._stored, self._position, seconds)
        for start, end in new:
            if start or is_open_gap or not self._is_placed:
                key, offset = "" if is_open_gap else self._key, self._position + start
                yield SourcePosition(
                    key, offset, self._time(offset), self._has_skipped, file, self._delay
                )
                self._has_placed, self._has_skipped = True, False
            if isinstance(item, Gap):
                yield replace(item, seconds=end - start)
            else:
                if self._catalog:
                    self._catalog.add(
                        Interval(self._key, self._position + start, self._position + end)
                    )
                yield item.cut(round(start * item.sr), round(end * item.sr))
        if not new or new[-1][1] < seconds:
            self._has_skipped = self._has_placed
        self._is_placed = bool(new) and new[-1][1] == seconds and not is_open_gap
        self._position += seconds

    def _time(self, offset: float) -> float | None:
        time = self._part.time if self._part else None
        return None if time is None else time + self._delay + offset


def _incomplete(part: Part, cause: str) -> SourceError:
    cause = cause.removeprefix(f"{part.name}: ")
    return SourceError(f"{part.name} is incomplete: {cause}. Run again to add the rest.")


def _new_spans(
    stored: Iterable[Interval], position: float, seconds: float
) -> list[tuple[float, float]]:
    """Return the spans of the next `seconds` that are not stored, counted from `position`.

    >>> _new_spans([Interval("key", 0, 12)], position=10, seconds=5)
    [(2, 5)]
    """
    spans, start = [], 0.0
    for interval in stored:
        if interval.start - position < seconds and interval.end - position > start + TOUCH:
            if interval.start - position > start + TOUCH:
                spans.append((start, interval.start - position))
            start = interval.end - position
    if not start or start < seconds - TOUCH:
        spans.append((start, seconds))
    return spans
