"""When and by which recorder a file was made, as its GUANO chunk or AudioMoth comment says."""

import os
import re
from contextlib import suppress
from datetime import datetime
from typing import IO, NamedTuple

from musum_stream.errors import UsageError
from musum_stream.sources.files.dates import zone_of

HEAD_BYTES = 2**14  # the tags of a file that was converted from WAV lie within this
LONGEST_GUANO = 2**16
MOST_CHUNKS = 64
COMMENT = re.compile(
    rb"Recorded at (\d\d:\d\d:\d\d(?:\.\d+)?) (\d\d)/(\d\d)/(\d{4}) "
    rb"(?:\((UTC[-+\d:]*)\) )?by AudioMoth ([0-9A-F]{16})?"
)
FIELD = re.compile(rb"^ *(Timestamp|Serial) *: *([ -~]+)", re.MULTILINE)
# Song Meters write offsets such as -4:00, which ISO 8601 does not allow.
TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d[T ][\d:.]+) ?(Z|[+-][\d:]+)?")


class Metadata(NamedTuple):
    when: datetime | None = None  # it has a zone only if the recorder knew its offset
    serial: str = ""


def read_metadata(path: str) -> Metadata:
    """Return what a file says of itself. Whatever is missing or unreadable is left empty."""
    head = guano = b""
    with suppress(OSError):
        if os.path.isfile(path):  # a named pipe would never open
            with open(path, "rb", buffering=0) as file:
                head = file.read(HEAD_BYTES)
                guano = _guano_chunk(file) if head[:4] == b"RIFF" else b""
    fields = {key.decode(): value.decode().strip() for key, value in FIELD.findall(guano)}
    when, serial = None, fields.get("Serial", "")[:64]
    if stamp := TIMESTAMP.fullmatch(fields.get("Timestamp", "")):
        when = _parse(*stamp.groups(""))
    if comment := COMMENT.search(head):
        time, day, month, year, zone, number = (each.decode() for each in comment.groups(b""))
        when = when or _parse(f"{year}-{month}-{day}T{time}", zone or "UTC")
        serial = serial or number
    return Metadata(when, serial)


def _guano_chunk(file: IO[bytes]) -> bytes:
    file.seek(12)
    for _ in range(MOST_CHUNKS):
        if len(header := file.read(8)) < 8:
            break
        size = int.from_bytes(header[4:], "little")
        if header[:4] == b"guan":
            return file.read(min(size, LONGEST_GUANO))
        file.seek(size + size % 2, os.SEEK_CUR)
    return b""


def _parse(local: str, zone: str) -> datetime | None:
    with suppress(ValueError, UsageError):
        when = datetime.fromisoformat(local).replace(tzinfo=zone_of(zone) if zone else None)
        if 1900 <= when.year < 2200:
            return when
    return None
