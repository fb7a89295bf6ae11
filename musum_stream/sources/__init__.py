"""Where audio comes from. Every source yields Blocks of samples, and Gaps for what it missed."""

from importlib import import_module
from typing import TYPE_CHECKING

from musum_stream.sources.array import ArraySource
from musum_stream.sources.base import Block, Gap, Item, Notice, Part, Source
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.files.file import FileSource, PipeSource
from musum_stream.sources.files.recordings import Recordings
from musum_stream.sources.microphone.source import MicrophoneSource
from musum_stream.sources.opening import URL_SCHEME, SourceLike, open_source, station_name

if TYPE_CHECKING:
    from musum_stream.sources.net.radio import RadioSource

__all__ = [
    "URL_SCHEME",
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
    "Recordings",
    "Source",
    "SourceLike",
    "open_source",
    "station_name",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that reading a file needs no HTTP or TLS.
    if name != "RadioSource":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.net.radio").RadioSource
