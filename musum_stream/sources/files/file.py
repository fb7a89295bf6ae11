"""Audio from a path, a file object, a named pipe or standard input."""

import io
import math
import os
import re
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from musum_stream.core.settings import check_range, check_whole
from musum_stream.core.speakers import Speakers
from musum_stream.errors import MusumError, SourceError, UsageError
from musum_stream.logs import get_logger
from musum_stream.redaction import public_name
from musum_stream.sources.base import Block, Gap, Item, Notice, Part, Source
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.container import audio_in_film
from musum_stream.sources.decoding.decode import (
    decode,
    stated_rates,
    stated_seconds,
    stated_speakers,
)
from musum_stream.sources.decoding.decode_range import DecodeRange
from musum_stream.sources.decoding.detection import SIGNATURE
from musum_stream.sources.decoding.packets import NotAudioError
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.decoding.shards import Shard
from musum_stream.sources.decoding.stretches import TOLERANCE, Skim, SkimError, Stretches
from musum_stream.sources.decoding.suffixes import (
    AMBIGUOUS_SUFFIXES,
    HEADERLESS_CODECS,
    TELEPHONE_PCM,
)
from musum_stream.sources.files import child
from musum_stream.sources.files.pipes import is_pipe, pipe_stream

log = get_logger(__name__)

T = TypeVar("T")

PLAYLIST = re.compile(rb"\W*(ffconcat|EXTM3U|playlist\]|.*<MPD)", re.IGNORECASE | re.DOTALL)
BARE_URL = re.compile(r"[\w.-]+:\d+(/|$)|[\w-]+(\.[\w-]+)+/")  # host:port, or host.domain/
LATEST_START = 366 * 86400
MOST_TRACKS = 1000
RAW_HINT = "For raw PCM, say what it is, for example --rate 44100 --channels 2 --format s16le."


