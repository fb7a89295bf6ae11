"""Recognizing the audio that a server sends again after a reconnection.

Icecast and Shoutcast begin each connection with the last few seconds of the stream. After a short
break we have those packets already, byte for byte. They are matched as a sequence, because in
silence single packets repeat anyway.
"""

from __future__ import annotations

import zlib
from typing import Any

import av

from musum_stream.sources.base import Gap
from musum_stream.sources.decoding.packets import KeptPackets, Packets, Replayed
from musum_stream.sources.timeline import now

DIGEST = 4  # bytes
HISTORY = 8192  # packets: over two minutes
IGNORED_AT_START = 2  # packets; a stream that is joined in mid-frame may begin with garbage
BURST = 3.0  # seconds within which a replay arrives. A slower repeat is really being broadcast.
MAX_LATE = 8  # packets; if the stream stalls, the demuxer holds back a replay's last few


class ReplayFilter:
    """Marks repeated packets as Replayed. One filter serves all the connections to a station."""

    def __init__(self) -> None:
        self._history = bytearray()  # the digests of the latest packets
        self._matched: bytearray | None = None  # those of this connection, while it may be a replay
        self._count = self._late = 0
        self._deadline = 0.0

    def expect_replay(self) -> None:
        self._matched = bytearray() if self._history else None
        self._count = self._late = 0

    def __call__(self, packets: Packets) -> KeptPackets:
        undecided: list[av.Packet[Any]] = []
        for packet in packets:
            if isinstance(packet, Gap):
                yield packet
            elif self._matched is None and packet.size:  # the usual case, which must be fast
                self._history += _digest(packet)
                if len(self._history) > 2 * HISTORY * DIGEST:
                    del self._history[: -HISTORY * DIGEST]
                yield packet
            elif not packet.size:  # the end of the connection or of an Ogg link
                yield from map(Replayed, undecided) if self._matched else self._remember(undecided)
                undecided = []
                yield packet
            else:
                undecided.append(packet)
                if not self._may_be_replayed(packet):
                    yield from self._remember(undecided)
                    undecided = []
                elif self._matched and self._history.endswith(self._matched):
                    yield from map(Replayed, undecided)
                    undecided = []

    def _may_be_replayed(self, packet: av.Packet[Any]) -> bool:
        assert self._matched is not None
        if not self._count:
            self._deadline = now() + BURST
        self._count += 1
        self._late += now() > self._deadline
        if self._count > IGNORED_AT_START:
            self._matched += _digest(packet)
        if self._matched not in self._history or self._late > MAX_LATE:
            self._matched = None
        return self._matched is not None

    def _remember(self, packets: list[av.Packet[Any]]) -> Packets:
        for packet in packets:
            self._history += _digest(packet)
        return packets


def _digest(packet: av.Packet[Any]) -> bytes:
    return zlib.crc32(memoryview(packet)).to_bytes(DIGEST)
