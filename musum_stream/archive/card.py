"""Dividing a card's files among an archive's sources, and dating them.

A file goes to the source that is named by --name, or else by its prefix, or else by its recorder's
serial number, or else by the card's folder.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import TypeVar

from musum_stream.archive.database import INDEX
from musum_stream.archive.reader import Archive, ArchivedSource
from musum_stream.logs import get_logger
from musum_stream.run.plan import Plan
from musum_stream.sources import Part, Recordings
from musum_stream.sources.files.dates import Stamp, find_times
from musum_stream.sources.files.metadata import read_metadata
from musum_stream.sources.opening import says_undated

log = get_logger(__name__)

T = TypeVar("T")
FROM_METADATA = "the metadata"


@dataclass
class CardFile:
    part: Part
    stamp: Stamp | None
    serial: str = ""
    clock_zone: tzinfo | None = None  # the offset in its metadata

    @property
    def prefix(self) -> str:
        return self.stamp.prefix if self.stamp else ""


def stored_sources(folder: Path) -> dict[str, ArchivedSource]:
    """Return the sources that have audio, by name."""
    sources = Archive(folder).sources() if os.path.isfile(folder / INDEX) else []
    return {source.name: source for source in sources if source.settings}


def split_card(card: Recordings, plan: Plan, stored: dict[str, ArchivedSource]) -> list[Recordings]:
    """Return the files of each source. Its name is in `stem`."""
    start, folder = card.start or plan.start, plan.name or card.site or card.stem
    if says_undated(plan.time_from_name):
        return [card.subset(folder, card.files, start)]
    files, notices = _read_files(card), list[str]()
    dated = sum(file.stamp is not None for file in files)
    if not card.pattern and dated < len(files) / 2:
        source = card.subset(folder, card.files, start)
        if dated:
            source.notices.append(
                f"only {dated:,} of the {len(files):,} files have a time, so none is dated."
            )
        return [source]

    groups = {folder: files} if plan.name else _by_recorder(files, folder, stored, notices)
    if folder in stored and not plan.name:
        groups = _continued(groups, Archive(plan.archive or ""), stored, folder, card)
    # Release 0.2.0 named a card with several prefixes after its folder. It stored no method.
    is_mixed = len({file.prefix for file in files if file.stamp}) > 1
    former = stored[folder] if is_mixed and folder in stored and not stored[folder].method else None
    sources = []
    for name, group in sorted(groups.items()):
        if name in stored and stored[name].kind != "dated" and not card.pattern:
            sources.append(card.subset(name, [file.part for file in group], start))
            notices.append(
                f"{name!r} was first archived without dates, so it stays undated. To date its "
                "files, delete it with musum remove and run again."
            )
        else:
            sources.append(_dated(card, name, group, stored.get(name, former), start))
    sources[0].notices += notices
    if is_mixed:  # 0.2.0 refused two files with one time, so it cannot have archived those
        whole = card.subset(folder, [part for source in sources for part in source.parts], 0)
        times = Counter(part.time for part in whole.parts)
        for source in sources:
            if all(times[part.time] == 1 for part in source.parts if part.time):
                source.former = whole
    return sources


def _read_files(card: Recordings) -> list[CardFile]:
    files, stamps = [], find_times([part.path for part in card.files], card.pattern)
    for part, stamp in zip(card.files, stamps, strict=True):
        when, serial = read_metadata(part.path)
        if when and not (stamp or card.pattern):
            log.info("%s has no time in its name, so its metadata dates it.", part.name)
            stamp = Stamp(when.replace(tzinfo=None), when.tzinfo)
        files.append(CardFile(part, stamp, serial, when.tzinfo if when else None))
    return files


def _by_recorder(
    files: list[CardFile], folder: str, stored: dict[str, ArchivedSource], notices: list[str]
) -> dict[str, list[CardFile]]:
    numbered = [file for file in files if file.stamp and file.prefix.isdigit()]
    counter = {file.prefix for file in numbered}
    times = {file.stamp.when for file in numbered if file.stamp}
    if not len(counter) == len(times) == len(numbered) or not counter.isdisjoint(stored):
        counter = set()
    if counter:
        notices.append(
            f"prefixes such as {min(counter)} are numbers that never repeat, so they are taken "
            "for a counter. If they name recorders, archive each by itself with --name."
        )

    # A file that was renamed belongs with the other files of its recorder.
    named = [file for file in files if file.prefix and file.prefix not in counter]
    prefixes = _collect((file.serial, file.prefix) for file in named if file.serial)
    names = {file.part.path: file.prefix for file in named}
    for file in files:
        if file.serial and file.part.path not in names:
            own = set(prefixes.get(file.serial, ()))
            names[file.part.path] = own.pop() if len(own) == 1 else file.serial

    # An empty or damaged file has no serial number, but the files beside it may all have one.
    serials = _collect((_parent(file), file.serial) for file in files if not file.prefix)
    serials = {key: [*set(each) - {""}] for key, each in serials.items()}
    for file in files:
        if file.stamp and file.part.path not in names:
            beside = serials.get(_parent(file), [])
            names[file.part.path] = beside[0] if len(beside) == 1 else folder

    usual = _commonest(names.values()) or folder  # lists the files that have no time
    return _collect((names.get(file.part.path, usual), file) for file in files)


def _continued(
    groups: dict[str, list[CardFile]],
    archive: Archive,
    stored: dict[str, ArchivedSource],
    folder: str,
    card: Recordings,
) -> dict[str, list[CardFile]]:
    """Keep files in the source that is named after the folder, if it already has such files."""
    if groups.keys() <= stored.keys():
        return groups
    paths = [row["file"] for row in archive.recordings(folder) if row["heard"]]
    # Format version 1 listed no files, and gave the folder's name to those with no prefix.
    prefixes = {stamp.prefix if stamp else "" for stamp in find_times(paths, card.pattern)} or {""}

    def stays(name: str, group: list[CardFile]) -> bool:
        if name in stored:
            return False
        if stored[folder].kind != "dated":
            return not card.pattern
        is_counted = len(group) == 1 and len(prefixes) > 1
        return is_counted or any(file.stamp and file.prefix in prefixes for file in group)

    moved = {name for name, group in groups.items() if stays(name, group)} - {folder}
    for name in moved:
        log.info("The files of %s go to %r, which already has such files.", name, folder)
    return _collect(
        (folder if name in moved else name, file) for name in groups for file in groups[name]
    )


def _dated(
    card: Recordings, name: str, files: list[CardFile], stored: ArchivedSource | None, start: float
) -> Recordings:
    offsets = [file.stamp.offset for file in files if file.stamp]
    choices = {
        "--tz": card.zone,
        "the archive": stored and stored.zone,
        FROM_METADATA: _commonest(file.clock_zone for file in files if file.clock_zone),
        "the names": _commonest(offsets) if all(offsets) else None,
        "the default": UTC,
    }
    origin, zone = next((origin, zone) for origin, zone in choices.items() if zone)
    parts = []
    for file in files:
        # The recorder's clock may have been set to another offset in the middle of a card.
        own = file.clock_zone if origin == FROM_METADATA else None
        stamp, part = file.stamp, file.part
        parts.append(stamp.date(part, own or zone) if stamp else card.without_time(part))
    source = card.subset(name, parts, start)
    source.zone, source.zone_origin = zone, origin
    return source


def _parent(file: CardFile) -> str:
    return os.path.dirname(file.part.path)


def _collect(pairs: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def _commonest(values: Iterable[T]) -> T | None:
    return next((value for value, _ in Counter(values).most_common(1)), None)
