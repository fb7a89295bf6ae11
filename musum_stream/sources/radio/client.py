"""HTTP requests that verify TLS, keep passwords to their server, and can be broken off."""

import base64
import functools
import http.client
import queue
import ssl
import string
import threading
import urllib.request
from typing import cast
from urllib.parse import quote, unquote_to_bytes

import certifi

from musum_stream.errors import SourceError
from musum_stream.sources.radio import address
from musum_stream.sources.radio.response import NETWORK_ERRORS, STALL, Response, cause_of

REDIRECTS = {301, 302, 303, 307, 308}
MOST_REDIRECTS = 10
ANSWER_TIMEOUT = 3 * STALL  # for a host's name, each of its addresses, TLS and the headers
STOPPED = "listening was stopped"


class Client:
    """Makes one request at a time. `close` may be called from any thread."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        self._answers: queue.SimpleQueue[Response | str] = queue.SimpleQueue()
        self._response: Response | None = None
        # Unlike urlopen, this has no handlers for file: and ftp:, and follows no redirect.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(_Handler())

    def get(self, url: str, headers: dict[str, str] | None = None) -> Response:
        """Return a successful response, or raise a SourceError that holds only the cause."""
        for _ in range(MOST_REDIRECTS):
            response = self._ask(_request(url, headers or {}))
            if response.status in (200, 206):
                response.url = url
                return response
            response.close()
            if response.status not in REDIRECTS or "Location" not in response.headers:
                phrase = http.client.responses.get(response.status, "")
                raise SourceError(f"HTTP {response.status} {phrase}".rstrip())
            url = address.follow(url, _escape(response.headers["Location"], "latin-1"))
        raise SourceError("it redirects without end")

    def pause(self, seconds: float) -> None:
        if self.closed.wait(seconds):
            raise SourceError(STOPPED)

    def close(self) -> None:
        self.closed.set()
        self._answers.put(STOPPED)
        if self._response is not None:
            self._response.interrupt()

    def _ask(self, request: urllib.request.Request) -> Response:
        # Nothing can interrupt a name lookup or a connect, so they get a thread to be left on.
        def connect() -> None:
            try:
                answers.put(self._opener.open(request, timeout=STALL) or "the proxy is not HTTP")
            except NETWORK_ERRORS as error:
                answers.put(cause_of(error))

        answers = self._answers = queue.SimpleQueue()
        self.pause(0)
        threading.Thread(target=connect, name="musum-connect", daemon=True).start()
        try:
            answer = answers.get(timeout=ANSWER_TIMEOUT)
        except queue.Empty:
            answer = "the server does not answer"
        if isinstance(answer, str):
            raise SourceError(answer)
        self._response = answer
        self.pause(0)
        return answer


def _request(url: str, headers: dict[str, str]) -> urllib.request.Request:
    parts = address.split(url)
    headers = headers | {"User-Agent": "musum-stream", "Accept": "*/*"}
    if parts.username is not None:
        login = unquote_to_bytes(_escape(f"{parts.username}:{parts.password or ''}"))
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    parts = parts._replace(
        netloc=address.host_and_port(parts),
        path=_escape(parts.path),
        query=_escape(parts.query),
        fragment="",
    )
    return urllib.request.Request(parts.geturl(), headers=headers)


def _escape(text: str, encoding: str = "utf-8") -> str:
    return quote(text, string.punctuation, encoding, "surrogateescape")


@functools.cache
def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # some Pythons come with no authorities
    return context


class _Connection(http.client.HTTPConnection):
    response_class = Response


class _TlsConnection(http.client.HTTPSConnection):
    response_class = Response


class _Handler(urllib.request.AbstractHTTPHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def http_open(self, request: urllib.request.Request) -> Response:
        return cast(Response, self.do_open(_Connection, request))

    def https_open(self, request: urllib.request.Request) -> Response:
        return cast(Response, self.do_open(_TlsConnection, request, context=_tls_context()))
