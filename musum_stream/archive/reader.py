"""Reading an archive, also while it is being written."""

from __future__ import annotations

import json
import math
import os
import sqlite3
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from musum_stream.archive import version1
from musum_stream.archive.database import EVENTS, INDEX, as_text, reading, require
from musum_stream.archive.highlights import ArchivedHighlight, read_highlights
from musum_stream.archive.schema import AUDIO_TABLES
from musum_stream.archive.summaries import find, read_segments
from musum_stream.archive.windows import read_model
from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.features import BANDS
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.locations import Segment
from musum_stream.core.settings import Settings
from musum_stream.errors import UsageError
from musum_stream.formats.files import StrPath
from musum_stream.run.catalog.scan import LOST_LEVEL
from musum_stream.sources.files.dates import zone_of
from musum_stream.times import from_unix

Moment: TypeAlias = datetime | date | str | float | None
Row: TypeAlias = dict[str, Any]
T = TypeVar("T")

SUMMARY_DEPTH = 4  # the parts of a summary's path, from the archive's folder
_STATS = ("heard", "silent", "missed", "level", "kl")
_COLUMNS = ", ".join(["start", "end", *_STATS, "path"])
# The first condition on `start` is redundant, but lets SQLite seek past the earlier windows.
_WITHIN = "name = :name AND start > :start - :length - 1 AND end > :start AND start < :end"
_HIGHLIGHT = [
    "name",
    "time",
    "length",
    "score",
    "low_hz",
    "high_hz",
    "file",
    "offset",
    "path",
    "position",
]
_RECORDING = "name, file, start, length, heard, lost, error"
_RECORDED_WITHIN = (
    "name = :name AND (start IS NULL OR start < :end AND (start >= :start "
    "OR start + length > :start)) ORDER BY start IS NULL, start, file"
)


@dataclass(frozen=True)
class ArchivedSource:
    name: str
    window: float  # seconds
    zone: tzinfo  # the one that it was given, else UTC
    settings: Settings | None  # None until it has audio
    kind: str | None = None  # "live", "dated" or "undated"
    method: str | None = None  # of its new summaries
    highlights: int | None = None  # how many each new window keeps; None in formats 1 and 2


