"""The name of each track's summary, in a folder that mirrors the collection's."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath

from musum_stream.offline.collection import Collection, Track, from_blob, relative, to_blob
from musum_stream.offline.table import fold


def name_summaries(collection: Collection, suffix: str) -> Iterator[tuple[Track, str]]:
    """Name each distinct track: 1.wav, 1.ogg.wav if 1.ogg has a namesake, 1.90-120.wav for a part.

    The names in a folder differ in more than letter case, which some file systems ignore.
    """
    database = collection.database
    database.execute("CREATE TABLE taken (name PRIMARY KEY) WITHOUT ROWID")

    def take(path: str) -> bool:
        return bool(
            database.execute("INSERT OR IGNORE INTO taken VALUES (?)", [_key(path)]).rowcount
        )

    root = str(collection.table.folder)
    for folder in collection.folders():
        if os.path.splitdrive(folder)[0] == os.path.splitdrive(root)[0]:
            root = os.path.commonpath([root, folder])
        while suffix in folder.lower():  # a summary cannot have a folder's name
            take(folder)
            folder = os.path.dirname(folder)

    database.create_function("stem", 1, lambda path: _key(os.path.splitext(from_blob(path))[0]))
    query = "SELECT stem(source) FROM (SELECT DISTINCT source FROM tracks) GROUP BY 1"
    shared = {stem for (stem,) in database.execute(f"{query} HAVING count(*) > 1")}

    for tracks in collection.by_file():
        stem = os.path.splitext(tracks[0].source)[0]
        if shared and _key(stem) in shared:
            stem = tracks[0].source
        for track in tracks:
            base = f"{stem}.{track.stretch}" if track.stretch else stem
            while not take(base + suffix):
                base += "~"
            folder, name = os.path.split(base + suffix)
            yield track, _mirrored(folder, root) + name


def _key(path: str) -> bytes:
    folder, separator, name = path.rpartition(os.sep)
    return to_blob(folder + separator + fold(name))


@lru_cache(maxsize=4096)
def _mirrored(folder: str, root: str) -> str:
    inner = PurePath(relative(os.path.join(folder, "_"), root)).parent
    # Only a folder on another drive has an anchor, such as D:\\.
    parts = [part.strip(":\\") if part == inner.anchor else part for part in inner.parts]
    return "".join(f"{part}/" for part in parts)
