"""Reading an HLS stream: reloading its playlist, and decoding its segments in order."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, cast

from musum_stream.errors import MusumError, SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.decode import decode
from musum_stream.sources.decoding.decode_range import DecodeRange
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.failures import READ_TIMEOUT, OutageError
from musum_stream.sources.net.hls.cursor import LiveCursor, RecordedCursor
from musum_stream.sources.net.hls.playlist import MediaSegment, Playlist, read_hls
from musum_stream.sources.net.hls.segments import SegmentFetcher
from musum_stream.sources.net.lists import LARGEST_LIST, list_text
from musum_stream.sources.timeline import now

LONGEST_RELOAD_PAUSE = 10.0  # seconds, whatever a playlist says
# Seconds to keep retrying a segment: while its server is down, and while it refuses the request.
LIVE_TIMEOUTS = (2.0, 1.0)
RECORDED_TIMEOUTS = (30.0, 4.0)
# After this many lost segments in a row, the whole stream is taken to have failed.
MAX_LIVE_MISSES, MAX_RECORDED_MISSES, MAX_OUTAGES = 3, 100, 2
MAX_UNDECODED = 3
HOLD = 1.0  # seconds of audio in a block


@dataclass(frozen=True)
class Hls:
    """A media playlist, and the URLs of it and its backups."""

    playlist: Playlist
    addresses: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def live(self) -> bool:
        return not self.playlist.has_ended


class _SegmentData(NamedTuple):
    run: int  # the same for consecutive pieces that one decoder can take
    data: bytes
    seconds: float
    early: float  # seconds to skip at its start


class HlsReader:
    """Follows one HLS stream, and keeps its position from one connection to the next."""

    def __init__(self, client: Client, live: bool, start: float = 0.0) -> None:
        self.has_played = False
        self._client = client
        self._fetcher = SegmentFetcher(client)
        self._live = live
        self._cursor = LiveCursor() if live else RecordedCursor(start)
        self._run = 0
        self._misses = self._outages = 0  # in a row
        self._backup_ends: dict[str, int] = {}

    @property
    def pace(self) -> float:
        return self._playlist.pace

    @property
    def position(self) -> float:
        """Seconds into a recording."""
        return cast(RecordedCursor, self._cursor).position

    def read(self, hls: Hls) -> Iterator[Block | Gap]:
        """Yield the audio. If it is live, that ends only with a SourceError that says why."""
        self._hls, self._playlist, self._misses = hls, hls.playlist, 0
        for run, group in groupby(self._pieces(), lambda each: getattr(each, "run", None)):
            if run is None:
                yield from cast(Iterator[Gap], group)
            else:
                yield from self._decode(cast(Iterator[_SegmentData], group))

    def _decode(self, pieces: Iterator[_SegmentData]) -> Iterator[Block | Gap]:
        first = next(pieces)
        undecoded = [first.seconds]  # the segments that have gone in since audio last came out

        def feed() -> Iterator[bytes]:
            yield first.data
            for piece in pieces:
                undecoded.append(piece.seconds)
                yield piece.data
                if len(undecoded) >= MAX_UNDECODED and sum(undecoded) > READ_TIMEOUT:
                    return

        stream = ByteStream.from_pieces(feed())
        stream.hold = HOLD
        with contextlib.suppress(MusumError):  # the loss is reported below, from `undecoded`
            for item in DecodeRange(first.early).trim(decode(stream)):
                if isinstance(item, Block):
                    self.has_played = True
                    undecoded.clear()
                yield item
        if undecoded and not self.has_played:
            raise SourceError(str(stream.error or "its segments cannot be decoded"))
        if undecoded:
            yield Gap(sum(undecoded), "segments could not be decoded")
        if stream.error:
            raise SourceError(str(stream.error))
        self._run += 1  # if FFmpeg gave up early, the next segment gets a new decoder

    def _pieces(self) -> Iterator[_SegmentData | Gap]:
        is_resuming = self._live and self.has_played
        expected = None  # identifies the segment that the current decoder can take next
        last_change = self._playlist.loaded
        while True:
            playlist = self._playlist
            late, due = self._cursor.ahead(playlist)
            for segment in due:
                try:
                    late, segment, (header, data) = self._fetch(late, segment)
                    miss = None
                except SourceError as error:
                    miss = self._miss(segment, error)
                if late > 0 or is_resuming:
                    yield Gap(late, "segments left the playlist unread")
                    expected = None
                self._cursor.advance(self._playlist, segment)
                if miss:
                    yield miss
                    expected = None
                else:
                    where = self._playlist.identity, segment.header
                    is_new = expected != (self._run, where, segment.number)
                    if is_new or segment.is_discontinuous:
                        self._run, data = self._run + 1, header + data
                    expected = self._run, where, segment.number + 1
                    yield _SegmentData(self._run, data, segment.seconds, max(-late, 0))
                late, is_resuming, last_change = 0, False, self._playlist.loaded
                if self._playlist is not playlist:
                    break
            else:
                if not self._live:
                    return
                self._playlist = self._next_playlist(last_change)

    def _fetch(
        self, late: float, segment: MediaSegment
    ) -> tuple[float, MediaSegment, tuple[bytes, bytes]]:
        """Return the segment's bytes, or switch to a backup and return its next segment."""

        def attempt() -> tuple[float, MediaSegment, tuple[bytes, bytes]]:
            try:
                return late, segment, self._fetcher.fetch(self._playlist.url, segment)
            except SourceError:
                for backup, backup_late, due in self._backups():
                    with contextlib.suppress(SourceError):
                        fetched = self._fetcher.fetch(backup.url, due)
                        self._playlist = backup
                        return backup_late, due, fetched
                raise

        outage, refusal = LIVE_TIMEOUTS if self._live else RECORDED_TIMEOUTS
        is_hopeless = segment.is_gap or self._misses
        fetched = self._client.retry(attempt, outage, 0 if is_hopeless else refusal)
        self._misses = self._outages = 0
        return fetched

    def _miss(self, segment: MediaSegment, error: SourceError) -> Gap:
        """Return a gap for one lost segment, or raise if the whole server has failed."""
        self._client.pause(0)
        if not segment.is_gap:
            self._misses += 1
            if isinstance(error, OutageError):
                self._outages += 1
                # A live stream is joined again, and may find the segment still listed.
                if self._outages == (1 if self._live else MAX_OUTAGES):
                    raise error
            if self._misses >= (MAX_LIVE_MISSES if self._live else MAX_RECORDED_MISSES):
                raise error
        return Gap(segment.seconds, f"a segment is missing ({error})")

    def _next_playlist(self, last_change: float) -> Playlist:
        """Wait, and load the playlist again. If it has failed, return a backup that has not."""
        playlist = self._playlist
        overdue = playlist.loaded - last_change
        if overdue <= 1.5 * self.pace:  # as long as the RFC allows
            self._backup_ends.clear()
        else:
            # Switch only to a backup that is growing. If they share an encoder, all have stopped.
            for backup, _, _ in self._backups():
                end = backup.segments[-1].number
                if self._backup_ends.setdefault(backup.identity, end) != end:
                    return backup
        if overdue > max(READ_TIMEOUT, 3 * self.pace):
            raise SourceError("its playlist has stopped growing")
        if playlist.has_ended:
            raise SourceError("the stream has ended")
        # RFC 8216, 6.3.4: a whole target duration after a change, and otherwise half.
        pause = min(playlist.target, self.pace) / (2 if overdue else 1)
        self._client.pause(min(playlist.loaded + pause - now(), LONGEST_RELOAD_PAUSE))
        try:
            return self._load(playlist.url)
        except SourceError:
            for backup, _, _ in self._backups():
                return backup
            raise

    def _backups(self) -> Iterator[tuple[Playlist, float, MediaSegment]]:
        """Yield each other playlist that continues from our position, with its next segment."""
        for url in self._hls.addresses:
            with contextlib.suppress(SourceError):
                if url != self._playlist.url:
                    backup = self._load(url)
                    late, due = self._cursor.ahead(backup)
                    if due and backup.has_ended != self._live:
                        yield backup, late, due[0]

    def _load(self, url: str) -> Playlist:
        with self._client.get(url) as response:
            text = list_text(response.read_all(LARGEST_LIST))
        playlist = read_hls(text, response.url, self._hls.variables)
        if not isinstance(playlist, Playlist):
            raise SourceError("its playlist lists no segments")
        return playlist
