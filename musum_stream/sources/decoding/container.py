"""Any container that FFmpeg can demux, opened so that it cannot reach other files or URLs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, cast

import av
from av.container import InputContainer
from av.stream import Discard

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import PLENTY, ByteStream
from musum_stream.sources.decoding.packets import (
    KeptPackets,
    NotAudioError,
    PacketDecoder,
    Packets,
)
from musum_stream.sources.decoding.tags import without_tags

PacketFilter: TypeAlias = Callable[[Packets], KeptPackets]

# FFmpeg makes up the timestamps of these formats, so a jump in them means nothing.
UNTIMED = {"mp3", "aac", "wav"}
# With the default probe, a live stream would start seconds late.
QUICK_PROBE = {"analyzeduration": "500000"}
# PyAV 18, the last for Python 3.11, must be told to accept tags that are not UTF-8.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}
MOST_FAILED_READS = 100
PADDING = 0.25  # seconds by which codecs' delay and padding can leave a stated length unmet


def open_container(stream: ByteStream, **options: str) -> InputContainer:
    # A file object with no protocols allowed: a playlist in disguise can open nothing.
    options["protocol_whitelist"] = "none"
    try:
        return av.open(cast(Any, stream), "r", container_options=options, **ANY_TAGS)
    except av.FFmpegError as error:
        raise NotAudioError from error


def best_audio(container: InputContainer) -> av.AudioStream:
    audio = cast(av.AudioStream | None, container.streams.best("audio"))
    if audio is None and container.streams.audio:
        audio = container.streams.audio[0]  # its format may only show once it is decoded
    if audio is None:
        raise SourceError("it has no audio track")
    if audio.codec_context is None:
        raise SourceError("FFmpeg has no decoder for its audio")
    return audio


def decode_container(
    stream: ByteStream,
    may_wait: Callable[[], bool],
    keep: PacketFilter = iter,
    **options: str,
) -> Iterator[Block | Gap]:
    """Decode the default audio track of the container that starts at the stream's position."""
    if not stream.seekable():
        options |= QUICK_PROBE | {"formatprobesize": str(stream.probe_size)}
    with open_container(stream, **options) as container:
        audio = best_audio(container)
        for other in container.streams:
            if other is not audio:
                other.discard = Discard.all
        packets = _demux(container, audio, stream)
        if container.format.name == "mp3":
            packets = without_tags(packets)
        decoder = PacketDecoder(audio, may_wait, timed=container.format.name not in UNTIMED)
        yield from decoder.decode(keep(packets))
        stated = _stated_end(container, audio)
    if stated and 0 < decoder.end < stated - PADDING and not _is_estimate(stated, stream):
        yield Gap(stated - decoder.end, f"the audio falls short of its stated {stated:.1f} s")


def _demux(container: InputContainer, audio: av.AudioStream, stream: ByteStream) -> Packets:
    failure: av.FFmpegError | None = None
    last: av.Packet[Any] = av.Packet()
    failures = 0
    while failures < MOST_FAILED_READS:
        try:
            for packet in container.demux(audio):
                if packet.size:
                    if failure:
                        yield Gap(None, f"part of the data could not be read ({failure.strerror})")
                    last, failure, failures = packet, None, 0
                    yield packet
            break
        except av.FFmpegError as error:
            failure, failures = error, failures + 1
    yield av.Packet()  # flushes the decoder
    if stream.size is None:  # on a pipe, a short last packet or a tag that fails is no damage
        if failure and len(stream.peek(PLENTY)) == PLENTY:
            yield Gap(None, f"the rest could not be read ({failure.strerror})")
    elif last.is_corrupt:
        yield Gap(None, "the file ends in the middle of a packet")
    elif len(container.streams) == 1 and last.pos is not None:
        unread = stream.size - last.pos - last.size
        # No index or tag is this large. Files were joined, or a header states too little.
        if unread > max(PLENTY, stream.size / 3):
            yield Gap(None, f"{unread:,} bytes after the last packet were left unread")


def _stated_end(container: InputContainer, audio: av.AudioStream) -> float | None:
    if tag := audio.metadata.get("DURATION"):  # Matroska's, as 00:03:25.120000000
        try:
            hours, minutes, seconds = map(float, tag.split(":"))
        except ValueError:
            return None
        # Tools that trim a file may copy the tag as it was.
        return min(hours * 3600 + minutes * 60 + seconds, (container.duration or 0) / av.time_base)
    is_alone = len(container.streams) == 1  # or a picture may outlast the sound
    if audio.duration and audio.time_base and (is_alone or container.format.name != "asf"):
        return float(audio.duration * audio.time_base)
    if container.duration and is_alone:
        return container.duration / av.time_base
    return None


def _is_estimate(stated: float, stream: ByteStream) -> bool:
    """FFmpeg may estimate a length from the file's size. Only a real one survives a false size."""
    if not stream.size or stream.seek(0) < 0:
        return False
    stream.size -= stream.size // 64
    try:
        with open_container(stream) as container:
            return _stated_end(container, best_audio(container)) != stated
    except SourceError:
        return False
