"""Where each second of a source comes from, so that a state or an archive hears none twice."""

import math
import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import PurePath
from typing import TypeAlias

from musum_stream.core.intervals import TOUCH, Interval, IntervalSet, key_of
from musum_stream.errors import StateError
from musum_stream.events import GapEvent
from musum_stream.parsers import LONGEST_TIME
from musum_stream.run.plan import Plan
from musum_stream.sources import Block, Gap, Notice, Part, Source
from musum_stream.sources.files.digest import digest_of
from musum_stream.summary import Origin


@dataclass(frozen=True)
class SourcePosition:
    """The audio that follows is from here."""

    key: str
    offset: float  # seconds into that recording
    time: float | None  # Unix time, if it is dated
    is_past_held: bool = False  # so the time since the last audio was not all unrecorded


# A Stretch says that a file has been heard to its end.
Marked: TypeAlias = Block | Gap | Notice | SourcePosition | Interval | GapEvent


def origin_of(source: Source) -> Origin:
    """Return what a summary's tags are to say of its source."""
    name = PurePath(source.name).name.strip("…") or source.stem
    if not source.parts:
        return Origin(name)
    first, *others = source.parts
    digest = digest_of(first.path)
    if others:  # a whole card would take too long to read twice
        digest = key_of(
            digest, digest_of(others[-1].path, others[-1].track), [_size(part) for part in others]
        )
    return Origin(name, digest)


class Provenance:
    """Leaves out of a source what is `held` already, and marks where the rest is from."""

    def __init__(self, source: Source, plan: Plan, held: IntervalSet) -> None:
        self._source, self._plan, self._held = source, plan, held
        self._notices: list[Notice] = []
        self._has_new = True
        self._past_held: set[str] = set()  # the paths of parts that follow one that is left out
        if source.parts and plan.is_checkpointed:
            self._leave_out_held()

    def items(self) -> Iterator[Marked]:
        yield from self._notices
        if not self._has_new:
            return
        part, key, position, is_placed = None, secrets.token_hex(16), 0.0, False
        has_placed = has_audio = is_cut_short = False
        for item in self._source.mono_blocks(self._plan.channel):
            if isinstance(item, Gap) and not 0 <= (item.seconds or 0) <= LONGEST_TIME:
                item = replace(item, seconds=None)
            if isinstance(item, Part):
                if part and has_audio:
                    yield from self._end(part, position, is_cut_short)
                part, key, position, is_placed = item, self._key(item), item.start, False
                has_audio = is_cut_short = False
            elif isinstance(item, Notice) or (isinstance(item, Gap) and item.kind == "zeroed"):
                yield item
            elif isinstance(item, Gap) and item.kind == "unrecorded":
                continue  # the engine finds it from the next file's time, whatever was left out
            elif isinstance(item, Gap) and not item.seconds:
                is_cut_short = True
                if part and part.time is not None and not is_placed:
                    # It has no audio to move the clock to, so it says its own time.
                    when = datetime.fromtimestamp(part.time + position, UTC)
                    yield GapEvent(item.seconds, item.reason, time=when)
                else:
                    yield item
            else:
                has_audio |= isinstance(item, Block)
                seconds = item.seconds or 0.0
                new = self._new(key, position, seconds)
                for start, end in new:
                    if start or not is_placed:
                        offset = position + start
                        time = None if part is None or part.time is None else part.time + offset
                        is_past_held = has_placed and bool(part and part.path in self._past_held)
                        yield SourcePosition(key, offset, time, is_past_held)
                        has_placed = True
                    yield _cut(item, start, end)
                is_placed = bool(new) and new[-1][1] == seconds
                position += seconds
        if part and has_audio:
            yield from self._end(part, position, is_cut_short)

    def _new(self, key: str, position: float, seconds: float) -> list[tuple[float, float]]:
        """Return the spans of the next seconds that are not held, counted from their start."""
        spans, start = [], 0.0
        for held in self._held.under(key):
            if held.start - position < seconds and held.end - position > start + TOUCH:
                spans += [(start, held.start - position)] * (held.start - position > start + TOUCH)
                start = held.end - position
        return spans + [(start, seconds)] * (not start or start < seconds - TOUCH)

    def _end(self, part: Part, position: float, is_cut_short: bool) -> Iterator[Interval]:
        # An archive can take the rest later, should the file then be read further.
        if not (is_cut_short and self._plan.archive):
            whole = self._whole(part)
            # Under the key of its audio, earlier windows' states hold what came before.
            yield whole if self._is_known_by_time(part) else whole._replace(start=position)

    def _is_known_by_time(self, part: Part) -> bool:
        """In an archive a source has one recording of any moment, however it is stored."""
        return self._plan.archive is not None and part.time is not None

    def _key(self, part: Part) -> str:
        if not self._plan.is_checkpointed:
            return ""
        if self._is_known_by_time(part):
            return key_of(part.time)
        return key_of(digest_of(part.path, part.track), self._plan.channel)

    def _whole(self, part: Part) -> Interval:
        # A recorder may still be writing the file, so by time it is whole only at this size.
        key = key_of(part.time, _size(part)) if self._is_known_by_time(part) else self._key(part)
        return Interval(key, part.start, math.inf)

    def _leave_out_held(self) -> None:
        plan, seen = self._plan, set()
        holder = "the archive" if plan.archive else os.fspath(plan.state or "")
        new, known = [], []
        for part in self._source.parts:
            stretch = self._whole(part)
            if plan.stop_after and len(self._source.parts) == 1:
                stretch = stretch._replace(end=part.start + plan.stop_after)
            wanted = IntervalSet.of([stretch])
            if stretch in seen or self._held.holds(wanted):
                known.append(part.name)
            elif self._held.overlaps(wanted) and not plan.archive:
                raise StateError(_overlap(holder, part, self._held.under(stretch.key)))
            else:
                new.append(part)
            seen.add(stretch)
        kept = {part.path for part in new}
        self._past_held = {b.path for a, b in pairwise(self._source.parts) if a.path not in kept}
        self._source.parts, self._has_new = new, bool(new)
        if len(known) > 3:
            known = [f"{len(known):,} files, from {known[0]} to {known[-1]}"]
        self._notices = [Notice(f"skipped {name}, which {holder} has heard.") for name in known]


def _overlap(holder: str, part: Part, held: tuple[Interval, ...]) -> str:
    spans = ", ".join(
        f"from {round(start, 3)} s to {'its end' if end == math.inf else f'{round(end, 3)} s'}"
        for _, start, end in held[:3]
    )
    return (
        f"{holder} has heard part of {part.name} ({spans}), which would count twice. "
        "Choose the rest with --start and --stop-after, or use another state."
    )


def _cut(item: Block | Gap, start: float, end: float) -> Block | Gap:
    if isinstance(item, Gap):
        return replace(item, seconds=end - start)
    return replace(item, samples=item.samples[round(start * item.sr) : round(end * item.sr)])


def _size(part: Part) -> int | None:
    try:
        return os.path.getsize(part.path)
    except OSError:
        return None
