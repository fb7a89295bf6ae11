"""Several files, or a folder, as one stream."""

from __future__ import annotations

import copy
import math
import os
import pickle
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from musum_stream.core.settings import DEFAULT_SR
from musum_stream.core.speakers import Speakers, common_speakers
from musum_stream.errors import SourceError
from musum_stream.redaction import public_name
from musum_stream.sources.base import Block, Gap, Item, Part, Source
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.decoding.shards import Shard
from musum_stream.sources.files import child
from musum_stream.sources.files.dates import NamePattern, find_times, overlaps
from musum_stream.sources.files.file import FileSource, check_choice
from musum_stream.sources.files.folder import NEEDS_CONVERTING, natural_order, recordings_in
from musum_stream.sources.files.metadata import read_metadata
from musum_stream.times import from_unix

NEGLIGIBLE = 0.01  # seconds between files

T = TypeVar("T")


class Recordings(Source):
    """Files and folders, in natural order, or by the times that `pattern` finds in their names.

    A file that cannot be read is a Gap. `start` counts from the beginning of the first file.
    `zone` is that of the names, if the user gave one.
    """

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        raw: RawFormat | None = None,
        *,
        start: float = 0.0,
        track: int | None = None,
        pattern: NamePattern | None = None,
        zone: tzinfo | None = None,
    ) -> None:
        check_choice(start, track)
        self._raw = raw
        self.reopen = partial(
            Recordings, paths, raw, start=start, track=track, pattern=pattern, zone=zone
        )
        self._is_closed = False
        self._progress: float | None = 0.0
        self.pattern, self.zone, self.start = pattern, zone, start
        self.zone_origin = "--tz" if zone else "the default"
        self.former: Recordings | None = None  # the source that 0.2.0 would have put them in
        self.notices: list[str] = []  # on how the files were dated and grouped
        self.unlisted: dict[Path, str] = {}  # the error of each folder that could not be listed
        files = _gather([Path(path) for path in paths], self.unlisted)
        parts = self.files = [Part(str(file), os.path.abspath(file), track) for file in files]
        self.site = self.stem = _common_folder(paths)
        if pattern:
            parts = self._dated(parts, pattern)
        self.name = os.fspath(paths[0])
        if len(paths) > 1:
            others = len(parts) - 1
            self.name = f"{parts[0].name} and {others} more file{'s' * (others != 1)}"
        self._select(parts, start)

    def subset(self, stem: str, parts: list[Part], start: float) -> Recordings:
        """Return a source with some of these files, which may have been given other times."""
        source = copy.copy(self)
        source.stem, source.notices = stem, []
        source._select(parts, start)
        return source

    def check_times(self) -> None:
        """Refuse files that cannot be placed in time, or that overlap."""
        if error := next((part.error for part in self.parts if part.error), None):
            raise SourceError(error)
        for part, following in pairwise(self.parts if self.is_dated else ()):
            room = (following.time or 0) - (part.time or 0)
            if not overlaps(self._seconds(part, exact=False), room, part.resolution):
                continue
            if overlaps(seconds := self._seconds(part, exact=True), room, part.resolution):
                raise SourceError(
                    f"{following.name} overlaps {part.name}: it begins {room:g} s into that "
                    f"file's {seconds:.1f} s. Leave one out, or summarize each recorder by itself."
                )

    def warning(self, part: Part) -> str | None:
        """Return a warning if a file's metadata has another offset than its name was read with."""
        when = None if part.time is None else read_metadata(part.path).when
        if part.time is None or when is None or when.tzinfo is None:
            return None
        used = from_unix(part.time, self.zone or UTC).utcoffset()
        if used in (None, when.utcoffset()) or abs(when.timestamp() - part.time) <= part.resolution:
            return None
        return (
            f"The recorder's metadata says that its clock was set to {when.tzinfo}, but its names "
            f"were read as {timezone(used or timedelta())}. If the metadata is right, run again "
            f"with --tz {when.tzinfo}. In an archive, first delete the source with musum remove."
        )

    @cached_property
    def highest_sr(self) -> int:
        """The highest rate of any file. One that needs no raising is enough to end the search."""
        highest = 0
        for _, sr in self.stated_rates():
            if (highest := max(highest, sr)) >= DEFAULT_SR:
                break
        return highest

    def stated_rates(self) -> Iterator[tuple[int, int]]:
        """Yield the `sr` and the `own_sr` of each file whose header states them."""
        for part in self.parts:
            with suppress(SourceError), closing(self._open(part)) as file:
                if any(rates := file.stated_rates()):
                    yield rates

    def stated_speakers(self) -> Speakers:
        layouts = []
        for part in self.parts:
            with suppress(SourceError), closing(self._open(part)) as file:
                layouts.append(file.stated_speakers())
        return common_speakers(layouts)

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
        yield from (Gap(None, message.rstrip(".")) for message in self.unlisted.values())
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
                yield replace(item, seconds=seconds, reason=f"{part.name}: {item.reason}")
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

    def _select(self, parts: list[Part], start: float) -> None:
        """Take the files in order of time. Those with no time come last."""
        parts = sorted(parts, key=lambda part: math.inf if part.time is None else part.time)
        self.parts = self._from(start, parts) if start else parts
        self.is_dated = any(part.time is not None or part.error for part in parts)
        self._numbers = {part.path: number for number, part in enumerate(self.parts)}

    def _dated(self, parts: list[Part], pattern: NamePattern) -> list[Part]:
        stamps = find_times([part.path for part in parts], pattern)
        dated = [
            stamp.date(part, self.zone or UTC) if stamp else self.without_time(part)
            for part, stamp in zip(parts, stamps, strict=True)
        ]
        prefixes = {stamp.prefix for stamp in stamps if stamp}
        if not prefixes:  # the pattern is wrong
            raise SourceError(dated[0].error)
        if len(prefixes) == 1:
            self.stem = prefixes.pop() or self.stem
        return dated

    def without_time(self, part: Part) -> Part:
        """Mark a file that has no time, where others have one."""
        error = f"the name of {part.name} has no time in the pattern {self.pattern}."
        if not self.pattern:
            error = f"{part.name} has no time in its name or metadata. Put the time in its name."
        return replace(part, error=error)

    def _open(self, part: Part) -> FileSource:
        if os.path.exists(part.path) and not os.path.isfile(part.path):  # a pipe might never open
            raise SourceError(f"{part.name} is not a file.")
        if part.path.lower().endswith(NEEDS_CONVERTING):
            raise SourceError(
                f"{part.name} is in a compressed format of Wildlife Acoustics. Convert it to WAV "
                "with their program Kaleidoscope, and run again."
            )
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


def _gather(paths: list[Path], unlisted: dict[Path, str]) -> list[Path]:
    """Return the files in natural order, each once."""
    files: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise SourceError(f"cannot read {public_name(str(path))}: there is no such file.")
        for file in recordings_in(path, unlisted) if path.is_dir() else [path]:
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
