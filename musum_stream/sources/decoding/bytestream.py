"""Bytes that can be looked at before they are read, from a file, a pipe or a socket."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Callable, Iterator
from typing import IO, Self

from musum_stream.errors import MusumError, SourceError

PIECE = 2**20  # bytes in the usual read
PLENTY = 2**16  # more bytes than any one packet of audio needs
LARGEST_READ = 32 * 2**20  # FFmpeg reads a tag or a picture whole, and then holds four copies


class ByteStream:
    """A file object for FFmpeg. It never raises, because PyAV would print the traceback.

    A failed read ends the stream, and is kept in `error`.
    """

    probe_size = 2**16  # the most bytes that FFmpeg may wait for, to tell the format
    _failures: tuple[type[Exception], ...] = (Exception,)  # a user's file object may raise any

    def __init__(self, fetch: Callable[[int], bytes], file: IO[bytes] | None = None) -> None:
        """`fetch(n)` waits for bytes, and gives about n at most. With a `file`, it can seek."""
        self.name = ""  # FFmpeg takes a hint from its suffix
        # Seconds of audio that the decoder may gather even if it then has to wait for more.
        self.hold = 0.0 if file is None else math.inf
        self.error: Exception | None = None
        self.size: int | None = None
        self._fetch = fetch
        self._file = file
        self._buffer = b""
        self._offset = 0  # of the next byte in the buffer
        self._position = 0
        self._read_ahead = PIECE
        self.origin = 0  # where the file stood, which is our position 0
        if file is not None:
            self.origin = file.tell()
            file.seek(0, os.SEEK_END)
            self.size = file.tell() - self.origin
            file.seek(self.origin)

    @classmethod
    def from_file(cls, file: IO[bytes]) -> ByteStream:
        seekable = hasattr(file, "seekable") and file.seekable()
        # read1 returns what has arrived, where read would wait for all that was asked.
        fetch = file.read if seekable else getattr(file, "read1", file.read)
        return cls(fetch, file if seekable else None)

    @classmethod
    def from_pieces(cls, pieces: Iterator[bytes]) -> Self:
        filled = filter(None, pieces)
        stream = cls(lambda size: next(filled, b""))
        stream._failures = MusumError, OSError  # our own code makes the pieces: all else is a bug
        return stream

    @classmethod
    def from_bytes(cls, data: bytes) -> ByteStream:
        return cls.from_file(io.BytesIO(data))

    def may_wait(self) -> bool:
        """Could reading another packet block until more arrives?"""
        return self._file is None and len(self._buffer) - self._offset < PLENTY

    def backlog(self, limit: int) -> int:
        """Return how many bytes can be read without waiting. It may stop counting at `limit`."""
        return len(self._buffer) - self._offset if self.size is None else self.size - self._position

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end, and leave them unread."""
        while len(self._buffer) - self._offset < size and self._fill():
            pass
        return self._buffer[self._offset : self._offset + size]

    def read(self, size: int = PIECE) -> bytes:
        """Return up to `size` bytes as soon as there are any, and none at the end."""
        if size > LARGEST_READ:
            self.error = SourceError(f"it holds a picture, tag or packet of {size / 1e6:,.0f} MB")
            return b""
        if self._offset == len(self._buffer):
            self._fill()
        data = self._buffer[self._offset : self._offset + size]
        self._offset += len(data)
        self._position += len(data)
        return data

    def take(self, size: int) -> bytes:
        """Read exactly `size` bytes, or fewer at the end."""
        return self.read(len(self.peek(size))) if size else b""

    def pieces(self, size: float = math.inf) -> Iterator[bytes]:
        """Yield the next `size` bytes, or all that are left, as they arrive."""
        while size > 0 and (data := self.read(int(min(size, PIECE)))):
            size -= len(data)
            yield data

    def skip(self, size: float) -> int:
        """Pass over `size` bytes, or fewer at the end, and return how many."""
        if self.size is None:
            return sum(map(len, self.pieces(size)))
        size = int(max(min(size, self.size - self._position), 0))
        return size if self.seek(size, os.SEEK_CUR) >= 0 else 0

    def seekable(self) -> bool:
        return self._file is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if self._file is None or self.size is None:
            return -1
        position = offset + (0, self._position, self.size)[whence]
        if 0 <= (buffered := self._offset + position - self._position) <= len(self._buffer):
            self._offset = buffered
        else:
            try:
                self._file.seek(self.origin + position)
            except (OSError, ValueError, OverflowError):  # a damaged index can point anywhere
                return -1
            # Another seek may follow soon, so read little at first.
            self._buffer, self._offset, self._read_ahead = b"", 0, PLENTY
        self._position = position
        return position

    def _fill(self) -> bool:
        try:
            data = b"" if self.error else self._fetch(self._read_ahead)
        except self._failures as error:
            self.error, data = error, b""
        self._read_ahead = min(2 * self._read_ahead, PIECE)
        if data:
            self._buffer, self._offset = self._buffer[self._offset :] + data, 0
        return bool(data)
