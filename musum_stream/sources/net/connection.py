"""urllib3's connection pools, with read deadlines, Shoutcast's status line, and proxies."""

import contextlib
import functools
import http.client
import io
import logging
import re
import socket
import ssl
import string
import threading
from typing import IO, Any
from urllib.parse import SplitResult, quote, unquote

import certifi
import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from musum_stream.errors import SourceError
from musum_stream.sources.net import address
from musum_stream.sources.net.failures import READ_TIMEOUT, STALLED, OutageError, TooSlowError
from musum_stream.sources.timeline import now

DEADLINE = 20.0  # seconds of waiting for a whole reply, or for the next audio in a stream
READ_SIZE = 2**16  # bytes
LONGEST_READ_GAP = 0.5  # seconds between reads, beyond which the reader is falling behind
WAIT_STEP = 0.5  # seconds
STATUS_LINE = re.compile(r"\s*(HTTP/\S+|ICY)\s+([1-9][0-9][0-9])\b")
MAX_STATUS_LINE = 4096  # bytes
MAX_INTERIM_RESPONSES = 10
NETWORK_THREAD = "network"
# A server may close an idle connection just as we reuse it. Only that request is sent again.
RESEND = urllib3.Retry(1, connect=0, other=0, redirect=False, respect_retry_after_header=False)

# urllib3 logs whole URLs, tokens included. Drop the records of our requests, and no others.
for name in ("connection", "connectionpool", "util.retry"):
    logging.getLogger(f"urllib3.{name}").addFilter(
        lambda _: threading.current_thread().name != f"musum-{NETWORK_THREAD}"
    )


class DeadlineSocket(io.RawIOBase):
    """Reads a socket, and fails once its reads have waited for `time_left` seconds in all.

    A plain timeout would never end a reply that trickles in. Only time spent waiting is counted,
    so a slow consumer or a suspended computer does not use up the deadline.
    """

    def __init__(self, sock: socket.socket, file: IO[bytes]) -> None:
        self.time_left = DEADLINE
        self.read_delay = 0.0  # seconds to let bytes collect before each read, which saves CPU
        self._interrupted = threading.Event()
        self._socket = sock
        self._file = file  # the socket stays open for as long as this is
        self._was_full = False
        self._last_read = now()

    @property
    def is_behind(self) -> bool:
        """Whether bytes may be waiting because we have been too slow to read them."""
        return self._was_full or now() - self._last_read > LONGEST_READ_GAP

    def renew_deadline(self, at_least: float = 0.0) -> None:
        self.time_left = max(DEADLINE, at_least)

    def interrupt(self) -> None:
        """End a read that another thread is waiting in."""
        self._interrupted.set()
        # urllib3's `shutdown` would remove the TLS state that the other thread is using.
        # Through a proxy that itself speaks TLS, the real socket is one level down.
        with contextlib.suppress(OSError):
            socket.socket.shutdown(getattr(self._socket, "socket", self._socket), socket.SHUT_RDWR)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        began, timeout = now(), min(READ_TIMEOUT, max(self.time_left, 0))
        if self.read_delay and not self._was_full:
            self._interrupted.wait(self.read_delay)
        try:
            count = self._receive(buffer, timeout)
        except TimeoutError:
            raise TooSlowError() if timeout < READ_TIMEOUT else OutageError(STALLED) from None
        if isinstance(self._socket, ssl.SSLSocket):  # each call returns only one TLS record
            self._socket.settimeout(0)
            with contextlib.suppress(OSError):
                while count < len(buffer) and (more := self._socket.recv_into(buffer[count:])):
                    count += more
        self._socket.settimeout(READ_TIMEOUT)  # for the next request on this connection
        self._was_full, self._last_read = count == len(buffer), now()
        self.time_left -= min(self._last_read - began, timeout)
        return count

    def _receive(self, buffer: Any, timeout: float) -> int:
        """Wait in short steps, since on Windows shutting a socket down does not wake its reader."""
        while timeout > 0:
            self._socket.settimeout(min(timeout, WAIT_STEP))
            with contextlib.suppress(TimeoutError):
                return self._socket.recv_into(buffer)
            if self._interrupted.is_set():
                return 0
            timeout -= WAIT_STEP
        raise TimeoutError

    def close(self) -> None:
        self._file.close()
        super().close()


