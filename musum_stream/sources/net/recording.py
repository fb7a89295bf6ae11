"""A recording at a URL: a file on a server, or an HLS playlist that has ended."""

import math
from collections.abc import Iterator
from contextlib import closing
from typing import IO, cast

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.files.file import FileSource
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.download import Download
from musum_stream.sources.net.hls.reader import Hls, HlsReader
from musum_stream.sources.net.resolver import Body


class RemoteFile(FileSource):
    """Decodes a Download in large blocks, since nobody is waiting for it as for a live pipe."""

    def __iter__(self) -> Iterator[Block | Gap]:
        self._stream.hold = math.inf
        return super().__iter__()


class FileRecording:
    def __init__(
        self,
        name: str,
        client: Client,
        body: Body,
        raw: RawFormat | None,
        start: float,
        track: int | None = None,
        is_rest: bool = False,
    ) -> None:
        """If it `is_rest` of what was read as a station, `start` counts only its audio."""
        self._is_rest = is_rest
        self.advice = ""
        self._name, self._client, self._body = name, client, body
        self._raw, self._start, self._track = raw, start, track
        self._download: Download | None = None

    @property
    def progress(self) -> float | None:
        size = self._download and self._download.size
        return min(self._download.tell() / size, 1) if self._download and size else None

    def __iter__(self) -> Iterator[Block | Gap]:
        self._download = Download(self._client, self._body, may_seek=bool(self._start))
        with closing(cast(IO[bytes], self._download)) as data:
            try:
                file = RemoteFile(data, self._raw, self._name, start=self._start, track=self._track)
            except SourceError as error:  # from finding the size
                raise SourceError(f"cannot read {self._name}: {error}.") from None
            file.counts_from_picture = not self._is_rest
            for item in file:
                if self._client.closed.is_set():
                    return
                self.advice = file.advice
                yield item
        if self._body.has_untried:
            yield Gap(None, "only one entry of the list was read")


class HlsRecording:
    advice = ""

    def __init__(self, name: str, client: Client, hls: Hls, start: float) -> None:
        self._name, self._closed, self._hls = name, client.closed, hls
        self._reader = HlsReader(client, live=False, start=start)

    @property
    def progress(self) -> float:
        return min(self._reader.position / (self._hls.playlist.seconds or 1), 1)

    def __iter__(self) -> Iterator[Block | Gap]:
        reader, length = self._reader, self._hls.playlist.seconds
        cause = f"it ends at {length:.1f} s, before the start" if length else "it lists no segments"
        try:
            for item in reader.read(self._hls):
                if isinstance(item, Gap):
                    cause = item.reason
                yield item
        except SourceError as error:
            cause = str(error)
            if reader.has_played and not self._closed.is_set():
                yield Gap(max(length - reader.position, 0), f"the rest could not be read ({cause})")
        if not reader.has_played and not self._closed.is_set():
            raise SourceError(f"cannot read {self._name}: {cause}.")
