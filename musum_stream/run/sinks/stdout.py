"""Summaries on standard output: a single one as a tagged file, and several as one WAV stream."""

import os
import select
import struct
import sys
from contextlib import suppress

from musum_stream.errors import UsageError
from musum_stream.events import Emit, NoticeEvent
from musum_stream.formats.audio import find_encoding
from musum_stream.formats.files import ClosedOutputError
from musum_stream.formats.tags import load
from musum_stream.logs import get_logger
from musum_stream.run.plan import Plan
from musum_stream.summary import Summary

log = get_logger(__name__)

NAME = "standard output"
STDOUT = 1
UNKNOWN_SIZE = 2**32 - 1  # what FFmpeg writes to a pipe, and takes to mean "read to the end"


class StandardOutput:
    def __init__(self, plan: Plan, emit: Emit) -> None:
        self._encoding, self._emit = plan.encoding, emit
        self._is_wav = find_encoding(plan.encoding).suffix == ".wav"
        self._header_size = self._size = 0  # bytes of the stream so far
        self._failure: str | None = None
        if os.isatty(STDOUT):
            raise UsageError("-o - would write audio to the terminal. Pipe it, or name a file.")
        if not self._is_wav and plan.writes_on_the_way:
            raise UsageError(f"{self._only_one} Use WAV, or name files with -o.")

    @property
    def _only_one(self) -> str:
        return f"standard output can take only one summary in {self._encoding}."

    def write(self, summary: Summary, is_last: bool) -> Summary | None:
        """Return the summary as it was written, or None if it must wait for the end."""
        if not (self._is_wav or is_last):
            self._emit(NoticeEvent(f"{self._only_one} It will be written at the end."))
            return None
        data, written = summary.encode(self._encoding)
        if is_last and not self._header_size:
            self._send(data)
            return written
        form, samples = _chunk(data, b"fmt "), _chunk(data, b"data")
        if not self._header_size:
            # It has no tags, since they would describe only the first summary.
            header = struct.pack("<4sI4s4sI", b"RIFF", UNKNOWN_SIZE, b"WAVE", b"fmt ", len(form))
            self._send(header + form + struct.pack("<4sI", b"data", UNKNOWN_SIZE))
            self._header_size, self._encoding = self._size, load(data).encoding
            log.info("Summaries are appended to one stream, in the encoding %s.", self._encoding)
        self._send(samples)
        return written

    def close(self) -> None:
        """If the stream went to a file, state its length, as readers of files expect."""
        if sys.platform == "win32" or self._failure or not self._header_size:
            return
        import fcntl

        with suppress(OSError, struct.error):  # it is a pipe, or too long for a WAV file's header
            if not fcntl.fcntl(STDOUT, fcntl.F_GETFL) & os.O_APPEND:  # or pwrite would append
                start = os.lseek(STDOUT, 0, os.SEEK_CUR) - self._size
                for end in 8, self._header_size:  # of the two sizes in the header
                    os.pwrite(STDOUT, struct.pack("<I", self._size - end), start + end - 4)

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest and not self._failure:
            try:
                # Not through sys.stdout: a thread stuck in its lock would abort Python at exit.
                rest = rest[os.write(STDOUT, rest) :]
            except BlockingIOError:  # another program has made the pipe non-blocking
                select.select([], [STDOUT], [])
            except OSError as error:
                self._failure = f"cannot write to {NAME}: {error.strerror}."
        if self._failure:  # for good, since the stream may end in the middle of a sample
            raise ClosedOutputError(self._failure)
        self._size += len(data)


def _chunk(wav: bytes, name: bytes) -> bytes:
    position = 12
    while True:
        found, size = struct.unpack_from("<4sI", wav, position)
        position += 8
        if found == name:
            return wav[position : position + size]
        position += size + size % 2
