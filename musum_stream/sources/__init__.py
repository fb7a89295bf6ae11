"""Where audio comes from. Every source yields Blocks of samples, and Gaps for what it missed."""

import os
import re
from collections.abc import Sequence
from datetime import datetime, tzinfo
from importlib import import_module
from typing import IO, TYPE_CHECKING, TypeAlias

from musum_stream.errors import SourceError
from musum_stream.sources.array import ArraySource
from musum_stream.sources.base import Block, Gap, Item, Notice, Part, Source
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.file import FileSource, PipeSource
from musum_stream.sources.microphone import MicrophoneSource

if TYPE_CHECKING:
    from musum_stream.sources.radio import RadioSource

__all__ = [
    "ArraySource",
    "Block",
    "FileSource",
    "Gap",
    "Item",
    "MicrophoneSource",
    "Notice",
    "Part",
    "PipeSource",
    "RadioSource",
    "RawFormat",
    "Source",
    "open_source",
]

SourceLike: TypeAlias = str | os.PathLike[str] | IO[bytes] | Source

URL_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


def open_source(
    source: SourceLike | Sequence[SourceLike],
    raw: RawFormat | None = None,
    channel: int | None = None,
    *,
    start: float = 0.0,
    track: int | None = None,
    header: Sequence[str] = (),
    start_time: datetime | str | None = None,
    time_from_name: str | None = None,
    tz: tzinfo | str | None = None,
) -> Source:
    """Open a file, a URL, a station list, "-" (standard input), "mic" or "mic:NAME".

    A Path is always a file. `channel`, from 1, is one that a microphone's blocks must include.
    """
    if isinstance(source, Sequence) and not isinstance(source, str):
        (source,) = source
    if isinstance(source, Source):
        return source
    if not isinstance(source, str):
        return FileSource(source, raw, start=start, track=track)
    if source == "-":
        return PipeSource(raw, start=start, track=track)
    if source == "mic" or source.startswith("mic:"):
        return MicrophoneSource(source[4:] or None, channel)
    url = URL_SCHEME.match(source)
    if url and url[1].lower() not in ("http", "https"):
        raise SourceError(
            f"cannot read {url[1]}:// URLs, only http:// and https://. Name a file by its path, "
            "or pipe the audio in: ffmpeg -i URL -f wav - | musum summarize -"
        )
    if url or source.lower().endswith((".pls", ".m3u")):
        from musum_stream.sources.radio import RadioSource

        return RadioSource(source, raw) if url else RadioSource.from_list(source, raw)
    return FileSource(source, raw, start=start, track=track)


def __getattr__(name: str) -> object:
    # Loaded on first use, so that reading a file needs no HTTP or TLS.
    if name != "RadioSource":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.radio").RadioSource