class Archive:
    """A folder that `--archive` has written. Each call reads its current state, from any thread.

    `start` and `end` are datetimes, dates, ISO text or Unix times, and select the windows that
    overlap the time between them. With no offset they are in the source's zone, and a date as
    `end` includes that whole day. With no `name`, a call covers every source.
    """

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder).absolute()
        with reading(self.folder):
            pass

    def __repr__(self) -> str:
        return f"Archive({os.fspath(self.folder)!r})"

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources()]

    def sources(self, name: str | None = None) -> list[ArchivedSource]:
        with reading(self.folder) as db:
            return self._sources(db, name)

    def windows(
        self, name: str | None = None, start: Moment = None, end: Moment = None
    ) -> list[Row]:
        """Return a dict for each window, oldest first, as `pandas.DataFrame` takes them.

        The keys are name, start, end, heard, silent, missed, level, kl and path. The path is the
        summary's, and None where there is no such file.
        """
        query = f"SELECT {_COLUMNS} FROM windows WHERE {_WITHIN} ORDER BY start"
        return list(self._select(query, self._window, name, start, end))

    def models(
        self, name: str | None = None, start: Moment = None, end: Moment = None
    ) -> Iterator[tuple[Row, Gaussian]]:
        """Yield each of `windows` with its own model."""
        query = f"SELECT {_COLUMNS}, frames, model FROM windows WHERE {_WITHIN} ORDER BY start"
        return self._select(query, self._window_and_model, name, start, end)

    def model(self, name: str | None = None, start: Moment = None, end: Moment = None) -> Gaussian:
        """Return the exact log-mel model of all the sound in those windows."""
        if len({source.settings for source in self.sources(name)} - {None}) > 1:
            raise UsageError("these sources were analysed with different settings. Name one.")
        return sum((model for _, model in self.models(name, start, end)), Gaussian.empty(BANDS))

    def recordings(
        self, name: str | None = None, start: Moment = None, end: Moment = None
    ) -> list[Row]:
        """Return a dict for each file, oldest first.

        The keys are name, file, start, length, heard, lost and error. Files that could not be
        placed in time have no `start`. They come last, whatever times are asked for.
        """
        query = f"SELECT {_RECORDING} FROM recordings WHERE {_RECORDED_WITHIN}"
        return list(self._select(query, _recording, name, start, end))

    def levels(
        self, name: str | None = None, start: Moment = None, end: Moment = None
    ) -> Iterator[tuple[Row, Audio]]:
        """Yield each of `recordings` with the RMS level of each of its seconds, in whole dBFS.

        Digital silence is -120, and a second that was lost is NaN.
        """
        query = f"SELECT {_RECORDING}, levels FROM recordings WHERE {_RECORDED_WITHIN}"
        return self._select(query, _recording_and_levels, name, start, end)

    def highlights(
        self, name: str | None = None, start: Moment = None, end: Moment = None
    ) -> list[Row]:
        """Return a dict for each sound that stood out, oldest first.

        The keys are name, time, length, score, low_hz and high_hz; file and offset, which place it
        in the original and are None for a live source; and path and position, which place it in the
        stored audio and are None once that is deleted.
        """
        rows, file_of = [], cache(partial(find, self.folder))
        for source in self.sources(name):
            span = time_span(start, end, source.zone)
            for each in self.window_highlights(source, *span):
                if each.overlaps(*span):
                    row = {key: getattr(each, key) for key in _HIGHLIGHT}
                    row["time"], row["path"] = from_unix(each.time, source.zone), file_of(each.path)
                    rows.append(row if row["path"] else row | {"position": None})
        return rows

    def window_highlights(
        self, source: ArchivedSource, start: float, end: float
    ) -> list[ArchivedHighlight]:
        """Return the highlights of the windows that overlap two Unix times, as they are stored."""
        with reading(self.folder) as db:
            return list(read_highlights(db, source.name, start - source.window + 1e-4, end))

    def window_of(self, path: str) -> Row | None:
        """Return the window that has this summary or file of highlights, with that as its `path`.

        The argument is a path from the archive's folder, with / between its parts.
        """
        if not (file := find(self.folder, path)):
            return None
        with reading(self.folder) as db:
            query = f"SELECT name, start FROM {AUDIO_TABLES[path.partition('/')[0]]} WHERE path = ?"
            row = db.execute(query, (path,)).fetchone()
        windows = self.windows(row["name"], row["start"], row["start"] + 1e-3) if row else []
        return windows[-1] | {"path": file} if windows else None

    def extents(self, name: str) -> Floats:
        """Return the (windows, 3) times `since` and `until`, and the seconds `heard`, oldest first.

        A window is accounted for from `since` to `until`: all of it, unless it is first or last.
        """
        query = "SELECT since, until, heard FROM windows WHERE name = ? ORDER BY start"
        with reading(self.folder) as db:
            values = [value for row in db.execute(query, (name,)) for value in row]
            require(all(_is_number(value) and abs(value) < 1e10 for value in values))
        return np.array(values, float).reshape(-1, 3)

    def segments(self, path: StrPath) -> list[Segment]:
        """Return where each segment of a summary came from. Version 1 did not store that."""
        with reading(self.folder) as db:
            parts = Path(path).parts[-SUMMARY_DEPTH:]
            segments = read_segments(db, "/".join(parts))
            # A source's folder ends in its id.
            return [_at_latest_path(db, parts[1].rpartition("-")[2], each) for each in segments]

    def latest(self, name: str) -> Row | None:
        """Return the newest finished window that has a summary."""
        query = (
            f"SELECT {_COLUMNS} FROM windows WHERE name = :name AND path IS NOT NULL "
            "AND start NOT IN (SELECT start FROM checkpoints WHERE name = :name) "
            "ORDER BY start DESC"
        )
        with closing(self._select(query, self._window, name)) as windows:
            return next((window for window in windows if window["path"]), None)

    def events(
        self,
        name: str | None = None,
        start: Moment = None,
        end: Moment = None,
        *,
        event: str | None = None,
        last: int | None = None,
    ) -> list[Row]:
        """Return gaps, alerts and titles, oldest first, with their keys as in `--json`.

        `event` picks one of the three, and `last` the newest few.
        """
        if event not in (None, *EVENTS):
            raise UsageError(f"an archived event is a gap, an alert or a title, not {event!r}.")
        query = (
            "SELECT event, time, details FROM events WHERE name = :name AND event = :event "
            "AND time >= :start AND time < :end ORDER BY time DESC LIMIT :last"
        )
        limit = -1 if last is None else last
        events = [
            each
            for kind in ([event] if event else EVENTS)
            for each in self._select(query, _event, name, start, end, event=kind, last=limit)
        ]
        events.sort(key=lambda row: row["time"].timestamp())
        return events if last is None else events[max(len(events) - last, 0) :]

    def _select(
        self,
        query: str,
        read: Callable[[sqlite3.Row, ArchivedSource], T],
        name: str | None,
        start: Moment = None,
        end: Moment = None,
        **values: object,
    ) -> Generator[T]:
        """Run a query for one source or for all, and yield what `read` makes of each row."""
        with reading(self.folder) as db:
            for source in self._sources(db, name):
                values["name"], values["length"] = source.name, source.window
                values["start"], values["end"] = time_span(start, end, source.zone)
                yield from (read(row, source) for row in db.execute(query, values))

    def _sources(self, db: sqlite3.Connection, wanted: str | None) -> list[ArchivedSource]:
        rows = db.execute("SELECT * FROM sources ORDER BY name").fetchall()
        sources = [read_source(db, row) for row in rows if wanted in (None, row["name"])]
        if wanted is not None and not sources:
            names = ", ".join(repr(row["name"]) for row in rows) or "none"
            raise UsageError(f"{self.folder} has no source named {wanted!r}. It has {names}.")
        return sources

    def _window_and_model(self, row: sqlite3.Row, source: ArchivedSource) -> tuple[Row, Gaussian]:
        return self._window(row, source), read_model(row["frames"], row["model"])

    def _window(self, row: sqlite3.Row, source: ArchivedSource) -> Row:
        start, end = (_when(row[key], source.zone) for key in ("start", "end"))
        require(abs(row["end"] - row["start"] - source.window) < 0.01)
        require(all(_is_number(row[key]) for key in ("heard", "silent", "missed")))
        require(all(_is_number(row[key] or 0) for key in ("level", "kl")))
        stats = {key: row[key] for key in _STATS}
        path = find(self.folder, row["path"])
        return {"name": source.name, "start": start, "end": end, **stats, "path": path}


