"""The body of a response, without what is wrapped around it: gzip, and a station's titles."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.net.wire import (
    CLOSED,
    NETWORK_ERRORS,
    READ,
    IcyResponse,
    OutageError,
    in_our_words,
)

GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
# The quotes inside a title are not escaped, so it ends only where the next field begins.
STREAM_TITLE = re.compile(rb"StreamTitle='(.*?)';?(?:\w+='|[\s\0]*\Z)", re.DOTALL)
LONGEST_TITLE = 500  # characters


class Response:
    """Use it in a `with`. A failure to read ends `body`, and is kept as its `error`."""

    def __init__(self, url: str, answer: IcyResponse, release: Callable[[bool], None]) -> None:
        """`release` is told whether the connection can take another request."""
        self.url = url  # after redirects, and with any login
        self.status, self.headers, self.wire = answer.status, answer.headers, answer.wire
        self.title: str | None = None  # empty once a station has said that it has none
        # A station that must state a length states a huge power of two, or one less.
        length = answer.length or 0
        is_false = length >= 2**30 - 1 and 1 in (length.bit_count(), (length + 1).bit_count())
        self.has_length = answer.length is not None and not is_false
        self.is_framed = answer.chunked or answer.length is not None  # else a break ends it too
        names = [name.lower() for name in self.headers]
        self.is_icy = answer.is_shoutcast or any(n.startswith(("icy-", "ice-")) for n in names)
        self._answer = answer
        self._release: Callable[[bool], None] | None = release
        self._is_complete = False
        pieces = plain = self._receive()
        if re.search("gzip|deflate", self.headers.get("Content-Encoding", ""), re.IGNORECASE):
            pieces = _unzipped(pieces)
        if interval := re.fullmatch(r"\s*([1-9]\d{0,8})\s*", self.headers.get("icy-metaint", "")):
            pieces = self._without_titles(pieces, int(interval[1]))
        self.is_plain = pieces is plain  # so lengths and ranges count the bytes of `body`
        self.size = length if self.has_length and self.is_plain else None
        self.body = ByteStream.from_pieces(pieces)

    def __enter__(self) -> Response:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if release := self._release:
            self._release = None
            self._answer.close()
            release(self._is_complete and not self._answer.will_close)

    def read_all(self, most_bytes: int) -> bytes:
        data = b"".join(self.body.pieces(most_bytes + 1))
        if self.body.error:
            raise self.body.error
        if len(data) > most_bytes:
            raise SourceError(f"it is over {most_bytes >> 20} MB")
        return data

    def _receive(self) -> Iterator[bytes]:
        try:
            while data := self._answer.read1(READ):
                yield data
        except NETWORK_ERRORS as error:
            raise in_our_words(error) from None
        if self._answer.length:
            raise OutageError(CLOSED)
        self._is_complete = True

    def _without_titles(self, pieces: Iterator[bytes], interval: int) -> Iterator[bytes]:
        """After each `interval` bytes of audio comes a byte n, and then 16 n bytes of text."""
        left, unfinished = interval, b""
        for piece in pieces:
            data, at, audio = unfinished + piece, 0, []
            while at < len(data):
                if left:
                    audio.append(data[at : at + left])
                    at, left = at + len(audio[-1]), left - len(audio[-1])
                elif (end := at + 1 + 16 * data[at]) <= len(data):
                    if data[at] and (title := STREAM_TITLE.search(data, at + 1, end)):
                        yield b"".join(audio)  # this belongs to the title before
                        audio = []
                        self.title = tidy_title(_text(title[1]))
                    at, left = end, interval
                else:
                    break
            unfinished = data[at:]
            yield b"".join(audio)


def tidy_title(title: str) -> str:
    """Make one line of it. Some stations send a bare dash between songs."""
    words = re.sub(r"[\0-\x1f\x7f-\x9f]", " ", title[:LONGEST_TITLE]).split()
    return " ".join(words).removeprefix("- ").removesuffix(" -") if words != ["-"] else ""


def _text(title: bytes) -> str:
    # No encoding is stated. Icecast converts titles to Latin-1, or passes on an encoder's UTF-8.
    from charset_normalizer import from_bytes

    return str(from_bytes(title, cp_isolation=["utf_8", "cp1252"], threshold=100).best() or "")


def _unzipped(pieces: Iterator[bytes]) -> Iterator[bytes]:
    unzipper = zlib.decompressobj(GZIP_OR_ZLIB)
    try:
        for piece in pieces:
            while not unzipper.eof and (data := unzipper.decompress(piece, READ)):
                piece = unzipper.unconsumed_tail
                yield data
    except zlib.error:
        raise SourceError("its gzip is damaged") from None
    if not unzipper.eof:
        raise OutageError(CLOSED)
