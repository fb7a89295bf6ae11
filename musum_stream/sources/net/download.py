"""A file on a web server, read like a local one."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import PIECE
from musum_stream.sources.files.file import FileSource
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.failures import OutageError, RefusalError, TooSlowError
from musum_stream.sources.net.kind import begins_with
from musum_stream.sources.net.resolver import PAST_THE_END, Body
from musum_stream.sources.net.response import Response

# Seconds for which the rest is asked for, if the server is out and if it refuses.
OUTAGE_PATIENCE, REFUSAL_PATIENCE = 60.0, 7.0
LEAST_READ = 2**14  # bytes; less than this in PATIENCE is a trickle
CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)?")


class RemoteFile(FileSource):
    """A Download's audio. Unlike a pipe's, it need not be handed on a packet at a time."""

    def __iter__(self) -> Iterator[Block | Gap]:
        self._stream.hold = math.inf
        return super().__iter__()


class Download:
    """Reads on from where it was if the connection breaks, and keeps nothing on disk."""

    def __init__(self, client: Client, body: Body, may_seek: bool) -> None:
        self.size = body.response.size
        self._client, self._body, self._may_seek = client, body, may_seek
        self._first = body.response
        self._head = self._first.body.peek(LEAST_READ)
        self._response: Response | None = self._first
        self._offset = 0  # of the response's first byte, in the file
        self._position = 0
        self._last_end: int | None = None  # of a response that does not mark its end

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
            is_past_end = isinstance(error, RefusalError) and error.status == PAST_THE_END
            is_last_word = self._last_end is not None and not isinstance(error, OutageError)
            if self.size is not None or not (is_past_end or is_last_word):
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
            response.socket.renew_deadline()
            is_short = len(stream.peek(LEAST_READ)) < LEAST_READ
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
        elif self.size is None:  # a break would look the same, but not twice in one place
            self._last_end = end
        else:
            raise OutageError("the server sent less than it stated")
        self.close()
        return b""

    def _ask_for_rest(self) -> None:
        self.close()
        wanted = {"Range": f"bytes={self._position}-"} if self._first.is_plain else {}
        response = self._response = self._body.ask_again(wanted)
        # A server that knows no ranges starts again from the top.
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
        # So that a server that knows no ranges is not asked again before it has caught up.
        while self._position - self._reached() > PIECE and response.body.skip(LEAST_READ):
            response.socket.renew_deadline()
        if self._position - self._reached() > PIECE:
            raise response.body.error or SourceError("the file changed while it was being read")


def _is_other_version(first: Response, second: Response) -> bool:
    for name in ("ETag", "Last-Modified"):
        if name in first.headers and name in second.headers:
            return first.headers[name] != second.headers[name]
    return False
