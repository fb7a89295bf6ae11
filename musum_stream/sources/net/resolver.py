"""From an address, by way of any lists, to the audio itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from musum_stream.errors import SourceError
from musum_stream.sources.net import address, lists
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.failures import RefusalError
from musum_stream.sources.net.hls.playlist import Master, is_hls, read_hls
from musum_stream.sources.net.hls.reader import Hls
from musum_stream.sources.net.response import Response
from musum_stream.sources.net.rtsp import Rtsp

MOST_REQUESTS = 12
DEEPEST_LIST = 4
MOST_BACKUPS = 3
HEAD = 64  # bytes
PAST_THE_END = 416
WITH_TITLES = {"Icy-MetaData": "1"}
# Servers label lists and audio carelessly, so it is the content that tells.
BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f\xff]")
TEXT_START = re.compile(rb"(\xef\xbb\xbf)?\s*(#(?!!)|\[playlist\]|\w+://|<[!?a-z])", re.IGNORECASE)
LIST_LABEL = re.compile(r"mpegurl|scpls|xspf|\.(m3u8?|pls)$", re.IGNORECASE)


@dataclass(frozen=True)
class Body:
    """A response that holds audio: a file's, or a station's."""

    response: Response
    ask_again: Callable[[dict[str, str]], Response]  # with these headers
    has_untried: bool  # a list went on after it


Found: TypeAlias = Body | Hls | Rtsp


class Resolver:
    """One search for audio. A list's entries are tried in turn, within a budget of requests."""

    def __init__(self, client: Client, urls: Sequence[str]) -> None:
        self._failure: SourceError | None = None  # the first
        self._client, self._urls = client, urls
        self._tried: set[str] = set()
        self._finds = self._search(urls, "", 0, False)

    def next(self) -> Found:
        """Return the next audio that answers. When there is no more, raise the first failure."""
        for found in self._finds:
            return found
        raise self._failure or SourceError("it is a list with nothing in it")

    def note(self, failure: SourceError) -> None:
        self._failure = self._failure or failure

    def _search(
        self,
        references: Sequence[str],
        base: str,
        depth: int,
        has_untried: bool,
        master: Master | None = None,
    ) -> Iterator[Found]:
        for index, reference in enumerate(references[: MOST_REQUESTS * 10], 1):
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
            raise SourceError("its lists lead round in a circle")
        if depth > DEEPEST_LIST:
            raise SourceError("its lists are nested too deeply")
        if len(self._tried) >= MOST_REQUESTS:
            raise SourceError("its lists have too many entries that do not play")
        self._tried.add(url)
        if address.is_rtsp(url):
            yield Rtsp(self._client, url)
            return
        response = self._client.get(url, WITH_TITLES)
        if (head := response.body.peek(HEAD)) and not _is_text(head, response):
            yield Body(response, partial(self._ask_again, url, depth), has_untried)
            return
        with response:
            text = lists.list_text(response.read_all(lists.LARGEST_LIST))
        if not text:
            raise SourceError("it is empty")
        if lists.is_page(text):
            raise SourceError("it is a web page or XML, not audio. Give the stream's own URL")
        if not is_hls(text):
            yield from self._search(lists.entries(text), response.url, depth + 1, has_untried)
            return
        variables = master.variables if master else {}
        playlist = read_hls(text, response.url, variables)
        if isinstance(playlist, Master):
            yield from self._search(playlist.variants, response.url, depth + 1, False, playlist)
        else:
            backups = [each for each in master.variants if each != url] if master else []
            yield Hls(playlist, [url, *backups[:MOST_BACKUPS]], variables)

    def _ask_again(self, url: str, depth: int, headers: dict[str, str]) -> Response:
        """From the top, since a redirect or a list's entry may work only once."""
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