class IcyResponse(http.client.HTTPResponse):
    """A response that is read through a DeadlineSocket, and may come from a Shoutcast server."""

    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self.socket = DeadlineSocket(sock, self.fp)
        self.fp = io.BufferedReader(self.socket, READ_SIZE)
        self.is_shoutcast = False

    def flush(self) -> None:
        """Do nothing: the garbage collector may have closed the socket before this response."""

    def _read_status(self) -> tuple[str, int, str]:
        """Skip 1xx responses, and read Shoutcast's "ICY 200 OK" as HTTP/1.0."""
        for _ in range(MAX_INTERIM_RESPONSES):
            if not (line := self.fp.readline(MAX_STATUS_LINE).decode("latin-1")):
                raise ConnectionResetError
            if not (parts := STATUS_LINE.match(line)):
                break
            version, status = parts[1], int(parts[2])
            if status >= 200:
                self.is_shoutcast = version == "ICY"
                return "HTTP/1.0" if self.is_shoutcast else version, status, ""
            http.client.parse_headers(self.fp)
        raise http.client.BadStatusLine("")


def escape_target(parts: SplitResult) -> str:
    """Return a URL with all of its path and query escaped. The connection undoes this.

    urllib3 normalizes what it is given, as from %2f to %2F, and that would break a signed URL.
    """
    target = parts.path.removeprefix("/") + (f"?{parts.query}" if parts.query else "")
    typed = quote(target, string.punctuation, errors="surrogateescape")
    return f"{parts.scheme}://{address.host_and_port(parts)}/{quote(typed, safe='')}"


class _Connection(HTTPConnection):
    response_class = IcyResponse

    def putrequest(self, method: str, url: str, *arguments: Any, **options: Any) -> None:
        super().putrequest(method, unquote(url), *arguments, **options)


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(urllib3.HTTPSConnectionPool):
    class ConnectionCls(_Connection, HTTPSConnection):
        pass


def pool_manager(scheme: str, proxy: str | None) -> urllib3.PoolManager:
    """Return connection pools for the URLs of one scheme, which go through `proxy` if given."""
    options: dict[str, Any] = {"timeout": READ_TIMEOUT, "retries": RESEND}
    if scheme == "https":
        options["ssl_context"] = _tls_context()
    manager = _proxy_manager(proxy, options) if proxy else urllib3.PoolManager(**options)
    manager.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}
    return manager


def _proxy_manager(proxy: str, options: dict[str, Any]) -> urllib3.ProxyManager:
    if proxy.lower().startswith("socks"):
        raise SourceError(
            "SOCKS proxies are not supported. "
            "Set http_proxy and https_proxy to an HTTP proxy, or add the host to no_proxy"
        )
    try:
        parts = address.split(proxy if "://" in proxy else f"http://{proxy}")
    except SourceError:
        raise SourceError("the proxy in http_proxy or https_proxy is not a valid URL") from None
    if parts.scheme == "https":
        options["ssl_context"] = options["proxy_ssl_context"] = _tls_context()
    login = {"Proxy-Authorization": address.basic_auth(parts)} if parts.username else {}
    return urllib3.ProxyManager(address.without_login(parts), proxy_headers=login, **options)


_TLS_LOCK = threading.Lock()


def _tls_context() -> ssl.SSLContext:
    with _TLS_LOCK:  # fifty stations may start at once, and each context takes megabytes
        return _create_tls_context()


@functools.cache
def _create_tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # some Pythons come with no CA certificates
    return context
