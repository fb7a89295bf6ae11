"""One HTTP answer as it comes off its socket: within deadlines, and Shoutcast's too."""

import contextlib
import http.client
import io
import socket
import ssl
import threading
from typing import IO, Any, cast

from musum_stream.errors import SourceError
from musum_stream.sources.timeline import now

STALL = 10.0  # seconds without a byte
PATIENCE = 20.0  # seconds of waiting for a whole reply, or for the next audio in a stream
READ = 2**16  # bytes
LONGEST_TURN = 0.5  # seconds in which a reader that keeps up deals with one read
LONGEST_STATUS = 4096
MOST_INTERIM_ANSWERS = 10
NETWORK_ERRORS = (OSError, ValueError, http.client.HTTPException)
CLOSED = "the server closed the connection"


class OutageError(SourceError):
    """A failure that may pass. The server may have said after how many seconds."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class TrickleError(OutageError):
    """Bytes came, but not enough of them in time."""


class DeadlineSocket(io.RawIOBase):
    """A socket's bytes. All waiting is charged to `allowance`, so a trickle ends as a stall does.

    Time that the reader spends elsewhere is not charged, and little of a suspension is.
    """

    def __init__(self, sock: socket.socket, file: IO[bytes]) -> None:
        self.allowance = PATIENCE
        self.gather = 0.0  # seconds for which bytes are left to pile up before a read
        self.stopped = threading.Event()
        self._socket = sock
        self._file = file  # the socket stays open for as long as this is
        self._was_full = False
        self._last_read = now()

    @property
    def is_behind(self) -> bool:
        """May bytes be waiting that we have been too slow to read?"""
        return self._was_full or now() - self._last_read > LONGEST_TURN

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        began, timeout = now(), min(STALL, max(self.allowance, 0))
        if self.gather and not self._was_full:
            self.stopped.wait(self.gather)
        try:
            if not timeout:
                raise TimeoutError
            self._socket.settimeout(timeout)
            count = self._socket.recv_into(buffer)
        except TimeoutError:
            if timeout < STALL:
                raise TrickleError("the server sends too slowly") from None
            raise
        if isinstance(self._socket, ssl.SSLSocket):  # it gives a record at a time
            self._socket.settimeout(0)
            with contextlib.suppress(OSError):
                while count < len(buffer) and (more := self._socket.recv_into(buffer[count:])):
                    count += more
        self._was_full, self._last_read = count == len(buffer), now()
        self.allowance -= min(self._last_read - began, timeout)
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


class IcyResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self.wire = DeadlineSocket(sock, self.fp)
        self.fp = io.BufferedReader(self.wire, READ)
        self.is_shoutcast = False

    def flush(self) -> None:
        """There is nothing to write, and the garbage collector may have closed the wire first."""

    def begin(self) -> None:
        file = self.fp
        for _ in range(MOST_INTERIM_ANSWERS):
            line = file.readline(LONGEST_STATUS)
            if not line.partition(b" ")[2].startswith(b"1"):
                break
            http.client.parse_headers(file)
        else:
            raise http.client.HTTPException
        # Shoutcast 1 answers "ICY 200 OK", and the rest is HTTP/1.0.
        self.is_shoutcast = line.startswith(b"ICY ")
        status = b"HTTP/1.0" + line[3:] if self.is_shoutcast else line
        self.fp = cast(Any, _Prefixed(status, file))
        try:
            super().begin()
        finally:
            self.fp = file


class _Prefixed:
    """A file whose first line has been read already."""

    def __init__(self, line: bytes, file: IO[bytes]) -> None:
        self._line, self._file = line, file

    def readline(self, size: int) -> bytes:
        line, self._line = self._line, b""
        return line or self._file.readline(size)

    def close(self) -> None:
        """The answer closes the file itself."""


def in_our_words(error: BaseException) -> SourceError:
    """Name the cause of a failure. The error's own text may quote the URL."""
    match error:
        case TimeoutError():
            return OutageError(f"the server sent nothing for {STALL:g} s")
        case ssl.SSLCertVerificationError():
            reason = error.verify_message.rstrip(".")
            return SourceError(f"its TLS certificate is not trusted ({reason})")
        case http.client.IncompleteRead() | ConnectionResetError() | ssl.SSLEOFError():
            return OutageError(CLOSED)
        case ssl.SSLError():
            return OutageError(f"TLS failed ({error.reason})")
        case socket.gaierror():
            return OutageError(f"the host was not found ({error.strerror})")
        case OSError():
            return OutageError((error.strerror or "the connection failed").lower())
        case ValueError() | http.client.InvalidURL():
            return SourceError("it is not a valid address")
    return SourceError("the server does not answer in HTTP")
