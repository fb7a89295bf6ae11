"""Telling raw PCM from a real format, which FFmpeg's probe cannot do by itself."""

import re
from contextlib import suppress
from itertools import islice

import av
import numpy as np

from musum_stream.errors import SourceError
from musum_stream.logs import get_logger
from musum_stream.sources.decoding.bytestream import PIECE, ByteStream
from musum_stream.sources.decoding.container import TRIAL_PACKETS, best_audio, open_container

log = get_logger(__name__)

SIGNATURE = re.compile(
    rb"RIFF|RIFX|RF64|BW64|riff|OggS|fLaC|FORM|caff|wvpk|TTA1|MAC |FLV\x01|#!AMR|nut/|\.snd"
    rb"|ID3[\x02-\x04]|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|....ftyp",
    re.DOTALL,
)
# MPEG audio, ADTS, AC-3 and transport streams begin with a sync word, as PCM can by chance.
SYNC_WORD = re.compile(rb"\xff[\xe2-\xfd]|\x0b\x77|\x47\x40")
SYNC_FORMATS = "mp3,aac,ac3,eac3,mpegts"
EVIDENCE = 8192  # bytes
INTACT_SHARE = 0.75  # of the packets; the others may be damaged, or cut at either end

# These formats have no signature. FFmpeg recognizes them by a pattern that PCM can have too: for
# example, any 16-bit stereo whose channels are equal has the pattern of adp.
AMBIGUOUS_FORMATS = {"aac", "adp", "amrnb", "amrwb", "ea_cdata", "gsm", "lmlm4", "mp3"}
STRIDES = 1, 2, 3, 4, 6, 8  # bytes from one sample to the next, in mono and stereo
SMALL_STEP = 16  # of the 256 values of a byte, so one step in eight is this small by chance


def has_header(stream: ByteStream) -> bool:
    """Say whether the stream begins with a header or a frame, and so cannot be raw PCM."""
    head = stream.peek(8)
    if SIGNATURE.match(head):
        return True
    return bool(SYNC_WORD.match(head)) and _has_frames(stream.peek(EVIDENCE))


def may_be_raw(stream: ByteStream) -> bool:
    """Say whether a stream with no signature must not be taken for an ambiguous format.

    Compressed audio looks like noise, and PCM does not. Compressed silence does not either, so it
    is known by its frames, which may come after some padding.
    """
    if stream.name or not _looks_like_pcm(stream.peek(EVIDENCE)):
        return False
    sizes = EVIDENCE, PIECE if stream.seekable() else stream.probe_size
    if any(_has_frames(stream.peek(size)) for size in sizes):
        return False
    log.info("The data looks like PCM, so only a format with a header is accepted.")
    return True


def unambiguous_formats() -> str:
    return ",".join(av.formats_available - AMBIGUOUS_FORMATS)


def _looks_like_pcm(data: bytes) -> bool:
    """In PCM, a sample's most significant byte is usually close to that of the sample before."""
    values = np.frombuffer(data, np.int8)
    for stride in STRIDES:
        samples = values[: len(values) // stride * stride].reshape(-1, stride)
        steps = np.diff(samples, axis=0)
        is_small = (steps >= -SMALL_STEP) & (steps <= SMALL_STEP)
        if is_small.sum(axis=0).max() > len(steps) / 2:
            return True
    return False


def _has_frames(data: bytes) -> bool:
    """Say whether frames with sync words follow one another, and decode."""
    with (
        suppress(SourceError, av.FFmpegError),
        open_container(ByteStream.from_bytes(data), format_whitelist=SYNC_FORMATS) as container,
    ):
        packets = (packet for packet in container.demux(best_audio(container)) if packet.size)
        trial, intact = list(islice(packets, TRIAL_PACKETS)), 0
        for packet in trial:
            # FFmpeg puts any bytes that lie between two frames at the start of a packet.
            if container.format.name == "mpegts" or SYNC_WORD.match(bytes(packet)):
                with suppress(av.FFmpegError):
                    packet.decode()
                    intact += 1
        return intact > 1 and intact >= INTACT_SHARE * len(trial)
    return False
