"""The entry to decoding: detecting the format, and handing the stream to its decoder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av

from musum_stream.errors import MusumError, SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.container import (
    QUICK_PROBE,
    PacketFilter,
    best_audio,
    choose_track,
    decode_container,
    open_container,
)
from musum_stream.sources.decoding.decode_range import DecodeRange
from musum_stream.sources.decoding.ogg import CAPTURE, decode_ogg
from musum_stream.sources.decoding.raw import RawFormat, decode_raw, seek_raw
from musum_stream.sources.decoding.tags import skip_id3
from musum_stream.sources.decoding.wav import WAV_START, decode_wav

SIGNATURE = re.compile(
    rb"RIFF|RIFX|RF64|BW64|riff|OggS|fLaC|FORM|caff|wvpk|TTA1|MAC |FLV\x01|#!AMR|nut/|\.snd"
    rb"|ID3[\x02-\x04]|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|....ftyp",
    re.DOTALL,
)
# MPEG audio, ADTS, AC-3 and transport streams begin with a sync word, as PCM can by chance.
SYNC_WORD = re.compile(rb"\xff[\xe2-\xfd]|\x0b\x77|\x47\x40")
SYNC_EVIDENCE = 8192  # bytes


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
    if raw is not None and not _has_header(stream):
        return stream.size and stream.size / raw.stride / raw.rate
    with open_container(stream, max_probe_packets="1", **QUICK_PROBE) as container:
        return container.duration and container.duration / av.time_base


def _decode(
    stream: ByteStream, raw: RawFormat | None, keep: PacketFilter, wanted: DecodeRange
) -> Iterator[Block | Gap]:
    if raw is not None and not _has_header(stream):
        return chain(seek_raw(stream, raw, wanted), decode_raw(stream.pieces(), raw))
    skip_id3(stream)  # cover art would use up the probe
    head = stream.peek(12)
    if WAV_START.match(head):
        return decode_wav(stream, wanted)
    if head.startswith(CAPTURE) and not wanted.stretches:  # its links cannot seek
        return decode_ogg(stream, wanted, keep)
    if stream.seek(0) < 0 and not SIGNATURE.match(head):
        _shorten_probe(stream)
    return decode_container(stream, stream, wanted, keep)


def _shorten_probe(stream: ByteStream) -> None:
    """Let FFmpeg detect a stream's format from fewer bytes, if a trial shows that it can.

    When a stream begins in mid-frame, FFmpeg is never sure of the format, and waits for a full
    probe: 16 s at 32 kbit/s. A short probe misjudges one stream in thirty, hence the trial.
    """
    sample = ByteStream.from_pieces(iter([stream.peek(SYNC_EVIDENCE)]))
    sample.probe_size = SYNC_EVIDENCE
    with suppress(MusumError):
        items = list(decode_container(sample, sample, DecodeRange()))  # junk may fail at its end
        if any(isinstance(item, Block) for item in items):
            stream.probe_size = SYNC_EVIDENCE


def _has_header(stream: ByteStream) -> bool:
    head = stream.peek(8)
    if SIGNATURE.match(head):
        return True
    if not SYNC_WORD.match(head):
        return False
    sample = ByteStream.from_bytes(stream.peek(SYNC_EVIDENCE))
    try:
        with open_container(sample, format_whitelist="mp3,aac,ac3,eac3,mpegts") as container:
            packets = [packet for packet in container.demux(best_audio(container)) if packet.size]
            return len(packets) > 3 and all(packet.decode() for packet in packets[1:-1])
    except (SourceError, av.FFmpegError):
        return False
