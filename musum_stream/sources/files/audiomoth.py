"""An AudioMoth's triggered recordings, which store each pause as a count instead of as audio."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from musum_stream.errors import SourceError
from musum_stream.sources.base import Part
from musum_stream.sources.files.metadata import COMMENT

HEADER_BYTES = 1024
TRIGGERED_NAME = re.compile(r"[0-9]T\.wav$", re.IGNORECASE)
# A pause is stored as one block: 32 samples of ±1 that count the blocks that it replaces, lowest
# bit first, and then zeros. The four highest bits are never set, so they help to find its end.
BLOCK_BYTES, COUNT_BYTES = 512, 56
PAUSE_END = re.compile(b"\xff\xff" * 4 + bytes(448))
COUNT = re.compile(rb"(\x01\x00|\xff\xff){28}")


def expanded_seconds(path: str) -> float | None:
    """Return a triggered recording's length with its pauses, or None for any other file."""
    if not os.path.isfile(path):  # a named pipe would never open
        return None
    with suppress(OSError), open(path, "rb") as file:
        header = file.read(HEADER_BYTES)
        if not (TRIGGERED_NAME.search(path) or COMMENT.search(header)):
            return None
        data, pauses = b"", []
        file.seek(0)
        while more := file.read(2**20):
            # Keep too little to hold a whole block, so that none is found twice.
            data = data[1 - BLOCK_BYTES :] + more
            for end in PAUSE_END.finditer(data):
                if count := COUNT.fullmatch(data, end.start() - COUNT_BYTES, end.start()):
                    pauses.append(sum(2**n for n, low in enumerate(count[0][::2]) if low == 1))
        if pauses:
            size = file.tell() + BLOCK_BYTES * (sum(pauses) - len(pauses))
            return size / max(int.from_bytes(header[28:32], "little"), 1)  # its bytes per second
    return None


def refuse_triggered(parts: Iterable[Part]) -> None:
    """Raise if a file is a triggered recording, since all its times would be wrong."""
    for part in parts:
        if expanded_seconds(part.path):
            raise SourceError(triggered_advice(part.name))


def triggered_advice(name: str) -> str:
    # Expanding by duration fills the pauses with zeros, which would be reported as dead air.
    return (
        f"{name} is a triggered recording, whose pauses are compressed. Expand it into one file "
        "for each event with the AudioMoth Configuration App, and run again."
    )
