"""Marking which file each second of a source comes from, and leaving out what is already stored."""

import math
import os
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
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
from musum_stream.sources.files.digest import digest_of

log = get_logger(__name__)

MOST_NAMED = 3  # skipped files that get a notice each


@dataclass(frozen=True)
class SourcePosition:
    """The audio that follows is from here."""

    key: str  # of the recording, or empty if what follows is not to be noted as held
    offset: float  # seconds into it
    time: float | None  # Unix time, if it is dated
    is_past_held: bool = False  # audio was left out, so the time since the last was not unrecorded
    file: str | None = None


# What a reader thread gives the engine. An Interval says that a file has been read to its end.
EngineInput: TypeAlias = Block | Gap | Notice | SourcePosition | Interval | Event


class Provenance:
    """Yields a source's items with their positions. A `catalog` says which audio to leave out."""

    def __init__(self, source: Source, plan: Plan, catalog: Catalog | None) -> None:
        self._source, self._plan = source, plan
        self._catalog = catalog if source.parts else None
        self._told: set[str] = set()
        self._skipped: dict[str, list[str]] = defaultdict(list)  # names, by what holds them
        self._has_placed = self._is_past_held = False
        self._start(None, secrets.token_hex(16))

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
        for part in source.parts:
            name_counts[name := os.path.basename(part.path)] += 1
            place = (name, name_counts[name]) if part.time is None else part.time
            file = File(part, digest_of(part.path, part.track), place, plan.channel)
            if plan.stop_after and len(source.parts) == 1:
                file = replace(file, end=part.start + plan.stop_after)
            try:
                yield from self._new_in(file, catalog)
            except RefusedError as error:
                log.info("%s is left out: %s", part.name, error)
                again = Notice(f"as in an earlier run, {error}")
                yield ErrorEvent(str(error)) if error.is_new else again
            except SourceError as error:
                if len(source.parts) == 1:
                    raise
                log_failure(log, f"{part.name} failed", error)
                yield Gap(None, str(error).splitlines()[0].rstrip("."))
        for holder, names in self._skipped.items():
            if len(names) > MOST_NAMED:
                names = [f"{len(names):,} files, from {names[0]} to {names[-1]}"]
            yield from (Notice(f"skipped {name}, which {holder} already has.") for name in names)

    def _new_in(self, file: File, catalog: Catalog) -> Iterator[EngineInput]:
        part = file.part
        if holder := catalog.find(file):
            self._skip(part, holder)
            return
        source, channel = self._source, self._plan.channel
        packets = fingerprint_of_packets(part, channel)
        # Only a lossy file takes longer to decode again than to write to disk.
        with closing(Spool(catalog.folder if packets else None)) as spool:
            with closing(spool.record(source.read_part(replace(part, start=0), channel))) as items:
                scan = scan_file(part, items, packets, catalog.band_sr)
            is_kept = spool.is_whole and not part.start
            again = spool.replay() if is_kept else source.read_part(part, channel)
            yield from self._admitted(file, scan, again, catalog)

    def _admitted(
        self, file: File, scan: Scan, items: Iterable[Item], catalog: Catalog
    ) -> Iterator[EngineInput]:
        """Yield what is new in a file that has been scanned, unless the catalog refuses it."""
        part = file.part
        key = catalog.admit(file, scan)
        held, end = catalog.held(key), min(scan.end, file.end)
        if held.holds(IntervalSet.of([Interval(key, part.start, end)])):
            self._skip(part, catalog.holder)
        else:
            yield from self._warn(part)
            self._start(part, key, held.under(key))
            for item in items:
                yield from self._with_position(item)
            if self._position < end - TOUCH < math.inf:  # it could not be read a second time
                return
            catalog.add(Interval(key, part.start, max(end, self._position)))
            if not catalog.takes_fuller_copies:  # so nothing can follow this end
                yield Interval(key, self._position, math.inf)
        if file.end >= scan.end or self._part is part:
            catalog.add(done := Interval(file.key(file.needs_place(scan)), part.start, math.inf))
            yield done

    def _skip(self, part: Part, holder: str) -> None:
        log.info("%s is skipped, since %s already has its audio.", part.name, holder)
        self._skipped[holder].append(part.name)
        self._is_past_held = self._has_placed

    def _warn(self, part: Part) -> Iterator[EngineInput]:
        if isinstance(self._source, Recordings) and (warning := self._source.warning(part)):
            yield from self._with_position(Notice(warning))

    def _start(self, part: Part | None, key: str, held: tuple[Interval, ...] = ()) -> None:
        self._part, self._key, self._held = part, key, held
        self._position = part.start if part else 0.0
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
                else:  # there is no audio to move the clock there, so it states its own time
                    yield GapEvent(
                        item.seconds, item.reason, time=datetime.fromtimestamp(time, UTC)
                    )
            case Block() | Gap(kind="lost" | "skipped"):  # the engine finds unrecorded time
                yield from self._place(item)

    def _place(self, item: Block | Gap) -> Iterator[EngineInput]:
        """Yield what is new of a block or a gap, with its position if that has jumped."""
        seconds, file = item.seconds or 0.0, self._part.path if self._part else None
        # A better copy of the file may fill the gap later, so it must not be noted as held.
        may_be_filled = self._catalog is not None and self._catalog.takes_fuller_copies
        is_hole = isinstance(item, Gap) and may_be_filled
        new = _not_held(self._held, self._position, seconds)
        for start, end in new:
            if start or is_hole or not self._is_placed:
                key, offset = "" if is_hole else self._key, self._position + start
                yield SourcePosition(key, offset, self._time(offset), self._is_past_held, file)
                self._has_placed, self._is_past_held = True, False
            if isinstance(item, Gap):
                yield replace(item, seconds=end - start)
            else:
                yield item.cut(round(start * item.sr), round(end * item.sr))
        if not new or new[-1][1] < seconds:
            self._is_past_held = self._has_placed
        self._is_placed = bool(new) and new[-1][1] == seconds and not is_hole
        self._position += seconds

    def _time(self, offset: float) -> float | None:
        return None if self._part is None or self._part.time is None else self._part.time + offset


def _not_held(
    held: Iterable[Interval], position: float, seconds: float
) -> list[tuple[float, float]]:
    """Return the spans of the next `seconds` that are not held, counted from `position`."""
    spans, start = [], 0.0
    for interval in held:
        if interval.start - position < seconds and interval.end - position > start + TOUCH:
            if interval.start - position > start + TOUCH:
                spans.append((start, interval.start - position))
            start = interval.end - position
    if not start or start < seconds - TOUCH:
        spans.append((start, seconds))
    return spans
