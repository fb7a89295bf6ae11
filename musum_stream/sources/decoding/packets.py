"""From a demuxer's packets to blocks of samples, accounting for every second."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, cast

import av
import numpy as np
from av.audio.frame import format_dtypes

from musum_stream.core.arrays import Pcm
from musum_stream.core.settings import DEFAULT_SR, check_rate
from musum_stream.errors import SourceError
from musum_stream.logs import get_logger
from musum_stream.sources.base import Block, Gap

log = get_logger(__name__)

Packets: TypeAlias = Iterable["av.Packet[Any] | Gap"]

DTYPES = {**format_dtypes, "s64": "i8"}
BLOCK_SAMPLES = 500_000  # of all channels together. Each block costs three threads a wake-up.
JITTER = 0.06  # seconds by which correct timestamps stray from the count of samples
RESTART = 1.0  # seconds backwards from which timestamps have begun again
# One damaged timestamp looks like a dropout, until the next ones fall back. So a jump of over
# LONG_JUMP seconds counts only if it lasts for LONG_JUMP_PROOF, and one of over LONGEST_DROPOUT
# never does.
LONG_JUMP = 10.0
LONG_JUMP_PROOF = 4.0
LONGEST_DROPOUT = 6 * 3600.0
LOWEST_OPUS_SR = 8000
JUNK_EVIDENCE = 2**17  # bytes that fail to decode before we ask whether this is audio at all


@dataclass(frozen=True)
class Replayed:
    """A packet that was decoded before. It only primes the decoder for the packets after it."""

    packet: av.Packet[Any]


class Drain:
    """Asks the decoder to yield all the samples that it holds before it takes another packet."""


KeptPacket: TypeAlias = "av.Packet[Any] | Gap | Replayed | Drain"
KeptPackets: TypeAlias = Iterable[KeptPacket]


class Feed(Protocol):
    """Where the packets come from, as a ByteStream describes it."""

    hold: float

    def may_wait(self) -> bool: ...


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


def encoded_sr(audio: av.AudioStream) -> int:
    """Return the rate that Opus was made from, if it is a low one, and otherwise 0.

    Opus always decodes at 48 kHz, and only its header shows that it holds 16 kHz speech.
    """
    header = audio.codec_context.extradata or b""
    sr = int.from_bytes(header[12:16], "little") if header.startswith(b"OpusHead") else 0
    return sr if LOWEST_OPUS_SR <= sr < DEFAULT_SR else 0


class PacketDecoder:
    """Decodes one audio stream. A bad packet or a jump in the timestamps becomes a Gap."""

    def __init__(
        self, stream: av.AudioStream, feed: Feed, timed: bool, zero: float | None = None
    ) -> None:
        """`timed` says that the timestamps are real. `zero` is the one at which a video starts."""
        self.seconds = 0.0  # accounted for so far: decoded, or reported as lost
        self.origin: float | None = None  # the timestamp at which `seconds` was 0
        self._codec, self._encoded_sr = stream.codec_context, encoded_sr(stream)
        self._tick = float(stream.time_base or 0)
        self._timed, self._zero = timed, zero
        self._feed = feed
        self._fifo = av.AudioFifo()
        self._is_routine = False  # the next frame needs no checks, unless its timestamp strays
        self._has_skipped = False
        self._is_lost = False  # the timestamps began again among packets that were skipped
        self._long_jump: Gap | None = None  # held until the audio after it confirms it
        self._damaged: float | None = None  # seconds in the current run of bad packets
        self._good_bytes = self.bad_bytes = 0

    @property
    def end(self) -> float:
        """Where the audio so far ends on the container's clock, or 0 if a skip has lost track."""
        return 0 if self._has_skipped or self._is_lost else self.seconds + max(self.origin or 0, 0)

    def expect_skip(self, origin: float | None = None) -> None:
        """Trust the next frame's timestamp, because the packets before it were passed over.

        Jitter moves `origin` a little. Pass the first one, or the error adds up over many skips.
        """
        self.origin = self.origin if origin is None else origin
        self._has_skipped, self._is_routine = True, False

    def decode(self, packets: KeptPackets) -> Iterator[Block | Gap]:
        decode, feed = self._codec.decode, self._feed
        due = 0.0  # the fifo is not drained until it holds this many samples
        for packet in packets:
            if not isinstance(packet, av.Packet):
                yield from self._take_other(packet)
                continue
            try:
                frames = decode(packet)
            except av.FFmpegError:
                self._note_damage(packet)
                continue
            self._good_bytes += packet.size
            for frame in frames:
                if not self._is_routine or (self._timed and self._strays(frame)):
                    yield from self._place(frame)
                frame.pts = None  # or the fifo would insist on exact timestamps
                try:
                    self._fifo.write(frame)
                except ValueError:  # the rate, layout or sample format has changed
                    yield from self._drain()
                    self._fifo = av.AudioFifo()
                    self._fifo.write(frame)
                self.seconds += frame.samples / frame.sample_rate
            if (held := self._fifo.samples) >= due and not self._long_jump:
                full = BLOCK_SAMPLES / max(self._codec.layout.nb_channels, 2)
                due = min(feed.hold * self._codec.sample_rate, full)
                if held >= full or (held >= due and feed.may_wait()):
                    yield from self._drain()
                    due = 0
        self._check_is_audio()
        yield from self._drain()
        if self._damaged is not None:
            yield from self._lose(self._loss(0))

    def _take_other(self, item: Gap | Replayed | Drain) -> Iterator[Block | Gap]:
        if isinstance(item, Gap):
            yield from self._lose(item)
        elif isinstance(item, Drain):
            yield from self._drain()
        else:
            with contextlib.suppress(av.FFmpegError):
                self._codec.decode(item.packet)

    def _drain(self) -> Iterator[Block | Gap]:
        if gap := self._long_jump:
            self._long_jump = None
            yield Gap(None, gap.reason)  # too little has followed to confirm its length
        if (frame := self._fifo.read()) is not None:
            yield Block(frame_samples(frame), frame.sample_rate, encoded_sr=self._encoded_sr)

    def _strays(self, frame: av.AudioFrame) -> bool:
        if (pts := frame.pts) is None or self.origin is None:
            return pts is not None
        jump = pts * self._tick - self.seconds - self.origin
        if 0 < jump <= JITTER:
            self.origin += jump
        return not -RESTART < jump <= JITTER

    def _place(self, frame: av.AudioFrame) -> Iterator[Block | Gap]:
        """Account for the time between the last frame and this one."""
        check_rate(frame.sample_rate)
        jump = 0.0
        if frame.pts is not None:
            lead = frame.pts * self._tick - self.seconds
            if self.origin is None:
                self.origin = lead - (self._damaged or 0)
                if self._zero is not None and JITTER < self.origin - self._zero < LONGEST_DROPOUT:
                    delay, self.origin = self.origin - self._zero, self._zero
                    log.info("The audio starts %.3f s into the video.", delay)
                    yield from self._lose(Gap.outside_track(delay))
            elif self._has_skipped or (self._timed and self._strays(frame)):
                jump = lead - self.origin
        if self._has_skipped:
            self._has_skipped, self._damaged = frame.pts is None, None
            self._is_lost |= jump < -RESTART
            yield from self._lose(Gap(jump, "seeking", "skipped"))
        elif jump < 0 or jump > LONGEST_DROPOUT:  # a new link, a wrap, or a wild timestamp
            self.origin, self._long_jump = lead, None
        elif jump > LONG_JUMP:
            yield from self._drain()
            self.origin, self._long_jump = lead, self._loss(jump)
        elif jump or self._damaged is not None:
            yield from self._lose(self._loss(jump))
        if self._long_jump and self._fifo.samples > LONG_JUMP_PROOF * frame.sample_rate:
            gap, self._long_jump = self._long_jump, None
            self.seconds += gap.seconds or 0
            self.origin = (self.origin or 0) - (gap.seconds or 0)
            yield gap
        is_pending = self._long_jump or self._has_skipped or self._damaged is not None
        self._is_routine = self.origin is not None and not is_pending

    def _note_damage(self, packet: av.Packet[Any]) -> None:
        if packet.size:
            self._damaged = (self._damaged or 0) + (packet.duration or 0) * self._tick
            self._is_routine = False
            self.bad_bytes += packet.size
            if self.bad_bytes > JUNK_EVIDENCE:
                self._check_is_audio()

    def _check_is_audio(self) -> None:
        # FFmpeg will take almost any bytes for MP3, and then decode the odd packet by chance.
        if self.bad_bytes > self._good_bytes and self.seconds < 1:
            raise NotAudioError

    def _loss(self, jump: float) -> Gap:
        damaged, self._damaged = self._damaged, None
        cause = "a dropout" if damaged is None else "damaged data"
        seconds = jump or damaged or 0
        return Gap(
            seconds if 0 < seconds <= LONGEST_DROPOUT else None, f"{cause} at {self.seconds:.1f} s"
        )

    def _lose(self, gap: Gap) -> Iterator[Block | Gap]:
        yield from self._drain()
        self.seconds += gap.seconds or 0
        yield gap
