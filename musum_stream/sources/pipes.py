"""Reading from a pipe in a way that can be stopped."""

import contextlib
import io
import os
import selectors
import stat
import sys
import threading
from functools import partial
from typing import IO

from musum_stream.sources.decoding.bytestream import PIECE, ByteStream

POLL_SECONDS = 0.03


def is_pipe(file: IO[bytes]) -> bool:
    try:
        mode = os.fstat(file.fileno()).st_mode
    except (AttributeError, OSError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def pipe_stream(pipe: IO[bytes], closed: threading.Event) -> ByteStream:
    """Once `closed` and drained the stream ends, so that a decoder gives up what it holds."""
    if os.name != "posix" or not isinstance(pipe, io.FileIO):  # it cannot be polled
        return ByteStream.from_file(pipe)
    widen(pipe)
    return ByteStream(partial(_read, pipe, closed))


def widen(pipe: IO[bytes]) -> None:
    """With room for seconds of audio, a writer outlasts our pauses and reads are few."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIECE)


def _read(pipe: io.FileIO, closed: threading.Event, size: int) -> bytes:
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while not selector.select(POLL_SECONDS):
            if closed.is_set():
                return b""
    return pipe.read(size)