class FileSource(Source):
    """Anything that FFmpeg reads, video included, from a path or a binary file object.

    Args:
        raw: What the audio is, if it turns out to have no header.
        name: What messages call it.
        start: The seconds to pass over, by seeking where that can be done.
        track: The audio track, from 1. With none, the default one among those that decode.
        time: The Unix time at which a path's recording began.
    """

    counts_from_picture = True  # in a video, time 0 is the start of the film, and not of its audio

    def __init__(
        self,
        file: str | os.PathLike[str] | IO[bytes],
        raw: RawFormat | None = None,
        name: str | None = None,
        *,
        start: float = 0.0,
        track: int | None = None,
        time: float | None = None,
    ) -> None:
        check_choice(start, track)
        self._start, self._wanted = start, DecodeRange(start, track)
        self._owned = ExitStack()
        self._is_spent = False
        self._skim: Skim | None = None
        self._too_short_to_skim = math.inf  # its stated seconds, if a skim was given up for that
        again = partial(FileSource, file, raw, name, start=start, track=track, time=time)
        self._progress: float | None = None  # as a child reports it
        is_path = isinstance(file, str | os.PathLike)
        if isinstance(file, str | os.PathLike):
            self.name = name or os.fspath(file)
            self.file = os.path.abspath(file)
            file = self._owned.enter_context(_open(file))
        else:
            if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
                raise UsageError("the file is closed, or open as text. Open it with mode 'rb'.")
            path = getattr(file, "name", None)
            self.file = os.path.abspath(path) if isinstance(path, str) else path
            self.name = name or (path if isinstance(path, str) else "the file object")
        self.stem = Path(self.name).stem
        self.site = Path(self.file).parent.name if isinstance(self.file, str) else self.stem
        self.live = is_pipe(file)
        self._file = file
        self._closed = threading.Event()
        self._stream = pipe_stream(file, self._closed) if self.live else ByteStream.from_file(file)
        if self._stream.seekable():
            self.reopen = again if is_path else partial(_rewound, file, self._stream.origin, again)
        if is_path and os.path.isfile(str(self.file)):
            self.parts = [Part(self.name, str(self.file), track, start, time)]
        suffix = Path(self.name).suffix.lower()
        self._raw = raw or TELEPHONE_PCM.get(suffix)
        self.may_be_raw = raw is not None
        if suffix in HEADERLESS_CODECS | AMBIGUOUS_SUFFIXES:
            self._stream.name = f"audio{suffix}"

    @property
    def progress(self) -> float | None:
        if self._progress is not None or not (size := self._stream.size):
            return self._progress
        return min(self._stream.tell() / size, 1)

    def close(self) -> None:
        self._closed.set()
        self._owned.close()  # once reading has begun, the reader has taken this over

    def stated_seconds(self) -> float | None:
        """Return the length that a file's header or size suggests, if any. It may be wrong."""
        return self._look_ahead(stated_seconds, self._raw)

    def stated_rates(self) -> tuple[int, int]:
        """Return the `sr` and the `own_sr` that a file's header states. They may be 0."""
        return self._look_ahead(stated_rates, self._raw, self._wanted.track) or (0, 0)

    def stated_speakers(self) -> Speakers:
        return self._look_ahead(stated_speakers, self._raw, self._wanted.track) or ()

    def _look_ahead(self, read: Callable[..., T], *arguments: object) -> T | None:
        """Find something out before decoding begins, and go back to the start."""
        try:
            return read(self._stream, *arguments)
        except MusumError:
            return None
        finally:
            self._stream.seek(0)

    @property
    def stretches(self) -> Stretches | None:
        """The parts that are decoded, once reading has begun, if the file is skimmed."""
        return self._wanted.stretches

    def skim(self, skim: Skim) -> None:
        """Decode only some stretches. Iterating raises SkimError if the file does not allow it."""
        self._skim = skim

    def __iter__(self) -> Iterator[Block | Gap]:
        return self._read(may_start_children=True)

    def mono_blocks(self, channel: int | None = None) -> Iterator[Item]:
        """Add a notice if the file was taken to be too short to skim, and proves long enough."""
        position, skim = self._start, self._skim
        for item in super().mono_blocks(channel):
            position += getattr(item, "seconds", 0) or 0
            stated = self._too_short_to_skim
            if skim and position > stated + TOLERANCE and skim.place(self._start, position):
                skim = None
                yield Notice(SkimError(f"it is longer than its stated {stated:.1f} s").notice)
            yield item

    def read_here(self, shard: Shard | None = None) -> Iterator[Block | Gap]:
        """Iterate with no child process."""
        self._wanted.shard = shard
        return self._read(may_start_children=False)

    def read_part(self, part: Part, channel: int | None = None) -> Iterator[Item]:
        file = FileSource(part.path, self._raw, part.name, start=part.start, track=part.track)
        with closing(file):
            for item in file.mono_blocks(channel):
                self._progress, self.advice = file.progress, file.advice
                yield item

    def _read(self, may_start_children: bool) -> Iterator[Block | Gap]:
        if self._is_spent:
            raise UsageError(f"the source of {self.name} has been read. Open it again.")
        self._is_spent = True
        log.info("Reading %s%s.", self.name, f" from {self._start:g} s" if self._start else "")
        with self._owned.pop_all():
            if self._skim:
                self._place_stretches(self._skim)
            self._wanted.counts_from_picture = self.counts_from_picture
            head = self._stream.peek(256 if self._stream.seekable() else 8)
            count = self._count_children(head) if may_start_children and not self.stretches else 0
            with closing(self._decode_in_children(count) if count else self._decode(head)) as items:
                for item in items:
                    # After `close`, a pipe still yields its buffered audio, and reports no damage.
                    if not self._closed.is_set() or (self.live and isinstance(item, Block)):
                        yield item
                    elif not self.live:
                        return
        if self._stream.error:
            reason = f"the rest could not be read ({self._stream.error})"
            yield Gap(None, reason, is_read_error=isinstance(self._stream.error, OSError))

    def _place_stretches(self, skim: Skim) -> None:
        film = None if self._raw else self._look_ahead(audio_in_film, self._wanted.track)
        length = self.stated_seconds()
        delay, end, length = film or (0, length, length)
        if found := skim.place(self._start, end, delay):
            self._wanted = DecodeRange(track=self._wanted.track, stretches=found)
            self.skimmed_length = length
            log.info(f"Skimming {len(found.starts)} stretches of {found.length:.2f} s.")
        else:
            self._too_short_to_skim = length or 0
            log.info("The file is so short that skimming would save no time.")

    def _count_children(self, head: bytes) -> int:
        if self._raw or not isinstance(self._file, io.FileIO) or child.UNCOMPRESSED.match(head):
            return 0
        size = self._stream.backlog(child.LONG_BYTES)
        if self.live:  # a writer that is so far ahead of us is likely to be sending much more
            return child.how_many(
                [(head, sys.maxsize if size >= child.LONG_BYTES else 0)], is_live=True
            )
        left = max(1 - self._start / (self.stated_seconds() or math.inf), 0) if self._start else 1
        count = child.how_many([(head, round(size * left))])
        return count if self.parts else min(count, 1)  # a second would need to open it anew

    def _decode_in_children(self, count: int) -> Generator[Block | Gap]:
        opener = partial(FileSource, name=self.name, start=self._start, track=self._wanted.track)
        with ExitStack() as stack:
            stdins: list[IO[bytes] | None] = [None] * count
            if not self.live:
                self._file.seek(self._stream.origin)
                again = (stack.enter_context(_open(str(self.file))) for _ in range(count - 1))
                stdins = [self._file, *again]
            messages = child.read(opener, stdins, self.name, self._stream.pieces())
            try:
                for item, self._progress, self.advice in stack.enter_context(closing(messages)):
                    yield item
            except SourceError:
                if not self._closed.is_set():
                    raise

    def _decode(self, head: bytes) -> Generator[Block | Gap]:
        is_guess = not SIGNATURE.match(head)  # with no header, data may decode by chance
        has_audio = False
        try:
            for item in decode(self._stream, self._raw, wanted=self._wanted) if head else ():
                has_audio |= isinstance(item, Block)
                self.advice = self._wanted.advice
                yield item
        except (SourceError, UsageError) as error:
            failure = str(error).rstrip(".") or "it is not audio"
            if self._wanted.stretches:
                raise SkimError(failure) from error
            if isinstance(error, NotAudioError) and (not has_audio or is_guess):
                raise SourceError(self._why_no_audio(head)) from error
            if not has_audio:
                hint = f"\n{RAW_HINT}" if is_guess and not self._wanted.track else ""
                raise SourceError(f"cannot read {self.name}: {failure}.{hint}") from error
            if not self._stream.error:
                yield Gap(None, f"the rest could not be read ({failure})")
        if not has_audio and not self._closed.is_set():
            raise SourceError(self._why_no_audio(head, is_known_format=True))

    def _why_no_audio(self, head: bytes, is_known_format: bool = False) -> str:
        if self._stream.error:
            return f"cannot read {self.name}: {self._stream.error}."
        if self._stream.origin and not SIGNATURE.match(head):
            where = f"byte {self._stream.origin:,}, where no audio begins" if head else "its end"
            return f"{self.name} stands at {where}. Rewind it with seek(0)."
        if not head:
            return f"{self.name} is empty."
        if PLAYLIST.match(head):
            return f"{self.name} is a playlist, not audio. Name the file or URL that it lists."
        if is_known_format and (passed := self._start - self._wanted.start):
            end = f": it ends at {passed:.1f} s" if self._wanted.start else ""
            return f"{self.name} has no audio after {self._start:g} s{end}."
        if is_known_format:
            hint = "" if self._stream.seekable() else " An MP4 may need to be named, not piped."
            hint = hint if SIGNATURE.match(head) else f"\n{RAW_HINT}"
            return f"{self.name} holds no audio that can be decoded.{hint}"
        if SIGNATURE.match(head):
            return f"cannot read {self.name}: its header is damaged, or it is cut off."
        if self.live:
            return f"{self.name} has no audio header. {RAW_HINT}"
        return f"{self.name} is not audio that FFmpeg knows.\n{RAW_HINT}"


