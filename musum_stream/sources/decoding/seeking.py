"""Getting to a time in a track without decoding what lies before it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, cast

import av
from av.container import InputContainer

from musum_stream.sources.base import Gap
from musum_stream.sources.decoding.packets import (
    RESTART,
    KeptPackets,
    PacketDecoder,
    Packets,
    Replayed,
)

RUN_UP = 1.0  # seconds that are decoded before the start, for the decoder to settle
LAST_PACKETS = 8  # are decoded even if the track ends first, so that its length is known
RESTARTING = cast(Any, av.format.Flags.ts_discont).value


def from_time(
    seconds: float,
    audio: av.AudioStream,
    read: Callable[[], Packets],
    decoder: PacketDecoder,
    may_seek: bool,
) -> KeptPackets:
    """Yield a track's first packets, which set the decoder's clock, and those from `seconds` on.

    `read` gives the packets from wherever the container stands.
    """
    packets = iter(read())
    for packet in packets:
        yield packet
        if decoder.seconds:
            break
    if decoder.origin is not None and audio.time_base:
        goal = int((decoder.origin + seconds) / audio.time_base)
        second = int(1 / audio.time_base)
        container = cast(InputContainer, audio.container)
        # Where timestamps may restart, they do not say how far into the file they are.
        if may_seek and not container.format.flags & RESTARTING:
            # A seek may overshoot, or find no packet in a file that is cut off.
            for aim in goal - second, int(decoder.origin / audio.time_base):
                with suppress(av.FFmpegError):
                    container.seek(aim, stream=audio)
                last = _pass_over(packets := iter(read()), goal, second)
                if len(last) > 1:
                    break
        else:
            last = _pass_over(packets, goal, second)
        if len(last) > 1:  # how many samples a packet gives may depend on the one before it
            yield Replayed(last.popleft())
        decoder.expect_skip()
        packets = chain(last, packets)
    yield from packets


def _pass_over(
    packets: Iterator[av.Packet[Any] | Gap], goal: int, second: int
) -> deque[av.Packet[Any]]:
    """Read up to a timestamp, or for as long as timestamps are regular. Return the last few."""
    last: deque[av.Packet[Any]] = deque(maxlen=LAST_PACKETS)
    earliest = -math.inf
    for packet in packets:
        if not isinstance(packet, Gap):
            last.append(packet)
            if packet.pts is None or not earliest <= packet.pts < goal:
                break
            earliest = packet.pts - RESTART * second
    return last
