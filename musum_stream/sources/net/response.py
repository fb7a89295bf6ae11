"""An HTTP response, whose body is decompressed and has a station's titles taken out of it."""

from __future__ import annotations

import gzip
import re
import zlib
from collections.abc import Iterator
from functools import partial
from typing import cast

import urllib3

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.net import failures
from musum_stream.sources.net.connection import READ_SIZE, IcyResponse

# The quotes inside a title are not escaped, so it ends only where the next field begins.
STREAM_TITLE = re.compile(rb"StreamTitle='(.*?)';?(?:\w+='|[\s\0]*\Z)", re.DOTALL)
LONGEST_TITLE = 500  # characters


class Response:
    """Use it in a `with`. A failed read ends `body`, which keeps the cause as its `error`."""

    def __init__(self, url: str, raw: urllib3.HTTPResponse) -> None:
        original = cast(IcyResponse, raw._original_response)
        self.url = url  # after redirects, and with any login
        self.status, self.headers, self.socket = raw.status, raw.headers, original.socket
        # A station that has to state a length states a huge power of two, or one less.
        length = raw.length_remaining or 0
        is_false = length >= 2**30 - 1 and 1 in (length.bit_count(), (length + 1).bit_count())
        self.has_length = raw.length_remaining is not None and not is_false
        # Unless the end is marked, a broken connection looks the same as a complete body.
        self.marks_end = raw.chunked or raw.length_remaining is not None
        names = [name.lower() for name in self.headers]
        self.is_icy = original.is_shoutcast or any(n.startswith(("icy-", "ice-")) for n in names)
        self._raw = raw
        encoding = self.headers.get("Content-Encoding", "").lower()
        self.body = ByteStream.from_pieces(_read(raw, encoding, self.marks_end))
        if interval := re.fullmatch(r"\s*([1-9]\d{0,8})\s*", self.headers.get("icy-metaint", "")):
            self.body = ByteStream.from_pieces(self._without_titles(self.body, int(interval[1])))
        # None until the first block of metadata arrives, and empty while there is no title.
        self.title: str | None = None if interval else ""
        # Lengths and ranges count the bytes of `body` only if it is exactly what was sent.
        self.is_plain = not interval and not any(name in encoding for name in raw.CONTENT_DECODERS)
        self.size = length if self.has_length and self.is_plain else None

    def __enter__(self) -> Response:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._raw.close()

    def failure(self) -> SourceError:
        """Return the error that an unsuccessful status stands for."""
        if self.status == 401 and self.is_icy and "WWW-Authenticate" not in self.headers:
            return failures.OutageError("the station is off the air (ICY 401)")
        return failures.from_status(self.status, self.headers.get("Retry-After", ""))

    def read_all(self, max_bytes: int) -> bytes:
        data = b"".join(self.body.pieces(max_bytes + 1))
        if self.body.error:
            raise self.body.error
        if len(data) > max_bytes:
            raise SourceError(f"it is over {max_bytes >> 20} MB")
        return data

    def _without_titles(self, stream: ByteStream, interval: int) -> Iterator[bytes]:
        """After each `interval` bytes of audio comes a byte n, and then 16 n bytes of metadata."""
        yield from stream.pieces(interval)
        while size := stream.take(1):
            title = STREAM_TITLE.search(stream.take(16 * size[0]))
            self.title = tidy_title(_text(title[1])) if title else self.title or ""
            yield from stream.pieces(interval)
        if stream.error:
            raise stream.error


def tidy_title(title: str) -> str:
    """Return a title as one line. Some stations send a bare dash between songs."""
    words = re.sub(r"[\0-\x1f\x7f-\x9f]", " ", title[:LONGEST_TITLE]).split()
    return " ".join(words).removeprefix("- ").removesuffix(" -") if words != ["-"] else ""


def _text(title: bytes) -> str:
    """Decode a title. Icecast sends Latin-1 with HTML entities, and other servers send UTF-8."""
    if title.isascii() and b"&" not in title:
        return title.decode()
    import ftfy  # slow to import, and many stations never need it

    try:
        text, _ = ftfy.guess_bytes(title)
    except UnicodeDecodeError:  # UTF-16 that is cut off
        return ""
    return ftfy.fix_text(text, unescape_html=True, uncurl_quotes=False, fix_character_width=False)


def _read(raw: urllib3.HTTPResponse, encoding: str, marks_end: bool) -> Iterator[bytes]:
    # urllib3's own decoders raise nothing for a cut-off body, or a damaged later member of gzip.
    raw.decode_content = "gzip" not in encoding and encoding != "deflate"
    file = gzip.GzipFile(fileobj=raw) if "gzip" in encoding else raw
    pieces = iter(partial(file.read1, READ_SIZE), b"")
    try:
        yield from _inflate(pieces) if encoding == "deflate" else pieces
    except failures.NETWORK_ERRORS as error:
        if isinstance(error, EOFError) and marks_end:  # all of it came, so a retry would not help
            raise SourceError("its compressed data ends early") from None
        raise failures.from_exception(error) from None


def _inflate(pieces: Iterator[bytes]) -> Iterator[bytes]:
    inflater = None
    for data in pieces:
        # Some servers leave out zlib's header, whose first byte names the method.
        has_header = data[0] & 0x0F == zlib.DEFLATED
        inflater = inflater or zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        while inflated := inflater.decompress(data, READ_SIZE):
            yield inflated
            data = inflater.unconsumed_tail
        if inflater.eof:
            return
    if inflater:
        raise EOFError
