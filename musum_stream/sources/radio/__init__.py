"""Audio from a URL: a station, an HLS stream, a list of stations, or a file on a web server."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.file import FileSource
from musum_stream.sources.radio import address
from musum_stream.sources.radio.client import Client
from musum_stream.sources.radio.download import Download
from musum_stream.sources.radio.endless import EndlessStream
from musum_stream.sources.radio.hls import HlsReader
from musum_stream.sources.radio.playlist import SegmentList, read_playlist
from musum_stream.sources.radio.replay import ReplayFilter
from musum_stream.sources.radio.tuner import Body, Hls, Tuner
from musum_stream.sources.reconnecting import ReconnectingSource
from musum_stream.sources.timeline import Timeline, now

SLACK = 2.0  # seconds by which a healthy stream may come late


class RadioSource(ReconnectingSource):
    """An http or https URL. A live one is reconnected for ever, and a finite one ends like a file.

    `raw` describes the audio if it turns out to have no header.
    """

    longest_pause = 30.0

    def __init__(
        self,
        url: str,
        raw: RawFormat | None = None,
        *,
        header: Sequence[str] = (),
        start: float = 0.0,
        track: int | None = None,
    ) -> None:
        try:
            address.check_login(url)
            self.name, self.stem = address.public_name(url), address.public_stem(url)
        except SourceError as error:
            raise SourceError(
                f"cannot read the URL: {error}.\n"
                "In a password, write / as %2F, ? as %3F and # as %23. After the host, @ is %40."
            ) from None
        self._connect([url], raw)

    @classmethod
    def from_list(
        cls,
        path: str | os.PathLike[str],
        raw: RawFormat | None = None,
        *,
        header: Sequence[str] = (),
        start: float = 0.0,
        track: int | None = None,
    ) -> RadioSource:
        """Open the first http or https station that plays in a local .pls or .m3u file."""
        try:
            with open(path, "rb") as file:
                entries = read_playlist(ByteStream(file.read))
        except (OSError, SourceError) as error:
            raise SourceError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None
        entries = [] if isinstance(entries, SegmentList) else entries
        urls = [url for url in entries if url.strip().lower().startswith(("http://", "https://"))]
        if not urls:
            raise SourceError(
                f"{path} is a playlist with no http or https station. Name the file that it lists."
            )
        source = cls.__new__(cls)
        source.name, source.stem = os.fspath(path), Path(path).stem
        source.file = os.path.abspath(path)
        source._connect(urls, raw)
        return source

    def _connect(self, urls: list[str], raw: RawFormat | None) -> None:
        self._urls, self._raw = urls, raw
        self._client = Client()
        self._closed = self._client.closed
        self._replay = ReplayFilter()
        self._hls = HlsReader(self._client)
        self._download: Download | None = None
        tuner = Tuner(self._client)
        try:
            found = self._found = tuner.find(urls)
        except SourceError as error:
            raise SourceError(f"cannot read {self.name}: {error}.") from None
        self.live = found.live
        self._has_untried = tuner.has_untried
        self._timeline = Timeline(
            SLACK + (2 * found.playlist.target if isinstance(found, Hls) else 0)
        )

    @property
    def progress(self) -> float | None:
        if isinstance(self._found, Hls) and not self.live:
            return min(self._hls.seconds / (self._found.playlist.seconds or 1), 1)
        return min(self._download.tell() / self._download.size, 1) if self._download else None

    def __iter__(self) -> Iterator[Block | Gap]:
        if self.live:
            yield from super().__iter__()
        elif isinstance(self._found, Hls):
            yield from self._read_recorded_hls(self._found)
        else:
            yield from self._read_file(self._found)

    def close(self) -> None:
        self._client.close()

    def _reopen(self) -> None:
        # From the top: lists and redirects often lead to a server or a token that does not last.
        self._found = Tuner(self._client, only_live=True).find(self._urls)

    def _listen(self) -> Iterator[Block | Gap]:
        if isinstance(self._found, Hls):
            items = self._hls.read(self._found, live=True)
        else:
            items = iter(EndlessStream(self._found, self._replay, self._raw))
        for item in items:
            yield from self._timeline.add(item, now())

    def _read_file(self, body: Body) -> Iterator[Block | Gap]:
        with Download(self._client, body) as self._download:
            yield from FileSource(cast(IO[bytes], self._download), self._raw, self.name)
        if self._has_untried:
            yield Gap(None, "only one entry of the list was read")

    def _read_recorded_hls(self, hls: Hls) -> Iterator[Block | Gap]:
        cause = "it lists no segments"
        try:
            for item in self._hls.read(hls, live=False):
                if isinstance(item, Gap):
                    cause = item.reason
                yield item
        except SourceError as error:
            cause = str(error)
            if self._hls.has_played:
                unread = max(hls.playlist.seconds - self._hls.seconds, 0)
                yield Gap(unread, f"the rest could not be read ({cause})")
        if not self._hls.has_played:
            raise SourceError(f"cannot read {self.name}: {cause}.")
