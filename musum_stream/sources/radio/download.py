"""A file on a web server, read like a local one, and how it is told from a station."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Sequence

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.bytestream import PIECE
from musum_stream.sources.radio.client import Client, RefusalError
from musum_stream.sources.radio.response import Response
from musum_stream.sources.radio.tuner import Body, Tuner
from musum_stream.sources.radio.wire import PATIENCE, OutageError, TrickleError
from musum_stream.sources.timeline import now

# Seconds for which the rest is asked for, if the server is out and if it refuses.
OUTAGE_PATIENCE, REFUSAL_PATIENCE = 60.0, 7.0
LEAST_READ = 2**14  # bytes; less than this in PATIENCE is a trickle
FINGERPRINT = 2**16  # bytes at the start, by which a file is known again
LOOK = 1.5  # seconds of reading ahead, in which a station's start moves on
GLANCE = 2**11  # bytes
BEYOND_LOSSY = 2**16  # bytes a second; 320 kbit/s are 40,000
BEYOND_BURST = 2**20  # bytes, which few stations send at once
CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)?")
SPENT = {401, 403, 410}  # what a link that works once says the second time
PAST_THE_END = 416


class Download:
    """Reads on from where it was if the connection breaks, and keeps nothing on disk."""

    def __init__(self, client: Client, body: Body, given: Sequence[str]) -> None:
        """`given` are the addresses from which the search for `body` began."""
        response = body.response
        self.size = response.size
        self.may_seek = False
        self.head = response.body.peek(12)  # as much of the start as is kept
        self._client, self._url, self._given = client, body.url, given
        self._first = response
        self._response: Response | None = response
        self._offset = 0  # of the response's first byte, in the file
        self._position = 0
        self._last_end: int | None = None

    def is_file(self, insist: bool) -> bool | None:
        """Tell before listening. None means that it comes at a station's pace, and may be either.

        Only a file begins with the same bytes when it is asked for again. With `insist`, it is
        asked for again whatever its pace.
        """
        response, stream = self._first, self._first.body
        if response.has_length != response.is_icy:
            return response.has_length
        began, count, late = now(), 0, 0
        while count < BEYOND_BURST and now() < began + LOOK and len(stream.peek(count + 1)) > count:
            count += GLANCE
            late += GLANCE if now() > began + LOOK - 1 else 0
        if count < BEYOND_BURST and len(stream.peek(count + 1)) > count:
            is_brisk = late > BEYOND_LOSSY and not self.head.startswith(b"RIFF")
            if not (insist or is_brisk or _is_marked_as_file(response)):
                return None
            self.head = stream.peek(FINGERPRINT)
            return self.turns_out_file() or None
        if _is_marked_as_file(response) and not response.is_icy:
            return True
        self.head = stream.peek(count)
        self._client.pause(began + LOOK - now())
        try:
            return self._begins_the_same()
        except SourceError as error:
            return not stream.error and getattr(error, "status", 0) in SPENT

    def remember(self, piece: bytes) -> None:
        """Take note of the next bytes, which someone else has read from the first response."""
        if self._position <= len(self.head) < FINGERPRINT:
            self.head += piece[len(self.head) - self._position :]
        self._position += len(piece)

    def turns_out_file(self) -> bool:
        """Ask again for what has come at a station's pace."""
        if len(zlib.compress(self.head)) < len(self.head) / 8:
            return False  # a silent station begins the same every time, too
        try:
            return self._begins_the_same()
        except SourceError:
            return False

    def seekable(self) -> bool:
        # An MP4 may have its index at the end. Other formats are read in a single request.
        has_ranges = self.size and self._first.headers.get("Accept-Ranges") == "bytes"
        return self.head[4:8] == b"ftyp" or bool(self.may_seek and has_ranges)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        while whence == os.SEEK_END and self.size is None:
            self.read()
        if (position := offset + (0, self._position, self.size or 0)[whence]) < 0:
            raise ValueError("negative position")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = PIECE) -> bytes:
        data = self.head[self._position : self._position + size] or self._client.patiently(
            lambda: self._fetch(size), OUTAGE_PATIENCE, REFUSAL_PATIENCE
        )
        self._position += len(data)
        return data

    def close(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None

    def _fetch(self, size: int) -> bytes:
        try:
            while self.size is None or self._position < self.size:
                if not (self._response and 0 <= self._position - self._reached() <= PIECE):
                    self._ask_for_rest()
                elif data := self._receive(size):
                    return data
        except SourceError as error:
            self.close()
            is_all = self._last_end is not None or getattr(error, "status", 0) == PAST_THE_END
            if self.size is not None or not is_all:
                raise
            self.size = self._position
        return b""

    def _reached(self) -> int:
        assert self._response is not None
        return self._offset + self._response.body.tell()

    def _receive(self, size: int) -> bytes:
        """Return what is at the position. At the response's end, settle what that end means."""
        response = self._response
        assert response is not None
        stream = response.body
        while True:
            response.wire.allowance = PATIENCE
            is_short = len(stream.peek(LEAST_READ)) < LEAST_READ
            if is_short and isinstance(stream.error, TrickleError):
                raise stream.error
            behind = self._position - self._reached()
            if not (data := stream.read(min(behind, PIECE) or size)):
                break
            if not behind:
                self._last_end = None
                return data
        if stream.error:
            raise stream.error
        end = self._reached()
        if self.size is None and (response.is_framed or end == self._last_end):
            self.size = end
        elif self.size is None:  # a break would look the same, but not twice in one place
            self._last_end = end
        else:
            raise OutageError("the server sent less than it stated")
        self.close()
        return b""

    def _ask_for_rest(self) -> None:
        self.close()
        wanted = {"Range": f"bytes={self._position}-"} if self._first.is_plain else {}
        response = self._response = self._ask_again(wanted)
        # A server that knows no ranges starts again from the top.
        part = CONTENT_RANGE.match(response.headers.get("Content-Range", ""))
        self._offset = int(part[1]) if part else 0
        size = response.size if not part else int(part[2]) if part[2] else None
        is_same = self._offset or response.body.peek(len(self.head)) == self.head
        if response.body.error and not is_same:
            raise response.body.error
        is_resized = None not in (size, self.size) and size != self.size
        if is_resized or not is_same or _is_other_version(self._first, response):
            raise SourceError("the file changed while it was being read")
        if self._offset > self._position:
            raise SourceError("the server sent the wrong part of the file")
        self.size = self.size or size
        # So that a server that knows no ranges is not asked again before it has caught up.
        while self._position - self._reached() > PIECE and response.body.skip(LEAST_READ):
            response.wire.allowance = PATIENCE
        if self._position - self._reached() > PIECE:
            raise response.body.error or SourceError("the file changed while it was being read")

    def _ask_again(self, headers: dict[str, str]) -> Response:
        """From the top, since a redirect or a list's entry may work only once."""
        try:
            return self._client.get(self._url, headers)
        except RefusalError as error:
            if self._url in self._given or error.status == PAST_THE_END:
                raise
            if not isinstance(found := Tuner(self._client, self._given).next(), Body):
                raise
            return found.response

    def _begins_the_same(self) -> bool:
        with self._ask_again({}) as again:
            for start in range(0, len(self.head), GLANCE):
                again.wire.allowance = PATIENCE
                expected = self.head[start : start + GLANCE]
                if again.body.take(len(expected)) != expected:
                    return False
        return True


def _is_marked_as_file(response: Response) -> bool:
    headers = response.headers
    has_ranges = headers.get("Accept-Ranges") == "bytes"
    return has_ranges or "ETag" in headers or "Content-Disposition" in headers


def _is_other_version(first: Response, second: Response) -> bool:
    for name in ("ETag", "Last-Modified"):
        if name in first.headers and name in second.headers:
            return first.headers[name] != second.headers[name]
    return False
