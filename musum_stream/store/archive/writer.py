"""Writing one source into an archive.

Each change is one transaction, which covers a window's row, the intervals of recordings in it and
the names of its files. New files are written before the transaction, and old ones deleted after.
"""

from __future__ import annotations

import json
import operator
import os
import re
import secrets
import sqlite3
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import reduce
from pathlib import Path
from typing import Any

from musum_stream.core.intervals import Interval, IntervalSet
from musum_stream.core.settings import Settings
from musum_stream.errors import MusumError, StateError, UsageError
from musum_stream.sources.files.dates import zone_of
from musum_stream.store import state
from musum_stream.store.archive.database import EVENTS, Database
from musum_stream.store.archive.names import check_name, folder_name
from musum_stream.store.archive.summaries import Summaries, find
from musum_stream.store.archive.windows import Figures, get_figures, put_figures
from musum_stream.store.files import StrPath, make_folder, remove_drafts
from musum_stream.store.locks import StateLock
from musum_stream.store.tags import StoredSummary, load


@dataclass(frozen=True)
class Checkpoint:
    """The audio of an open window. Its row may have heard more since."""

    state: state.State
    is_addition: bool  # it holds only what came after the window had been closed


@dataclass(frozen=True)
class EncodedSummary:
    data: bytes
    kl: float


