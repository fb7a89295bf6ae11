"""One connection to a stream that has no end, as Icecast and Shoutcast send it."""

from collections.abc import Iterator

from musum_stream.errors import MusumError, SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding import decode
from musum_stream.sources.decoding.packets import KeptPackets, NotAudioError, Packets
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.radio.replay import ReplayFilter
from musum_stream.sources.radio.response import CLOSED, STALL
from musum_stream.sources.radio.stream import StationStream
from musum_stream.sources.radio.tuner import Body
from musum_stream.sources.timeline import now

NOT_AUDIO = "what it sends is not audio that FFmpeg knows"


class EndlessStream:
    """Yields new audio until the connection fails, and then raises the cause."""

    def __init__(self, body: Body, replay: ReplayFilter, raw: RawFormat | None) -> None:
        self._body = body
        self._replay = replay
        self._raw = raw
        self._stream = StationStream.from_pieces(self._pieces())
        self._last_audio = now()

    def __iter__(self) -> Iterator[Block | Gap]:
        self._replay.expect_replay()
        has_audio = False
        cause = "its audio has ended"
        with self._body.response:
            try:
                for item in decode(self._stream, self._raw, self._keep):
                    has_audio |= isinstance(item, Block)
                    # The ragged ends of a connection are part of the break, not gaps of their own.
                    if isinstance(item, Block) or (has_audio and not self._stream.error):
                        yield item
                        self._last_audio = now()
            except MusumError as error:
                cause = NOT_AUDIO if isinstance(error, NotAudioError) else str(error)
        cause = str(self._stream.error or cause)
        if cause == CLOSED and not has_audio:
            cause += " before any audio came"
        raise SourceError(cause)

    def _pieces(self) -> Iterator[bytes]:
        yield self._body.head
        while data := self._body.response.receive(2**16):
            yield data
            # Bytes that never decode are a stall too. A new connection may bring a new codec.
            if now() - self._last_audio > 2 * STALL:
                raise SourceError(NOT_AUDIO)
        raise SourceError(CLOSED)

    def _keep(self, packets: Packets) -> KeptPackets:
        return self._replay(self._without_cut_packet(packets))

    def _without_cut_packet(self, packets: Packets) -> Packets:
        """Leave out a connection's last packet: half of one would not match its own replay."""
        previous = None
        for packet in packets:
            if isinstance(packet, Gap):
                yield packet
                continue
            if previous is not None and (packet.size or not self._stream.error):
                yield previous
            previous = packet if packet.size else None
            if not packet.size:
                yield packet
