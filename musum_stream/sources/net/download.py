"""A file on a web server, read like a local one."""

from __future__ import annotations

import os
import re

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.bytestream import PIECE
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.failures import OutageError, RefusalError, TooSlowError
from musum_stream.sources.net.kind import begins_with
from musum_stream.sources.net.resolver import PAST_THE_END, Body
from musum_stream.sources.net.response import Response

# Seconds to keep retrying: while the server is down, and while it refuses the request.
OUTAGE_TIMEOUT, REFUSAL_TIMEOUT = 60.0, 7.0
MIN_READ = 2**14  # bytes; a server that sends less within the deadline is too slow
CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)?")


class Download:
    """A file object that resumes when its connection breaks, and keeps nothing on disk."""

    def __init__(self, client: Client, body: Body, may_seek: bool) -> None:
        self.size = body.response.size
        self._client, self._body, self._may_seek = client, body, may_seek
        self._first = body.response
        self._head = self._first.body.peek(MIN_READ)
        self._response: Response | None = self._first
        self._offset = 0  # of the response's first byte, in the file
        self._position = 0
        self._last_end: int | None = None  # where a response with no end marker last stopped

    def seekable(self) -> bool:
        # An MP4 may have its index at the end. Other formats are read in a single request.
        has_ranges = self.size and self._first.headers.get("Accept-Ranges") == "bytes"
        return self._head[4:8] == b"ftyp" or bool(self._may_seek and has_ranges)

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
        data = self._head[self._position : self._position + size] or self._client.retry(
            lambda: self._fetch(size), OUTAGE_TIMEOUT, REFUSAL_TIMEOUT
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
                    self._request_rest()
                elif data := self._receive(size):
                    return data
        except SourceError as error:
            self.close()
            is_past_end = isinstance(error, RefusalError) and error.status == PAST_THE_END
            is_refused_after_end = self._last_end is not None and not isinstance(error, OutageError)
            if self.size is not None or not (is_past_end or is_refused_after_end):
                raise
            self.size = self._position
        return b""

    def _reached(self) -> int:
        assert self._response is not None
        return self._offset + self._response.body.tell()

    def _receive(self, size: int) -> bytes:
        """Return the next bytes. If the response has ended, decide whether the file has too."""
        response = self._response
        assert response is not None
        stream = response.body
        while True:
            response.socket.renew_deadline()
            is_short = len(stream.peek(MIN_READ)) < MIN_READ
            if is_short and isinstance(stream.error, TooSlowError):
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
        if self.size is None and (response.marks_end or end == self._last_end):
            self.size = end
        elif self.size is None:  # it may be a break, unless the next response stops here too
            self._last_end = end
        else:
            raise OutageError("the server sent less than it stated")
        self.close()
        return b""

    def _request_rest(self) -> None:
        self.close()
        wanted = {"Range": f"bytes={self._position}-"} if self._first.is_plain else {}
        response = self._response = self._body.request_again(wanted)
        # A server that ignores Range sends the file from its start.
        part = CONTENT_RANGE.match(response.headers.get("Content-Range", ""))
        self._offset = int(part[1]) if part else 0
        size = response.size if not part else int(part[2]) if part[2] else None
        is_same = self._offset or begins_with(response, self._head)
        if response.body.error and not is_same:
            raise response.body.error
        is_resized = None not in (size, self.size) and size != self.size
        if is_resized or not is_same or _is_other_version(self._first, response):
            raise SourceError("the file changed while it was being read")
        if self._offset > self._position:
            raise SourceError("the server sent the wrong part of the file")
        self.size = self.size or size
        # If Range was ignored, skip ahead now, or `_fetch` would make yet another request.
        while self._position - self._reached() > PIECE and response.body.skip(MIN_READ):
            response.socket.renew_deadline()
        if self._position - self._reached() > PIECE:
            raise response.body.error or SourceError("the file changed while it was being read")


def _is_other_version(first: Response, second: Response) -> bool:
    for name in ("ETag", "Last-Modified"):
        if name in first.headers and name in second.headers:
            return first.headers[name] != second.headers[name]
    return False
