"""One connection to a stream that has no end, as Icecast and Shoutcast send it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import av

from musum_stream.errors import MusumError, SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding import decode
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.packets import KeptPackets, NotAudioError, Packets
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.radio.download import Download
from musum_stream.sources.radio.replay import ReplayFilter
from musum_stream.sources.radio.response import Response, tidy_title
from musum_stream.sources.radio.wire import CLOSED, PATIENCE, READ, TrickleError
from musum_stream.sources.timeline import LONGEST_BACKLOG, now

NOT_AUDIO = "what it sends is not audio that FFmpeg knows"
# Bytes that give no audio. Fewer are a trickle, and a link's cover art may come near the most.
LEAST_JUNK, MOST_JUNK = 2**14, 2**23
# Waking up costs more than decoding, so a station that is playing steadily is read once a second.
GATHER = 1.0
# After a break, the clock must measure what was lost. For so long, audio is handed on promptly.
PROMPT_SECONDS, PROMPT_HOLD = 4.0, 0.15
LONGEST_DOUBT = 600.0  # seconds; what has kept pace for so long is a station


class EndlessStream:
    """Yields new audio until the connection fails, and then raises the cause.

    With a `download`, it may be a file that comes slowly. Then it ends, and `is_file` says so.
    """

    def __init__(
        self,
        response: Response,
        replay: ReplayFilter,
        raw: RawFormat | None,
        download: Download | None = None,
    ) -> None:
        self.is_file = False
        self._response = response
        self._replay = replay
        self._raw = raw
        self._download = download
        self._stream = ByteStream.from_pieces(self._pieces())
        self._began = self._last_break = now()
        self._seconds = 0.0
        self._last_audio = 0  # the bytes that had been read by then

    def __iter__(self) -> Iterator[Block | Gap]:
        self._replay.expect_replay()
        self._stream.hold = PROMPT_HOLD
        cause = "its audio has ended"
        with self._response:
            try:
                for item in decode(self._stream, self._raw, self._keep):
                    # The ragged ends of a connection are part of the break, not gaps of their own.
                    if isinstance(item, Block) or (self._seconds and not self._stream.error):
                        self._pace(item)
                        yield item
            except MusumError as error:
                cause = NOT_AUDIO if isinstance(error, NotAudioError) else str(error).rstrip(".")
        if not self.is_file:
            raise SourceError(str(self._stream.error or cause))
        if self._stream.error:
            yield Gap(None, f"the rest could not be read ({self._stream.error})")

    def _pace(self, item: Block | Gap) -> None:
        stream, wire, time = self._stream, self._response.wire, now()
        if isinstance(item, Gap):
            self._last_break = time
        else:
            self._seconds += item.seconds
            self._last_audio, wire.allowance = stream.tell(), PATIENCE
        if time - self._last_break < PROMPT_SECONDS or self.is_file or self._is_racing():
            stream.hold, wire.gather = PROMPT_HOLD, 0
        else:  # no more may pile up than a socket has room for
            stream.hold = wire.gather = min(GATHER, READ / 2 * self._seconds / stream.tell())

    def _is_racing(self) -> bool:
        return self._seconds > now() - self._began + LONGEST_BACKLOG

    def _pieces(self) -> Iterator[bytes]:
        body = self._response.body
        while not (self._download and self._is_racing() and self._turns_out_file()):
            if not (data := body.read()):
                if not self._turns_out_file():
                    raise SourceError(self._why_it_ended())
                if not body.error:
                    return
                break
            if self._download:
                self._download.remember(data)
            yield data
            if body.tell() - self._last_audio > MOST_JUNK:
                raise SourceError(NOT_AUDIO)
        assert self._download is not None
        with closing(self._download):
            yield from iter(self._download.read, b"")

    def _why_it_ended(self) -> str:
        body = self._response.body
        if isinstance(body.error, TrickleError) and body.tell() - self._last_audio > LEAST_JUNK:
            return NOT_AUDIO
        return str(body.error or (CLOSED if self._seconds else f"{CLOSED} before any audio came"))

    def _turns_out_file(self) -> bool:
        is_in_doubt = self._is_racing() or now() - self._began < LONGEST_DOUBT
        self.is_file = bool(self._download and is_in_doubt and self._download.turns_out_file())
        if not self.is_file:
            self._download = None
        return self.is_file

    def _keep(self, packets: Packets) -> KeptPackets:
        return self._replay(self._without_cut_packet(packets))

    def _without_cut_packet(self, packets: Packets) -> Packets:
        """Leave out a connection's last packet: half of one would not match its own replay."""
        previous, is_first = None, True
        for packet in packets:
            if isinstance(packet, Gap):
                yield packet
            elif packet.size:
                if previous is not None:
                    yield previous
                elif is_first:
                    self._read_comments(packet)
                previous, is_first = packet, False
            else:
                if previous is not None and not self._stream.error:
                    yield previous
                previous = None
                yield packet

    def _read_comments(self, packet: av.Packet[Any]) -> None:
        """Each link of an Ogg station opens with its song's tags."""
        if packet.stream is not None and packet.stream.container.format.name == "ogg":
            tags = {name.lower(): text for name, text in packet.stream.metadata.items()}
            names = filter(None, [tags.get("artist"), tags.get("title")])
            self._response.title = tidy_title(" - ".join(names))
