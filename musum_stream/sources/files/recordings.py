"""Several files, or a folder, as one stream."""

import math
import os
import pickle
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from musum_stream.errors import SourceError
from musum_stream.redaction import public_name
from musum_stream.sources.base import Block, Gap, Part, Source
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.decoding.shards import Shard
from musum_stream.sources.files import child
from musum_stream.sources.files.dates import NamePattern
from musum_stream.sources.files.file import FileSource, check_choice
from musum_stream.sources.files.folder import natural_order, recordings_in

# Names are to the second, and recorders run slightly over. Neither is an overlap.
OVERRUN = 2.0  # seconds
DRIFT = 1e-3
NEGLIGIBLE = 0.01  # seconds between files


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
        self._is_closed = False
        self._progress: float | None = 0.0
        files = _gather([Path(path) for path in paths])
        parts = [Part(str(file), os.path.abspath(file), track) for file in files]
        self.site = self.stem = _common_folder(paths)
        if pattern:
            dates = [pattern.read(Path(part.path)) for part in parts]
            parts = [replace(part, time=it.time) for part, it in zip(parts, dates, strict=True)]
            parts.sort(key=lambda part: part.time or 0)
            if len(prefixes := {it.prefix for it in dates}) == 1:
                self.stem = prefixes.pop() or self.site
            self._check_overlaps(parts)
        self.name = os.fspath(paths[0])
        if len(paths) > 1:
            others = len(parts) - 1
            self.name = f"{parts[0].name} and {others} more file{'s' * (others != 1)}"
        self.parts = self._from(start, parts) if start else parts
        self._listed = len(self.parts)

    @property
    def progress(self) -> float | None:
        return self._progress

    def close(self) -> None:
        self._is_closed = True

    def __iter__(self) -> Iterator[Block | Gap]:
        return (item for item in self._items() if not isinstance(item, Part))

    def _items(self) -> Iterator[Block | Gap | Part]:
        count = child.how_many(_head_and_size(part.path) for part in self.parts)
        has_audio = False
        with closing(self._read_in_children(count) if count else self.read_here()) as items:
            for item in items:
                has_audio |= isinstance(item, Block)
                yield item
                if self._is_closed:
                    return
        # If a listener has left out what it had heard, the stream as a whole is not unreadable.
        if not has_audio and len(self.parts) == self._listed:
            with closing(self._open(self.parts[0])) as first:
                yield from first.read_here()  # to raise its error

    def _read_in_children(self, count: int) -> Generator[Block | Gap | Part]:
        ours = {part: part for part in self.parts}  # which remember their digests
        messages = child.read(pickle.load, [None] * count, self.name, [pickle.dumps(self)])
        with closing(messages):
            for item, self._progress, self.advice in messages:
                yield ours[item] if isinstance(item, Part) else item

    def read_here(self, shard: Shard | None = None) -> Generator[Block | Gap | Part]:
        """Yield each Part and its audio, with no child process."""
        times = [math.inf if part.time is None else part.time for part in self.parts] + [math.inf]
        for number, part in enumerate(self.parts):
            yield part
            left = times[number + 1] - (part.time or 0) - part.start  # seconds until the next file
            try:
                with closing(self._open(part)) as source:
                    for item in source.read_here(shard):
                        self.advice = self.advice or source.advice
                        self._progress = (number + (source.progress or 0)) / len(self.parts)
                        if isinstance(item, Gap):
                            # A cut-off file may state a length that runs into the next one.
                            seconds = item.seconds and min(item.seconds, max(left, 0))
                            item = Gap(seconds, f"{part.name}: {item.reason}")
                        left -= item.seconds or 0
                        yield item
            except SourceError as error:
                yield Gap(None, str(error).splitlines()[0].rstrip("."))
            if NEGLIGIBLE < left < math.inf:
                yield Gap(left, f"nothing was recorded after {part.name}", "unrecorded")

    def _open(self, part: Part) -> FileSource:
        if os.path.exists(part.path) and not os.path.isfile(part.path):  # a pipe might never open
            raise SourceError(f"{part.name} is not a file.")
        return FileSource(part.path, self._raw, part.name, start=part.start, track=part.track)

    def _seconds(self, part: Part, exact: bool) -> float:
        """Return the time up to a file's last sample. Unless `exact`, a header's word is taken."""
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

    def _check_overlaps(self, parts: Sequence[Part]) -> None:
        for part, following in pairwise(parts):
            room = (following.time or 0) - (part.time or 0)
            allowed = min(room * (1 + DRIFT) + OVERRUN, 2 * room)
            if self._seconds(part, exact=False) <= allowed:
                continue
            if (seconds := self._seconds(part, exact=True)) > allowed:
                raise SourceError(
                    f"{following.name} overlaps {part.name}: it begins {room:g} s into that "
                    f"file's {seconds:.1f} s. Leave one out, or hear each recorder alone."
                )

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
