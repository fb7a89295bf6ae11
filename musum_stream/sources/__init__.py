"""Where audio comes from. Every source yields Blocks of samples, and Gaps for what it missed."""

import os
from typing import IO, TypeAlias

from musum_stream.sources.array import ArraySource
from musum_stream.sources.base import Block, Gap, Source
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.file import FileSource, PipeSource

__all__ = [
    "ArraySource",
    "Block",
    "FileSource",
    "Gap",
    "PipeSource",
    "RawFormat",
    "Source",
    "open_source",
]

SourceLike: TypeAlias = str | os.PathLike[str] | IO[bytes] | Source


def open_source(source: SourceLike, raw: RawFormat | None = None) -> Source:
    """Open a file, a URL, "-" (standard input), "mic" or "mic:NAME". A Path is always a file."""
    if isinstance(source, Source):
        return source
    if source == "-":
        return PipeSource(raw)
    return FileSource(source, raw)
