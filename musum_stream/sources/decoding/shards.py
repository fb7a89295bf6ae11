"""Decoding one file side by side, in stretches that two decoders take in turns.

Each reads every packet and passes over the other's stretches, which costs a tenth of decoding
them. Before a handover both decode, until the newcomer is in the state that one pass would have
left it in. So the samples are those of one pass, wherever the file is damaged.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import av

from musum_stream.sources.base import Gap
from musum_stream.sources.decoding.packets import KeptPackets, PacketDecoder, Replayed

# These decoders forget. AAC and AC-3 make up noise from a seed that runs through the whole file.
FORGETFUL = {"mp3float", "flac"}
FORGETFUL_HEAD = re.compile(rb"fLaC|ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
STRETCH_SAMPLES = 2**20
# An MP3 frame overlaps the one before it, and its data may lie in the last 511 bytes of others'.
RUN_UP_PACKETS = 4
RUN_UP_BYTES = 4096

T = TypeVar("T")


@dataclass(frozen=True)
class Handover(Gap):
    """The other decoder goes on from here. Its `reason` is the place, on which both must agree."""


@dataclass
class Shard:
    """One decoder's side."""

    is_mine: bool

    def take(
        self, packets: KeptPackets, audio: av.AudioStream, decoder: PacketDecoder
    ) -> KeptPackets:
        """Leave out the other's stretches, if the codec allows."""
        packets, rate = iter(packets), audio.codec_context.sample_rate
        if audio.codec_context.name not in FORGETFUL:
            yield from packets
        while last := (yield from _run_up(packets, decoder)):
            yield Handover(None, f"byte {last.pos}")
            samples = (last.duration or 0) * (last.time_base or 0) * rate
            stretch = islice(packets, int(STRETCH_SAMPLES / max(samples, 1)))
            if self.is_mine:
                yield from stretch
            else:
                deque(stretch, maxlen=0)
                decoder.expect_skip()

    def keep(self, items: Iterable[T]) -> Iterator[T]:
        """Leave out what was decoded only as a run-up. Every Handover is kept."""
        for item in items:
            if isinstance(item, Handover):
                self.is_mine = not self.is_mine
            if self.is_mine or isinstance(item, Handover):
                yield item


def _run_up(
    packets: Iterator[av.Packet[Any] | Gap | Replayed], decoder: PacketDecoder
) -> Generator[av.Packet[Any] | Gap | Replayed, None, av.Packet[Any] | None]:
    """Yield packets until enough in a row were whole, and return the last. At the end, None."""
    count = size = 0
    for packet in packets:
        bad_bytes = decoder.bad_bytes
        yield packet
        if not isinstance(packet, av.Packet) or packet.pts is None or decoder.bad_bytes > bad_bytes:
            count = size = 0
            continue
        count, size = count + 1, size + packet.size
        if count >= RUN_UP_PACKETS and size >= RUN_UP_BYTES:
            return packet
    return None
