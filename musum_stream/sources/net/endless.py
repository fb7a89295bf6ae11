"""One connection to a stream that has no end, as Icecast and Shoutcast send it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import av

from musum_stream.errors import MusumError, SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.decode import decode
from musum_stream.sources.decoding.packets import KeptPackets, NotAudioError, Packets
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.net.connection import READ_SIZE
from musum_stream.sources.net.failures import CLOSED, TooSlowError
from musum_stream.sources.net.kind import FINGERPRINT, begins_with, is_silence
from musum_stream.sources.net.replay import ReplayFilter
from musum_stream.sources.net.response import Response, tidy_title
from musum_stream.sources.timeline import LONGEST_BACKLOG, now

NOT_AUDIO = "what it sends is not audio that FFmpeg knows"
MIN_JUNK = 2**14  # bytes with no audio. With fewer, a missed deadline means a slow server.
MAX_JUNK = 2**23  # bytes with no audio that end a connection. Cover art can be almost as large.
# Waking up costs more than decoding, so a station that is playing steadily is read once a second.
GATHER = 1.0
# For the first seconds after a break, audio is passed on in short blocks. Their arrival times
# are used to measure how much was lost.
PROMPT_SECONDS, PROMPT_HOLD = 4.0, 0.15
MAX_JITTER = 2.0  # seconds; more than a station gains on the clock through jitter
SURELY_LIVE = 600.0  # seconds at real-time pace after which a stream is no longer tested as a file


class EndlessStream:
    """Yields new audio until the connection fails, and then raises the cause."""

    def __init__(self, response: Response, replay: ReplayFilter, raw: RawFormat | None) -> None:
        self.head = b""  # its first bytes
        self.seconds = 0.0  # decoded, or reported as lost
        self.has_ended = False  # the server ended it cleanly
        self._response = response
        self._replay = replay
        self._raw = raw
        self._stream = ByteStream.from_pieces(self._pieces())
        self._began = self._last_item = self._last_break = now()
        self._opening_lead = 0.0  # seconds by which the opening burst put it ahead of the clock
        self._last_audio = 0  # how many bytes had been read when audio last came out

    def __iter__(self) -> Iterator[Block | Gap]:
        self._replay.expect_replay()
        self._stream.hold = PROMPT_HOLD
        cause = "its audio has ended"
        with self._response:
            try:
                for item in decode(self._stream, self._raw, self._keep):
                    # Partial packets at either end of a connection count towards the outage's gap.
                    if isinstance(item, Block) or (self.seconds and not self._stream.error):
                        self._adjust_buffering(item)
                        yield item
            except MusumError as error:
                cause = NOT_AUDIO if isinstance(error, NotAudioError) else str(error).rstrip(".")
        raise SourceError(str(self._stream.error or cause))

    @property
    def has_kept_pace(self) -> bool:
        """True once it has played in real time for so long that it must be a station."""
        return self._last_item - self._began > SURELY_LIVE and self._lead <= LONGEST_BACKLOG

    @property
    def is_too_fast(self) -> bool:
        """True if it has gained on the clock since its opening burst."""
        return self._lead > self._opening_lead + MAX_JITTER

    @property
    def _lead(self) -> float:
        return self.seconds - (self._last_item - self._began)

    def is_repeated_by(self, response: Response) -> bool:
        """Return whether a new connection starts as this one did, which shows it to be a file."""
        may_be_file = bool(self.seconds) and not self.has_kept_pace and not is_silence(self.head)
        return may_be_file and begins_with(response, self.head)

    def _adjust_buffering(self, item: Block | Gap) -> None:
        stream, socket = self._stream, self._response.socket
        self._last_item = now()
        self.seconds += item.seconds or 0
        if self._last_item - self._began < PROMPT_SECONDS:
            self._opening_lead = max(self._opening_lead, self._lead)
        if isinstance(item, Gap):
            self._last_break = self._last_item
        else:
            self._last_audio = stream.tell()
            socket.renew_deadline()
        if self._last_item - self._last_break < PROMPT_SECONDS or self._lead > LONGEST_BACKLOG:
            stream.hold, socket.read_delay = PROMPT_HOLD, 0
        else:  # wait no longer than it takes to fill half of the read buffer
            seconds_per_byte = self.seconds / stream.tell()
            stream.hold = socket.read_delay = min(GATHER, READ_SIZE / 2 * seconds_per_byte)

    def _pieces(self) -> Iterator[bytes]:
        body = self._response.body
        for data in body.pieces():
            if len(self.head) < FINGERPRINT:
                self.head += data[: FINGERPRINT - len(self.head)]
            yield data
            if body.tell() - self._last_audio > MAX_JUNK:
                raise SourceError(NOT_AUDIO)
        self.has_ended = not body.error
        raise SourceError(self._why_it_ended())

    def _why_it_ended(self) -> str:
        body = self._response.body
        if isinstance(body.error, TooSlowError) and body.tell() - self._last_audio > MIN_JUNK:
            return NOT_AUDIO
        return str(body.error or (CLOSED if self.seconds else f"{CLOSED} before any audio came"))

    def _keep(self, packets: Packets) -> KeptPackets:
        return self._replay(self._without_cut_packet(packets))

    def _without_cut_packet(self, packets: Packets) -> Packets:
        """Drop a connection's last packet. If it was cut, it would not match its own replay."""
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
        """An Ogg station starts a new chained stream for each song, with the song's tags."""
        if packet.stream is not None and packet.stream.container.format.name == "ogg":
            tags = {name.lower(): text for name, text in packet.stream.metadata.items()}
            names = filter(None, [tags.get("artist"), tags.get("title")])
            self._response.title = tidy_title(" - ".join(names))
