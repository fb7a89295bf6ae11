"""Parsing HLS master and media playlists, by RFC 8216bis, as far as audio needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from musum_stream.errors import SourceError
from musum_stream.sources.net import address
from musum_stream.sources.net.lists import LARGEST_LIST, split_lines
from musum_stream.sources.timeline import now

MAX_LINES = 200_000  # over a day of two-second segments, each with its date
MAX_VARIANTS = 12
LONGEST_PACE = 120.0  # seconds; a longer live segment is waited for as if it were this long
LONGEST_SEGMENT = 3600.0  # seconds
HLS_TAG = re.compile(r"^[ \t]*#EXT-X-(TARGETDURATION|STREAM-INF|MEDIA|ENDLIST)", re.MULTILINE)
ATTRIBUTE = re.compile(r'(?<![\w-])([A-Z0-9-]+)=(?:"([^"]*)"|([^,]*))')
VARIABLE = re.compile(r"\{\$([\w-]+)\}")
VIDEO_CODEC = re.compile(r"avc|hvc|hev|av01|vp0|dvh")


class Key(NamedTuple):
    reference: str
    iv: int | None  # if None, the segment's number is the IV


class Resource(NamedTuple):
    reference: str
    span: range | None  # of bytes, if it is not the whole file
    key: Key | None


class MediaSegment(NamedTuple):
    number: int
    start: float  # seconds into its playlist
    seconds: float
    time: float | None  # the Unix time of its start, if the playlist has dates
    media: Resource
    header: Resource | None  # fragments of MP4 cannot be read without it
    is_discontinuous: bool
    is_gap: bool

    @property
    def end(self) -> float:
        return self.start + self.seconds


@dataclass(frozen=True)
class Master:
    variants: list[str]  # their addresses, best first
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Playlist:
    """A media playlist, as it was when it was `loaded`."""

    url: str
    loaded: float
    segments: list[MediaSegment]
    target: float  # seconds that no segment should exceed
    has_ended: bool

    @property
    def identity(self) -> str:
        """The address without its query, whose tokens may change."""
        return self.url.partition("?")[0]

    @property
    def seconds(self) -> float:
        return self.segments[-1].end if self.segments else 0

    @cached_property
    def pace(self) -> float:
        """Seconds from one segment to the next. Their lengths are more reliable than `target`."""
        longest = max((each.seconds for each in self.segments), default=min(self.target, 10))
        return min(max(longest, 1), LONGEST_PACE)


def is_hls(text: str) -> bool:
    return bool(HLS_TAG.search(text))


def read_hls(text: str, url: str, inherited: Mapping[str, str]) -> Master | Playlist:
    """`inherited` are the variables of the master playlist that led here."""
    if not is_hls(text):
        raise SourceError("its playlist is no longer HLS")
    lines = split_lines(text)
    if len(lines) > MAX_LINES:
        raise SourceError(f"its HLS playlist has over {MAX_LINES:,} lines")
    variables: dict[str, str] = {}
    try:
        tags = list(_tags(lines, url, inherited, variables))
        values = dict(tags)
        if "#EXT-X-STREAM-INF" in values:
            return Master([address.follow(url, each) for each in _variants(tags)], variables)
        target = max(1, float(values.get("#EXT-X-TARGETDURATION", LONGEST_SEGMENT)))
        is_vod = values.get("#EXT-X-PLAYLIST-TYPE", "").upper() == "VOD"
        segments = list(_segments(tags, int(values.get("#EXT-X-MEDIA-SEQUENCE", 0))))
        return Playlist(url, now(), segments, target, is_vod or "#EXT-X-ENDLIST" in values)
    except (LookupError, ValueError):
        raise SourceError("its HLS playlist is damaged") from None


def _tags(
    lines: list[str], url: str, inherited: Mapping[str, str], variables: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Yield each tag and its value, with variables filled in. An address has the tag ""."""
    room = 4 * LARGEST_LIST

    def fill(variable: re.Match[str]) -> str:
        nonlocal room
        value = variables.get(variable[1], variable[0])
        if (room := room - len(value)) < 0:
            raise ValueError("its variables grow without bound")
        return value

    query = dict(parse_qsl(urlsplit(url).query.replace("+", "%2B")))
    for line in filter(None, map(str.strip, lines)):
        tag, _, value = line.partition(":") if line[0] == "#" else ("", "", line)
        if tag != "#EXT-X-DEFINE":
            yield tag, VARIABLE.sub(fill, value) if variables else value
        elif name := (stated := _attributes(value)).get("NAME"):
            variables[name] = stated["VALUE"]
        elif name := stated.get("IMPORT"):
            variables[name] = inherited[name]
        else:
            variables[stated["QUERYPARAM"]] = query[stated["QUERYPARAM"]]


