"""Reading from a pipe in a way that can be stopped."""

import contextlib
import io
import os
import selectors
import stat
import sys
import threading
import time
from collections.abc import Callable
from typing import IO

from musum_stream.sources.decoding.bytestream import PIECE, PLENTY, ByteStream

POLL_SECONDS = 0.03
FAST_WRITER_SECONDS = 0.001  # a writer that is ahead refills the pipe within this time
GATHER_SECONDS = 0.05
TRICKLE_BYTES = 2**15
BACKLOG_SECONDS = 0.3  # the longest time spent measuring how far ahead a writer is
LEAST_ROOM = 4096  # bytes that any pipe holds


def is_pipe(file: IO[bytes]) -> bool:
    try:
        mode = os.fstat(file.fileno()).st_mode
    except (AttributeError, OSError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def pipe_stream(pipe: IO[bytes], closed: threading.Event) -> ByteStream:
    """Return a stream that ends once `closed` is set and the pipe is empty."""
    if os.name != "posix" or not isinstance(pipe, io.FileIO):  # it cannot be polled
        read = getattr(pipe, "read1", pipe.read)  # Windows' pipes claim to seek
        return ByteStream(_until_closed(read, closed))
    widen(pipe)
    return _PolledStream(pipe, closed)


def _until_closed(read: Callable[[int], bytes], closed: threading.Event) -> Callable[[int], bytes]:
    is_drained = False

    def fetch(size: int) -> bytes:
        nonlocal is_drained
        was_drained, is_drained = is_drained, closed.is_set()  # one more read empties the pipe
        return b"" if was_drained else read(size)

    return fetch


def widen(pipe: IO[bytes]) -> int:
    """Enlarge a pipe, so that our pauses do not block its writer. Return its size."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            return fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIECE)
    return LEAST_ROOM


class _PolledStream(ByteStream):
    def __init__(self, pipe: io.FileIO, closed: threading.Event) -> None:
        super().__init__(self._wait_and_read)
        self._pipe = pipe
        self._closed = closed
        # Only select tells macOS that a FIFO's writer has gone. Only poll takes any descriptor.
        self._selector = (
            selectors.PollSelector if sys.platform == "linux" else selectors.SelectSelector
        )()
        self._selector.register(pipe, selectors.EVENT_READ)
        self._last_read = 0
        self._is_drained = False

    def read(self, size: int = PIECE) -> bytes:
        data = super().read(size)
        # Refill if that takes no waiting. Otherwise each of a buffer's last packets is a block.
        if self._last_read >= TRICKLE_BYTES and self.may_wait() and self._is_readable(0):
            self._fill()
        return data

    def backlog(self, limit: int) -> int:
        deadline = time.monotonic() + BACKLOG_SECONDS
        while PLENTY <= super().backlog(limit) < limit and time.monotonic() < deadline:
            if not (self._is_readable(POLL_SECONDS) and self._fill()):
                break
        return super().backlog(limit)

    def _wait_and_read(self, size: int) -> bytes:
        if self._is_drained:
            return b""
        self._is_drained = self._closed.is_set()  # one read takes all that a pipe holds
        # Each read wakes two threads, so real-time audio is left to accumulate.
        if self._last_read < TRICKLE_BYTES and not self._is_readable(FAST_WRITER_SECONDS):
            self._closed.wait(GATHER_SECONDS)
        while not self._is_readable(POLL_SECONDS):
            if self._closed.is_set():
                return b""
        data = self._pipe.read(size)
        self._last_read = len(data)
        return data

    def _is_readable(self, timeout: float) -> bool:
        return bool(self._selector.select(timeout))