def window_of_summary(path: StrPath) -> tuple[Archive, Row] | None:
    """Return the archive that a summary's file lies in, and its window, if there are any."""
    file = Path(path).resolve()
    folder = Path(*file.parts[:-SUMMARY_DEPTH])
    if not (folder / INDEX).is_file():
        return None
    archive = Archive(folder)
    window = archive.window_of("/".join(file.parts[-SUMMARY_DEPTH:]))
    return (archive, window) if window else None


def read_source(db: sqlite3.Connection, row: sqlite3.Row) -> ArchivedSource:
    name = row["name"]
    settings = row["target_sr"] and Settings(row["target_sr"], row["frame"])
    kind = row["kind"] or version1.kind_of(db, name)
    return ArchivedSource(
        name,
        row["window_length"],
        zone_of(row["tz"]),
        settings,
        kind,
        row["method"],
        row["highlights"],
    )


def _at_latest_path(db: sqlite3.Connection, source_id: str, segment: Segment) -> Segment:
    """Give a segment the path at which its recording was last found."""
    if segment.time is None or segment.file is None:
        return segment
    rows = db.execute(  # a window's clock may be up to a second away from the files' names
        "SELECT file FROM recordings WHERE name = (SELECT name FROM sources WHERE id = ?1) "
        "AND start BETWEEN ?2 - 1 AND ?2 + 1 AND +fingerprint IS NOT NULL ORDER BY abs(start - ?2)",
        (source_id, segment.time - segment.offset),
    )
    files, name = [str(file) for (file,) in rows], os.path.basename(segment.file)
    files.sort(key=lambda file: os.path.basename(file) != name)
    is_same = not files or files[0] == as_text(segment.file)
    return segment if is_same else segment._replace(file=files[0])


def _recording(row: sqlite3.Row, source: ArchivedSource) -> Row:
    require(all(_is_number(value) for value in (row["heard"], row["lost"], row["length"] or 0)))
    return dict(row) | {"start": None if row["start"] is None else _when(row["start"], source.zone)}


def _recording_and_levels(row: sqlite3.Row, source: ArchivedSource) -> tuple[Row, Audio]:
    recording = _recording(row, source)
    require(isinstance(blob := recording.pop("levels") or b"", bytes))
    levels = np.frombuffer(blob, np.int8)
    return recording, np.where(levels == LOST_LEVEL, np.float32("nan"), levels)


def _event(row: sqlite3.Row, source: ArchivedSource) -> Row:
    details = None
    with suppress(ValueError, TypeError):
        details = dict(json.loads(row["details"]))
    require(details and _is_number(details.get("seconds") or 0))
    time = _when(row["time"], source.zone)
    return {"name": source.name, "event": row["event"], "time": time, **(details or {})}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e12


def _when(time: float, zone: tzinfo) -> datetime:
    require(_is_number(time) and abs(time) < 1e10)
    return from_unix(time, zone)


def time_span(start: Moment, end: Moment, zone: tzinfo) -> tuple[float, float]:
    return unix_time(start, zone, -math.inf), unix_time(end, zone, math.inf, is_end=True)


def unix_time(moment: Moment, zone: tzinfo, default: float, is_end: bool = False) -> float:
    """Return a moment as a Unix time. A bare date means its midnight, or with `is_end` the next.

    >>> from datetime import UTC
    >>> unix_time("1970-01-02", UTC, 0), unix_time("1970-01-02T01:00+01:00", UTC, 0)
    (86400.0, 86400.0)
    >>> unix_time("1970-01-02", UTC, 0, is_end=True)
    172800.0
    """
    if moment is None:
        return default
    if isinstance(moment, int | float):
        return float(moment)
    text = str(moment).strip().upper()
    try:
        when = datetime.fromisoformat(text)
        if is_end and len(text) <= len("2026-05-03"):
            when += timedelta(days=1)
        return (when if when.tzinfo else when.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{str(moment)[:64]!r} is not a date. Write it as 2026-05-03 or 2026-05-03T14:00."
        ) from None
