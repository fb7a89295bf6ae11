"""From a demuxer's packets to blocks of samples, accounting for every second."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, cast

import av
import numpy as np
from av.audio.frame import format_dtypes

from musum_stream.core.arrays import Pcm
from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap

Packets: TypeAlias = Iterable["av.Packet[Any] | Gap"]

DTYPES = {**format_dtypes, "s64": "i8"}
BLOCK_SAMPLES = 100_000  # as stereo floats, this fits in a pipe
JITTER = 0.06  # seconds by which honest timestamps stray from the count of samples
JUNK_EVIDENCE = 2**17  # bytes that fail to decode before we ask whether this is audio at all


@dataclass(frozen=True)
class Replayed:
    """A packet that was heard before. It only primes the decoder for the packets after it."""

    packet: av.Packet[Any]


KeptPackets: TypeAlias = Iterable["av.Packet[Any] | Gap | Replayed"]


class NotAudioError(SourceError):
    """FFmpeg does not know the format, or took other data for audio."""


def frame_samples(frame: av.AudioFrame) -> Pcm:
    """Return a frame as (n, channels)."""
    if frame.format.is_planar:
        samples = frame.to_ndarray().T
    else:  # a view, where to_ndarray would copy
        count = frame.samples * frame.layout.nb_channels
        samples = np.frombuffer(cast(bytes, frame.planes[0]), DTYPES[frame.format.name], count)
        samples = samples.reshape(frame.samples, -1)
    return samples / 2.0**63 if samples.dtype == np.int64 else samples


class PlanarBlock(Block):
    """Floats as lossy codecs give them, a channel to an array. They are joined only on demand."""

    def __init__(self, frame: av.AudioFrame) -> None:
        object.__setattr__(self, "sr", frame.sample_rate)
        planes = cast(list[bytes], frame.planes)
        self.channels = [np.frombuffer(plane, np.float32, frame.samples) for plane in planes]

    @cached_property
    def samples(self) -> Pcm:
        return np.stack(self.channels).T


class PacketDecoder:
    """Decodes one audio stream. A bad packet or a jump in the timestamps becomes a Gap."""

    def __init__(self, stream: av.AudioStream, may_wait: Callable[[], bool], timed: bool) -> None:
        """Nothing is held back while `may_wait()`. `timed` says that timestamps are real."""
        self.seconds = 0.0  # accounted for so far: decoded, or reported as lost
        self._codec = stream.codec_context
        self._tick = float(stream.time_base or 0)
        self._timed = timed
        self._may_wait = may_wait
        self._fifo = av.AudioFifo()
        self._lead: float | None = None  # the most by which timestamps have led `seconds`
        self._damaged: float | None = None  # seconds in the current run of bad packets
        self._good_bytes = self._bad_bytes = 0

    @property
    def end(self) -> float:
        """Where the audio so far ends, on the container's own clock."""
        return self.seconds + max(self._lead or 0, 0)

    def decode(self, packets: KeptPackets) -> Iterator[Block | Gap]:
        for packet in packets:
            if isinstance(packet, Gap):
                yield from self._lose(packet)
                continue
            if isinstance(packet, Replayed):
                with contextlib.suppress(av.FFmpegError):
                    self._codec.decode(packet.packet)
                continue
            try:
                frames = self._codec.decode(packet)
            except av.FFmpegError:
                self._note_damage(packet)
                continue
            self._good_bytes += packet.size
            for frame in frames:
                jump = self._jump(frame) if self._timed else 0
                if jump or self._damaged is not None:
                    yield from self._lose_packets(jump)
                self.seconds += frame.samples / frame.sample_rate
                frame.pts = None  # or the fifo would insist on exact timestamps
                try:
                    self._fifo.write(frame)
                except ValueError:  # the rate, layout or sample format has changed
                    yield from self._drain()
                    self._fifo = av.AudioFifo()
                    self._fifo.write(frame)
            if self._fifo.samples >= BLOCK_SAMPLES or self._may_wait():
                yield from self._drain()
        self._check_is_audio()
        yield from self._drain()
        if self._damaged is not None:
            yield from self._lose_packets(0)

    def _drain(self) -> Iterator[Block]:
        if (frame := self._fifo.read()) is not None:
            is_planar = frame.format.name == "fltp"
            yield (
                PlanarBlock(frame) if is_planar else Block(frame_samples(frame), frame.sample_rate)
            )

    def _jump(self, frame: av.AudioFrame) -> float:
        """Return the seconds that the timestamps say are missing before this frame."""
        if frame.pts is None:
            return 0
        lead = frame.pts * self._tick - self.seconds
        if self._lead is None or lead < self._lead - 1:  # far backwards is a new link
            self._lead = lead
        elif lead > self._lead + JITTER:
            return lead - self._lead
        elif lead > self._lead:
            self._lead = lead
        return 0

    def _note_damage(self, packet: av.Packet[Any]) -> None:
        if packet.size:
            self._damaged = (self._damaged or 0) + (packet.duration or 0) * self._tick
            self._bad_bytes += packet.size
            if self._bad_bytes > JUNK_EVIDENCE:
                self._check_is_audio()

    def _check_is_audio(self) -> None:
        # FFmpeg will take almost any bytes for MP3, and then decode the odd packet by chance.
        if self._bad_bytes > self._good_bytes and self.seconds < 1:
            raise NotAudioError

    def _lose_packets(self, jump: float) -> Iterator[Block | Gap]:
        damaged, self._damaged = self._damaged, None
        cause = "a dropout" if damaged is None else "damaged data"
        yield from self._lose(Gap(jump or damaged or None, f"{cause} at {self.seconds:.1f} s"))

    def _lose(self, gap: Gap) -> Iterator[Block | Gap]:
        yield from self._drain()
        self.seconds += gap.seconds or 0
        yield gap