def _attributes(value: str) -> dict[str, str]:
    return {name: quoted or bare.strip() for name, quoted, bare in ATTRIBUTE.findall(value)}


def _variants(tags: list[tuple[str, str]]) -> list[str]:
    """Return the variants' URLs: audio-only ones (best first), then video (smallest first)."""

    def cost(variant: dict[str, str]) -> tuple[bool, float]:
        has_video = "RESOLUTION" in variant or bool(VIDEO_CODEC.search(variant.get("CODECS", "")))
        return has_video, float(variant.get("BANDWIDTH") or 0) * (1 if has_video else -1)

    variants, tracks = [], []
    for tag, value in tags:
        if tag == "#EXT-X-STREAM-INF":
            variants.append(_attributes(value))
        elif tag == "#EXT-X-MEDIA" and (track := _attributes(value)).get("TYPE") == "AUDIO":
            tracks.append(track)
        elif not tag and variants:
            variants[-1].setdefault("URI", value)
    tracks.sort(key=_track_rank)
    main_tracks = {track.get("GROUP-ID", ""): track.get("URI") for track in reversed(tracks)}
    addresses = [
        main_tracks.get(variant.get("AUDIO", "none")) or variant.get("URI")
        for variant in sorted(variants, key=cost)
    ]
    return list(dict.fromkeys(filter(None, addresses)))[:MAX_VARIANTS]


def _track_rank(track: dict[str, str]) -> tuple[bool, bool, bool]:
    """Sort audio renditions so that the one a player would choose comes first."""
    is_description = "describes-video" in track.get("CHARACTERISTICS", "")
    return track.get("DEFAULT") != "YES", is_description, track.get("AUTOSELECT") != "YES"


def _segments(tags: list[tuple[str, str]], number: int) -> Iterator[MediaSegment]:
    start, offset = 0.0, 0
    time = header = key = None
    protection = ""  # the encryption in force, if we have no usable key for it
    own: dict[str, str] = {}  # the tags since the last segment
    for tag, value in tags:
        if tag == "#EXT-X-KEY":
            stated = _attributes(value)
            if stated["METHOD"] == "NONE":
                key, protection = None, ""
            elif (stated["METHOD"], stated.get("KEYFORMAT", "identity")) == ("AES-128", "identity"):
                iv = int(stated["IV"], 16) if "IV" in stated else None
                key, protection = Key(stated["URI"], iv), ""
                own["usable key"] = ""
            elif "usable key" not in own:
                protection = "SAMPLE-AES" if stated["METHOD"].startswith("SAMPLE-AES") else "DRM"
        elif tag == "#EXT-X-MAP":
            stated = _attributes(value)
            header = Resource(stated["URI"], _span(stated.get("BYTERANGE"), 0), key)
        elif tag == "#EXT-X-PROGRAM-DATE-TIME":
            with suppress(ValueError, OverflowError):
                date = datetime.fromisoformat(value)
                time = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
        elif tag:
            own[tag] = value
        elif protection:
            raise SourceError(f"it is encrypted with {protection}. Only AES-128 can be read")
        else:
            if not 0 <= (seconds := float(own["#EXTINF"].partition(",")[0])) <= LONGEST_SEGMENT:
                raise ValueError("impossible duration")
            media = Resource(value, _span(own.get("#EXT-X-BYTERANGE"), offset), key)
            flags = "#EXT-X-DISCONTINUITY" in own, "#EXT-X-GAP" in own
            yield MediaSegment(number, start, seconds, time, media, header, *flags)
            number, start, own = number + 1, start + seconds, {}
            offset = media.span.stop if media.span else 0
            time = None if time is None else time + seconds


def _span(byte_range: str | None, offset: int) -> range | None:
    if byte_range is None:
        return None
    length, _, stated_offset = byte_range.partition("@")
    first = int(stated_offset or offset)
    if not 0 <= first < first + int(length) < 2**62:
        raise ValueError("impossible range")
    return range(first, first + int(length))
