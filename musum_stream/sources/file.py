"""Audio from a path, a file object, a named pipe or standard input."""

import contextlib
import io
import os
import re
import sys
import threading
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from musum_stream.core.settings import check_range, check_whole
from musum_stream.errors import MusumError, SourceError, UsageError
from musum_stream.redaction import public_name
from musum_stream.sources import child
from musum_stream.sources.base import Block, Gap, Part, Source
from musum_stream.sources.decoding import SIGNATURE, decode, stated_seconds
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.cue import Cue
from musum_stream.sources.decoding.packets import NotAudioError
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.decoding.suffixes import HEADERLESS_CODECS, TELEPHONE_PCM
from musum_stream.sources.pipes import is_pipe, pipe_stream

PLAYLIST = re.compile(rb"\W*(ffconcat|EXTM3U|playlist\]|.*<MPD)", re.IGNORECASE | re.DOTALL)
UNCOMPRESSED = re.compile(rb"RIF[FX]|RF64|BW64|riff|FORM|caff|\.snd")
LONG_BYTES = 10_000_000  # about ten minutes of a lossy format, from which a child process pays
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
        self._start, self._cue = start, Cue(start, track)
        self._owned = contextlib.ExitStack()
        self._is_spent = False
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
        if is_path and os.path.isfile(str(self.file)):
            self.parts = [Part(self.name, str(self.file), track, start, time)]
        suffix = Path(self.name).suffix.lower()
        self._raw = raw or TELEPHONE_PCM.get(suffix)
        if suffix in HEADERLESS_CODECS:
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
        try:
            return stated_seconds(self._stream)
        except MusumError:
            return None
        finally:
            self._stream.seek(0)

    def __iter__(self) -> Iterator[Block | Gap]:
        return self.read(may_start_child=child.can_start())

    def read(self, may_start_child: bool) -> Iterator[Block | Gap]:
        if self._is_spent:
            raise UsageError(f"the source of {self.name} has been read. Open it again.")
        self._is_spent = True
        with self._owned.pop_all():
            head = self._stream.peek(256 if self._stream.seekable() else 8)
            is_long = may_start_child and self._is_long(head)
            with contextlib.closing(
                self._decode_in_child() if is_long else self._decode(head)
            ) as items:
                for item in items:
                    # A pipe that we cut ourselves is not damaged, and gives up what it holds.
                    if not self._closed.is_set() or (self.live and isinstance(item, Block)):
                        yield item
                    elif not self.live:
                        return
        if self._stream.error:
            yield Gap(None, f"the rest could not be read ({self._stream.error})")

    def _is_long(self, head: bytes) -> bool:
        if self._raw or not isinstance(self._file, io.FileIO):
            return False
        if self.live:  # a writer that is far ahead of us is likely to be sending a file
            return not self._stream.may_wait() and not UNCOMPRESSED.match(head)
        return _effort(head, self._stream.size or 0) >= 1

    def _decode_in_child(self) -> Generator[Block | Gap]:
        opener = partial(FileSource, name=self.name, start=self._start, track=self._cue.track)
        if not self.live:
            self._file.seek(self._stream.origin)
        stdin = self._stream.pieces() if self.live else self._file
        with contextlib.closing(child.read(opener, stdin, self.name)) as messages:
            try:
                for item, self._progress, self.advice in messages:
                    yield item
            except SourceError:
                if not self._closed.is_set():
                    raise

    def _decode(self, head: bytes) -> Generator[Block | Gap]:
        is_guess = not SIGNATURE.match(head)  # what little decodes may do so by chance
        has_audio = False
        try:
            for item in decode(self._stream, self._raw, cue=self._cue) if head else ():
                has_audio |= isinstance(item, Block)
                self.advice = self._cue.advice
                yield item
        except (SourceError, UsageError) as error:
            failure = str(error).rstrip(".") or "it is not audio"
            if isinstance(error, NotAudioError) and (not has_audio or is_guess):
                raise SourceError(self._why_no_audio(head)) from error
            if not has_audio:
                raise SourceError(f"cannot read {self.name}: {failure}.") from error
            if not self._stream.error:
                yield Gap(None, f"the rest could not be read ({failure})")
        if not has_audio and not self._closed.is_set():
            raise SourceError(self._why_no_audio(head, is_known_format=True))

    def _why_no_audio(self, head: bytes, is_known_format: bool = False) -> str:
        if self._stream.error:
            return f"cannot read {self.name}: {self._stream.error}."
        if not head:
            return f"{self.name} is empty."
        if PLAYLIST.match(head):
            return f"{self.name} is a playlist, not audio. Name the file or URL that it lists."
        if is_known_format and (passed := self._start - self._cue.start):
            return f"{self.name} ends at {passed:.1f} s, and the start is at {self._start:g} s."
        if is_known_format:
            hint = "" if self._stream.seekable() else " An MP4 may need to be named, not piped."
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


def effort_of(path: str) -> float:
    """Return the work of decoding a file, where 1 is enough to pay for a child process."""
    if not os.path.isfile(path):
        return 0
    try:
        with open(path, "rb") as file:
            return _effort(file.read(4), os.path.getsize(path))
    except OSError:
        return 0


def _effort(head: bytes, size: int) -> float:
    if UNCOMPRESSED.match(head):
        return 0
    return size / LONG_BYTES / (6 if head.startswith(b"fLaC") else 1)


def _open(path: str | os.PathLike[str]) -> IO[bytes]:
    try:
        return open(path, "rb", buffering=0)
    except FileNotFoundError as error:
        raise SourceError(
            f"cannot read {public_name(str(path))}: there is no such file."
        ) from error
    except IsADirectoryError as error:
        raise SourceError(f"{path} is a folder, not a file.") from error
    except OSError as error:
        raise SourceError(f"cannot read {public_name(str(path))}: {error.strerror}.") from error
