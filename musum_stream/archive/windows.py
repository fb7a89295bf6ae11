"""A window's statistics, and its row. A source's rows cover all its time, with or without audio."""

from __future__ import annotations

import math
import sqlite3
from dataclasses import dataclass, replace

import numpy as np

from musum_stream.archive.database import DAMAGED
from musum_stream.core.features import BANDS
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.intervals import TOUCH
from musum_stream.core.snapshot import Snapshot
from musum_stream.formats.models import decode_model, encode_model
from musum_stream.run.catalog.scan import SILENT_LEVEL

# Each empty window between two recordings gets a row, unless there are more than this. So many
# hours are eleven years, which means that a date is wrong.
MAX_EMPTY_ROWS = 100_000
_STATS = "start, end, since, until, heard, silent, missed, level, frames, model"


@dataclass(frozen=True, eq=False)
class WindowStats:
    """What is known of a window. `a + b` is the same window with the audio of both."""

    start: float  # Unix time
    end: float
    since: float  # only a source's first and last windows are not covered from start to end
    until: float
    heard: float  # seconds, silence included
    silent: float
    missed: float
    level: float | None  # dBFS
    model: Gaussian

    @classmethod
    def of(
        cls, start: float, end: float, since: float, until: float, audio: Snapshot | None
    ) -> WindowStats:
        """Return the stats of a window, in which all covered time with no audio was missed."""
        start, end = round(start, 3), round(end, 3)
        since, until = (min(max(time, start), end) for time in (since, until))
        if audio is None:
            return cls(start, end, since, until, 0, 0, until - since, None, Gaussian.empty(BANDS))
        missed, level = until - since - audio.heard, level_of(audio)
        return cls(start, end, since, until, audio.heard, audio.silent, missed, level, audio.model)

    def applied_to(self, part: Snapshot) -> Snapshot:
        """Give a snapshot of part of this window the statistics of the whole window."""
        raw, samples = part.raw, self.model.count * part.settings.frame_length
        if raw.count != samples and self.level is not None:
            scatter = 10 ** (self.level / 10) * self.heard * part.settings.target_sr
            raw = Gaussian(samples, raw.mean, np.array([[scatter]]))
        growth = self.model.count / part.model.count if part.model.count else 1
        seen = self.model.count if part.passages is None else math.ceil(part.seen * growth)
        return replace(
            part, model=self.model, raw=raw, heard=self.heard, silent=self.silent, seen=seen
        )

    def __add__(self, other: WindowStats) -> WindowStats:
        since, until = min(self.since, other.since), max(self.until, other.until)
        heard = self.heard + other.heard
        energy = sum(
            part.heard * 10 ** (part.level / 10) for part in (self, other) if part.level is not None
        )
        return replace(
            self,
            since=since,
            until=until,
            heard=heard,
            silent=self.silent + other.silent,
            missed=until - since - heard,  # one's audio may lie in the other's gap
            level=10 * math.log10(energy / heard) if energy and heard > TOUCH else None,
            model=self.model + other.model,
        )


def level_of(audio: Snapshot) -> float:
    """Return the RMS level in dBFS, without DC."""
    power = audio.raw.scatter[0, 0] / max(audio.heard * audio.settings.target_sr, 1)
    return max(10 * math.log10(power + 1e-30), SILENT_LEVEL)


def read_model(frames: int, blob: bytes | None) -> Gaussian:
    """Return the model in a window's row."""
    try:
        return decode_model(frames, blob)
    except ValueError as error:
        raise sqlite3.DatabaseError(DAMAGED) from error


def get_stats(db: sqlite3.Connection, name: str, start: float) -> WindowStats | None:
    query = f"SELECT {_STATS} FROM windows WHERE name = ? AND start = ?"
    if (row := db.execute(query, (name, start)).fetchone()) is None:
        return None
    return WindowStats(**{key: row[key] for key in row.keys()[:-2]}, model=read_model(*row[-2:]))


def put_stats(db: sqlite3.Connection, name: str, stats: WindowStats, length: float) -> None:
    """Write a window's row, and count the time from and to its neighbours as missed.

    Stats with no audio may span many windows. Any audio that those windows have is kept.
    """
    if stats.heard:
        _put(db, name, stats, length)
        return
    last = stats.start + round((stats.end - stats.start) / length - 1) * length
    for start in sorted({stats.start, round(last, 3)}):
        empty = WindowStats.of(start, start + length, stats.since, stats.until, None)
        if empty.missed > TOUCH:
            earlier = get_stats(db, name, start)
            _put(db, name, earlier + empty if earlier else empty, length)


def remove_silence(
    db: sqlite3.Connection, name: str, since: float, until: float, length: float
) -> list[WindowStats]:
    """Turn a period of digital silence into missed time. Return the change to each row."""
    query = "SELECT start FROM windows WHERE name = ? AND start > ? AND start < ?"
    changes = []
    for (start,) in db.execute(query, (name, since - length, until)).fetchall():
        row = get_stats(db, name, start)
        assert row is not None
        seconds = min(min(until, row.end) - max(since, row.start), row.heard)
        nothing = WindowStats.of(row.start, row.end, row.since, row.until, None)
        changes.append(replace(nothing, heard=-seconds, silent=-min(seconds, row.silent)))
        _put(db, name, row + changes[-1], length)
    return changes


def _put(db: sqlite3.Connection, name: str, stats: WindowStats, length: float) -> None:
    model = stats.model
    row = vars(stats) | {"name": name, "frames": model.count, "model": encode_model(model)}
    row["missed"] = max(round(stats.missed, 3), 0.0)
    values = ", ".join(f":{column}" for column in _STATS.split(", "))
    db.execute(
        f"INSERT INTO windows (name, {_STATS}) VALUES (:name, {values}) "
        f"ON CONFLICT (name, start) DO UPDATE SET ({_STATS}) = ({values})",
        row,
    )
    nearest = "SELECT start, end FROM windows WHERE name = :name AND start {} LIMIT 1"
    if before := db.execute(nearest.format("< :start ORDER BY start DESC"), row).fetchone():
        _fill_break(db, name, before["start"], before["end"], stats.start, length)
    if after := db.execute(nearest.format("> :start ORDER BY start"), row).fetchone():
        _fill_break(db, name, stats.start, stats.end, after["start"], length)


def _fill_break(
    db: sqlite3.Connection, name: str, first: float, end: float, second: float, length: float
) -> None:
    """Count all the time between the windows that start at `first` and `second` as missed."""
    db.execute(
        "UPDATE windows SET missed = round(missed + end - until, 3), until = end "
        "WHERE name = ? AND start = ? AND until < end",
        (name, first),
    )
    db.execute(
        "UPDATE windows SET missed = round(missed + since - start, 3), since = start "
        "WHERE name = ? AND start = ? AND since > start",
        (name, second),
    )
    count = math.ceil((second - end - TOUCH) / length)
    if 0 < count <= MAX_EMPTY_ROWS:
        starts = [round(end + number * length, 3) for number in range(count)]
        db.executemany(
            "INSERT INTO windows (name, start, end, since, until, heard, silent, missed, frames) "
            "VALUES (:name, :start, :end, :start, :end, 0, 0, :end - :start, 0)",
            (
                {"name": name, "start": start, "end": end}
                for start, end in zip(starts, [*starts[1:], second], strict=True)
            ),
        )
