"""Telling apart the audio that a server sends again.

Icecast and Shoutcast open each connection with some seconds from the past. After a short break
those are packets already heard, byte for byte. They are matched as a sequence, because single
packets repeat anyway in silence.
"""

from __future__ import annotations

import zlib
from typing import Any

import av

from musum_stream.sources.base import Gap
from musum_stream.sources.decoding.packets import KeptPackets, Packets, Replayed
from musum_stream.sources.timeline import now

DIGEST = 4  # bytes
REMEMBERED = 8192  # packets: over two minutes
RAGGED_START = 2  # packets; a stream that is joined in mid-frame may open with false ones
BURST = 3.0  # seconds within which a replay arrives. What repeats more slowly is on the air again.
STRAGGLERS = 8  # packets; the last few of a replay wait in the demuxer for as long as a stall lasts


class ReplayFilter:
    """A packet filter that lasts from one connection to the next."""

    def __init__(self) -> None:
        self._heard = bytearray()  # the digests of the latest packets
        self._matched: bytearray | None = None  # those of this connection, while it may be a replay
        self._count = self._late = 0
        self._deadline = 0.0

    def expect_replay(self) -> None:
        self._matched = bytearray() if self._heard else None
        self._count = self._late = 0

    def __call__(self, packets: Packets) -> KeptPackets:
        doubtful: list[av.Packet[Any]] = []
        for packet in packets:
            if isinstance(packet, Gap):
                yield packet
            elif self._matched is None and packet.size:  # as nearly all are, so it must be quick
                self._heard += _digest(packet)
                if len(self._heard) > 2 * REMEMBERED * DIGEST:
                    del self._heard[: -REMEMBERED * DIGEST]
                yield packet
            elif not packet.size:  # the end of the connection or of an Ogg link
                yield from map(Replayed, doubtful) if self._matched else self._hear(doubtful)
                doubtful = []
                yield packet
            else:
                doubtful.append(packet)
                if not self._may_be_replayed(packet):
                    yield from self._hear(doubtful)
                    doubtful = []
                elif self._matched and self._heard.endswith(self._matched):
                    yield from map(Replayed, doubtful)
                    doubtful = []

    def _may_be_replayed(self, packet: av.Packet[Any]) -> bool:
        assert self._matched is not None
        if not self._count:
            self._deadline = now() + BURST
        self._count += 1
        self._late += now() > self._deadline
        if self._count > RAGGED_START:
            self._matched += _digest(packet)
        if self._matched not in self._heard or self._late > STRAGGLERS:
            self._matched = None
        return self._matched is not None

    def _hear(self, packets: list[av.Packet[Any]]) -> Packets:
        for packet in packets:
            self._heard += _digest(packet)
        return packets


def _digest(packet: av.Packet[Any]) -> bytes:
    return zlib.crc32(memoryview(packet)).to_bytes(DIGEST)
