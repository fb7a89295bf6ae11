"""Sharing one file between two decoders, which decode alternate chunks of it.

Both read every packet, and each skips the other's chunks, which costs a tenth of decoding them.
Before a handover both decode, until the new decoder is in the state that a single pass would have
left it in. So the samples are exactly those of a single pass, even in a damaged file.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import av

from musum_stream.sources.decoding.packets import (
    Drain,
    KeptPacket,
    KeptPackets,
    PacketDecoder,
)

# These decoders depend only on the last few packets. AAC and AC-3 generate noise from a seed that
# runs through the whole file, so they cannot be shared.
SHAREABLE_CODECS = {"mp3float", "flac"}
SHAREABLE_HEAD = re.compile(rb"fLaC|ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
CHUNK_SAMPLES = 2**20
# An MP3 frame overlaps the one before it, and its data may lie in the 511 bytes before it.
RUN_UP_PACKETS = 4
RUN_UP_BYTES = 4096


@dataclass
class Shard:
    """One decoder's share. Samples that it decodes while `is_active` is false are only a run-up."""

    is_active: bool
    on_handover: Callable[[int | None], None]  # given the byte position, which both must agree on

    def select(
        self, packets: KeptPackets, audio: av.AudioStream, decoder: PacketDecoder
    ) -> KeptPackets:
        """Leave out the other decoder's chunks, if the codec allows that."""
        packets, rate = iter(packets), audio.codec_context.sample_rate
        if audio.codec_context.name not in SHAREABLE_CODECS:
            yield from packets
        while last := (yield from _run_up(packets, decoder)):
            yield Drain()
            self.is_active = not self.is_active
            self.on_handover(last.pos)
            samples = (last.duration or 0) * (last.time_base or 0) * rate
            chunk = islice(packets, int(CHUNK_SAMPLES / max(samples, 1)))
            if self.is_active:
                yield from chunk
            else:
                deque(chunk, maxlen=0)
                decoder.expect_skip()


def _run_up(
    packets: Iterator[KeptPacket], decoder: PacketDecoder
) -> Generator[KeptPacket, None, av.Packet[Any] | None]:
    """Yield packets until enough in a row are undamaged. Return the last, or None at the end."""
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
