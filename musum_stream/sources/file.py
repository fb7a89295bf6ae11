"""Audio from a path, a file object, a named pipe or standard input."""

import contextlib
import io
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from musum_stream.errors import SourceError, UsageError, without_secrets
from musum_stream.sources.base import Block, Gap, Part, Source
from musum_stream.sources.child import Child
from musum_stream.sources.decoding import SIGNATURE, decode
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.packets import NotAudioError
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.pipes import is_pipe, pipe_stream

# FFmpeg can tell these only by their suffix. Every other format is told by its content.
HEADERLESS_CODECS = {".aptx", ".aptxhd", ".dfpwm", ".g722", ".g729", ".gsm", ".sbc"}
PLAYLIST = re.compile(rb"\W*(ffconcat|EXTM3U|playlist\]|.*<MPD)", re.IGNORECASE | re.DOTALL)
UNCOMPRESSED = re.compile(rb"RIF[FX]....WAVE|RF64|BW64|riff|FORM|caff|\.snd", re.DOTALL)
LONG_BYTES = 10_000_000
RAW_HINT = "For raw PCM, say what it is, for example --rate 44100 --channels 2 --format s16le."


class FileSource(Source):
    """Anything that FFmpeg reads, video included, from a path or a binary file object.

    `raw` describes the audio if it turns out to have no header.
    """

    def __init__(
        self,
        file: str | os.PathLike[str] | IO[bytes],
        raw: RawFormat | None = None,
        name: str | None = None,
        *,
        start: float = 0.0,
        track: int | None = None,
    ) -> None:
        self._raw = raw
        self._owned = contextlib.ExitStack()
        self._opened: IO[bytes] | None = None  # if we opened it ourselves
        self._child: Child | None = None
        self._is_spent = False
        self.may_mix = False
        if isinstance(file, str | os.PathLike):
            self.name = name or os.fspath(file)
            self.file = os.path.abspath(file)
            file = self._opened = self._owned.enter_context(_open(file))
        else:
            if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
                raise UsageError("the file is closed, or open as text. Open it with mode 'rb'.")
            path = getattr(file, "name", None)
            self.file = os.path.abspath(path) if isinstance(path, str) else path
            self.name = name or (path if isinstance(path, str) else "the file object")
        self.stem = Path(self.name).stem
        self.live = is_pipe(file)
        self.site = Path(os.path.abspath(self.name)).parent.name
        if self._opened and not self.live:
            self.parts = [Part(self.name, str(self.file), track, start)]
        self._closed = threading.Event()
        self._stream = pipe_stream(file, self._closed) if self.live else ByteStream.from_file(file)
        if (suffix := Path(self.name).suffix.lower()) in HEADERLESS_CODECS:
            self._stream.name = f"audio{suffix}"

    @property
    def progress(self) -> float | None:
        if self._child:
            return self._child.progress
        size = self._stream.size
        return min(self._stream.tell() / size, 1) if size else None

    def close(self) -> None:
        self._closed.set()
        self._owned.close()  # once reading has begun, the reader has taken this over

    def __iter__(self) -> Iterator[Block | Gap]:
        if self._is_spent:
            raise UsageError(f"the source of {self.name} has been read. Open it again.")
        self._is_spent = True
        with self._owned.pop_all():
            head = self._stream.peek(256 if self._stream.seekable() else 8)
            if self._opened and not self._raw and _is_long_to_decode(head, self._stream.size or 0):
                self._opened.seek(0)
                self._child = Child(self._opened, self.name, self.may_mix)
                yield from self._child
            else:
                yield from self._decode(head)

    def _decode(self, head: bytes) -> Iterator[Block | Gap]:
        is_guess = not SIGNATURE.match(head)  # what little decodes may do so by chance
        has_audio, failure = False, ""
        try:
            for item in decode(self._stream, self._raw) if head else ():
                has_audio |= isinstance(item, Block)
                # A pipe that we cut ourselves is not damaged.
                if isinstance(item, Block) or not self._closed.is_set():
                    yield item
        except (SourceError, UsageError) as error:
            failure = str(error).rstrip(".") or "it is not audio"
            if isinstance(error, NotAudioError) and (not has_audio or is_guess):
                raise SourceError(self._why_no_audio(head)) from error
            if not has_audio:
                raise SourceError(f"cannot read {self.name}: {failure}.") from error
        if not has_audio and not self._closed.is_set():
            raise SourceError(self._why_no_audio(head, is_known_format=True))
        if cause := self._stream.error or failure:
            yield Gap(None, f"the rest could not be read ({cause})")

    def _why_no_audio(self, head: bytes, is_known_format: bool = False) -> str:
        if self._stream.error:
            return f"cannot read {self.name}: {self._stream.error}."
        if not head:
            return f"{self.name} is empty."
        if PLAYLIST.match(head):
            return f"{self.name} is a playlist, not audio. Name the file or URL that it lists."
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
        self.stem = "stdin"


def _is_long_to_decode(head: bytes, size: int) -> bool:
    """Is it about ten minutes or more of a compressed format? Only then does a child pay."""
    if not sys.executable or UNCOMPRESSED.match(head):
        return False
    return size >= LONG_BYTES * (6 if head.startswith(b"fLaC") else 1)


def _open(path: str | os.PathLike[str]) -> IO[bytes]:
    try:
        return open(path, "rb", buffering=0)
    except FileNotFoundError as error:
        raise SourceError(
            f"cannot read {without_secrets(str(path))}: there is no such file."
        ) from error
    except IsADirectoryError as error:
        raise SourceError(f"{path} is a folder. For all its files, use musum batch.") from error
    except OSError as error:
        raise SourceError(f"cannot read {without_secrets(str(path))}: {error.strerror}.") from error
