"""The entry to decoding: detecting the format, and handing the stream to its decoder."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av

from musum_stream.core.speakers import UNASSIGNED, Speakers
from musum_stream.errors import MusumError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.container import (
    QUICK_PROBE,
    PacketFilter,
    choose_track,
    decode_container,
    open_container,
)
from musum_stream.sources.decoding.decode_range import DecodeRange
from musum_stream.sources.decoding.detection import (
    EVIDENCE,
    SIGNATURE,
    has_header,
    may_be_raw,
    unambiguous_formats,
)
from musum_stream.sources.decoding.film import Film
from musum_stream.sources.decoding.ogg import CAPTURE, decode_ogg
from musum_stream.sources.decoding.packets import encoded_sr
from musum_stream.sources.decoding.raw import RawFormat, decode_raw, seek_raw
from musum_stream.sources.decoding.tags import skip_id3
from musum_stream.sources.decoding.wav import WAV_START, decode_wav


def decode(
    stream: ByteStream,
    raw: RawFormat | None = None,
    keep: PacketFilter = iter,
    wanted: DecodeRange | None = None,
) -> Iterator[Block | Gap]:
    """Yield a stream's audio, or the `wanted` part. `raw` says what it is if it has no header.

    `keep` filters compressed packets before they are decoded. An error from here holds only the
    cause, and the caller adds the source's name.
    """
    wanted = wanted or DecodeRange()
    items = _decode(stream, raw, keep, wanted)
    return wanted.stretches.cut(items) if wanted.stretches else wanted.trim(items)


def default_track(stream: ByteStream) -> int:
    """Return the number of the track that is decoded if none is asked for."""
    with open_container(stream) as container:
        return container.streams.audio.index(choose_track(container, stream, DecodeRange())) + 1


def stated_seconds(stream: ByteStream, raw: RawFormat | None = None) -> float | None:
    """Return the length that the header states, or that FFmpeg guesses. It may be wrong."""
    if raw is not None and not has_header(stream):
        return stream.size and stream.size / raw.stride / raw.rate
    with open_container(stream, max_probe_packets="1", **QUICK_PROBE) as container:
        if film := Film.of(container):
            return film.length
        return container.duration and container.duration / av.time_base


def stated_speakers(stream: ByteStream, raw: RawFormat | None, track: int | None) -> Speakers:
    """Return the speaker of each channel at the start of a track."""
    if raw is not None and not has_header(stream):
        return (UNASSIGNED,) * raw.channels
    with open_container(stream) as container:
        codec = choose_track(container, stream, DecodeRange(track=track)).codec_context
        return tuple(channel.name for channel in codec.layout.channels)


def stated_rates(stream: ByteStream, raw: RawFormat | None, track: int | None) -> tuple[int, int]:
    """Return the `sr` and the `own_sr` that a track's first block will have."""
    if raw is not None and not has_header(stream):
        return raw.rate, raw.rate
    with open_container(stream, max_probe_packets="1", **QUICK_PROBE) as container:
        audio = choose_track(container, stream, DecodeRange(track=track))
        sr = audio.codec_context.sample_rate
        return sr, encoded_sr(audio) or sr


def _decode(
    stream: ByteStream, raw: RawFormat | None, keep: PacketFilter, wanted: DecodeRange
) -> Iterator[Block | Gap]:
    if raw is not None and not has_header(stream):
        return chain(seek_raw(stream, raw, wanted), decode_raw(stream.pieces(), raw))
    has_tag = stream.peek(3) == b"ID3"
    skip_id3(stream)  # cover art would use up the probe
    head = stream.peek(12)
    if WAV_START.match(head):
        return decode_wav(stream, wanted)
    if head.startswith(CAPTURE) and not wanted.stretches:  # its links cannot seek
        return decode_ogg(stream, wanted, keep)
    is_guess = not (has_tag or SIGNATURE.match(head))
    if is_guess and may_be_raw(stream):
        return decode_container(
            stream, stream, wanted, keep, format_whitelist=unambiguous_formats()
        )
    if stream.seek(0) < 0 and not SIGNATURE.match(head):
        _shorten_probe(stream)
    return decode_container(stream, stream, wanted, keep)


def _shorten_probe(stream: ByteStream) -> None:
    """Let FFmpeg detect a stream's format from fewer bytes, if a trial shows that it can.

    When a stream begins in mid-frame, FFmpeg is never sure of the format, and waits for a full
    probe: 16 s at 32 kbit/s. A short probe misjudges one stream in thirty, hence the trial.
    """
    sample = ByteStream.from_pieces(iter([stream.peek(EVIDENCE)]))
    sample.probe_size = EVIDENCE
    with suppress(MusumError):
        items = list(decode_container(sample, sample, DecodeRange()))  # junk may fail at its end
        if any(isinstance(item, Block) for item in items):
            stream.probe_size = EVIDENCE
