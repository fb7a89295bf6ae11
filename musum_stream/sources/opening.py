"""Opening the right kind of source for a path, a URL or a name."""

import os
import re
from collections.abc import Sequence
from datetime import datetime, tzinfo
from pathlib import Path
from typing import IO, TypeAlias, TypeGuard, cast

from musum_stream.errors import SourceError, UsageError
from musum_stream.redaction import HIDDEN, public_name
from musum_stream.sources.base import Source
from musum_stream.sources.decoding.raw import RawFormat
from musum_stream.sources.files.dates import NamePattern, parse_start_time, zone_of
from musum_stream.sources.files.file import FileSource, PipeSource
from musum_stream.sources.files.recordings import Recordings
from musum_stream.sources.microphone.source import MicrophoneSource

SourceLike: TypeAlias = str | os.PathLike[str] | IO[bytes] | Source

URL_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
SCHEMES = ("http", "https", "rtsp", "rtsps")
MICROPHONE = re.compile(r"mic(:|$)")
STATION_LISTS = (".pls", ".m3u", ".xspf")
ONLY_FILES_DATED = "only files can be dated by --start-time or --time-from-name."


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
    wait: bool = False,
    is_card: bool = False,
) -> Source:
    """Open a file, a folder, a list of them, a URL, a station list, "-", "mic" or "mic:NAME".

    A Path is always a file or a folder, and "-" is standard input.

    Args:
        raw: What the audio is, if it turns out to have no header.
        channel: A channel, from 1, that a microphone's blocks must include.
        start: The seconds to pass over.
        track: The audio track, from 1.
        header: Lines of "Name: value", to send with requests for a URL.
        start_time: When a single file's recording began, as a datetime or in ISO form.
        time_from_name: A strptime pattern that gives that time for each file, or "none".
        tz: The zone of those times, by name or as an offset. The default is UTC.
        wait: Wait for a station or microphone that is down, instead of raising.
        is_card: Leave it to an archive to date the files, and then to apply `start`.
    """
    is_several = isinstance(source, Sequence) and not isinstance(source, str | bytes)
    sources = list(cast(Sequence[SourceLike], source if is_several else [source]))
    if not sources:
        raise UsageError("there is nothing to read: the list of sources is empty.")
    first, zone = sources[0], None if tz is None else zone_of(tz)
    # Check this before any error names a source: an unquoted header's token looks like a file.
    if header and (len(sources) > 1 or not _is_url(first)):
        raise UsageError("--header is for a single URL. Put each in quotes: 'Name: value'.")
    paths = [path for path in sources if _is_path(path)]
    if says_undated(time_from_name):
        time_from_name = None
    if len(paths) == len(sources):
        return _open_files(paths, raw, start, track, start_time, time_from_name, zone, is_card)
    if len(sources) > 1:
        raise UsageError("only files and folders can be read as one stream.")
    if start_time is not None or time_from_name is not None:
        raise UsageError(ONLY_FILES_DATED)
    if _is_url(first):
        return _open_url(first, raw, header, start, track, wait)
    if first == "-":
        return PipeSource(raw, start=start, track=track)
    if not isinstance(first, str | Source):
        return FileSource(cast(IO[bytes], first), raw, start=start, track=track)
    if start or track is not None:
        raise UsageError("only a file, a pipe or a URL has a start and tracks to choose from.")
    return (
        first
        if isinstance(first, Source)
        else MicrophoneSource(first[4:] or None, channel, wait=wait)
    )


def station_name(source: SourceLike | Sequence[SourceLike]) -> str | None:
    """Return the public name of a URL, a station list or a microphone, without opening it."""
    if isinstance(source, list | tuple) and len(source) == 1:
        (source,) = source
    if not isinstance(source, str):
        return None
    if not (url := URL_SCHEME.match(source)):
        is_list = _is_url(source) and os.path.exists(source)  # a mistyped name is no station
        return source if is_list or MICROPHONE.match(source) else None
    # As a plain str, since a FilledUrl may have a valid host that is hidden.
    has_host = not public_name(str(source)).endswith(f"//{HIDDEN}")
    return public_name(source) if url[1].lower() in SCHEMES and has_host else None


def says_undated(time_from_name: str | None) -> bool:
    """Return whether the user has turned dating off."""
    return str(time_from_name or "").strip().lower() == "none"


def _is_url(source: SourceLike) -> TypeGuard[str]:
    """A station list on disk counts as one."""
    if not isinstance(source, str):
        return False
    return bool(URL_SCHEME.match(source)) or source.lower().endswith(STATION_LISTS)


def _is_path(source: SourceLike) -> TypeGuard[str | os.PathLike[str]]:
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    return not (source == "-" or MICROPHONE.match(source) or _is_url(source))


def _open_files(
    paths: Sequence[str | os.PathLike[str]],
    raw: RawFormat | None,
    start: float,
    track: int | None,
    start_time: datetime | str | None,
    time_from_name: str | None,
    zone: tzinfo | None,
    is_card: bool,
) -> Source:
    is_file_of_card = is_card and start_time is None and os.path.isfile(paths[0])
    if len(paths) > 1 or os.path.isdir(paths[0]) or time_from_name is not None or is_file_of_card:
        if start_time is not None:
            raise UsageError("--start-time dates a single file, in place of --time-from-name.")
        pattern = None if time_from_name is None else NamePattern(time_from_name)
        start = 0 if is_card else start
        return Recordings(paths, raw, start=start, track=track, pattern=pattern, zone=zone)
    if start_time is None:
        return FileSource(paths[0], raw, start=start, track=track)
    if os.path.exists(paths[0]) and not os.path.isfile(paths[0]):
        raise UsageError(ONLY_FILES_DATED)
    time = parse_start_time(start_time, zone_of(zone))
    return FileSource(paths[0], raw, start=start, track=track, time=time)


def _open_url(
    source: str,
    raw: RawFormat | None,
    header: Sequence[str],
    start: float,
    track: int | None,
    wait: bool,
) -> Source:
    url = URL_SCHEME.match(source)
    if url and url[1].lower() not in SCHEMES:
        raise SourceError(
            f"cannot read {url[1]}:// URLs, only http://, https:// and rtsp://. Name a file by its "
            "path, or pipe the audio in: ffmpeg -i URL -f wav - | musum summarize -"
        )
    from musum_stream.sources.net.radio import RadioSource

    location = source if url else Path(source)
    return RadioSource(location, raw, header=header, start=start, track=track, wait=wait)
