"""The encodings of a summary: samples and a comment to a file's bytes, and back.

The same samples and comment always give the same bytes.
"""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple, TypeAlias

import numpy as np
import xxhash
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio
from musum_stream.core.settings import MAX_CHANNELS
from musum_stream.core.stream_resampler import StreamResampler
from musum_stream.errors import OutputError, UsageError
from musum_stream.formats.files import StrPath

BLOCK = 2**16  # samples given to a codec at a time, to keep its copies small
LONGEST_TRAILER = 4096  # bytes that a tag editor may append; any more are taken to be audio
WAV_PCM, WAV_FLOAT, WAV_EXTENSIBLE = 1, 3, 0xFFFE  # the formats' codes
WAV_GUID_END = bytes.fromhex("00001000800000aa00389b71")  # follows the code in an extensible header
EXTRA_ID = b"msum"  # names a WAV chunk, a FLAC block or an Opus tag of our own
FLAC_APPLICATION = 2  # the type of a block that a program may define
FLAC_COMMENTS = 4  # the type of the block that holds the tags
FLAC_INFO_END = 42  # bytes; a FLAC file's first block always ends here
OPUS_SR = 48_000  # every decoder gives this rate, whatever the input's was
OPUS_BIT_RATE = 64_000  # for each channel

Shape: TypeAlias = tuple[int, ...]  # (n,) or (n, channels)


class Decoded(NamedTuple):
    y: Audio  # at the summary's rate
    checksum: str  # of what the file stores; any edit or conversion changes it


class Encoding:
    """A way to store audio, of shape (n,) or (n, channels), with a comment."""

    name: str
    suffix: str
    clips: bool  # the file or its readers clip at full scale, so a gain may be needed
    most_channels = MAX_CHANNELS
    has_channel_mask = True  # it can say which speaker each channel is for

    def check_rate(self, sr: int) -> None:
        """Refuse a sample rate that cannot be stored."""

    def check_channels(self, channels: int) -> None:
        if channels > self.most_channels:
            raise OutputError(
                f"a summary in {self.name} can have at most {self.most_channels} channels, not "
                f"{channels}. Write a .wav."
            )

    def encode(
        self, y: Audio, sr: int, gain: float, comment: str, extra: str = "", mask: int = 0
    ) -> bytes:
        """`extra` is ASCII text that is too long for a comment. It is stored before the audio.

        `mask` is the channel mask, or 0 to state no speakers.
        """
        raise NotImplementedError

    def decode(self, file: BinaryIO, sr: int, shape: Shape) -> Decoded:
        """Read what `encode` wrote, or raise ValueError."""
        raise NotImplementedError

    def round_trip(self, y: Audio, sr: int, gain: float) -> Decoded:
        data = self.encode(y, sr, gain, "-")
        return self.decode(io.BytesIO(data), sr, y.shape)


@dataclass
class _Lossless(Encoding):
    """Samples as whole numbers of some bits, or as floats if there are 32."""

    name: str
    bits: int
    container: ClassVar[str]

    def __post_init__(self) -> None:
        self.clips = self.bits < 32
        self._subtype = f"PCM_{self.bits}" if self.clips else "FLOAT"

    def decode(self, file: BinaryIO, sr: int, shape: Shape) -> Decoded:
        import soundfile

        with _as_value_error(soundfile.SoundFileError), soundfile.SoundFile(file) as sound:
            container = "WAV" if sound.format == "WAVEX" else sound.format
            found = container, sound.subtype, sound.samplerate, sound.channels, sound.frames
            if found != (self.container, self._subtype, sr, _channels(shape), shape[0]):
                raise ValueError("its format or length is not what its tags say")
            y = sound.read(dtype="float32").reshape(shape)
            if len(file.read(LONGEST_TRAILER)) == LONGEST_TRAILER:
                raise ValueError("more follows the length that its header states")
            return _lossless(y)

    def round_trip(self, y: Audio, sr: int, gain: float) -> Decoded:
        if not self.clips:
            return _lossless(y)
        stored = np.empty_like(y, np.float32)
        for block, into in zip(_blocks(y), _blocks(stored), strict=True):
            into[:] = self._steps(block, gain) / 2 ** (self.bits - 1)
        return _lossless(stored)

    def _steps(self, y: Audio, gain: float) -> NDArray[np.int32]:
        """Round to whole numbers. Dither would fill the bands that the source leaves empty."""
        full_scale = 2 ** (self.bits - 1)
        steps = np.multiply(y, gain * full_scale, dtype=np.float32)
        return np.rint(steps.clip(-full_scale, full_scale - 1)).astype(np.int32)


