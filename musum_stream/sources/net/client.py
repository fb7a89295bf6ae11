"""HTTP requests that verify TLS, keep credentials to their server, and can be broken off."""

import base64
import contextlib
import email.utils
import functools
import http.client
import http.cookiejar
import queue
import socket
import ssl
import string
import threading
import time
import urllib.request
from collections.abc import Callable
from typing import Any, TypeVar, cast
from urllib.parse import SplitResult, quote, unquote_to_bytes

import certifi

from musum_stream.errors import SourceError
from musum_stream.sources.net import address
from musum_stream.sources.net.response import Response
from musum_stream.sources.net.wire import (
    NETWORK_ERRORS,
    PATIENCE,
    STALL,
    IcyResponse,
    OutageError,
    in_our_words,
)
from musum_stream.sources.timeline import now

T = TypeVar("T")

REDIRECTS = {301, 302, 303, 307, 308}
BUSY = {408, 425, 429}  # these may pass, as may 500 and up
MOST_REDIRECTS = 10
MOST_COOKIES = 100
MOST_IDLE = 3  # connections: for a playlist, its keys and its segments
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 2.0  # seconds between tries
LONGEST_RETRY_AFTER = 10  # times the patience for an outage
STOPPED = "listening was stopped"


class RefusalError(SourceError):
    """The server answered, with an error that is not likely to pass."""

    def __init__(self, cause: str, status: int) -> None:
        super().__init__(cause)
        self.status = status


class Client:
    """The requests of one source. `close` may be called from any thread.

    Its errors are SourceErrors that hold only the cause.
    """

    def __init__(self, headers: address.Headers) -> None:
        self.headers = headers
        self.closed = threading.Event()
        policy = http.cookiejar.DefaultCookiePolicy
        strict = policy(strict_domain=True, strict_ns_domain=policy.DomainStrictNonDomain)
        self._cookies = http.cookiejar.CookieJar(strict)
        self._idle: dict[tuple[str, str], _Link] = {}
        self._busy: set[_Link] = set()
        self._outcome: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def get(self, url: str, headers: dict[str, str] | None = None) -> Response:
        """Return a successful response."""
        for _ in range(MOST_REDIRECTS):
            response = self._ask(url, headers or {})
            if response.status in (200, 203, 206):
                return response
            response.close()
            if response.status not in REDIRECTS or "Location" not in response.headers:
                raise _failure(response)
            url = address.follow(url, _escape(response.headers["Location"], "latin-1"))
        raise SourceError("it redirects without end")

    def patiently(self, attempt: Callable[[], T], outage: float, refusal: float) -> T:
        """Try until it works, for so many seconds if the server is out, or if it refuses."""
        began, pause = now(), 0.0
        while True:
            try:
                return attempt()
            except SourceError as error:
                patience = outage if isinstance(error, OutageError) else refusal
                asked = getattr(error, "retry_after", None) or 0
                if now() - began + asked >= (LONGEST_RETRY_AFTER * outage if asked else patience):
                    raise
            self.pause(max(pause, asked))
            pause = min(2 * pause or FIRST_PAUSE, LONGEST_PAUSE)

    def abandonable(self, work: Callable[[], T], timeout: float | None = None) -> T:
        """Do work that nothing can interrupt, on a thread that is left behind if need be."""

        def run() -> None:
            try:
                outcome.put(work())
            except Exception as error:
                outcome.put(error)

        outcome = self._outcome = queue.SimpleQueue()
        self.pause(0)
        threading.Thread(target=run, name="musum-network", daemon=True).start()
        try:
            result = outcome.get(timeout=timeout)
        except queue.Empty:
            result = OutageError("the server does not answer")
        if isinstance(result, Exception):
            raise result
        return result

    def pause(self, seconds: float) -> None:
        if self.closed.wait(seconds):
            raise SourceError(STOPPED)

    def close(self) -> None:
        self.closed.set()
        self._outcome.put(SourceError(STOPPED))
        for link in list(self._busy):
            link.interrupt()
        with contextlib.suppress(KeyError):
            while True:
                self._idle.popitem()[1].close()

    def _ask(self, url: str, headers: dict[str, str]) -> Response:
        if address.is_rtsp(url):
            raise SourceError("it leads to something that is not an http address")
        parts = address.split(url)
        server = parts.scheme, address.host_and_port(parts)
        try:
            request = self._request(parts, headers)
            if link := self._idle.pop(server, None):
                with contextlib.suppress(*NETWORK_ERRORS):  # the server may have hung up since
                    return self._exchange(url, link, request)
            # The deadline is for the host's name, each of its addresses, and TLS.
            link = self.abandonable(lambda: _Link(*server), STALL + PATIENCE)
            return self._exchange(url, link, request)
        except NETWORK_ERRORS as error:
            raise in_our_words(error) from None

    def _request(self, parts: SplitResult, headers: dict[str, str]) -> urllib.request.Request:
        path, query = _escape(parts.path or "/"), _escape(parts.query)
        url = SplitResult(parts.scheme, address.host_and_port(parts), path, query, "").geturl()
        request = urllib.request.Request(url)
        self._cookies.add_cookie_header(request)
        own = {"User-Agent": "musum-stream", "Accept": "*/*"} | headers
        if parts.username is not None:
            own["Authorization"] = _basic(parts)
        own |= self.headers.to(parts)
        if cookies := list(filter(None, [own.get("Cookie"), request.get_header("Cookie")])):
            own["Cookie"] = "; ".join(cookies)
        request.headers = own
        return request

    def _exchange(self, url: str, link: "_Link", request: urllib.request.Request) -> Response:
        def release(is_reusable: bool) -> None:
            self._busy.discard(link)
            if is_reusable and len(self._idle) < MOST_IDLE and not self.closed.is_set():
                self._idle[request.type, request.host] = link
            else:
                link.close()

        self._busy.add(link)
        try:
            self.pause(0)
            answer = link.ask(request)
        except BaseException:
            release(False)
            raise
        answer.wire.stopped = self.closed
        if len(self._cookies) > MOST_COOKIES:
            self._cookies.clear()
        self._cookies.extract_cookies(answer, request)
        return Response(url, answer, release)


