"""Reading the lists that stations publish: .m3u, .pls and the two kinds of HLS playlist."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import m3u8

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.bytestream import ByteStream

LARGEST_LIST = 2**22  # bytes; HLS that can be wound back for hours comes near
MOST_HLS_LINES = 100_000  # over a day of two-second segments
LONGEST_SEGMENT = 3600.0  # seconds
PLS_ENTRY = re.compile(r"file\d+\s*=(.*)", re.IGNORECASE)
HLS_TAG = re.compile(r"#EXT-X-(TARGETDURATION|STREAM-INF)")
# The parser is spared all other tags: some take it quadratic time, and a bad date stops it.
NEEDED_LINE = re.compile(
    r"[^#]|#EXTINF|#EXT-X-(BYTERANGE|DISCONTINUITY$|ENDLIST|MAP|MEDIA|PLAYLIST-TYPE|STREAM|TARGET)"
)
ENCRYPTION = re.compile(r"#EXT-X-KEY:(?!.*METHOD=NONE)")
VIDEO_CODEC = re.compile(r"avc|hvc|hev|av01|vp0")


@dataclass(frozen=True)
class Resource:
    reference: str
    span: range | None  # of bytes, if it is not the whole file


@dataclass(frozen=True)
class Segment:
    number: int
    seconds: float
    media: Resource
    header: Resource | None  # fragments of MP4 cannot be read without it
    is_discontinuous: bool


@dataclass(frozen=True)
class SegmentList:
    """An HLS media playlist."""

    segments: list[Segment]
    target: float  # seconds that no segment exceeds
    has_ended: bool

    @cached_property
    def seconds(self) -> float:
        return sum(segment.seconds for segment in self.segments)


def read_playlist(stream: ByteStream) -> list[str] | SegmentList:
    """Return the addresses that a list offers, best first, or the segments of an HLS stream."""
    data = stream.take(LARGEST_LIST + 1)
    if stream.error:
        raise SourceError(str(stream.error))
    if len(data) > LARGEST_LIST:
        raise SourceError(f"it is a list of over {LARGEST_LIST >> 20} MB")
    text = data.decode("utf-8-sig", "replace")
    lines = [line.strip() for line in text.splitlines()]
    if any(map(HLS_TAG.match, lines)):
        return _read_hls(lines)
    if "[playlist]" in map(str.lower, lines):
        return [entry[1] for line in lines if (entry := PLS_ENTRY.match(line))]
    return [line for line in lines if line and not line.startswith("#")]


def _read_hls(lines: list[str]) -> list[str] | SegmentList:
    if any(map(ENCRYPTION.match, lines)):
        raise SourceError("it is encrypted HLS, which is not supported")
    needed = list(filter(NEEDED_LINE.match, lines))
    if len(needed) > MOST_HLS_LINES:
        raise SourceError(f"its HLS playlist has over {MOST_HLS_LINES:,} lines")
    try:
        parsed = m3u8.parse("\n".join(needed))
        if parsed["is_variant"]:
            return _renditions(parsed)
        target = min(max(float(parsed["targetduration"]), 1), LONGEST_SEGMENT)
        has_ended = parsed["is_endlist"] or parsed["playlist_type"] == "vod"
        return SegmentList(list(_segments(parsed)), target, has_ended)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise SourceError("its HLS playlist is damaged") from None


def _renditions(parsed: dict[str, Any]) -> list[str]:
    """Put the best sound without a picture first, and then the smallest picture."""

    def cost(variant: dict[str, Any]) -> tuple[bool, float]:
        info = variant["stream_info"]
        has_picture = "resolution" in info or bool(VIDEO_CODEC.search(info.get("codecs", "")))
        return has_picture, info.get("bandwidth", 0) * (1 if has_picture else -1)

    tracks = [track for track in parsed["media"] if track.get("type") == "AUDIO"]
    tracks.sort(key=lambda track: track.get("default") != "YES")
    main_tracks = {track.get("group_id"): track for track in reversed(tracks)}
    return [
        main_tracks.get(variant["stream_info"].get("audio"), {}).get("uri") or variant["uri"]
        for variant in sorted(parsed["playlists"], key=cost)
    ]


def _segments(parsed: dict[str, Any]) -> Iterator[Segment]:
    offset = 0
    for number, entry in enumerate(parsed["segments"], parsed["media_sequence"]):
        if "uri" not in entry:  # the last may still be in the making
            continue
        if not 0 <= entry["duration"] <= LONGEST_SEGMENT:
            raise ValueError("impossible duration")
        media = _resource(entry, offset)
        offset = media.span.stop if media.span else 0
        header = _resource(entry["init_section"], 0) if "init_section" in entry else None
        yield Segment(number, entry["duration"], media, header, entry["discontinuity"])


def _resource(entry: dict[str, Any], offset: int) -> Resource:
    if "byterange" not in entry:
        return Resource(entry["uri"], None)
    length, _, stated_offset = entry["byterange"].partition("@")
    start = int(stated_offset or offset)
    return Resource(entry["uri"], range(start, start + int(length)))
