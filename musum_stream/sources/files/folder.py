"""Finding the audio files in a folder."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from musum_stream.errors import SourceError
from musum_stream.logs import get_logger
from musum_stream.sources.decoding.suffixes import AUDIO_SUFFIXES

log = get_logger(__name__)

HIDDEN = re.compile(r"\.[^.\d ]")  # but not "...And Justice for All" or ".38 Special"
# What Windows, Synology and file system checks keep on a card or a share, without a dot.
HOUSEKEEPING = {"$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle", "lost+found"}

# Wildlife Acoustics' compressed formats, which FFmpeg cannot decode.
NEEDS_CONVERTING = (".w4v", ".wac")
# Notes, labels and pictures, which are often named like the recordings that they describe.
DOCUMENTS = re.compile(
    r"\.(txt|log|[ct]sv|jsonl?|xml|ya?ml|toml|ini|cfg|md|pdf|html?|xlsx?|docx?|gpx|kml|cue|lrc|srt"
    r"|vtt|lab|textgrid|png|jpe?g|gif|svg|tiff?|np[yz]|md5|sha\d*|musum)$",
    re.IGNORECASE,
)

# A summary's tags open with this, within so many bytes of the start of its file.
SUMMARY_MARK = b'{"software":"musum-stream",'
SUMMARY_HEAD = 2**16


class Listed(NamedTuple):
    folder: Path
    files: list[str]  # the names of its audio files
    folders: list[str]
    others: list[str]  # the names of its other files, unless they are hidden


def walk(
    root: Path,
    ignored: Counter[str] | None = None,
    skip: Callable[[Path], bool] = lambda folder: False,
    unlisted: dict[Path, str] | None = None,
) -> Iterator[Listed]:
    """List a folder, and then each one below it, except those to `skip`. Names are sorted.

    `ignored` counts the other files by their suffix, and what is "hidden". A subfolder that cannot
    be listed is passed over, and `unlisted` gets the message for it.
    """
    ignored = Counter() if ignored is None else ignored
    return _walk(root, ignored, skip, {} if unlisted is None else unlisted, ())


def _walk(
    folder: Path,
    ignored: Counter[str],
    skip: Callable[[Path], bool],
    unlisted: dict[Path, str],
    above: tuple[Path, ...],
) -> Iterator[Listed]:
    real = folder.resolve()
    if real in above:  # a link that leads back up
        return
    listed = Listed(folder, [], [], [])
    try:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if HIDDEN.match(entry.name) or entry.name in HOUSEKEEPING:
                ignored["hidden"] += 1
            elif entry.is_dir():
                listed.folders.append(entry.name)
            elif (suffix := os.path.splitext(entry.name)[1].lower()) in AUDIO_SUFFIXES:
                listed.files.append(entry.name)
            else:
                ignored[suffix] += 1
                listed.others.append(entry.name)
    except OSError as error:
        unlisted[folder] = f"cannot list {folder}: {error.strerror}."
        if not above:
            raise SourceError(unlisted[folder]) from None
        return
    yield listed
    for name in listed.folders:
        if not skip(folder / name):
            yield from _walk(folder / name, ignored, skip, unlisted, (*above, real))


def recordings_in(root: Path, unlisted: dict[Path, str]) -> list[Path]:
    """Return the files at any depth that may be recordings, without our own summaries.

    Those are the audio files, and any others that are named like them. So beside A_01.wav, the
    file A_02.dat is returned. A_01.dat is not: it is taken to belong to A_01.wav.
    """
    folders = list(walk(root, unlisted=unlisted))
    found = [listed.folder / name for listed in folders for name in listed.files]
    recordings = [path for path in found if not _is_summary(path)]
    stems = {(path.parent, _stem(path.name)) for path in found}
    shapes = {_shape(path.name) for path in recordings}
    for listed in folders:
        for name in listed.others:
            is_alike = "0" in (shape := _shape(name)) and shape in shapes
            if DOCUMENTS.search(name) or not (is_alike or name.lower().endswith(NEEDS_CONVERTING)):
                continue
            if (listed.folder, _stem(name)) in stems:
                log.info("%s is passed over for the audio file of that name.", listed.folder / name)
            else:
                recordings.append(listed.folder / name)
    if not recordings:
        but = " but summaries, which are read only if you name them" if found else ""
        message = f"the folder {root} holds no audio files{but}."
        raise SourceError(next(iter(unlisted.values()), message))
    return recordings


def _stem(name: str) -> str:
    """Return a name without its suffixes, and without the _000 that Kaleidoscope adds to it.

    >>> _stem("A_01.wav.part"), _stem("A_01_000.wav")
    ('A_01', 'A_01')
    """
    return re.sub(r"(_000)?(\.[A-Za-z]\w{0,9})?$", "", os.path.splitext(name)[0], count=1)


def _shape(name: str) -> str:
    return re.sub(r"[0-9]", "0", _stem(name)).replace("$", "_")


def natural_order(path: PurePath) -> tuple[list[list[str | int]], str]:
    """A key that puts "take 2" before "Take 10", and "take" before both.

    >>> sorted(map(PurePath, ["a10.wav", "A2.wav", "a.wav"]), key=natural_order)[1].name
    'A2.wav'
    """
    names = [re.split(r"(\d+)", name.casefold()) for name in (*path.parent.parts, path.stem)]
    key = [[int(run) if odd % 2 else run for odd, run in enumerate(runs)] for runs in names]
    return key, str(path)


def _is_summary(path: Path) -> bool:
    try:
        if not path.is_file():  # a named pipe would never open
            return False
        with path.open("rb") as file:
            return SUMMARY_MARK in file.read(SUMMARY_HEAD)
    except OSError:
        return False
