"""Any container that FFmpeg can demux, opened so that it cannot reach other files or URLs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TypeAlias, cast

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from musum_stream.errors import SourceError
from musum_stream.logs import get_logger
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import PLENTY, ByteStream
from musum_stream.sources.decoding.decode_range import DecodeRange
from musum_stream.sources.decoding.encryption import check_not_encrypted, until_encrypted
from musum_stream.sources.decoding.film import Film
from musum_stream.sources.decoding.packets import (
    Feed,
    KeptPackets,
    NotAudioError,
    PacketDecoder,
    Packets,
)
from musum_stream.sources.decoding.seeking import RUN_UP, from_time, through_stretches, track_range
from musum_stream.sources.decoding.stretches import SkimError
from musum_stream.sources.decoding.tags import without_tags

log = get_logger(__name__)

PacketFilter: TypeAlias = Callable[[Packets], KeptPackets]

# FFmpeg makes up the timestamps of these formats, so a jump in them means nothing.
UNTIMED = {"mp3", "aac", "wav"}
# These state no length for each track. FFmpeg may give a track that of the whole file.
NO_TRACK_LENGTHS = {"asf", "flv", "matroska,webm", "mpeg", "mpegts"}
# With the default probe, a live stream would start seconds late.
QUICK_PROBE = {"analyzeduration": "500000"}
# PyAV 18, the last for Python 3.11, must be told to accept tags that are not UTF-8.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}
# To seek in an MP3, FFmpeg reads all the frames before the goal. With this flag it computes the
# position instead, which is exact only at a constant bit rate.
FAST_SEEK = {"fflags": "+fastseek"}
BIT_RATE_PROBES = 16
MOST_FAILED_READS = 100
PADDING = 0.25  # seconds by which a codec's delay and padding can shorten the audio
LONGEST_RECORDING = 7 * 86400  # seconds; a header that states more is damaged
TRIAL_PACKETS = 50

MATROSKA = b"\x1a\x45\xdf\xa3"
# The element's ID, where a size, perhaps a checksum, and the ID of an attached file follow.
ATTACHMENTS = re.compile(rb"\x19\x41\xa4\x69(?=.{1,8}(\xbf\x84.{4})?\x61\xa7)", re.DOTALL)
VOID = b"\xec\x81\x00\xec"  # one byte of padding, and the ID of more


class _WithoutAttachments:
    """Shows FFmpeg a Matroska file's attachments as padding, or it would load them all."""

    def __init__(self, stream: ByteStream) -> None:
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable
        self._stream = stream

    def read(self, size: int) -> bytes:
        return ATTACHMENTS.sub(VOID, self._stream.read(size))


def open_container(stream: ByteStream, **options: str) -> InputContainer:
    # A file object with no protocols allowed: a playlist in disguise can open nothing.
    options["protocol_whitelist"] = "none"
    file = _WithoutAttachments(stream) if stream.peek(4) == MATROSKA else stream
    try:
        return av.open(cast(Any, file), "r", container_options=options, **ANY_TAGS)
    except av.FFmpegError as error:
        raise NotAudioError from error


def ranked_tracks(container: InputContainer) -> list[av.AudioStream]:
    """Return the audio tracks that FFmpeg has a decoder for, with its own choice first."""
    if not container.streams.audio:
        raise SourceError("it has no audio track")
    best = container.streams.best("audio")  # none, if the format only shows once it is decoded
    tracks = [audio for audio in container.streams.audio if audio.codec_context is not None]
    if not tracks:
        raise SourceError("FFmpeg has no decoder for its audio")
    return sorted(
        tracks, key=lambda it: (it is not best, Disposition.default not in it.disposition)
    )


def best_audio(container: InputContainer) -> av.AudioStream:
    return ranked_tracks(container)[0]


def choose_track(
    container: InputContainer, stream: ByteStream, wanted: DecodeRange
) -> av.AudioStream:
    """Return the track that was asked for, or else the best one that really decodes."""
    tracks, usable = container.streams.audio, ranked_tracks(container)
    wanted.check_track(len(tracks))
    if wanted.track is not None:
        audio = tracks[wanted.track - 1]
        if audio not in usable:
            raise SourceError(f"FFmpeg has no decoder for its track {wanted.track}")
    elif len(usable) > 1 and stream.seekable():
        audio = next((it for it in usable if _decodes(stream, it.index)), usable[0])
    else:
        audio = usable[0]
    if others := [f"--track {tracks.index(it) + 1}" for it in usable if it is not audio]:
        chosen = tracks.index(audio) + 1
        wanted.advice = f"That was track {chosen} of {len(tracks)}. Try {' or '.join(others)}."
    return audio


def _decodes(stream: ByteStream, index: int) -> bool:
    """Try a track out in a container of its own, and leave the stream where it was."""
    position = stream.tell()
    stream.seek(0)
    try:
        with open_container(stream) as container:
            audio = keep_only(container, container.streams[index])
            for packet in islice(container.demux(audio), TRIAL_PACKETS):
                with suppress(av.FFmpegError):
                    if packet.decode():
                        return True
    except (SourceError, av.FFmpegError):
        pass
    finally:
        stream.seek(position)
    return False


def keep_only(container: InputContainer, audio: av.stream.Stream) -> av.AudioStream:
    """Have FFmpeg discard the packets of all other tracks, and return this one."""
    for other in container.streams:
        if other is not audio:
            other.discard = Discard.all
    return cast(av.AudioStream, audio)


