"""A summary's tags: one JSON object, stored as the comment of a file in any encoding."""

from __future__ import annotations

import base64
import io
import json
import os
import re
import zlib
from dataclasses import asdict, dataclass, field, fields
from typing import IO, Any, BinaryIO

from musum_stream.core.arrays import Audio
from musum_stream.core.highlights import Highlight
from musum_stream.core.locations import Location
from musum_stream.core.render import Spans, split
from musum_stream.core.settings import MAX_DURATION, Settings
from musum_stream.errors import SourceError, UsageError
from musum_stream.formats.audio import ENCODINGS
from musum_stream.formats.files import StrPath

SOFTWARE = "musum-stream"
COMMENT_START = b'{"software":"%b",' % SOFTWARE.encode()
LONGEST_COMMENT = 2000  # bytes; libsndfile skips a WAV's longer ones
LISTS = "spans", "highlights", "locations"  # those that do not fit into a comment are packed
PACKED_START = "musum-lists:"
PACKED = re.compile(PACKED_START.encode() + rb"([\w+/=]*);")
LONGEST_PACKED = 60_000  # bytes, which fit into one Ogg page and into HEAD_BYTES
LONGEST_TEXT = 255  # bytes, as in a file's name
LARGEST_NUMBER = 1e100
HEAD_BYTES = 2**16  # all three containers keep their tags before their audio


@dataclass(frozen=True)
class Origin:
    """Identifies a summary's source."""

    name: str | None = None  # without folders or secrets
    digest: str | None = None  # distinguishes files that have the same name
    state: str | None = None  # a hash of the path to the state that it was made with


@dataclass(frozen=True, eq=False, kw_only=True)
class Tags:
    """How a summary was made. A field with the name of an attribute of `Summary` is copied from it.

    No field depends on the time of day, so the same command always writes the same bytes.
    """

    version: str
    method: str
    embedder: str | None = None
    clip: float | None = None
    seed: int
    settings: Settings
    origin: Origin
    heard: float
    silent: float
    skimmed: bool = False
    length: float | None = None
    kl: float
    kl_random: float
    kl_raw: float
    embedding_loss: float | None = None
    embedding_loss_crops: float | None = None
    embedding_loss_estimated: bool | None = None
    steady: bool
    encoding: str
    gain: float
    samples: int  # in each channel
    channels: int | None = None  # only if the source's channels were kept
    checksum: str  # of the audio, since editors and FFmpeg carry tags over to other audio
    spans: Spans = field(default=(), repr=False)
    highlights: tuple[Highlight, ...] = field(default=(), repr=False)
    locations: tuple[Location, ...] = field(default=(), repr=False)  # only where spans do not say

    @property
    def sr(self) -> int:
        return self.settings.target_sr

    @property
    def duration(self) -> float:
        return self.samples / self.sr

    def as_dict(self) -> dict[str, Any]:
        """Return the tags as one flat dict, as they are in the comment."""
        tags: dict[str, Any] = {}
        for each in fields(Tags):
            value = getattr(self, each.name)
            tags |= asdict(value) if isinstance(value, Settings | Origin) else {each.name: value}
        return tags | {"highlights": tuple(each.as_dict() for each in self.highlights)}

    def to_texts(self) -> tuple[str, str]:
        """Return the comment, and the lists that it has no room for, packed. That may be ""."""
        tags = {"software": SOFTWARE} | self.as_dict()
        tags = {key: _printable(value) for key, value in tags.items() if value not in (None, ())}
        tags |= self._lists()
        moved: dict[str, Any] = {}
        for name in reversed(LISTS):
            if name in tags and len(_json(tags).encode()) > LONGEST_COMMENT:
                moved[name] = tags.pop(name)
        packed = base64.b64encode(zlib.compress(_json(moved).encode())).decode()
        return _json(tags), f"{PACKED_START}{packed};" * bool(
            moved and len(packed) < LONGEST_PACKED
        )

    def _lists(self) -> dict[str, Any]:
        """Return the lists with their numbers rounded, and their files without folders."""
        highlights = [
            {name: round(value, 3) for name, value in each.as_dict().items() if value is not None}
            for each in self.highlights
        ]
        locations = [
            (file and _printable(os.path.basename(file)), round(start, 6), round(end, 6))
            for file, start, end in self.locations
        ]
        spans = [(round(start, 6), round(end, 6)) for start, end in self.spans]
        lists = zip(LISTS, (spans, highlights, locations), strict=True)
        return {name: items for name, items in lists if items}


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredSummary(Tags):
    """A summary as `load` finds it in a file."""

    y: Audio = field(repr=False)  # at `sr`: (n,), or (n, channels) if they were kept

    @property
    def clips(self) -> list[Audio]:
        """The part of `y` that each span gave. It is empty if the file records no spans."""
        return split(self.y, (round((end - start) * self.sr) for start, end in self.spans))


