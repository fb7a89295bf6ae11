"""HTTP requests that keep credentials to their own server, and can be interrupted."""

import contextlib
import functools
import http.cookiejar
import queue
import string
import threading
import urllib.request
import weakref
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote

from musum_stream.errors import SourceError
from musum_stream.logs import get_logger
from musum_stream.runtime.threads import start_thread
from musum_stream.sources.live import backoff
from musum_stream.sources.net import address, failures
from musum_stream.sources.net.connection import (
    DEADLINE,
    NETWORK_THREAD,
    escape_target,
    pool_manager,
)
from musum_stream.sources.net.failures import READ_TIMEOUT, OutageError
from musum_stream.sources.net.response import Response
from musum_stream.sources.timeline import now

log = get_logger(__name__)

T = TypeVar("T")

REDIRECTS = {301, 302, 303, 307, 308}
MAX_REDIRECTS = 10
MAX_COOKIES = 100
LONGEST_PAUSE = 2.0  # seconds between tries
STOPPED = "the source was closed"


class Client:
    """Makes the requests of one source. Any thread may call `close`, which ends them at once.

    Its errors are SourceErrors that give only the cause, and never a URL.
    """

    def __init__(self, headers: address.Headers) -> None:
        self.headers = headers
        self.closed = threading.Event()
        policy = http.cookiejar.DefaultCookiePolicy
        strict = policy(strict_domain=True, strict_ns_domain=policy.DomainStrictNonDomain)
        self._cookies = http.cookiejar.CookieJar(strict)
        self._pool_manager = functools.cache(pool_manager)
        self._responses: weakref.WeakSet[Response] = weakref.WeakSet()
        self._outcome: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def get(self, url: str, headers: dict[str, str] | None = None) -> Response:
        """Follow any redirects, and return a successful response."""
        for _ in range(MAX_REDIRECTS):
            response = self.run_in_thread(functools.partial(self._request, url, headers or {}))
            self._responses.add(response)
            self.pause(0)  # `close` may have come just too early to see this response
            if response.status in (200, 203, 206):
                return response
            response.close()
            if response.status not in REDIRECTS or "Location" not in response.headers:
                raise response.failure()
            location = quote(response.headers["Location"], string.punctuation, "latin-1")
            url = address.follow(url, location)
        raise SourceError("it redirects without end")

    def retry(
        self, attempt: Callable[[], T], outage: float, refusal: float, requested: float = 0.0
    ) -> T:
        """Call `attempt` until it succeeds, or raise its error once time has run out.

        Args:
            outage: The seconds to go on for if the server is unavailable.
            refusal: The seconds for any other failure.
            requested: The seconds if the server sends Retry-After. The default is 10 × `outage`.
        """
        began, failed = now(), 0
        while True:
            try:
                return attempt()
            except SourceError as error:
                asked, limit = 0.0, outage if isinstance(error, OutageError) else refusal
                if isinstance(error, OutageError) and error.retry_after is not None:
                    asked, limit = error.retry_after, requested or 10 * outage
                if now() - began + asked >= limit:
                    raise
                log.info("A request failed, and will be made again: %s.", error)
            failed += 1
            self.pause(max(backoff(failed, LONGEST_PAUSE), asked))

    def run_in_thread(
        self, work: Callable[[], T], timeout: float | None = READ_TIMEOUT + DEADLINE
    ) -> T:
        """Return the result of work that cannot be interrupted, such as looking up a host.

        After `timeout` seconds or a call to `close`, raise, and leave the thread to end by itself.
        """

        def run() -> None:
            try:
                outcome.put(work())
            except Exception as error:
                outcome.put(error)

        outcome = self._outcome = queue.SimpleQueue()
        self.pause(0)
        start_thread(NETWORK_THREAD, run)
        try:
            result = outcome.get(timeout=timeout)
        except queue.Empty:
            result = OutageError("the server does not answer")
        if isinstance(result, Exception):
            raise result
        return result

    def pause(self, seconds: float) -> None:
        """Sleep, but raise as soon as the client is closed."""
        if self.closed.wait(seconds):
            raise SourceError(STOPPED)

    def close(self) -> None:
        self.closed.set()
        self._outcome.put(SourceError(STOPPED))
        self._pool_manager.cache_clear()  # urllib3 closes a pool when it is no longer referenced
        with contextlib.suppress(KeyError):
            while True:
                self._responses.pop().socket.interrupt()

    def _request(self, url: str, headers: dict[str, str]) -> Response:
        if address.is_rtsp(url):
            raise SourceError("it leads to something that is not an http address")
        parts = address.split(url)
        headers = {"User-Agent": "musum-stream", "Accept": "*/*"} | headers
        if parts.username is not None:
            headers["Authorization"] = address.basic_auth(parts)
        headers |= self.headers.for_server(parts)
        request = urllib.request.Request(address.without_login(parts))
        self._cookies.add_cookie_header(request)
        if cookies := list(filter(None, [headers.get("Cookie"), request.get_header("Cookie")])):
            headers["Cookie"] = "; ".join(cookies)
        is_direct = urllib.request.proxy_bypass(request.host)
        proxy = None if is_direct else urllib.request.getproxies().get(parts.scheme)
        try:
            raw: Any = self._pool_manager(parts.scheme, proxy).urlopen(
                "GET", escape_target(parts), redirect=False, headers=headers, preload_content=False
            )
        except failures.NETWORK_ERRORS as error:
            raise failures.from_exception(error) from None
        if len(self._cookies) > MAX_COOKIES:
            self._cookies.clear()
        self._cookies.extract_cookies(raw, request)
        return Response(url, raw)
