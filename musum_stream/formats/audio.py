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
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np
import xxhash

from musum_stream.core.arrays import Audio
from musum_stream.core.settings import MAX_CHANNELS
from musum_stream.core.stream_resampler import StreamResampler
from musum_stream.errors import OutputError, UsageError
from musum_stream.formats.files import StrPath

BLOCK = 2**16  # samples given to a codec at a time, to keep its copies small
LONGEST_TRAILER = 4096  # bytes that a tag editor may append; any more are taken to be audio
WAV_FLOAT = 3  # the format's code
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

    def check_rate(self, sr: int) -> None:
        """Refuse a sample rate that cannot be stored."""

    def check_channels(self, y: Audio) -> None:
        if (channels := _channels(y.shape)) > self.most_channels:
            raise OutputError(
                f"a summary in {self.name} can have at most {self.most_channels} channels, not "
                f"{channels}. Write a .wav."
            )

    def encode(self, y: Audio, sr: int, gain: float, comment: str) -> bytes:
        raise NotImplementedError

    def decode(self, file: BinaryIO, sr: int, shape: Shape) -> Decoded:
        """Read what `encode` wrote, or raise ValueError."""
        raise NotImplementedError

    def round_trip(self, y: Audio, sr: int, gain: float) -> Decoded:
        data = self.encode(y, sr, gain, "-")  # libsndfile refuses an empty comment
        return self.decode(io.BytesIO(data), sr, y.shape)


class _Wav(Encoding):
    name, suffix, clips = "wav", ".wav", False

    def encode(self, y: Audio, sr: int, gain: float, comment: str) -> bytes:
        # libsndfile would stamp the time of writing into the header.
        def chunk(name: bytes, body: bytes) -> bytes:
            return struct.pack("<4sI", name, len(body)) + body + bytes(len(body) % 2)

        samples = np.ascontiguousarray(y, "<f4")
        channels = _channels(y.shape)
        size = 4 * channels  # bytes for one sample of every channel
        header = (
            chunk(b"fmt ", struct.pack("<HHIIHHH", WAV_FLOAT, channels, sr, size * sr, size, 32, 0))
            + chunk(b"fact", struct.pack("<I", len(y)))
            + chunk(b"LIST", b"INFO" + chunk(b"ICMT", comment.encode() + b"\0"))
            + struct.pack("<4sI", b"data", samples.nbytes)
        )
        riff = struct.pack("<4sI4s", b"RIFF", 4 + len(header) + samples.nbytes, b"WAVE")
        return b"".join([riff, header, samples.data])

    def decode(self, file: BinaryIO, sr: int, shape: Shape) -> Decoded:
        return _read_lossless(file, "WAV", "FLOAT", sr, shape)

    def round_trip(self, y: Audio, sr: int, gain: float) -> Decoded:
        return _lossless(y)


@dataclass
class _Flac(Encoding):
    name: str
    bits: int
    suffix, clips, most_channels = ".flac", True, 8

    def check_rate(self, sr: int) -> None:
        if sr >= 2**16 and sr % 10:  # a frame's header stores it in 16 bits, in Hz or tens of Hz
            raise OutputError(f"FLAC cannot hold audio at {sr} Hz. Write a .wav.")

    def encode(self, y: Audio, sr: int, gain: float, comment: str) -> bytes:
        import soundfile

        buffer, subtype = io.BytesIO(), f"PCM_{self.bits}"
        full_scale = 2 ** (self.bits - 1)
        with soundfile.SoundFile(
            buffer, "w", sr, _channels(y.shape), subtype, format="FLAC"
        ) as flac:
            flac.comment = comment
            for block in _blocks(y):
                # Dither would fill the bands that the source leaves empty.
                steps = np.multiply(block, gain * full_scale, dtype=np.float32)
                steps = np.rint(steps.clip(-full_scale, full_scale - 1))
                flac.write(steps.astype(np.int32) << (32 - self.bits))
        return buffer.getvalue()

    def decode(self, file: BinaryIO, sr: int, shape: Shape) -> Decoded:
        return _read_lossless(file, "FLAC", f"PCM_{self.bits}", sr, shape)


class _Opus(Encoding):
    name, suffix, clips = "opus", ".opus", True
    most_channels = 2  # it treats more as surround sound, and low-pass filters one of them

    def check_rate(self, sr: int) -> None:
        if sr > OPUS_SR:
            raise OutputError(f"Opus cannot hold audio at {sr} Hz. Write a .flac or a .wav.")

    def encode(self, y: Audio, sr: int, gain: float, comment: str) -> bytes:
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


# A suffix implies the first encoding here that has it.
ENCODINGS = {each.name: each for each in (_Wav(), _Flac("flac", 24), _Flac("flac16", 16), _Opus())}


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


def encoding_of_name(name: object) -> str | None:
    """Return the encoding that a file object's name implies, if any. It need not be a path."""
    suffix = Path(str(name)).suffix.lower()
    return next((each.name for each in ENCODINGS.values() if each.suffix == suffix), None)


def _channels(shape: Shape) -> int:
    return math.prod(shape[1:])


def _lossless(y: Audio) -> Decoded:
    return Decoded(y, xxhash.xxh3_64_hexdigest(np.ascontiguousarray(y, "<f4").data))


def _read_lossless(file: BinaryIO, container: str, subtype: str, sr: int, shape: Shape) -> Decoded:
    import soundfile

    with _as_value_error(soundfile.SoundFileError), soundfile.SoundFile(file) as sound:
        found = sound.format, sound.subtype, sound.samplerate, sound.channels, sound.frames
        if found != (container, subtype, sr, _channels(shape), shape[0]):
            raise ValueError("its format or length is not what its tags say")
        y = sound.read(dtype="float32").reshape(shape)
        if len(file.read(LONGEST_TRAILER)) == LONGEST_TRAILER:
            raise ValueError("more follows the length that its header states")
        return _lossless(y)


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