class NotSummaryError(SourceError):
    """A file lacks a summary's tags, or its audio does not match them."""

    def __init__(self, path: StrPath, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} is not a summary: {self.reason}."


def load(path: StrPath | IO[bytes] | bytes) -> StoredSummary:
    """Read a summary's audio and tags from a path, a binary file object, or a file's bytes."""
    if isinstance(path, io.TextIOBase):
        raise UsageError("the file is open as text. Open it with mode 'rb'.")
    if not isinstance(path, str | os.PathLike):
        data = path.read() if hasattr(path, "read") else path
        if not data and hasattr(path, "read"):
            raise NotSummaryError("the file object", "it stands at its end. Rewind it with seek(0)")
        return _load(io.BytesIO(data), "the data")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a named pipe would never open
            raise NotSummaryError(path, "it is not a file")
        with open(path, "rb") as file:
            return _load(file, path)
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}.") from error


def read_tags(file: IO[bytes], name: StrPath) -> Tags:
    """Read the tags at the start of a file, without checking its audio against them."""
    head = file.read(HEAD_BYTES)
    if COMMENT_START not in head:
        raise NotSummaryError(name, "it lacks the tags that summaries have had since 0.2.0")
    try:
        comment = head[head.index(COMMENT_START) :].decode(errors="replace")
        found = json.JSONDecoder().raw_decode(comment)[0]
        if packed := PACKED.search(head):
            found |= json.loads(zlib.decompress(base64.b64decode(packed[1])))
        return _parse(found)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, zlib.error) as error:
        raise NotSummaryError(name, "its tags are damaged, or from a later version") from error


def _load(file: BinaryIO, path: StrPath) -> StoredSummary:
    tags = read_tags(file, path)
    file.seek(0)
    shape = (tags.samples,) if tags.channels is None else (tags.samples, tags.channels)
    try:
        y, checksum = ENCODINGS[tags.encoding].decode(file, tags.sr, shape)
    except ValueError:
        checksum = None
    if checksum != tags.checksum:
        raise NotSummaryError(path, "it has a summary's tags, but was edited, converted or damaged")
    return StoredSummary(**vars(tags), y=y)


def _number(value: Any) -> float:
    if not abs(value) < LARGEST_NUMBER:
        raise ValueError("no summary has such a figure")
    return float(value)


def _parse(found: dict[str, Any]) -> Tags:
    tags = Tags(
        **_plain_fields(Tags, found),
        settings=Settings(found["target_sr"], found["frame"]),
        origin=Origin(**_plain_fields(Origin, found)),
        spans=tuple((_number(start), _number(end)) for start, end in found.get("spans", ())),
        highlights=tuple(
            Highlight(**_plain_fields(Highlight, dict(each)))
            for each in found.get("highlights", ())
        ),
        locations=tuple(
            Location(None if file is None else str(file), _number(start), _number(end))
            for file, start, end in found.get("locations", ())
        ),
    )
    if not 0 < tags.duration <= 2 * MAX_DURATION:  # a summary is rounded to whole frames
        raise ValueError("no summary has that length")
    if tags.channels not in (None, *range(1, ENCODINGS[tags.encoding].most_channels + 1)):
        raise ValueError("no summary has that many channels")
    return tags


def _plain_fields(kind: type, found: dict[str, Any]) -> dict[str, Any]:
    """Return the tags for those fields of a dataclass that hold one number, text or flag."""
    converters: dict[str, Any] = {"str": str, "int": int, "bool": bool, "float": _number}
    types = {each.name: str(each.type).removesuffix(" | None") for each in fields(kind)}
    return {
        name: converters[types[name]](value)
        for name, value in found.items()
        if types.get(name) in converters and value is not None
    }


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _printable(value: object) -> object:
    """Keep a text printable and short: a file's name can hold any bytes."""
    if not isinstance(value, str):
        return value
    printable = re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", value).encode(errors="replace")
    return printable[:LONGEST_TEXT].decode(errors="ignore")
