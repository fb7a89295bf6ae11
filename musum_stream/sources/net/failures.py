"""Why a request failed, in words that never quote its URL."""

import contextlib
import email.utils
import gzip
import http.client
import re
import socket
import ssl
import time
import zlib

from urllib3 import exceptions

from musum_stream.errors import SourceError

READ_TIMEOUT = 10.0  # seconds without a byte
STALLED = f"the server sent nothing for {READ_TIMEOUT:g} s"
CLOSED = "the server closed the connection"
TEMPORARY_STATUSES = {408, 425, 429}  # and all from 500 up
PROXY_LOGIN_REQUIRED = 407
NETWORK_ERRORS = (OSError, ValueError, EOFError, zlib.error, exceptions.HTTPError)


class OutageError(SourceError):
    """A failure that may pass. The server may have said after how many seconds."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class TooSlowError(OutageError):
    """Bytes arrived, but too few of them before the deadline."""

    def __init__(self) -> None:
        super().__init__("the server sends too slowly")


class RefusalError(SourceError):
    """The server answered with an error status that is unlikely to be temporary."""

    def __init__(self, cause: str, status: int) -> None:
        super().__init__(cause)
        self.status = status


def from_status(status: int, retry_after: str = "") -> SourceError:
    """Return the error for an HTTP status and its Retry-After header."""
    cause = f"HTTP {status} {http.client.responses.get(status, '')}".rstrip()
    if status == PROXY_LOGIN_REQUIRED:
        cause += ". Give the proxy's login in http_proxy or https_proxy, before an @ and its host"
    if status < 500 and status not in TEMPORARY_STATUSES:
        return RefusalError(cause, status)
    with contextlib.suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(retry_after):
            return OutageError(cause, max(email.utils.mktime_tz(date) - time.time(), 0))
        return OutageError(cause, max(0, float(retry_after)))
    return OutageError(cause)


def from_exception(error: BaseException) -> SourceError:
    """Return the error for one of NETWORK_ERRORS, whose own text may quote the URL."""
    match error:
        case exceptions.ProxyError():
            failure = from_exception(error.original_error)
            failure.args = (f"the proxy did not connect: {failure}",)
            return failure
        case exceptions.DecodeError() | gzip.BadGzipFile() | zlib.error():
            return SourceError("its compressed data is damaged")
        case exceptions.HTTPError(__cause__=Exception() as cause):
            return from_exception(cause)
        case exceptions.HTTPError(args=[*_, Exception() as cause]):
            return from_exception(cause)
        case TimeoutError():
            return OutageError(STALLED)
        case ssl.SSLCertVerificationError():
            reason = error.verify_message.partition(",")[0]  # the rest may quote the host
            return SourceError(f"its TLS certificate is not trusted ({reason})")
        case http.client.IncompleteRead() | EOFError() | ConnectionResetError() | ssl.SSLEOFError():
            return OutageError(CLOSED)
        case ssl.SSLError():
            return OutageError(f"TLS failed ({error.reason})")
        case socket.gaierror():
            return OutageError(f"the host was not found ({error.strerror})")
        case OSError() if tunnel := re.match(r"Tunnel connection failed: (\d+)", str(error)):
            return from_status(int(tunnel[1]))
        case OSError():
            return OutageError((error.strerror or "the connection failed").lower())
        case ValueError() | http.client.InvalidURL():
            return SourceError("it is not a valid address")
    return SourceError("the server does not answer in HTTP")