class _Wav(_Lossless):
    suffix, container = ".wav", "WAV"

    def encode(
        self, y: Audio, sr: int, gain: float, comment: str, extra: str = "", mask: int = 0
    ) -> bytes:
        # libsndfile would stamp the time of writing into the header.
        def chunk(name: bytes, body: bytes) -> bytes:
            return struct.pack("<4sI", name, len(body)) + body + bytes(len(body) % 2)

        channels = _channels(y.shape)
        size = self.bits // 8 * channels  # bytes for one sample of every channel
        code = WAV_PCM if self.clips else WAV_FLOAT
        stated_code = WAV_EXTENSIBLE if mask else code
        form = struct.pack("<HHIIHH", stated_code, channels, sr, size * sr, size, self.bits)
        extension = struct.pack("<HII", self.bits, mask, code) + WAV_GUID_END if mask else b""
        if extension or not self.clips:
            form += struct.pack("<H", len(extension)) + extension
        if self.clips:
            samples = [self._steps(block, gain).astype("<i2", "C").data for block in _blocks(y)]
            header = chunk(b"fmt ", form)
        else:
            samples = [np.ascontiguousarray(y, "<f4").data]
            header = chunk(b"fmt ", form) + chunk(b"fact", struct.pack("<I", len(y)))
        header += chunk(b"LIST", b"INFO" + chunk(b"ICMT", comment.encode() + b"\0"))
        header += chunk(EXTRA_ID, extra.encode()) if extra else b""
        header += struct.pack("<4sI", b"data", size * len(y))
        riff = struct.pack("<4sI4s", b"RIFF", 4 + len(header) + size * len(y), b"WAVE")
        return b"".join([riff, header, *samples])


class _Flac(_Lossless):
    suffix, container, most_channels = ".flac", "FLAC", 8

    def check_rate(self, sr: int) -> None:
        if sr >= 2**16 and sr % 10:  # a frame's header stores it in 16 bits, in Hz or tens of Hz
            raise OutputError(f"FLAC cannot hold audio at {sr} Hz. Write a .wav.")

    def encode(
        self, y: Audio, sr: int, gain: float, comment: str, extra: str = "", mask: int = 0
    ) -> bytes:
        import soundfile

        buffer = io.BytesIO()
        with soundfile.SoundFile(
            buffer, "w", sr, _channels(y.shape), self._subtype, format="FLAC"
        ) as flac:
            flac.comment = comment
            for block in _blocks(y):
                flac.write(self._steps(block, gain) << (32 - self.bits))
        data = buffer.getvalue()
        if mask:
            data = _with_flac_tag(data, f"WAVEFORMATEXTENSIBLE_CHANNEL_MASK=0x{mask:04X}".encode())
        if not extra:
            return data
        body = EXTRA_ID + extra.encode()
        header = bytes([FLAC_APPLICATION]) + len(body).to_bytes(3, "big")
        return b"".join([data[:FLAC_INFO_END], header, body, data[FLAC_INFO_END:]])


def _with_flac_tag(data: bytes, tag: bytes) -> bytes:
    """Add a tag that libsndfile has no name for to the block of comments that it wrote."""
    start = FLAC_INFO_END + 4  # of that block's body
    assert data[FLAC_INFO_END] & 0x7F == FLAC_COMMENTS
    size = int.from_bytes(data[start - 3 : start], "big")
    body = bytearray(data[start : start + size] + struct.pack("<I", len(tag)) + tag)
    body[4 + struct.unpack_from("<I", body)[0]] += 1  # the count, which follows the vendor's name
    return b"".join([data[: start - 3], len(body).to_bytes(3, "big"), body, data[start + size :]])


