"""Several files, or a folder, as one stream."""

from __future__ import annotations

import copy
import math
import os
import pickle
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from musum_stream.core.settings import DEFAULT_SR
from musum_stream.errors import SourceError
from musum_stream.redaction import public_name
from musum_stream.sources.base import Block, Gap, Item, Part, Source
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.decoding.shards import Shard
from musum_stream.sources.files import child
from musum_stream.sources.files.audiomoth import zone_warning
from musum_stream.sources.files.dates import COUNTER, NamePattern, overlaps
from musum_stream.sources.files.file import FileSource, check_choice
from musum_stream.sources.files.folder import natural_order, recordings_in

NEGLIGIBLE = 0.01  # seconds between files
MOST_COUNTED = 5  # with more files than this, prefixes that never repeat are a counter

T = TypeVar("T")


class Recordings(Source):
    """Files and folders, in natural order, or by the times that `pattern` finds in their names.

    A file that cannot be read is a Gap. `start` counts from the beginning of the first file.
    """

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        raw: RawFormat | None = None,
        *,
        start: float = 0.0,
        track: int | None = None,
        pattern: NamePattern | None = None,
    ) -> None:
        check_choice(start, track)
        self._raw = raw
        self.reopen = partial(Recordings, paths, raw, start=start, track=track, pattern=pattern)
        self._is_closed = False
        self._progress: float | None = 0.0
        files = _gather([Path(path) for path in paths])
        parts = [Part(str(file), os.path.abspath(file), track) for file in files]
        self.site = self.stem = _common_folder(paths)
        self._zone = pattern.zone if pattern else None
        self._prefixes: dict[str, str] = {}  # by path
        if pattern:
            parts = self._dated(parts, pattern)
            if len(prefixes := set(self._prefixes.values())) == 1:
                self.stem = prefixes.pop() or self.site
        self.name = os.fspath(paths[0])
        if len(paths) > 1:
            others = len(parts) - 1
            self.name = f"{parts[0].name} and {others} more file{'s' * (others != 1)}"
        self._select(self._from(start, parts) if start else parts)

    def by_prefix(self) -> list[Recordings]:
        """Return a source for each prefix that the names have before their time."""
        groups: dict[str, list[Part]] = defaultdict(list)
        first = next(iter(self._prefixes.values()), "")
        for part in self.parts:
            groups[self._prefixes.get(part.path, first)].append(part)
        if len(groups) == len({part.time for part in self.parts}) == len(self.parts) > MOST_COUNTED:
            return [self]
        sources = []
        for prefix, parts in sorted(groups.items()):
            sources.append(source := copy.copy(self))
            source.stem = prefix or self.site or self.stem
            source._select(parts)
        return sources

    def check_times(self) -> None:
        """Refuse files that cannot be placed in time, or that overlap."""
        if error := next((part.error for part in self.parts if part.error), None):
            raise SourceError(error)
        for part, following in pairwise(self.parts if self._zone else ()):
            room = (following.time or 0) - (part.time or 0)
            if not overlaps(self._seconds(part, exact=False), room, part.resolution):
                continue
            if overlaps(seconds := self._seconds(part, exact=True), room, part.resolution):
                raise SourceError(
                    f"{following.name} overlaps {part.name}: it begins {room:g} s into that "
                    f"file's {seconds:.1f} s. Leave one out, or summarize each recorder by itself."
                )

    def warning(self, part: Part) -> str | None:
        """Return a warning if a file's own tags contradict the time that its name was read as."""
        return zone_warning(part, self._zone) if self._zone else None

    @cached_property
    def highest_sr(self) -> int:
        """The highest rate of any file. One that needs no raising is enough to end the search."""
        highest = 0
        for part in self.parts:
            with suppress(SourceError), closing(self._open(part)) as file:
                highest = max(highest, file.stated_sr())
            if highest >= DEFAULT_SR:
                break
        return highest

    @property
    def progress(self) -> float | None:
        return self._progress

    def close(self) -> None:
        self._is_closed = True

    def __iter__(self) -> Iterator[Block | Gap]:
        return (item for item in self._items() if not isinstance(item, Part))

    def _items(self) -> Iterator[Block | Gap | Part]:
        self.check_times()
        count = child.how_many(_head_and_size(part.path) for part in self.parts)
        has_audio = False
        with closing(self._read_in_children(count) if count else self.read_here()) as items:
            for item in items:
                has_audio |= isinstance(item, Block)
                yield item
                if self._is_closed:
                    return
        if not has_audio:
            with closing(self._open(self.parts[0])) as first:
                yield from first.read_here()  # to raise its error

    def _read_in_children(self, count: int) -> Generator[Block | Gap | Part]:
        messages = child.read(pickle.load, [None] * count, self.name, [pickle.dumps(self)])
        with closing(messages):
            for item, self._progress, self.advice in messages:
                yield item

    def read_here(self, shard: Shard | None = None) -> Generator[Block | Gap | Part]:
        """Yield each Part and its audio, with no child process."""
        for part in self.parts:
            yield part
            left = self._room(part)
            try:
                with closing(self._open(part)) as file:
                    for item in self._follow(part, file, file.read_here(shard)):
                        left -= item.seconds or 0
                        yield item
            except SourceError as error:
                yield Gap(None, str(error).splitlines()[0].rstrip("."))
            if NEGLIGIBLE < left < math.inf:
                yield Gap(left, f"nothing was recorded after {part.name}", "unrecorded")

    def read_part(self, part: Part, channel: int | None = None) -> Iterator[Item]:
        with closing(self._open(part)) as file:
            yield from self._follow(part, file, file.mono_blocks(channel))

    def _follow(self, part: Part, file: FileSource, items: Iterable[T]) -> Iterator[T | Gap]:
        """Pass on one file's items, keeping the progress and naming the file in its gaps."""
        left = self._room(part)
        for item in items:
            self.advice = self.advice or file.advice
            self._progress = (self._numbers[part.path] + (file.progress or 0)) / len(self.parts)
            if isinstance(item, Gap) and item.kind == "lost":
                # A cut-off file may state a length that runs into the next one.
                seconds = item.seconds and min(item.seconds, max(left, 0))
                left -= seconds or 0
                yield Gap(seconds, f"{part.name}: {item.reason}")
            else:
                left -= getattr(item, "seconds", 0) or 0
                yield item

    def _room(self, part: Part) -> float:
        """Return the seconds from where a file is read until the next one begins."""
        if part.time is None:
            return math.inf
        number = self._numbers[part.path]
        later = (self.parts[n].time for n in range(number + 1, len(self.parts)))
        following = next((time for time in later if time != part.time), None)
        return math.inf if following is None else following - part.time - part.start

    def _select(self, parts: list[Part]) -> None:
        self.parts = parts
        self._numbers = {part.path: number for number, part in enumerate(parts)}

    def _dated(self, parts: list[Part], pattern: NamePattern) -> list[Part]:
        """Return the files by time. Those that cannot be placed come last, with the reason."""
        dated, has_counter = [], any(COUNTER.search(part.path) for part in parts)
        for part in parts:
            try:
                time, self._prefixes[part.path], in_zone, error = pattern.read(
                    Path(part.path), has_counter
                )
            except SourceError as failure:
                time, in_zone, error = None, None, str(failure)
            dated.append(
                replace(
                    part,
                    time=time,
                    resolution=pattern.resolution,
                    time_in_zone=in_zone,
                    error=error,
                )
            )
        if not self._prefixes:  # the pattern is wrong
            raise SourceError(dated[0].error)
        return sorted(dated, key=lambda part: math.inf if part.time is None else part.time)

    def _open(self, part: Part) -> FileSource:
        if os.path.exists(part.path) and not os.path.isfile(part.path):  # a pipe might never open
            raise SourceError(f"{part.name} is not a file.")
        return FileSource(part.path, self._raw, part.name, start=part.start, track=part.track)

    def _seconds(self, part: Part, exact: bool) -> float:
        """Return the time up to a file's last sample. Unless `exact`, trust the header."""
        try:
            with closing(self._open(part)) as source:
                if not exact and (stated := source.stated_seconds()):
                    return stated
                end = position = 0.0
                for item in source.read_here():
                    position += item.seconds or 0
                    end = position if isinstance(item, Block) else end
                return end
        except SourceError:
            return 0

    def _from(self, start: float, parts: list[Part]) -> list[Part]:
        left = start
        for number, part in enumerate(parts):
            if part.time is not None:
                left = max((parts[0].time or 0) + start - part.time, 0)
            if left < (seconds := self._seconds(part, exact=False)):
                return [replace(part, start=left), *parts[number + 1 :]]
            left -= seconds
        raise SourceError(f"{self.name} ends before the start, at {start:g} s.")


def _head_and_size(path: str) -> tuple[bytes, int]:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(4), os.path.getsize(path)
    return b"", 0


def _gather(paths: list[Path]) -> list[Path]:
    """Return the files in natural order, each once."""
    files: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise SourceError(f"cannot read {public_name(str(path))}: there is no such file.")
        for file in recordings_in(path) if path.is_dir() else [path]:
            files.setdefault(os.path.realpath(file), file)
    return sorted(files.values(), key=lambda file: natural_order(Path(os.path.abspath(file))))


def _common_folder(paths: Sequence[str | os.PathLike[str]]) -> str:
    """Return the name of the innermost folder that holds them all."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    first = whole[0] if whole[0].is_dir() else whole[0].parent
    for folder in first, *first.parents:
        if all(path.is_relative_to(folder) for path in whole):
            break
    return folder.name or "recordings"
