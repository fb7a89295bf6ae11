"""What the files of an AudioMoth recorder say about themselves."""

import re
from contextlib import suppress
from datetime import datetime, timezone, tzinfo
from pathlib import PurePath

from musum_stream.sources.base import Part
from musum_stream.sources.files.dates import zone_of

HEADER_BYTES = 1024
COMMENT = re.compile(rb"Recorded at [0-9:/ ]{19} \((UTC(?:[+-]1?[0-9](?::[0-5][0-9])?)?)\)")
TRIGGERED_NAME = re.compile(r"[0-9]T\.wav$", re.IGNORECASE)
# A pause is stored as 32 samples of ±1 that count its blocks, lowest bit first, and 224 zeros.
PAUSE_END = b"\xff\xff" * 4 + bytes(448)
PAUSE = re.compile(rb"(\x01\x00|\xff\xff){28}")


def has_compressed_pauses(path: str) -> bool:
    """Return whether a file is a triggered recording that has not been expanded."""
    with suppress(OSError), open(path, "rb") as file:
        data = file.read(HEADER_BYTES)
        if not (TRIGGERED_NAME.search(path) or COMMENT.search(data)):
            return False
        while more := file.read(2**20):
            data = data[-HEADER_BYTES:] + more
            pauses = (match.start() for match in re.finditer(PAUSE_END, data))
            if any(PAUSE.fullmatch(data, end - 56, end) for end in pauses):
                return True
    return False


def is_expansion(expanded: str, triggered: str) -> bool:
    """Return whether one file has the name that the maker's app gives the other on expanding it."""
    return PurePath(triggered).stem == f"{PurePath(expanded).stem}T"


def zone_warning(part: Part, zone: tzinfo) -> str | None:
    """Return a warning if a file's comment states another offset than its name was read with."""
    with suppress(OSError), open(part.path, "rb") as file:
        if part.time is None or not (comment := COMMENT.search(file.read(HEADER_BYTES))):
            return None
        stated = zone_of(comment[1].decode())
        used = datetime.fromtimestamp(part.time, zone).utcoffset()
        if used is not None and used != stated.utcoffset(None):
            return (
                f"The AudioMoth's comment says that its clock was set to {stated}, but its names "
                f"were read as {timezone(used)}. If the comment is right, run again with "
                f"--tz {stated}, and with a new --name if you use an archive."
            )
    return None
