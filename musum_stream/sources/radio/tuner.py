"""From an address, by way of any lists, to the audio itself."""

import re
from dataclasses import dataclass

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.radio import address
from musum_stream.sources.radio.client import Client
from musum_stream.sources.radio.playlist import SegmentList, read_playlist
from musum_stream.sources.radio.response import Response

MOST_REQUESTS = 12
DEEPEST_LIST = 4
HEAD = 64  # bytes
# Servers label lists and audio carelessly, so it is the content that tells.
BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f\xff]")
LIST_START = re.compile(rb"(\xef\xbb\xbf)?\s*(#(?!!)|\[playlist\]|\w+://)", re.IGNORECASE)
LIST_LABEL = re.compile(r"mpegurl|scpls|\.(m3u8?|pls)$", re.IGNORECASE)
MARKUP_START = re.compile(rb"(\xef\xbb\xbf)?\s*<[!?A-Za-z]")


@dataclass(frozen=True)
class Body:
    """A response that holds audio, and the bytes that have been read from it."""

    response: Response
    head: bytes
    live: bool


@dataclass(frozen=True)
class Hls:
    url: str
    playlist: SegmentList

    @property
    def live(self) -> bool:
        return not self.playlist.has_ended


class Tuner:
    """One search for audio. A list's entries are tried in turn, within a budget of requests."""

    def __init__(self, client: Client, only_live: bool = False) -> None:
        self.has_untried = False  # a list went on after the entry that answered
        self._client = client
        self._only_live = only_live
        self._tried: set[str] = set()

    def find(self, references: list[str], base: str = "", depth: int = 0) -> Body | Hls:
        if depth > DEEPEST_LIST:
            raise SourceError("its lists are nested too deeply")
        causes = []
        for index, reference in enumerate(references[: MOST_REQUESTS * 10], 1):
            try:
                found = self._open(address.follow(base, reference), depth)
            except SourceError as error:
                causes.append(str(error))
            else:
                self.has_untried |= index < len(references) and isinstance(found, Body)
                return found
        raise SourceError(causes[0] if causes else "it is a list with nothing in it")

    def _open(self, url: str, depth: int) -> Body | Hls:
        if url in self._tried:
            raise SourceError("its lists lead round in a circle")
        if len(self._tried) >= MOST_REQUESTS:
            raise SourceError("its lists have too many entries that do not play")
        self._tried.add(url)
        response = self._client.get(url)
        live = response.is_live
        stream = ByteStream(response.receive)
        if not _is_text(head := stream.peek(HEAD), response) and head:
            if live or not self._only_live:
                return Body(response, stream.read(), live)
            response.close()
            raise SourceError("a recording has taken the place of the stream")
        with response:
            if not head:
                raise SourceError(str(stream.error or "it is empty"))
            if MARKUP_START.match(head):
                raise SourceError("it is a web page or XML, not audio. Give the stream's own URL")
            playlist = read_playlist(stream)
        if isinstance(playlist, SegmentList):
            return Hls(response.url, playlist)
        return self.find(playlist, response.url, depth + 1)


def _is_text(head: bytes, response: Response) -> bool:
    labels = response.headers.get_content_type(), address.split(response.url).path
    is_labelled = any(map(LIST_LABEL.search, labels))
    # A stream that is joined midway can begin with anything, even MP3's padding of letters.
    is_likely = is_labelled or LIST_START.match(head) or MARKUP_START.match(head)
    return bool(is_likely) and not BINARY.search(head)