class ArchiveWriter:
    """Writes one source. No other run can write the same name until `release` is called."""

    def __init__(self, folder: StrPath, name: str, window: float) -> None:
        check_name(name)
        if abs(window - round(window, 3)) > 1e-9:
            raise UsageError(f"an archive's windows are whole milliseconds long, not {window} s.")
        make_folder(folder)
        self.folder, self.name = Path(folder), name
        # A late file, or a clock that is set back, makes a run visit a window again. The window's
        # row is the sum of what it had before the run (under None) and of each visit's figures.
        self._visits: dict[float, dict[object, Figures]] = {}
        self._keep: float | None = None
        self._max_disk: int | None = None
        with ExitStack() as stack:
            self._database = Database.open(self.folder)
            stack.callback(self._database.close)
            source = self._register(window)
            label = folder_name(name, source["id"])
            self._summaries = Summaries(self._database, name, label)
            self._checkpoints = self._database.folder / "checkpoints" / label
            stack.callback(self._claim().release)
            self._summaries.sweep()
            self._sweep_checkpoints()
            remove_drafts(self._checkpoints)
            self.release = stack.pop_all().close
        self.window: float = source["window_length"]
        self.tz: str | None = source["tz"]
        self.settings = source["frame"] and Settings(source["target_sr"], source["frame"])

    def configure(
        self, window: float, tz: str | None, keep: float | None, max_disk: int | None
    ) -> None:
        """Take a run's options, and delete what they leave no room for."""
        self.window, self._keep, self._max_disk = window, keep, max_disk
        with self._database.transaction() as db:
            db.execute(
                "UPDATE sources SET window_length = ?, tz = coalesce(?, tz), max_disk = ? "
                "WHERE name = ?",
                (window, tz, max_disk, self.name),
            )
            self._retain(db)
        self._summaries.sweep()

    def check_options(self, window: float, zone: tzinfo | None, time: float) -> None:
        """Refuse options with which new windows would not add up with the earlier ones."""
        if window != self.window:
            raise self._mismatch(f"--window {self.window:.12g}")
        when = datetime.fromtimestamp(time, zone_of(self.tz))
        if zone and when.utcoffset() != when.astimezone(zone).utcoffset():
            raise self._mismatch(f"--tz {self.tz or 'UTC'}")

    def check_settings(self, settings: Settings | None) -> None:
        if (earlier := self.settings) and settings not in (None, earlier):
            raise self._mismatch(f"--frame {earlier.frame:g} --target-sr {earlier.target_sr}")

    def total(self, visit: object, figures: Figures, is_resumed: bool = False) -> Figures:
        """Return a window's row, given one visit's latest figures. A resumed visit has them all."""
        if not figures.heard:
            return figures
        if figures.start not in self._visits:
            earlier = None if is_resumed else self.figures(figures.start)
            self._visits[figures.start] = {None: earlier} if earlier and earlier.heard else {}
        self._visits[figures.start][visit] = figures
        return reduce(operator.add, self._visits[figures.start].values())

    def end_visit(self, visit: object, start: float) -> None:
        if set(self._visits.get(start, ())) <= {None, visit}:
            self._visits.pop(start, None)

    def contents(self) -> IntervalSet:
        rows = self._select("SELECT key, start, end FROM contents WHERE name = ?")
        return IntervalSet.of(Interval(*row) for row in rows)

    def figures(self, start: float) -> Figures | None:
        with self._database.transaction(synced=False) as db:
            return get_figures(db, self.name, start)

    def newest(self) -> Figures | None:
        [(start,)] = self._select("SELECT max(start) FROM windows WHERE name = ?")
        return None if start is None else self.figures(start)

    def summary(self, start: float) -> StoredSummary | None:
        """Load a window's summary, unless it has none or somebody has changed the file."""
        with suppress(MusumError):
            if path := self.summary_path(start):
                return load(path)
        return None

    def summary_path(self, start: float) -> str | None:
        rows = self._select("SELECT path FROM windows WHERE name = ? AND start = ?", start)
        return find(self.folder, rows[0]["path"]) if rows else None

    def open_windows(self) -> list[float]:
        """Return the starts of the windows that have a checkpoint, oldest first."""
        query = "SELECT start FROM checkpoints WHERE name = ? ORDER BY start"
        return [start for (start,) in self._select(query)]

    def checkpoint(self, start: float) -> Checkpoint | None:
        """Read a window's checkpoint. One that was damaged or deleted is dropped."""
        query = "SELECT file, is_addition FROM checkpoints WHERE name = ? AND start = ?"
        for file, is_addition in self._select(query, start):
            try:
                return Checkpoint(state.read(self._checkpoints / file), bool(is_addition))
            except StateError:
                with self._database.transaction() as db:
                    self._drop_checkpoint(db, start)
        return None

    def save(
        self,
        figures: Figures,
        contents: IntervalSet,
        settings: Settings | None,
        *,
        checkpoint: Checkpoint | None = None,
        summary: EncodedSummary | None = None,
        closes: bool = False,
    ) -> None:
        """Change all that is given of a window, or nothing. Closing it drops its checkpoint."""
        start, file = figures.start, f"{secrets.token_hex(8)}{state.SUFFIX}"
        if checkpoint:
            make_folder(self._checkpoints)
            state.write(self._checkpoints / file, checkpoint.state)
        try:
            path = summary and self._summaries.write(start, summary.data)
            with self._database.transaction() as db:
                put_figures(db, self.name, figures, self.window)
                if settings:
                    query = "UPDATE sources SET target_sr = ?, frame = ? WHERE name = ?"
                    db.execute(query, (settings.target_sr, settings.frame, self.name))
                db.executemany(
                    "INSERT INTO contents VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (name, key, start) DO UPDATE SET end = max(end, excluded.end)",
                    ((self.name, *stretch) for stretch in contents),
                )
                if checkpoint:
                    row = self.name, start, file, checkpoint.is_addition
                    db.execute("REPLACE INTO checkpoints VALUES (?, ?, ?, ?)", row)
                if closes:
                    self._drop_checkpoint(db, start)
                if summary and path:
                    self._summaries.attach(db, start, path, summary.kl)
                self._retain(db)
            self.settings = settings or self.settings
        finally:
            self._summaries.sweep()
            self._sweep_checkpoints()

    def add_event(self, event: str, time: float, details: dict[str, Any]) -> None:
        """Keep an event once, though a run that goes on after a crash may give it again."""
        what = " ".join(filter(None, [details[EVENTS[event]], details.get("fault")]))
        what = what.encode(errors="replace").decode()
        row = self.name, round(time, 3), event, what, json.dumps(details)
        with self._database.transaction(synced=False) as db:
            db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)", row)

    def _mismatch(self, options: str) -> StateError:
        return StateError(
            f"{self.folder} has {self.name!r} with {options}. Give the same, or another --name."
        )

    def _register(self, window: float) -> sqlite3.Row:
        with self._database.transaction() as db:
            query = "INSERT OR IGNORE INTO sources (name, window_length) VALUES (?, ?)"
            db.execute(query, (self.name, window))
            return db.execute("SELECT * FROM sources WHERE name = ?", (self.name,)).fetchone()

    def _claim(self) -> StateLock:
        make_folder(self._checkpoints)
        lock = StateLock(self._checkpoints / "run")
        try:
            lock.claim()
        except StateError:
            raise StateError(
                f"another run is writing {self.name!r} to {self.folder}. "
                "Wait for it, or give this source another --name."
            ) from None
        return lock

    def _drop_checkpoint(self, db: sqlite3.Connection, start: float) -> None:
        db.execute("DELETE FROM checkpoints WHERE name = ? AND start = ?", (self.name, start))

    def _retain(self, db: sqlite3.Connection) -> None:
        if self._keep is not None:
            self._summaries.expire(db, self._keep)
        if self._max_disk is not None:
            self._summaries.fit(db, self._max_disk)

    def _sweep_checkpoints(self) -> None:
        wanted = {file for (file,) in self._select("SELECT file FROM checkpoints WHERE name = ?")}
        with suppress(OSError):
            for file in set(os.listdir(self._checkpoints)) - wanted:
                if re.fullmatch(rf"[0-9a-f]{{16}}\{state.SUFFIX}", file):
                    os.unlink(self._checkpoints / file)

    def _select(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self._database.select(query, self.name, *values)
