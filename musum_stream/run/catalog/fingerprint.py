"""Recognising a recording by its audio, whatever its name and tags, and even when part is missing.

A fingerprint hashes a stream of bytes: the packets of a lossy file, or else the differences between
its samples. Trailing zeros are ignored, because an interrupted copy can leave a file full of them.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

import av
import xxhash

from musum_stream.errors import SourceError
from musum_stream.sources.base import Gap, Part
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.container import choose_track, open_container
from musum_stream.sources.decoding.decode_range import DecodeRange
from musum_stream.sources.decoding.tags import without_tags
from musum_stream.sources.decoding.wav import WAV_START

OPENING_BYTES = 1024
PACKET_STEP = 4000  # bytes between checksums: a quarter of a second at 128 kbit/s
STEPS_PER_DOUBLING = 32  # the step doubles after so many, so a long file needs few checksums


class Fingerprint(NamedTuple):
    """As text, its fields are joined by dots. Silence has the empty fingerprint."""

    opening: str = ""  # a hash of the first sound, by which candidates are looked up
    whole: str = ""
    size: int = 0  # bytes up to the first damage, or to the trailing zeros
    checksums: str = ""  # two hex digits for each step: a hash of all the bytes up to there

    def __str__(self) -> str:
        return ".".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> Fingerprint | None:
        with suppress(ValueError):
            opening, whole, size, checksums = text.split(".")
            return cls(opening, whole, int(size), checksums)
        return None

    def matches(self, other: Fingerprint) -> bool:
        """Return whether the two have the same audio, or one is the beginning of the other."""
        if self.size == other.size or self.opening != other.opening:
            return self.whole == other.whole
        shorter, longer = sorted([self, other], key=lambda each: each.size)
        # A copy's last checksum may cover the step from its audio to the zeros that follow.
        return longer.checksums.startswith(shorter.checksums[:-2] or shorter.checksums)

    @property
    def is_too_short(self) -> bool:
        """True if there is so little sound that a longer copy might not match."""
        return len(self.checksums) <= 2


class Hasher:
    """Makes a fingerprint from a stream of bytes, with a checksum every `step` bytes at first."""

    def __init__(self, step: int, seed: int = 0) -> None:
        self.trailing_zeros = 0  # they are hashed only once something follows them
        self._step = self._next_checksum = step
        self._hash, self._seed = xxhash.xxh3_64(seed=seed), seed
        self._size = 0
        self._intact: int | None = None
        self._opening, self._checksums = b"", bytearray()

    def update(self, data: bytes) -> None:
        if len(self._opening) < OPENING_BYTES:
            sound = data if self._opening else data.lstrip(b"\0")
            self._opening += sound[: OPENING_BYTES - len(self._opening)]
        if content := data.rstrip(b"\0"):
            while self.trailing_zeros:
                self._add(zeros := bytes(min(self.trailing_zeros, 2**20)))
                self.trailing_zeros -= len(zeros)
            self._add(content)
        self.trailing_zeros += len(data) - len(content)

    def note_damage(self) -> None:
        """Stop the checksums here, so that an undamaged copy will match."""
        self._intact = self._intact or self._size or None

    def fingerprint(self) -> Fingerprint:
        opening = xxhash.xxh3_64_hexdigest(self._opening, self._seed)
        size = self._intact or self._size
        return Fingerprint(opening, self._hash.hexdigest(), size, self._checksums.hex())

    def _add(self, data: bytes) -> None:
        rest = memoryview(data)
        while self._intact is None and (due := self._next_checksum - self._size) <= len(rest):
            self._hash.update(rest[:due])
            self._size, rest = self._size + due, rest[due:]
            self._checksums.append(self._hash.intdigest() & 0xFF)
            if self._size >= 2 * STEPS_PER_DOUBLING * self._step:
                self._step *= 2
            self._next_checksum += self._step
        self._hash.update(rest)
        self._size += len(rest)


def fingerprint_of_packets(part: Part, channel: int | None) -> Fingerprint | None:
    """Return a lossy file's fingerprint, or None for any other file.

    Its samples would not do: they vary with the decoder, and retagging can shift them.
    """
    if not os.path.isfile(part.path):  # a named pipe would never open
        return None
    fingerprint = stream = None
    with suppress(SourceError, OSError, av.FFmpegError), open(part.path, "rb") as file:
        fingerprint = _hash_packets(stream := ByteStream.from_file(file), part.track, channel)
    # After a read error, the start of a file can still identify it, unless it is too short.
    is_too_short = not (fingerprint and fingerprint.checksums)
    if stream and isinstance(stream.error, OSError) and is_too_short:
        raise SourceError(f"cannot read {part.name}: {stream.error.strerror}.")
    return fingerprint


def _hash_packets(stream: ByteStream, track: int | None, channel: int | None) -> Fingerprint | None:
    hasher = Hasher(PACKET_STEP, seed=channel or 0)
    if WAV_START.match(stream.peek(12)):
        return None
    with open_container(stream) as container:
        audio = choose_track(container, stream, DecodeRange(track=track))
        if audio.codec_context.codec.lossless:
            return None
        packets = container.demux(audio)
        try:
            for packet in without_tags(packets) if container.format.name == "mp3" else packets:
                if not isinstance(packet, Gap):
                    hasher.update(bytes(packet))
        except av.FFmpegError:  # the rest must still tell this file from others
            hasher.note_damage()
            for piece in stream.pieces():
                hasher.update(piece)
    return hasher.fingerprint()
