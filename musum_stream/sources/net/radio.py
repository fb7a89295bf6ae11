"""Audio from a URL: a station, an HLS stream, a camera, a list of them, or a file on a server."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, cast

from musum_stream.errors import SourceError, UsageError
from musum_stream.redaction import has_torn_login, public_name, public_stem
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.files.file import check_choice
from musum_stream.sources.live import ReconnectingSource
from musum_stream.sources.net import address, kind, lists
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.download import Download, RemoteFile
from musum_stream.sources.net.endless import GATHER, EndlessStream
from musum_stream.sources.net.failures import OutageError
from musum_stream.sources.net.hls.playlist import is_hls
from musum_stream.sources.net.hls.reader import Hls, HlsReader
from musum_stream.sources.net.rate_limit import RateLimit
from musum_stream.sources.net.replay import ReplayFilter
from musum_stream.sources.net.resolver import Body, Found, Resolver
from musum_stream.sources.timeline import Timeline, now

# Seconds by which a healthy stream may come late: we gather bytes, and then hold samples back.
SLACK = 1.0 + 2 * GATHER
OPENING_PATIENCE, LONGEST_OPENING_PAUSE = 10.0, 60.0  # seconds, for a Retry-After at the start


class RadioSource(ReconnectingSource):
    """An HTTP or RTSP URL. A live one is reconnected for ever, and a finite one ends like a file.

    Args:
        raw: What the audio is, if it turns out to have no header.
        header: Request headers, each as "Name: value".
        start: The seconds of a recording to pass over.
        track: A file's audio track, from 1.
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
            if has_torn_login(url):
                raise SourceError("it is not clear where its password ends")
            address.split(url)
        except SourceError as error:
            raise SourceError(
                f"cannot read the URL: {error}.\n"
                "In a password, write / as %2F, ? as %3F and # as %23. After the host, @ is %40."
            ) from None
        self.name, self.stem = public_name(url), public_stem(url)
        self._open([url], raw, header, start, track)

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
        """Open the first station that plays in a local .pls, .m3u or .xspf file."""
        try:
            with open(path, "rb") as file:
                text = lists.list_text(file.read(lists.LARGEST_LIST))
        except OSError as error:
            raise SourceError(f"cannot read {public_name(str(path))}: {error.strerror}.") from None
        entries = [] if is_hls(text) else map(str.strip, lists.entries(text))
        urls = [url for url in entries if url.partition("://")[0].lower() in address.DEFAULT_PORTS]
        if not urls:
            raise SourceError(
                f"{path} is a playlist with no http or rtsp station. Name the file that it lists."
            )
        source = cls.__new__(cls)
        source.name, source.stem = os.fspath(path), Path(path).stem
        source.file = os.path.abspath(path)
        source._open(urls, raw, header, start, track)
        return source

    @property
    def progress(self) -> float | None:
        if self._hls and isinstance(self._found, Hls) and not self.live:
            return min(self._hls.position / (self._found.playlist.seconds or 1), 1)
        size = self._download and self._download.size
        return min(self._download.tell() / size, 1) if self._download and size else None

    def __iter__(self) -> Iterator[Block | Gap]:
        try:
            if self.live:
                yield from super().__iter__()
            elif isinstance(self._found, Hls):
                yield from self._read_recorded_hls(self._found)
            else:
                yield from self._read_file(cast(Body, self._found), self._start)
        finally:
            self.close()

    def close(self) -> None:
        self._client.close()

    def _open(
        self,
        urls: list[str],
        raw: RawFormat | None,
        header: Sequence[str],
        start: float,
        track: int | None,
    ) -> None:
        check_choice(start, track)
        self._urls, self._raw, self._start, self._track = urls, raw, start, track
        self._client = Client(address.Headers(header))
        self._closed = self._client.closed
        self._timeline = Timeline(SLACK)
        self._replay = ReplayFilter()
        self._hls: HlsReader | None = None
        self._download: Download | None = None
        self._flood_guard = RateLimit(self._timeline)
        self._is_in_doubt = False  # it is heard as a station, but may be a file that comes slowly
        self._doubted: EndlessStream | None = None
        try:
            self._tune_in()
            if isinstance(found := self._found, Body):
                is_file = kind.is_file(self._client, found, insist=bool(start or track))
                self.live, self._is_in_doubt = not is_file, is_file is None
            else:
                self.live = not isinstance(found, Hls) or found.live
        except SourceError as error:
            self.close()
            raise SourceError(f"cannot read {self.name}: {error}.") from None
        self.paced = self.live
        self._expect(found.playlist.pace if isinstance(found, Hls) else 0)
        if (start and self.live) or (track and (self.live or isinstance(found, Hls))):
            self.close()
            what, option = "live" if self.live else "HLS", "--track" if track else "--start"
            raise UsageError(f"{self.name} is {what}, so {option} cannot be used with it.")

    def _tune_in(self) -> None:
        """What has never played fails at once, unless its server asks for a short wait."""
        began = now()
        while True:
            try:
                return self._reopen()
            except OutageError as error:
                pause = error.retry_after
                is_late = now() - began > OPENING_PATIENCE
                if pause is None or pause > LONGEST_OPENING_PAUSE or is_late:
                    raise
            self._client.pause(max(pause, 0.5))

    def _reopen(self) -> None:
        # From the top: lists and redirects often lead to a server or a token that does not last.
        self._resolver = Resolver(self._client, self._urls)
        self._found = self._resolver.next()

    def _expect(self, segment_seconds: float) -> None:
        # A segment may be half its length late, and be seen half its length later still.
        self.burst = SLACK + 2 * segment_seconds if self.live else 0
        self._timeline.slack = self.burst

    def _listen(self) -> Iterator[Block | Gap]:
        """Play the first entry that gives audio."""
        if (first := self._doubted) and isinstance(found := self._found, Body):
            self._doubted = None
            if first.may_be_file and kind.begins_with(found.response, first.head):
                yield from self._finish_file(found, first)
                return
        while True:
            has_played = False
            try:
                for item in self._flood_guard(self._play(self._found)):
                    has_played = has_played or isinstance(item, Block)
                    yield from self._timeline.add(item, now())
                return
            except SourceError as error:
                if has_played:
                    raise
                self._resolver.note(error)
            self._found = self._resolver.next()

    def _play(self, found: Found) -> Iterator[Block | Gap]:
        if not isinstance(found, Body):
            self.title = None
        if isinstance(found, Hls):
            self._hls = self._hls or HlsReader(self._client, live=True)
            for item in self._hls.read(found):
                self._expect(self._hls.pace)
                yield item
            return
        self._expect(0)
        if not isinstance(found, Body):
            yield from found
            return
        response = found.response
        if response.has_length and not response.is_icy:
            response.close()
            raise SourceError("a recording has taken the place of the stream")
        stream = EndlessStream(response, self._replay, self._raw)
        if self._is_in_doubt:
            self._doubted, self._is_in_doubt = stream, False
        for item in stream:
            if response.title is not None:
                self.title = response.title or None
            if response.socket.is_behind:
                self._timeline.excuse()
            yield item

    def _finish_file(self, body: Body, first: EndlessStream) -> Iterator[Block | Gap]:
        """End a file that was taken for a station until it came a second time."""
        self.trouble = None
        yield from self._timeline.dismiss()
        with body.response:
            try:
                yield from () if first.has_ended else self._read_file(body, first.seconds)
            except SourceError:
                yield Gap(None, "the rest could not be read")

    def _read_file(self, body: Body, start: float) -> Iterator[Block | Gap]:
        self._download = Download(self._client, body, may_seek=bool(start))
        with closing(cast(IO[bytes], self._download)) as download:
            try:
                file = RemoteFile(download, self._raw, self.name, start=start, track=self._track)
            except SourceError as error:  # from finding the size
                raise SourceError(f"cannot read {self.name}: {error}.") from None
            for item in file:
                if self._closed.is_set():
                    return
                self.advice = file.advice
                yield item
        if body.has_untried:
            yield Gap(None, "only one entry of the list was read")

    def _read_recorded_hls(self, hls: Hls) -> Iterator[Block | Gap]:
        reader = self._hls = HlsReader(self._client, live=False, start=self._start)
        length = hls.playlist.seconds
        cause = f"it ends at {length:.1f} s, before the start" if length else "it lists no segments"
        try:
            for item in reader.read(hls):
                if isinstance(item, Gap):
                    cause = item.reason
                yield item
        except SourceError as error:
            cause = str(error)
            if reader.has_played and not self._closed.is_set():
                yield Gap(max(length - reader.position, 0), f"the rest could not be read ({cause})")
        if not reader.has_played and not self._closed.is_set():
            raise SourceError(f"cannot read {self.name}: {cause}.")
