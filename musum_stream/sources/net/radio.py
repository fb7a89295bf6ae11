"""Audio from a URL: a station, an HLS stream, a camera, a list of them, or a file on a server."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from musum_stream.core.settings import DEFAULT_SR
from musum_stream.errors import SourceError, UsageError
from musum_stream.logs import get_logger
from musum_stream.redaction import has_unescaped_login, public_name, public_stem
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.files.file import check_choice
from musum_stream.sources.live import ReconnectingSource
from musum_stream.sources.net import address, kind, lists
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.endless import GATHER, EndlessStream
from musum_stream.sources.net.hls.playlist import is_hls
from musum_stream.sources.net.hls.reader import Hls, HlsReader
from musum_stream.sources.net.recording import FileRecording, HlsRecording
from musum_stream.sources.net.replay import ReplayFilter
from musum_stream.sources.net.resolver import Body, Found, Resolver
from musum_stream.sources.timeline import now

log = get_logger(__name__)

# Seconds by which a healthy stream may be late, since we gather first bytes and then samples.
BURST = 1.0 + 2 * GATHER
LONGEST_RETRY_AFTER = 60.0  # seconds for which a server may ask us to wait at the start
LONGEST_LEAD = 600.0  # seconds ahead of the clock at which a possible file is asked for again


class RadioSource(ReconnectingSource):
    """An HTTP or RTSP URL. A live one is reconnected for ever, and a finite one ends like a file.

    Args:
        url: The URL, or the path of a .pls, .m3u or .xspf file. Of a list, the first station that
            plays is used.
        raw: The format of the audio, if it turns out to have no header.
        header: Request headers, each as "Name: value".
        start: The seconds to skip at the start of a recording.
        track: A file's audio track, from 1.
        wait: Wait for a station that is down, instead of raising. A recording counts as down.
    """

    longest_pause = 30.0
    burst = BURST
    highest_sr = DEFAULT_SR  # a station can change its rate at any time

    def __init__(
        self,
        url: str | Path,
        raw: RawFormat | None = None,
        *,
        header: Sequence[str] = (),
        start: float = 0.0,
        track: int | None = None,
        wait: bool = False,
    ) -> None:
        if isinstance(url, Path):
            self._urls = _read_list(url)
            self.name, self.stem, self.file = os.fspath(url), url.stem, os.path.abspath(url)
        else:
            self._urls = [_checked(url)]
            self.name, self.stem = public_name(url), public_stem(url)
        check_choice(start, track)
        self._raw, self._start, self._track = raw, start, track
        self.may_be_raw = raw is not None
        self._client = Client(address.Headers(header))
        self._replay = ReplayFilter()
        self._hls: HlsReader | None = None
        self._recording: FileRecording | HlsRecording | None = None
        self._is_identified = False  # as live or as a recording
        self._first: EndlessStream | None = None  # the first connection, if it may be a file's
        super().__init__(self._client.closed, wait)

    @property
    def progress(self) -> float | None:
        return self._recording.progress if self._recording else None

    def __iter__(self) -> Iterator[Block | Gap]:
        if self._recording is None:
            yield from super().__iter__()
            return
        try:
            for item in self._recording:
                self.advice = self._recording.advice
                yield item
        finally:
            self.close()

    def close(self) -> None:
        self._client.close()

    def _connect(self) -> None:
        if self._is_identified:
            self._resolve()
        else:
            self._client.retry(self._resolve, 0, 0, LONGEST_RETRY_AFTER)
            self._identify(self._found)
            self._is_identified = True

    def _resolve(self) -> None:
        # Start from the given URL each time: lists and redirects often lead to one that expires.
        self._resolver = Resolver(self._client, self._urls)
        self._found = self._resolver.next()

    def _identify(self, found: Found) -> None:
        """Decide whether the URL is live or a recording."""
        start, track = self._start, self._track
        recording: FileRecording | HlsRecording | None = None
        if isinstance(found, Body):
            is_file = kind.is_file(self._client, found, insist=bool(start or track))
            self.may_be_file = is_file is None
            if is_file:
                recording = FileRecording(self.name, self._client, found, self._raw, start, track)
        elif isinstance(found, Hls) and not found.live:
            recording = HlsRecording(self.name, self._client, found, start)
        if (start and not recording) or (track and not isinstance(recording, FileRecording)):
            what, option = "HLS" if recording else "live", "--track" if track else "--start"
            raise UsageError(f"{self.name} is {what}, so {option} cannot be used with it.")
        if recording and self._wait:  # such as a server's apology, in place of the station
            if isinstance(found, Body):
                found.response.close()
            raise SourceError("it is a recording, not a live stream")
        what = (
            "a recording" if recording else "live, or a slow file" if self.may_be_file else "live"
        )
        log.info(
            "%s is %s, by %s.",
            self.name,
            what,
            "HTTP" if isinstance(found, Body) else type(found).__name__.upper(),
        )
        if recording:
            self._recording, self.live, self.paced, self.burst = recording, False, False, 0
        elif isinstance(found, Hls):
            self._expect(found.playlist.pace)

    def _expect(self, segment_seconds: float) -> None:
        # A segment may be published half its length late, and be seen half its length later still.
        self.burst = self._timeline.burst = BURST + 2 * segment_seconds

    def _read(self) -> Iterator[Block | Gap]:
        """Play the first entry that gives audio."""
        first, self._first = self._first, None
        if first and isinstance(body := self._found, Body) and first.is_repeated_by(body.response):
            yield from self._finish_file(body, first)
            return
        self.may_be_file &= first is None
        while True:
            has_played = False
            try:
                for item in self._play(self._found):
                    has_played = has_played or isinstance(item, Block)
                    yield from self._timeline.add(item, now())
                return
            except SourceError as error:
                if has_played:
                    raise
                self._resolver.note(error)
            self._found = self._resolver.next()

    def _play(self, found: Found) -> Iterator[Block | Gap]:
        self._expect(found.playlist.pace if isinstance(found, Hls) else 0)
        if isinstance(found, Body):
            yield from self._play_stream(found)
            return
        self.title, self.may_be_file = None, False
        if isinstance(found, Hls):
            self._hls = self._hls or HlsReader(self._client, live=True)
            for item in self._hls.read(found):
                self._expect(self._hls.pace)
                yield item
        else:
            yield from found

    def _play_stream(self, body: Body) -> Iterator[Block | Gap]:
        response, began = body.response, now()
        if response.has_length and not response.is_icy:
            response.close()
            raise SourceError("a recording has taken the place of the stream")
        stream = EndlessStream(response, self._replay, self._raw)
        if self.may_be_file:
            self._first = stream
        is_tested = False
        for item in stream:
            if response.title is not None:
                self.title = response.title or None
            if response.socket.is_behind:
                self._timeline.ignore_lag()
            yield item
            self.may_be_file = self.may_be_file and not stream.has_kept_pace
            if self.may_be_file and stream.is_too_fast and not is_tested:
                # A file must be read to its end, but a station is held to real time.
                is_tested, self.may_be_file = True, not self._is_station(body, stream)
            if self.may_be_file and stream.seconds > now() - began + LONGEST_LEAD:
                raise SourceError("it sends audio far faster than it plays")

    def _is_station(self, body: Body, stream: EndlessStream) -> bool:
        """Request the URL again, unless the caller has said that it is a station."""
        if self._wait:
            return True
        try:
            with body.request_again({}) as again:
                return not kind.begins_with(again, stream.head)
        except SourceError:
            return False

    def _finish_file(self, body: Body, first: EndlessStream) -> Iterator[Block | Gap]:
        """Read the rest of a file that was taken for a station until it started over."""
        self.trouble = None
        yield from self._timeline.cancel()
        with body.response:
            try:
                if not first.has_ended:
                    yield from FileRecording(
                        self.name, self._client, body, self._raw, first.seconds, is_rest=True
                    )
            except SourceError:
                yield Gap(None, "the rest could not be read")


def _checked(url: str) -> str:
    try:
        if has_unescaped_login(url):
            raise SourceError("it is not clear where its password ends")
        address.split(url)
    except SourceError as error:
        raise SourceError(
            f"cannot read the URL: {error}.\n"
            "In a password, write / as %2F, ? as %3F and # as %23. After the host, @ is %40."
        ) from None
    return url


def _read_list(path: Path) -> list[str]:
    """Return the stations' URLs in a playlist file."""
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
    return urls
