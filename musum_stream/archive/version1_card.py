"""Telling whether a card is the one that format version 1 archived.

That format knew a dated file only by its time and size, and two recorders on one schedule share
both. But it has each window's exact level. So some windows are measured again from the card.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from musum_stream.archive import version1
from musum_stream.archive.database import Database
from musum_stream.archive.spans import overlap
from musum_stream.archive.windows import level_of
from musum_stream.core.settings import Settings
from musum_stream.errors import SourceError
from musum_stream.logs import get_logger
from musum_stream.sources import Block, Gap, Item, Part, Source
from musum_stream.summarizer import Summarizer

log = get_logger(__name__)

MOST_MEASURED = 5  # windows
TOLERANCE = 3e-3  # of a window's power
CLOCK_ERROR = 1.0  # seconds by which unbroken audio may have drifted from its files' names


class StoredFile(NamedTuple):
    part: Part
    start: float  # the Unix times of the audio that the archive has for it
    end: float


def is_same_card(database: Database, name: str, card: Source, channel: int | None) -> bool:
    """Return whether most of a few windows have the level that the card's files give them.

    Only a window whose files are all on the card can be compared. With none, the answer is no.
    """
    with database.transaction(synced=False) as db:  # the run may be storing other files meanwhile
        query = "SELECT target_sr, frame FROM sources WHERE name = ?"
        settings = Settings(*db.execute(query, (name,)).fetchone())
        query = "SELECT start, end, heard, frames, level FROM windows WHERE name = ? AND heard > 0"
        windows = db.execute(f"{query} ORDER BY start", (name,)).fetchall()
        files = _stored_files(db, name, card)
    spans = np.reshape([(start, end) for _, start, end in files], (-1, 2))
    on_card = overlap(spans, np.reshape([row[:2] for row in windows], (-1, 2)))
    whole = [
        row
        for row, seconds in zip(windows, on_card.tolist(), strict=True)
        if abs(seconds - row["heard"]) <= _edge_error(row, settings)
    ]
    whole = [row for row in whole if row["frames"]] or whole  # any recorder's silence is the same
    chosen = np.linspace(0, len(whole) - 1, min(len(whole), MOST_MEASURED)).round().astype(int)
    alike = 0
    for row in (whole[number] for number in chosen):
        level = _level(row, files, card, settings, channel)
        error = TOLERANCE + _edge_error(row, settings) / row["heard"]
        alike += abs(10 ** ((level - row["level"]) / 10) - 1) <= error
        if alike > len(chosen) / 2:
            return True
    log.info("Only %d of %d windows of %r have the card's levels.", alike, len(chosen), name)
    return False


def _stored_files(db: sqlite3.Connection, name: str, card: Source) -> list[StoredFile]:
    """Return the files for whose times a source has audio, from any release."""
    query = (
        "SELECT max(end) FROM contents WHERE name = ?1 AND key IN "
        "(SELECT ?2 UNION SELECT key FROM recordings WHERE name = ?1 AND start = ?3)"
    )
    files: dict[float, StoredFile] = {}
    for part in card.parts:
        [seconds] = db.execute(query, (name, version1.recording_key(part), part.time)).fetchone()
        if seconds and (start := version1.time_of(part)):
            files.setdefault(start, StoredFile(part, start, start + seconds))
    return list(files.values())


def _edge_error(window: sqlite3.Row, settings: Settings) -> float:
    """Return the seconds of audio that may have gone to the window before or after this one."""
    is_unbroken = window["heard"] > 0.9 * (window["end"] - window["start"])
    return CLOCK_ERROR if is_unbroken else settings.frame


def _level(
    window: sqlite3.Row,
    files: list[StoredFile],
    card: Source,
    settings: Settings,
    channel: int | None,
) -> float:
    """Return the level that a window would get from the files."""
    sr = settings.target_sr
    summarizer = Summarizer(sr, target_sr=sr, frame=settings.frame, max_duration=1)
    for part, start, end in files:
        first, last = max(start, window["start"]) - start, min(end, window["end"]) - start
        if first < last:
            for block in _blocks_between(card.read_part(part, channel), first, last):
                summarizer.update(block.samples, block.sr)
    return level_of(summarizer.snapshot())


def _blocks_between(items: Iterable[Item], first: float, last: float) -> Iterator[Block]:
    """Yield the audio between two times in a file, as far as it can be read."""
    position = 0.0
    with suppress(SourceError):
        for item in items:
            if isinstance(item, Block):
                yield item.cut(*(max(round((at - position) * item.sr), 0) for at in (first, last)))
            if isinstance(item, Block | Gap):
                position += item.seconds or 0
            if position > last:
                return