class _Opus(Encoding):
    name, suffix, clips = "opus", ".opus", True
    most_channels = 2  # it treats more as surround sound, and low-pass filters one of them
    has_channel_mask = False

    def check_rate(self, sr: int) -> None:
        if sr > OPUS_SR:
            raise OutputError(f"Opus cannot hold audio at {sr} Hz. Write a .flac or a .wav.")

    def encode(
        self, y: Audio, sr: int, gain: float, comment: str, extra: str = "", mask: int = 0
    ) -> bytes:
        import av

        # Ogg's serial number should differ between files, and by default it is random.
        serial = xxhash.xxh32_intdigest(comment.encode()) // 2
        options = {"fflags": "+bitexact", "serial_offset": str(serial)}
        buffer, channels = io.BytesIO(), _channels(y.shape)
        layout = "mono" if channels == 1 else "stereo"
        with av.open(buffer, "w", "opus", container_options=options) as ogg:
            stream = ogg.add_stream("libopus", OPUS_SR, layout=layout, format="flt")
            stream.codec_context.bit_rate = OPUS_BIT_RATE * channels
            stream.metadata["comment"] = comment
            stream.metadata.update({EXTRA_ID.decode(): extra} if extra else {})
            position = 0
            for block in _resampled(_blocks(y), y.shape, sr, OPUS_SR):
                frame = av.AudioFrame.from_ndarray(gain * block.reshape(1, -1), "flt", layout)
                frame.sample_rate, frame.pts = OPUS_SR, position
                position += len(block)
                ogg.mux(stream.encode(frame))
            ogg.mux(stream.encode(None))
        return buffer.getvalue()

    def decode(self, file: BinaryIO, sr: int, shape: Shape) -> Decoded:
        import av

        # Decoders round differently, so the checksum is that of the packets.
        checksum = xxhash.xxh3_64()

        def blocks() -> Iterator[Audio]:
            with av.open(file, "r", "ogg") as ogg:
                if [stream.codec_context.name for stream in ogg.streams.audio] != ["opus"]:
                    raise ValueError("it is not one stream of Opus")
                for packet in ogg.demux():
                    checksum.update(bytes(packet))
                    for frame in ogg.streams.audio[0].decode(packet):
                        samples = frame.to_ndarray().T.astype(np.float32, copy=False)
                        yield samples.reshape(frame.samples, *shape[1:])

        # Resampling twice may round the length up.
        y, filled = np.zeros((shape[0] + 1, *shape[1:]), np.float32), 0
        with _as_value_error(av.FFmpegError):
            for block in _resampled(blocks(), shape, OPUS_SR, sr):
                if filled + len(block) > len(y):
                    raise ValueError("it is longer than its tags say")
                y[filled : filled + len(block)] = block
                filled += len(block)
        return Decoded(y[:-1], checksum.hexdigest())


# A suffix implies the first encoding here that has it, which is its most exact.
ENCODINGS: dict[str, Encoding] = {
    each.name: each
    for each in (
        _Wav("wav", 32),
        _Wav("wav16", 16),
        _Flac("flac", 24),
        _Flac("flac16", 16),
        _Opus(),
    )
}
# With no encoding named, these are used instead wherever they lose next to nothing.
SMALLER = {"wav": ENCODINGS["wav16"], "flac": ENCODINGS["flac16"]}


def find_encoding(name: str | None = None, path: StrPath | None = None) -> Encoding:
    """Return the named encoding, or else the one that the suffix of `path` implies.

    With no suffix, as on stdout or /dev/null, any is allowed, and the default is WAV.

    >>> find_encoding(path="a.FLAC").name, find_encoding("flac16", "a.flac").name
    ('flac', 'flac16')
    """
    suffix = Path(path).suffix.lower() if path else ""
    fitting = [each for each in ENCODINGS.values() if suffix in ("", each.suffix)]
    if name is None:
        if not fitting:
            raise UsageError(f"cannot write {path}: a summary is .wav or .flac, or .opus (lossy).")
        return fitting[0]
    if not (named := ENCODINGS.get(name.lower())):
        raise UsageError(f"there is no encoding {name!r}. Choose from {', '.join(ENCODINGS)}.")
    if named not in fitting:
        raise UsageError(f"cannot write {path} as {named.name}: name it {named.suffix}.")
    return named


def known_suffix(name: object) -> str:
    """Return the suffix of a file object's name if it is an encoding's, and otherwise .wav."""
    suffix = Path(str(name)).suffix.lower()
    return suffix if any(each.suffix == suffix for each in ENCODINGS.values()) else ".wav"


def _channels(shape: Shape) -> int:
    return math.prod(shape[1:])


def _lossless(y: Audio) -> Decoded:
    return Decoded(y, xxhash.xxh3_64_hexdigest(np.ascontiguousarray(y, "<f4").data))


@contextmanager
def _as_value_error(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise ValueError("it cannot be decoded") from error


def _blocks(y: Audio) -> Iterator[Audio]:
    return (y[start : start + BLOCK] for start in range(0, len(y), BLOCK))


def _resampled(blocks: Iterator[Audio], shape: Shape, sr: int, target_sr: int) -> Iterator[Audio]:
    resampler = StreamResampler(target_sr, shape[1:])
    yield from filter(len, (resampler.push(block, sr) for block in blocks))
    yield from filter(len, [resampler.flush()])
