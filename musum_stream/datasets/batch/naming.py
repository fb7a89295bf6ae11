"""The name of each track's summary, in a folder that mirrors the collection's."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePath

import numpy as np

from musum_stream.datasets.tables.collection import Collection, relative
from musum_stream.datasets.tables.table import fold
from musum_stream.datasets.tables.track import Track

_LIKE_A_STRETCH = re.compile(r"_[\d.]+-(\d|end)", re.IGNORECASE)
_NOT_UTF8 = re.compile("[\ud800-\udfff]")  # as Python holds such a byte of a file name


class SummaryNames:
    """Names the summaries: 1.ogg becomes 1.wav, and a stretch of it 1_90-120.wav.

    If 1.ogg and 1.mp3 would get the same name, they become 1.ogg.wav and 1.mp3.wav. Letter case
    is ignored, as some file systems ignore it. Only the clashes are kept in memory.
    """

    def __init__(self, collection: Collection, suffix: str) -> None:
        self._suffix = suffix
        self._root = str(collection.table.folder)
        folders = set()  # those whose names could clash with a summary's
        for folder in collection.folders():
            if os.path.splitdrive(folder)[0] == os.path.splitdrive(self._root)[0]:
                self._root = os.path.commonpath([self._root, folder])
            while suffix in folder.lower():
                folders.add(_key(folder))
                folder = os.path.dirname(folder)
        self._shared_stems = _repeated(
            _key(os.path.splitext(file)[0]) for file in collection.files()
        )
        self._tildes: dict[tuple[str, str], str] = {}
        if folders or self._shared_stems or any(map(_LIKE_A_STRETCH.search, collection.files())):
            self._resolve_clashes(collection, folders)

    def of(self, track: Track) -> str:
        """Return the path of a track's summary, from the output folder."""
        folder, name = os.path.split(self._beside_source(track))
        return in_utf8(_mirrored(folder, self._root) + name)

    def _beside_source(self, track: Track) -> str:
        stem, stretch = os.path.splitext(track.source)[0], track.stretch
        if self._shared_stems and _key(stem) in self._shared_stems:
            stem = track.source
        tildes = self._tildes.get((track.source, stretch), "")
        return f"{stem}{'_' * bool(stretch)}{stretch}{tildes}{self._suffix}"

    def _resolve_clashes(self, collection: Collection, taken: set[int]) -> None:
        """Add ~ to the names that still clash, as those of a.ogg, a.mp3 and a.ogg.flac do."""

        def key(track: Track) -> int:
            return _key(self._beside_source(track))

        keys = np.sort(np.fromiter(map(key, collection.distinct()), np.int64))
        clashing = _repeated(keys) | taken
        for track in collection.distinct() if clashing else ():
            if (wanted := key(track)) not in clashing:
                continue
            tildes = ""
            while wanted in taken or (
                tildes and keys[keys.searchsorted(wanted) % len(keys)] == wanted
            ):
                tildes = self._tildes[track.source, track.stretch] = f"{tildes}~"
                wanted = key(track)
            taken.add(wanted)


def in_utf8(name: str) -> str:
    r"""Spell out the bytes of a name that are not UTF-8, so that a table can list it.

    >>> in_utf8(b"caf\xe9.wav".decode(errors="surrogateescape"))
    'caf%E9.wav'
    """
    return _NOT_UTF8.sub(lambda found: f"%{ord(found[0]) % 256:02X}", name)


def _key(path: str) -> int:
    folder, _, name = in_utf8(path).rpartition(os.sep)
    return hash((folder, fold(name)))


def _repeated(keys: Iterable[int]) -> set[int]:
    distinct, counts = np.unique(np.fromiter(keys, np.int64), return_counts=True)
    return set(distinct[counts > 1].tolist())


@lru_cache(maxsize=4096)
def _mirrored(folder: str, root: str) -> str:
    inner = PurePath(relative(os.path.join(folder, "_"), root)).parent
    # Only a folder on another drive has an anchor, such as D:\.
    parts = [part.strip(":\\") if part == inner.anchor else part for part in inner.parts]
    return "".join(f"{part}/" for part in parts)
