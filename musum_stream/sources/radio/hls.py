"""HTTP Live Streaming. FFmpeg would skip a missing segment in silence, so we fetch them."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import av

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding import decode
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.container import QUICK_PROBE, best_audio, open_container
from musum_stream.sources.decoding.tags import tag_length
from musum_stream.sources.radio import address
from musum_stream.sources.radio.client import Client
from musum_stream.sources.radio.playlist import Resource, Segment, SegmentList, read_playlist
from musum_stream.sources.radio.response import STALL
from musum_stream.sources.radio.stream import StationStream
from musum_stream.sources.radio.tuner import Hls
from musum_stream.sources.timeline import now

LIVE_EDGE = 3  # segments from the end at which a listener joins, by RFC 8216
LARGEST_SEGMENT = 2**26  # bytes
RETRY_PAUSES = (0, 0, 1)  # seconds
MOST_MISSES = 3  # segments in a row, after which it is the server that has failed


class HlsReader:
    """Follows one HLS stream, and keeps its place from one connection to the next."""

    def __init__(self, client: Client) -> None:
        self.seconds = 0.0  # accounted for so far: decoded, or reported as lost
        self._client = client
        self._next: int | None = None  # the number of the segment that is due
        self._run = 0  # segments that can be decoded as one stream share a number
        self.has_played = False

    def read(self, hls: Hls, live: bool) -> Iterator[Block | Gap]:
        """Yield the audio. If it is live, that ends only with a SourceError that says why."""
        segments = self._live_segments(hls) if live else hls.playlist.segments
        for run, group in groupby(self._download(hls.url, segments), itemgetter(0)):
            parts = map(itemgetter(1), group)
            for item in parts if run is None else self._decode(parts):
                self.seconds += item.seconds or 0
                yield item

    def _decode(self, parts: Iterator[tuple[bytes, float]]) -> Iterator[Block | Gap]:
        undecoded: list[float] = []  # the segments that have gone in since audio last came out

        def pieces() -> Iterator[bytes]:
            for data, seconds in parts:
                undecoded.append(seconds)
                yield data
                if len(undecoded) >= MOST_MISSES and sum(undecoded) > STALL:
                    return

        stream = StationStream.from_pieces(pieces())
        with contextlib.suppress(SourceError):  # what it cost is in `undecoded`
            for item in decode(stream):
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

    def _live_segments(self, hls: Hls) -> Iterator[Segment | Gap]:
        playlist = hls.playlist
        newest = playlist.segments[-1].number if playlist.segments else None
        if self._next is not None and newest is not None and newest < self._next - 1 - LIVE_EDGE:
            self._next = None  # the encoder has started again, and so has its count
        is_resuming = self._next is not None
        loaded = last_change = now()
        while True:
            due = self._next
            fresh = [each for each in playlist.segments if due is None or each.number >= due]
            if due is None:
                fresh = fresh[-LIVE_EDGE:]
            elif fresh and (is_resuming or fresh[0].number > due):
                usual = sum(each.seconds for each in fresh) / len(fresh)
                yield Gap((fresh[0].number - due) * usual, "segments left the playlist unread")
            for segment in fresh:
                yield segment
                self._next, is_resuming, last_change = segment.number + 1, False, now()
            if playlist.has_ended:
                raise SourceError("the stream has ended")
            if now() - last_change > max(STALL, 3 * playlist.target):
                raise SourceError("its playlist has stopped growing")
            self._client.pause(max(loaded + playlist.target / (1 if fresh else 2) - now(), 0))
            loaded, playlist = now(), self._reload(hls.url)

    def _reload(self, url: str) -> SegmentList:
        with self._client.get(url) as response:
            playlist = read_playlist(ByteStream(response.receive))
        if not isinstance(playlist, SegmentList):
            raise SourceError("its playlist lists no segments")
        return playlist

    def _download(
        self, base: str, segments: Iterable[Segment | Gap]
    ) -> Iterator[tuple[int, tuple[bytes, float]] | tuple[None, Gap]]:
        """Yield each segment's bytes and seconds under the number of its run, or a Gap."""
        misses, header = 0, b""
        started = None  # the run and header that the decoder is on
        for segment in segments:
            if isinstance(segment, Gap):
                started = None
                yield None, segment
                continue
            is_new_run = segment.is_discontinuous or started != (self._run, segment.header)
            try:
                if is_new_run:
                    header = self._fetch(base, segment.header) if segment.header else b""
                data = self._fetch(base, segment.media)
                _check_audio(header, data)
            except SourceError as error:
                if (misses := misses + 1) >= MOST_MISSES or self._client.closed.is_set():
                    raise
                started = None
                yield None, Gap(segment.seconds, f"a segment is missing ({error})")
                continue
            self._run += is_new_run
            misses, started = 0, (self._run, segment.header)
            yield self._run, (header + data if is_new_run else data, segment.seconds)

    def _fetch(self, base: str, resource: Resource) -> bytes:
        for pause in RETRY_PAUSES:
            self._client.pause(pause)
            try:
                data = self._fetch_once(address.follow(base, resource.reference), resource.span)
            except SourceError as error:
                cause = str(error)
                continue
            # Segments of bare AAC or MP3 open with tags that say when they are.
            while data.startswith(b"ID3") and (length := tag_length(data[:10])):
                data = data[length:]
            return data
        raise SourceError(cause)

    def _fetch_once(self, url: str, span: range | None) -> bytes:
        headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        with self._client.get(url, headers) as response:
            stream = ByteStream(response.receive)
            if span and response.status != 206:
                stream.skip(span.start)
            size = min(span.stop - span.start if span else LARGEST_SEGMENT, LARGEST_SEGMENT)
            data = b"".join(stream.pieces(size))
        if stream.error or len(data) == LARGEST_SEGMENT:
            raise SourceError(str(stream.error or "it is too large"))
        return data


def _check_audio(header: bytes, data: bytes) -> None:
    """An error page or a cut-off fragment of MP4 would derail the decoder for segments to come."""
    with (
        contextlib.suppress(SourceError, av.FFmpegError),
        open_container(ByteStream.from_bytes(header + data), **QUICK_PROBE) as container,
    ):
        packets = [packet for packet in container.demux(best_audio(container)) if packet.size]
        if packets and not (header and any(packet.is_corrupt for packet in packets)):
            return
    raise SourceError("it is damaged, or holds no audio")
