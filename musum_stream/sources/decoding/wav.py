"""WAV, whose stated length cannot be trusted.

A pipe states a false one, a crashed recorder too short a one, and tags may follow the audio. So
we walk the chunks to find the audio, and FFmpeg reads its format and decodes it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import PLENTY, ByteStream
from musum_stream.sources.decoding.container import best_audio, decode_container, open_container
from musum_stream.sources.decoding.decode_range import DecodeRange
from musum_stream.sources.decoding.raw import SAMPLE_BYTES, RawFormat, decode_raw, seek_raw
from musum_stream.sources.decoding.tags import TAG_HEAD, tag_length

WAV_START = re.compile(rb"(RIFF|RIFX|RF64|BW64)....WAVE", re.DOTALL)
CHUNK_NAME = re.compile(rb"[\w ]{4}")
LONGEST_TAG = 2**24  # a larger size after four letters is more likely to be samples


def decode_wav(stream: ByteStream, wanted: DecodeRange) -> Iterator[Block | Gap]:
    """Decode the WAV files that lie end to end in the stream."""
    while WAV_START.match(stream.peek(12)):
        yield from _WavReader(stream).decode(wanted)
    if (unread := stream.skip(math.inf)) > PLENTY:
        yield Gap(None, f"{unread:,} bytes after the WAV's last chunk were left unread")


class _WavReader:
    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._order: Literal["big", "little"] = (
            "big" if stream.take(12)[3] == ord("X") else "little"
        )
        self._missing = 0
        chunks = {}
        while (header := stream.take(8))[:4] != b"data":
            if len(header) < 8:
                raise SourceError("it is a WAV file with no audio after its header")
            size = self._number(header[4:])
            if header[:4] in (b"fmt ", b"ds64"):
                chunks[header[:4]] = stream.peek(min(size, PLENTY))
            self._skip_chunk(size)
        if b"fmt " not in chunks:
            raise SourceError("it is a WAV file that does not state its format before its audio")
        self._format = chunks[b"fmt "]
        self._stated = self._number(chunks[b"ds64"][8:16] if b"ds64" in chunks else header[4:])
        self._end = stream.tell() + self._stated

    def decode(self, wanted: DecodeRange) -> Iterator[Block | Gap]:
        if (raw := self._raw_format()) is not None:
            yield from seek_raw(self._stream, raw, wanted, self._stated)
            yield from decode_raw(self._audio(), raw)
        else:
            audio = ByteStream.from_pieces(chain([self._plain_header()], self._audio()))
            yield from decode_container(audio, self._stream, wanted, ignore_length="1")
        if self._missing > 1:  # some writers count a pad byte that they leave out
            bytes_a_second = self._number(self._format[8:12])
            seconds = self._missing / bytes_a_second if bytes_a_second else None
            yield Gap(seconds, "the audio stops short of the length that its header states")

    def _raw_format(self) -> RawFormat | None:
        # DTS and AC-3 can be labelled as PCM. So show FFmpeg some data, if that takes no waiting.
        may_be_coded = self._stream.seekable() and self._number(self._format[2:4]) > 1  # channels
        sample = self._stream.peek(PLENTY) if may_be_coded else b""
        with open_container(ByteStream.from_bytes(self._plain_header() + sample)) as container:
            codec = best_audio(container).codec_context
            name = codec.name.removeprefix("pcm_")
            if name not in SAMPLE_BYTES:
                return None
            if self._order == "big":
                name = name.replace("le", "be")
            return RawFormat(codec.sample_rate, codec.channels, name)

    def _plain_header(self) -> bytes:
        start = b"RIFX" if self._order == "big" else b"RIFF"
        unknown = b"\xff" * 4
        body = self._format + bytes(len(self._format) % 2)
        size = len(self._format).to_bytes(4, self._order)
        return start + unknown + b"WAVEfmt " + size + body + b"data" + unknown

    def _audio(self) -> Iterator[bytes]:
        stream, stated = self._stream, self._stated
        yield from stream.pieces(self._end - stream.tell())
        if (missing := self._end - stream.tell()) > 0:
            # Writers that cannot know the length state the largest that they can.
            is_false = min(abs(stated - 2**bits) for bits in (31, 32, 63, 64)) <= PLENTY
            self._missing = 0 if is_false else missing
        elif self._skip_trailers(padded=stated % 2):
            return
        else:
            yield from stream.pieces()

    def _skip_trailers(self, padded: int) -> bool:
        """Skip any chunks and tags that come next, and say whether the audio has ended."""
        stream = self._stream
        head = stream.peek(TAG_HEAD + 1)
        if padded and not self._trailer_length(head):
            head = head[1:]
        else:
            padded = 0
        if len(head) >= 8 and not self._trailer_length(head):
            return False
        stream.skip(padded)
        while not WAV_START.match(head := stream.peek(TAG_HEAD)):
            if not (length := self._trailer_length(head)):
                break
            self._skip_chunk(length)
        return True

    def _trailer_length(self, head: bytes) -> int:
        size = self._number(head[4:8])
        fits = size <= max(LONGEST_TAG, (self._stream.size or 0) - self._stream.tell())
        if WAV_START.match(head) or (CHUNK_NAME.match(head) and fits):
            return 8 + size
        return tag_length(head)

    def _skip_chunk(self, size: int) -> None:
        self._stream.skip(size)
        # An odd chunk is followed by a pad byte, unless its writer forgot.
        if size % 2 and not self._stream.peek(1).isalpha():
            self._stream.skip(1)

    def _number(self, data: bytes) -> int:
        return int.from_bytes(data, self._order)
