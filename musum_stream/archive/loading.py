"""`musum_stream.load`, which adds what an archive's index knows to a summary's own tags."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from musum_stream.archive.schema import AUDIO_TABLES
from musum_stream.core.locations import locations_of
from musum_stream.errors import StateError
from musum_stream.formats import tags
from musum_stream.formats.files import StrPath


def load(path: StrPath | IO[bytes] | bytes) -> tags.StoredSummary:
    """Read a summary's audio and tags from a path, a binary file object, or a file's bytes.

    Given the path of a summary in an archive, it takes the `locations` from the archive's index.
    """
    summary = tags.load(path)
    if isinstance(path, str | os.PathLike) and AUDIO_TABLES.keys() & Path(path).resolve().parts:
        from musum_stream.archive.reader import window_of_summary  # slow to import

        with suppress(StateError):  # the audio is still of use if the index is damaged
            if found := window_of_summary(path):
                archive, window = found
                return replace(summary, locations=locations_of(archive.segments(window["path"])))
    return summary
