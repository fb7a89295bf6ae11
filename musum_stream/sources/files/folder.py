"""Finding the audio files in a folder."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.suffixes import AUDIO_SUFFIXES

HIDDEN = re.compile(r"\.[^.\d ]")  # but not "...And Justice for All" or ".38 Special"
# What Windows, Synology and file system checks keep on a card or a share, without a dot.
HOUSEKEEPING = {"$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle", "lost+found"}

# A summary's tags open with this, within so many bytes of the start of its file.
SUMMARY_MARK = b'{"software":"musum-stream",'
SUMMARY_HEAD = 2**16


class Listed(NamedTuple):
    folder: Path
    files: list[str]  # the names of its audio files
    folders: list[str]


def walk(
    root: Path,
    ignored: Counter[str] | None = None,
    skip: Callable[[Path], bool] = lambda folder: False,
) -> Iterator[Listed]:
    """List a folder, and then each one below it, except those to `skip`. Names are sorted.

    `ignored` counts the other files by their suffix, and what is "hidden".
    """
    return _walk(root, Counter() if ignored is None else ignored, skip, ())


def _walk(
    folder: Path, ignored: Counter[str], skip: Callable[[Path], bool], above: tuple[Path, ...]
) -> Iterator[Listed]:
    real = folder.resolve()
    if real in above:  # a link that leads back up
        return
    listed = Listed(folder, [], [])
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
    except OSError as error:
        raise SourceError(f"cannot list {folder}: {error.strerror}.") from None
    yield listed
    for name in listed.folders:
        if not skip(folder / name):
            yield from _walk(folder / name, ignored, skip, (*above, real))


def recordings_in(root: Path) -> list[Path]:
    """Return the audio files at any depth, without our own summaries."""
    found = [listed.folder / name for listed in walk(root) for name in listed.files]
    recordings = [path for path in found if not _is_summary(path)]
    if not recordings:
        but = " but summaries, which are read only if you name them" if found else ""
        raise SourceError(f"the folder {root} holds no audio files{but}.")
    return recordings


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
