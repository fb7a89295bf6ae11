"""An HTTP response that also speaks Shoutcast, and whose failures name their cause."""

import contextlib
import http.client
import socket
import ssl
import urllib.error
from typing import IO, Any, cast

from musum_stream.errors import SourceError

STALL = 10.0  # seconds without a byte
LONGEST_STATUS = 4096
NETWORK_ERRORS = (OSError, ValueError, http.client.HTTPException)
CLOSED = "the server closed the connection"


class Response(http.client.HTTPResponse):
    url: str  # after redirects, and with any login

    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self._socket = sock
        self._is_shoutcast = False

    def begin(self) -> None:
        # Shoutcast 1 answers "ICY 200 OK", and the rest is HTTP/1.0.
        body = self.fp
        line = body.readline(LONGEST_STATUS)
        self._is_shoutcast = line.startswith(b"ICY ")
        status = b"HTTP/1.0" + line[3:] if self._is_shoutcast else line
        self.fp = cast(Any, _Prefixed(status, body))
        try:
            super().begin()
        finally:
            self.fp = body

    @property
    def is_live(self) -> bool:
        has_icy_headers = any(name.lower().startswith("icy-") for name in self.headers)
        return self.length is None or has_icy_headers or self._is_shoutcast

    def receive(self, size: int) -> bytes:
        """Return up to `size` bytes as soon as there are any, and none at the proper end."""
        try:
            data = self.read1(size)
        except NETWORK_ERRORS as error:
            raise SourceError(cause_of(error)) from None
        if not data and self.length:
            raise SourceError(CLOSED)
        return data

    def interrupt(self) -> None:
        """Wake the thread that waits in `receive`."""
        with contextlib.suppress(OSError):
            # A TLS socket's own shutdown would take its state from under that thread.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class _Prefixed:
    """A file whose first line has been read already."""

    def __init__(self, line: bytes, file: IO[bytes]) -> None:
        self._line, self._file = line, file

    def readline(self, size: int) -> bytes:
        line, self._line = self._line, b""
        return line or self._file.readline(size)

    def close(self) -> None:
        """The response closes the file itself."""


def cause_of(error: BaseException | str) -> str:
    """Describe a failure in words of our own: the error's text may quote the URL."""
    match error:
        case urllib.error.URLError():
            return cause_of(error.reason)
        case TimeoutError():
            return f"the server sent nothing for {STALL:g} s"
        case ssl.SSLCertVerificationError():
            return f"its TLS certificate is not trusted ({error.verify_message.rstrip('.')})"
        case http.client.IncompleteRead() | ConnectionResetError() | ssl.SSLEOFError():
            return CLOSED
        case ssl.SSLError():
            return f"TLS failed ({error.reason})"
        case socket.gaierror():
            return f"the host was not found ({error.strerror})"
        case OSError():
            return (error.strerror or "the connection failed").lower()
        case ValueError() | http.client.InvalidURL():
            return "it is not a valid address"
    return "the server does not answer in HTTP"
