"""Getting to a time in a track without decoding what lies before it."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, cast

import av
from av.container import InputContainer

from musum_stream.sources.base import Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.film import Film
from musum_stream.sources.decoding.packets import (
    RESTART,
    KeptPackets,
    PacketDecoder,
    Packets,
    Replayed,
)
from musum_stream.sources.decoding.stretches import LONGEST_RUN_UP, SAMPLE, SkimError, Stretches

RUN_UP = 1.0  # seconds that are decoded before the start, to prime the decoder
LAST_PACKETS = 8  # decoded even if the track ends before the start, so that its length is known
# Each stretch of a skim has a shorter run-up. An MP3 frame can need the 511 bytes before it.
# A FLAC frame needs nothing.
SKIM_RUN_UP, SKIM_RUN_UP_BYTES = 0.08, 1024
# FFmpeg seeks in these by bisection, which is faster once it has seen a packet near the end.
BISECTED = {"flac", "ogg"}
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
    yield from _first_packets(packets := iter(read()), decoder)
    # The first audio of a video may already lie past the goal.
    if decoder.origin is not None and audio.time_base and decoder.seconds < seconds:
        goal = int((decoder.origin + seconds) / audio.time_base)
        second = int(1 / audio.time_base)
        # Where timestamps may restart, they do not say how far into the file they are.
        if may_seek and not audio.container.format.flags & RESTARTING:
            last, packets = _seek(
                audio, read, goal, [goal - second, int(decoder.origin / audio.time_base)]
            )
        else:
            last = _pass_over(packets, goal, second)
        if len(last) > 1:  # how many samples a packet gives may depend on the one before it
            yield Replayed(last.popleft())
        decoder.expect_skip()
        packets = chain(last, packets)
    yield from packets


def through_stretches(
    stretches: Stretches,
    audio: av.AudioStream,
    read: Callable[[], Packets],
    decoder: PacketDecoder,
    stream: ByteStream,
) -> KeptPackets:
    """Yield the packets of each stretch, and enough before it to prime the decoder."""
    yield from _first_packets(iter(read()), decoder)
    if decoder.origin is None or not audio.time_base or not stream.size:
        raise SkimError("its format cannot seek")
    tick, origin = float(audio.time_base), decoder.origin
    run_up = max(SKIM_RUN_UP, 8 * SKIM_RUN_UP_BYTES / (audio.codec_context.bit_rate or math.inf))
    run_up = SAMPLE if audio.codec_context.name == "flac" else min(run_up, LONGEST_RUN_UP)
    if audio.container.format.name in BISECTED:
        _seek(audio, read, end_time := int((origin + stretches.stated - 1) / tick), [end_time])
    last_byte, last_time = 0, 0.0
    for start, end in stretches.ranges():
        goal = int((origin + start - run_up) / tick)
        lead, packets = _seek(
            audio, read, goal, [goal - int(early / tick) for early in (0.03, 1, 4)]
        )
        if not any(packet.size for packet in lead):
            raise SkimError(f"it is shorter than its stated {stretches.stated:.1f} s")
        # In files that were joined, timestamps repeat, and a seek can land in the wrong one.
        byte = max(packet.pos or 0 for packet in lead) or last_byte
        if not 0 <= (byte - last_byte) / stream.size < (start - last_time) / stretches.stated + 0.2:
            raise SkimError("seeking in it is not exact")
        last_byte, last_time = byte, start
        decoder.expect_skip(origin)
        for packet in chain(list(lead)[-2:], packets):
            yield packet
            if end is not None and decoder.seconds > end + SAMPLE:
                break


def track_range(
    audio: av.AudioStream, read: Callable[[], Packets], film: Film
) -> tuple[float, float]:
    """Find when a video's audio starts and ends. Not every container states that."""
    tick = float(audio.time_base or 0)
    first = next((packet for packet in read() if not isinstance(packet, Gap)), None)
    if first is None or first.pts is None or not tick:
        raise SkimError("its format cannot seek")
    end = film.zero + film.length
    aims = [max(int((end - 4**step) / tick), first.pts) for step in range(10)]
    last, _ = _seek(audio, read, sys.maxsize, aims)
    ends = [packet.pts + (packet.duration or 0) for packet in last if packet.pts is not None]
    return first.pts * tick - film.zero, max(ends, default=first.pts) * tick - film.zero


def _seek(
    audio: av.AudioStream, read: Callable[[], Packets], goal: int, aims: list[int]
) -> tuple[deque[av.Packet[Any]], Iterator[av.Packet[Any] | Gap]]:
    """Return the last few packets up to a timestamp, and those that follow.

    A seek may overshoot, or find no packet in a file that is cut off. The next aim is then tried.
    """
    for aim in aims:
        with suppress(av.FFmpegError):
            cast(InputContainer, audio.container).seek(aim, stream=audio)
        last = _pass_over(packets := iter(read()), goal, int(1 / (audio.time_base or 1)))
        if len(last) > 1:
            break
    return last, packets


def _first_packets(packets: Iterator[av.Packet[Any] | Gap], decoder: PacketDecoder) -> Packets:
    """Yield packets until one has been decoded, which relates the timestamps to the samples."""
    for packet in packets:
        yield packet
        if decoder.seconds:
            break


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