class _Link:
    """An open connection to a server, by way of the system's proxy if there is one."""

    def __init__(self, scheme: str, host: str) -> None:
        proxy = urllib.request.getproxies().get(scheme)
        peer, login = host, {}
        if proxy and not urllib.request.proxy_bypass(host):
            parts = address.split(proxy if "://" in proxy else f"http://{proxy}")
            peer = address.host_and_port(parts)
            login = {"Proxy-Authorization": _basic(parts)} if parts.username else {}
        self._for_proxy = login if peer is not host and scheme == "http" else None
        if scheme == "http":
            self._connection = http.client.HTTPConnection(peer, timeout=STALL)
        else:
            self._connection = http.client.HTTPSConnection(peer, timeout=STALL, context=_tls())
            if peer is not host:
                self._connection.set_tunnel(host, headers=login)
        self._connection.response_class = IcyResponse
        self._connection.connect()
        self._socket = self._connection.sock

    def ask(self, request: urllib.request.Request) -> IcyResponse:
        target = request.selector if self._for_proxy is None else request.full_url
        headers = {**request.headers, **(self._for_proxy or {})}
        self._socket.settimeout(STALL)
        self._connection.request("GET", target, headers=headers)
        return cast(IcyResponse, self._connection.getresponse())

    def interrupt(self) -> None:
        """Wake the thread that waits for this server."""
        with contextlib.suppress(OSError):
            # A TLS socket's own shutdown would take its state from under that thread.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()


def _failure(response: Response) -> SourceError:
    status = response.status
    cause = f"HTTP {status} {http.client.responses.get(status, '')}".rstrip()
    if status == 401 and response.is_icy and "WWW-Authenticate" not in response.headers:
        return OutageError("the station is off the air (ICY 401)")
    if status < 500 and status not in BUSY:
        return RefusalError(cause, status)
    retry_after = response.headers.get("Retry-After", "")
    with contextlib.suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(retry_after):
            return OutageError(cause, max(email.utils.mktime_tz(date) - time.time(), 0))
        return OutageError(cause, max(0, float(retry_after)))
    return OutageError(cause)


def _basic(parts: SplitResult) -> str:
    login = unquote_to_bytes(_escape(f"{parts.username}:{parts.password or ''}"))
    return f"Basic {base64.b64encode(login).decode()}"


def _escape(text: str, encoding: str = "utf-8") -> str:
    return quote(text, string.punctuation, encoding, "surrogateescape")


_TLS_LOCK = threading.Lock()


def _tls() -> ssl.SSLContext:
    with _TLS_LOCK:  # fifty stations start at once, and a context takes megabytes
        return _tls_context()


@functools.cache
def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # some Pythons come with no authorities
    return context