def decode_container(
    stream: ByteStream,
    feed: Feed,
    wanted: DecodeRange,
    keep: PacketFilter = iter,
    **options: str,
) -> Iterator[Block | Gap]:
    """Decode one audio track of the container that starts at the stream's position.

    `feed` is that stream or, for an Ogg link or a WAV's data, the stream that contains it.
    """
    if not stream.seekable():
        if wanted.stretches:
            raise SkimError("its format cannot seek")
        options |= QUICK_PROBE | {"formatprobesize": str(stream.probe_size)}
    if wanted.stretches and _is_constant_mp3(stream):
        options |= FAST_SEEK
    with open_container(stream, **options) as container:
        audio = keep_only(container, choose_track(container, stream, wanted))
        _log_format(container, audio)
        check_not_encrypted(audio)
        name, film = container.format.name, wanted.counts_from_picture and Film.of(container)
        decoder = PacketDecoder(audio, feed, name not in UNTIMED, film.zero if film else None)
        stated, index = _stated_end(container, audio), audio.index

        def read() -> Packets:
            packets = _demux(container, audio, stream)
            if "mp4" in name:
                return until_encrypted(packets, decoder)
            return without_tags(packets) if name == "mp3" else packets

        packets: KeptPackets
        if wanted.stretches:
            packets = through_stretches(wanted.stretches, audio, read, decoder, stream)
        elif wanted.start > 2 * RUN_UP:
            # Past a stated end there may be a second file, in which a seek would go astray.
            may_seek = stream.seekable() and wanted.start < (stated or (film.length if film else 0))
            packets = from_time(wanted.start - RUN_UP, audio, read, decoder, may_seek)
        else:
            packets = keep(read())
        if wanted.shard:
            packets = wanted.shard.select(packets, audio, decoder)
        yield from decoder.decode(packets)
    missing = (stated or 0) - decoder.end
    if stated and decoder.end and missing > PADDING and not _is_estimate(stated, stream, index):
        reason = f"the audio falls short of its stated {stated:.1f} s"
        yield Gap(missing if missing < LONGEST_RECORDING else None, reason)
    elif film and decoder.end and stream.seekable() and not (wanted.stretches or stream.error):
        rest = film.length - decoder.seconds
        if PADDING < rest < LONGEST_RECORDING:
            yield Gap.outside_track(rest)


def audio_in_film(stream: ByteStream, track: int | None) -> tuple[float, float, float] | None:
    """If this is a video, return when its audio starts and ends, and its own length."""
    with open_container(stream) as container:
        if not (film := Film.of(container)) or not film.length:
            return None
        audio = keep_only(container, choose_track(container, stream, DecodeRange(track=track)))
        return *track_range(audio, lambda: _demux(container, audio, stream), film), film.length


def _log_format(container: InputContainer, audio: av.AudioStream) -> None:
    codec, tracks = audio.codec_context, container.streams.audio
    log.info(
        f"The format is {container.format.name}. Track {tracks.index(audio) + 1} of {len(tracks)} "
        f"is decoded: {codec.name}, {codec.sample_rate} Hz, {codec.layout.name}."
    )


def _is_constant_mp3(stream: ByteStream) -> bool:
    """Check that frames all over the file have the average size, and lie where their times say."""
    try:
        with open_container(
            stream, format_whitelist="mp3", **FAST_SEEK, **QUICK_PROBE
        ) as container:
            audio = best_audio(container)
            per_tick = (audio.codec_context.bit_rate or 0) / 8 * (audio.time_base or 0)
            first = next(container.demux(audio))
            for number in range(1, BIT_RATE_PROBES):
                container.seek((audio.duration or 0) * number // BIT_RATE_PROBES, stream=audio)
                frame: Any = next(container.demux(audio))
                drift = frame.pos - first.pos - (frame.pts - first.pts) * per_tick
                if abs(frame.size - frame.duration * per_tick) > 1 or abs(drift) > 4 * frame.size:
                    return False
        return True
    except (SourceError, av.FFmpegError, TypeError):  # TypeError: a frame past the end has no time
        return False
    finally:
        stream.seek(0)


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


def _stated_end(container: InputContainer, audio: av.stream.Stream) -> float | None:
    if tag := audio.metadata.get("DURATION"):  # Matroska's, as 00:03:25.120000000
        try:
            hours, minutes, seconds = map(float, tag.split(":"))
        except ValueError:
            return None
        # Tools that trim a file may copy the tag as it was.
        return min(hours * 3600 + minutes * 60 + seconds, (container.duration or 0) / av.time_base)
    is_alone = len(container.streams) == 1  # or a picture may outlast the sound
    if audio.duration and audio.time_base and is_alone:
        return float(audio.duration * audio.time_base)
    if audio.duration and audio.time_base and container.format.name not in NO_TRACK_LENGTHS:
        return float((max(audio.start_time or 0, 0) + audio.duration) * audio.time_base)
    if container.duration and is_alone:
        return container.duration / av.time_base
    return None


def _is_estimate(stated: float, stream: ByteStream, index: int) -> bool:
    """Return whether FFmpeg only estimated the length from the file's size.

    The file is opened again with a false size, which changes an estimate but not a stated length.
    """
    if not stream.size or stream.seek(0) < 0:
        return False
    stream.size -= stream.size // 64
    try:
        with open_container(stream) as container:
            return _stated_end(container, container.streams[index]) != stated
    except (SourceError, IndexError):
        return False
