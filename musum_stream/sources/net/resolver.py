"""Following a URL through any playlists until it leads to audio."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from musum_stream.errors import SourceError
from musum_stream.logs import get_logger
from musum_stream.sources.net import address, lists
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.failures import RefusalError
from musum_stream.sources.net.hls.playlist import Master, is_hls, read_hls
from musum_stream.sources.net.hls.reader import Hls
from musum_stream.sources.net.response import Response
from musum_stream.sources.net.rtsp import Rtsp

log = get_logger(__name__)

MAX_REQUESTS = 12
MAX_DEPTH = 4
MAX_BACKUPS = 3
HEAD = 64  # bytes
PAST_THE_END = 416
WITH_TITLES = {"Icy-MetaData": "1"}
# Servers often send the wrong content type, so the content decides what is a playlist.
BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f\xff]")
TEXT_START = re.compile(rb"(\xef\xbb\xbf)?\s*(#(?!!)|\[playlist\]|\w+://|<[!?a-z])", re.IGNORECASE)
LIST_LABEL = re.compile(r"mpegurl|scpls|xspf|\.(m3u8?|pls)$", re.IGNORECASE)


@dataclass(frozen=True)
class Body:
    """A response that holds audio, from either a file or a station."""

    response: Response
    request_again: Callable[[dict[str, str]], Response]  # repeats the request, with these headers
    has_untried: bool  # its playlist has more entries after this one


Found: TypeAlias = Body | Hls | Rtsp


class Resolver:
    """One search for audio. It tries a playlist's entries in turn, up to MAX_REQUESTS in all."""

    def __init__(self, client: Client, urls: Sequence[str]) -> None:
        self._failure: SourceError | None = None  # the first
        self._client, self._urls = client, urls
        self._tried: set[str] = set()
        self._results = self._search(urls, "", 0, False)

    def next(self) -> Found:
        """Return the next entry that responds. If there is none, raise the first failure."""
        for found in self._results:
            return found
        raise self._failure or SourceError("it is a playlist with nothing in it")

    def note(self, failure: SourceError) -> None:
        log.info("That address failed: %s.", failure)
        self._failure = self._failure or failure

    def _search(
        self,
        references: Sequence[str],
        base: str,
        depth: int,
        has_untried: bool,
        master: Master | None = None,
    ) -> Iterator[Found]:
        for index, reference in enumerate(references[: MAX_REQUESTS * 10], 1):
            try:
                url = address.follow(base, reference)
                if not base:
                    self._client.headers.home = url
                yield from self._open(url, depth, has_untried or index < len(references), master)
            except SourceError as error:
                self.note(error)

    def _open(
        self, url: str, depth: int, has_untried: bool, master: Master | None
    ) -> Iterator[Found]:
        if url in self._tried:
            raise SourceError("its playlists refer to each other in a circle")
        if depth > MAX_DEPTH:
            raise SourceError("its playlists are nested too deeply")
        if len(self._tried) >= MAX_REQUESTS:
            raise SourceError("its playlists have too many entries that do not play")
        self._tried.add(url)
        if address.is_rtsp(url):
            yield Rtsp(self._client, url)
            return
        response = self._client.get(url, WITH_TITLES)
        if (head := response.body.peek(HEAD)) and not _is_text(head, response):
            yield Body(response, partial(self._request_again, url, depth), has_untried)
            return
        with response:
            text = lists.list_text(response.read_all(lists.LARGEST_LIST))
        if not text:
            raise SourceError("it is empty")
        if lists.is_page(text):
            raise SourceError("it is a web page or XML, not audio. Give the stream's own URL")
        log.info("The answer is %s.", "an HLS playlist" if is_hls(text) else "a list of stations")
        if not is_hls(text):
            yield from self._search(lists.entries(text), response.url, depth + 1, has_untried)
            return
        variables = master.variables if master else {}
        playlist = read_hls(text, response.url, variables)
        if isinstance(playlist, Master):
            yield from self._search(playlist.variants, response.url, depth + 1, False, playlist)
        else:
            backups = [each for each in master.variants if each != url] if master else []
            yield Hls(playlist, [url, *backups[:MAX_BACKUPS]], variables)

    def _request_again(self, url: str, depth: int, headers: dict[str, str]) -> Response:
        """Start from the original URL: a redirect or a playlist's entry may work only once."""
        try:
            return self._client.get(url, headers)
        except RefusalError as error:
            if not depth or error.status == PAST_THE_END:
                raise
            if not isinstance(found := Resolver(self._client, self._urls).next(), Body):
                raise
            return found.response


def _is_text(head: bytes, response: Response) -> bool:
    labels = response.headers.get("Content-Type", ""), address.split(response.url).path
    # A stream that is joined midway can begin with anything, even MP3's padding of letters.
    is_likely = any(map(LIST_LABEL.search, labels)) or TEXT_START.match(head)
    return bool(is_likely) and not BINARY.search(head)
