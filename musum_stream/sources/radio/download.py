"""A file on a web server, read like a local one."""

import io
import os
import re

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.bytestream import PIECE
from musum_stream.sources.radio.client import Client
from musum_stream.sources.radio.response import Response
from musum_stream.sources.radio.tuner import Body

RETRY_PAUSES = (0, 0, 1, 2, 4)  # seconds


class Download(io.RawIOBase):
    """Reads on from where it was if the connection breaks, and keeps nothing on disk."""

    def __init__(self, client: Client, body: Body) -> None:
        self.size = len(body.head) + (body.response.length or 0)
        self._client = client
        self._head = body.head
        self._url = body.response.url
        self._version = _version(body.response)
        self._response = body.response
        self._received = len(body.head)  # where the response has got to
        self._position = 0

    def seekable(self) -> bool:
        # An MP4 may have its index at the end. Other formats are read in a single request.
        return self._head[4:8] == b"ftyp"

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self.size)[whence]) < 0:
            raise ValueError("negative position")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = PIECE) -> bytes:
        if self._position >= self.size:
            return b""
        data = self._head[self._position : self._position + size] or self._fetch(size)
        self._position += len(data)
        return data

    def close(self) -> None:
        self._response.close()
        super().close()

    def _fetch(self, size: int) -> bytes:
        for pause in RETRY_PAUSES:
            self._client.pause(pause)
            try:
                if self._response.closed or not 0 <= self._position - self._received <= PIECE:
                    self._request_rest()
                while self._received < self._position:
                    self._receive(min(self._position - self._received, PIECE))
                return self._receive(size)
            except SourceError as error:
                self._response.close()
                cause = str(error)
        raise SourceError(cause)

    def _receive(self, size: int) -> bytes:
        if not (data := self._response.receive(size)):
            raise SourceError("the server sent less than it stated")
        self._received += len(data)
        return data

    def _request_rest(self) -> None:
        self._response.close()
        response = self._client.get(self._url, {"Range": f"bytes={self._position}-"})
        self._response = response
        # A server that knows no ranges starts again from the top.
        part = re.match(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        self._received, size = map(int, part.groups()) if part else (0, response.length)
        if (size, _version(response)) != (self.size, self._version):
            raise SourceError("the file changed while it was being read")
        if self._received > self._position:
            raise SourceError("the server sent the wrong part of the file")


def _version(response: Response) -> str | None:
    return response.headers.get("ETag") or response.headers.get("Last-Modified")