class PipeSource(FileSource):
    """Standard input, with a header or as raw PCM."""

    def __init__(
        self, raw: RawFormat | None = None, *, start: float = 0.0, track: int | None = None
    ) -> None:
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("nothing is piped to standard input. Pipe audio in, or name a file.")
        # Unbuffered: a thread that waits inside sys.stdin's lock would abort Python at exit.
        file = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
        super().__init__(file, raw, name="standard input", start=start, track=track)
        self.stem = self.site = "stdin"


def check_choice(start: float, track: int | None) -> None:
    check_range("the start", start, 0, LATEST_START, "seconds")
    if track is not None:
        check_whole("the track", track, 1, MOST_TRACKS)


def _rewound(file: IO[bytes], position: int, open_again: Callable[[], Source]) -> Source:
    file.seek(position)
    return open_again()


def _open(path: str | os.PathLike[str]) -> IO[bytes]:
    try:
        return open(path, "rb", buffering=0)
    except FileNotFoundError as error:
        hint = " If it is a URL, put http:// before it." if BARE_URL.match(str(path)) else ""
        raise SourceError(
            f"cannot read {public_name(str(path))}: there is no such file.{hint}"
        ) from error
    except IsADirectoryError as error:
        raise SourceError(f"{path} is a folder, not a file.") from error
    except OSError as error:
        raise SourceError(f"cannot read {public_name(str(path))}: {error.strerror}.") from error
