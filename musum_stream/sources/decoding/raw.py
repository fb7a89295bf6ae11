"""PCM with no container: any of FFmpeg's raw formats."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import av

from musum_stream.core.settings import MAX_CHANNELS, check_range, check_rate
from musum_stream.errors import UsageError
from musum_stream.logs import get_logger
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.decode_range import DecodeRange
from musum_stream.sources.decoding.packets import frame_samples

log = get_logger(__name__)

SAMPLE_BYTES = {"u8": 1, "s8": 1, "mulaw": 1, "alaw": 1} | {
    f"{kind}{bits}{order}": bits // 8
    for kind, widths in [("s", (16, 24, 32)), ("u", (16, 24, 32)), ("f", (32, 64))]
    for bits in widths
    for order in ("le", "be")
}
PULSEAUDIO_NAMES = {"float32le": "f32le", "float32be": "f32be", "ulaw": "mulaw"}


@dataclass(frozen=True)
class RawFormat:
    """What headerless PCM is. `format` is FFmpeg's name, so s24le is three bytes a sample."""

    rate: int
    channels: int
    format: str = "s16le"

    def __post_init__(self) -> None:
        check_rate(self.rate)
        check_range("the number of channels", self.channels, 1, MAX_CHANNELS)
        object.__setattr__(self, "format", PULSEAUDIO_NAMES.get(self.format, self.format))
        if self.format not in SAMPLE_BYTES:
            raise UsageError(
                f"there is no raw format {self.format!r}. Choose from {', '.join(SAMPLE_BYTES)}."
            )

    @classmethod
    def pop_from(cls, options: dict[str, Any]) -> "RawFormat | None":
        """Remove `rate`, `channels` and `format` from some options, and return what they say."""
        rate, channels, format = (options.pop(key, None) for key in ("rate", "channels", "format"))
        if rate is None and channels is None and format is None:
            return None
        if rate is None or channels is None:
            raise UsageError(
                "raw PCM needs both rate and channels, for example --rate 44100 --channels 2."
            )
        return cls(rate, channels, format or cls.format)

    @property
    def stride(self) -> int:
        """Bytes in one sample of every channel."""
        return SAMPLE_BYTES[self.format] * self.channels


def seek_raw(
    stream: ByteStream, raw: RawFormat, wanted: DecodeRange, size: float = math.inf
) -> Iterator[Block | Gap]:
    """Move to where unbroken decoding begins, within the next `size` bytes.

    When skimming, that is the end of the file, and the stretches on the way are yielded.
    """
    wanted.check_track(1)
    origin, bytes_a_second = stream.tell(), raw.stride * raw.rate

    def bytes_until(time: float) -> int:
        return int(min(time * raw.rate, size / raw.stride)) * raw.stride - (stream.tell() - origin)

    wanted.start = max(wanted.start - stream.skip(bytes_until(wanted.start)) / bytes_a_second, 0)
    for start, end in wanted.stretches.ranges() if wanted.stretches else ():
        yield Gap(stream.skip(bytes_until(start)) / bytes_a_second, "seeking", "skipped")
        if end is not None:
            yield from decode_raw(stream.pieces(bytes_until(end) + 3 * raw.stride), raw)


def decode_raw(pieces: Iterable[bytes], raw: RawFormat) -> Iterator[Block]:
    """Decode each piece as it comes. FFmpeg's demuxers would hold bytes back to fill a packet."""
    log.info(f"The audio is read as raw {raw.format}: {raw.rate} Hz, {raw.channels} channels.")
    decoder = cast(av.AudioCodecContext, av.CodecContext.create(f"pcm_{raw.format}", "r"))
    decoder.sample_rate = raw.rate
    decoder.layout = "mono"  # interleaved channels are only a shape
    unfinished = b""  # a read can end in the middle of a sample
    for piece in pieces:
        data = unfinished + piece
        whole = len(data) - len(data) % raw.stride
        unfinished = data[whole:]
        if whole:
            for frame in decoder.decode(av.Packet(data[:whole])):
                yield Block(frame_samples(frame).reshape(-1, raw.channels), raw.rate)
