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
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

from musum_stream.archive import version1
from musum_stream.archive.database import EVENTS, Database, as_text
from musum_stream.archive.highlights import ArchivedHighlight, put_highlights, read_highlights
from musum_stream.archive.names import check_name, folder_name
from musum_stream.archive.reader import ArchivedSource, read_source
from musum_stream.archive.summaries import (
    EncodedSummary,
    Summaries,
    find,
    newest_summary,
    read_segments,
)
from musum_stream.archive.windows import WindowStats, get_stats, put_stats, remove_silence
from musum_stream.core.intervals import Interval, IntervalSet
from musum_stream.core.locations import Placement, Segment
from musum_stream.core.settings import Settings
from musum_stream.errors import MusumError, StateError, UsageError
from musum_stream.formats import state
from musum_stream.formats.files import StrPath, make_folder, remove_drafts
from musum_stream.formats.locks import StateLock
from musum_stream.formats.tags import StoredSummary, load
from musum_stream.sources.files.dates import is_same_zone, zone_of

DEFAULT_HIGHLIGHTS = 6


class LostCheckpointError(StateError):
    """A checkpoint was damaged or deleted, and the archive has gone on without it."""


@dataclass(frozen=True)
class Checkpoint:
    """The audio of an open window. The window's row may be ahead of it."""

    state: state.State
    is_late: bool  # it holds only late audio, which came after the window had been closed


@dataclass(frozen=True)
class WindowHighlights:
    rows: Sequence[ArchivedHighlight]
    audio: EncodedSummary | None  # of those rows that have a position

    @property
    def size(self) -> int:
        return len(self.audio.data) if self.audio else 0


@dataclass(frozen=True)
class Options:
    """What a run asks of an archive, for one source."""

    window: float
    kind: str = "dated"  # or "undated" or "live"
    tz: str | None = None
    method: str | None = None  # with none, the source keeps the one that it has
    keep: float | None = None
    max_disk: int | None = None
    highlights: int | None = None  # for each window; with none, the source keeps its number

    def check(self, source: ArchivedSource, folder: Path) -> None:
        """Refuse options with which new windows would not add up with the earlier ones."""
        was_dated = source.kind == "dated"
        if self.window != source.window:
            raise _mismatch(source.name, f"--window {source.window:.12g}", folder)
        if was_dated != (self.kind == "dated"):
            dates = "dates, as --time-from-name or --start-time give them"
            raise _mismatch(source.name, dates if was_dated else "--time-from-name none", folder)
        if was_dated and self.tz and not is_same_zone(source.zone, zone_of(self.tz)):
            raise _mismatch(source.name, f"--tz {source.zone}", folder)


class ArchiveWriter:
    """Writes one source. No other run can write the same name until `release` is called.

    `check` may refuse the run by raising, before anything in the archive has been changed.
    """

    def __init__(
        self,
        folder: StrPath,
        name: str,
        options: Options,
        check: Callable[[sqlite3.Connection, ArchivedSource], None] | None = None,
    ) -> None:
        check_name(name)
        if abs((window := options.window) - round(window, 3)) > 1e-9:
            raise UsageError(f"an archive's windows are whole milliseconds long, not {window} s.")
        make_folder(folder)
        self.folder, self.name, self._options = Path(folder), name, options
        self.lock = threading.RLock()  # held from reading a row until it is written back
        self.deleted: list[int] = []  # the bytes of each window that the limits have deleted
        # A run can open a window twice, as when the clock is set back. So for each window's start,
        # keep the stats of each output, and under None those from before the run. If the row had
        # 600 s, and two outputs have heard 60 s and 30 s, it is written with 690 s.
        self._stats_by_output: dict[float, dict[object, WindowStats]] = {}
        self.settings: Settings | None = None  # of the source's earlier windows
        self._name_lock: StateLock | None = None
        self.database = Database.open(self.folder)
        self._is_open = True
        try:
            self._claim(check)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        if self._name_lock:
            self._name_lock.release()
        if self._is_open:
            self._is_open = False
            self.database.close()

    def remove_if_empty(self) -> None:
        """Forget a source that has nothing, such as one whose files all belong to other names."""
        with suppress(OSError, MusumError), self.database.transaction() as db:
            db.execute(
                "DELETE FROM sources WHERE name = ?1 AND NOT EXISTS (SELECT 1 FROM windows WHERE "
                "name = ?1 UNION ALL SELECT 1 FROM recordings WHERE name = ?1)",
                (self.name,),
            )

    def start_anew_if_gone(self) -> bool:
        """Start a new archive if this one was moved or deleted, and return whether it was."""
        self.database.replace_if_gone()
        if self._generation == self.database.generation:
            return False
        self._options = replace(self._options, method=self.method, highlights=self.highlight_count)
        self._claim()
        self.configure()
        return True

    def configure(self) -> None:
        """Store the run's options, and delete the summaries that they leave no room for."""
        options = self._options
        with self.database.transaction() as db:
            db.execute(
                "UPDATE sources SET window_length = ?, tz = ?, kind = ?, method = ?, max_disk = ?, "
                "highlights = ? WHERE name = ?",
                (
                    options.window,
                    self._tz,
                    options.kind,
                    self.method,
                    options.max_disk,
                    self.highlight_count,
                    self.name,
                ),
            )
            deleted = self._apply_limits(db)
        self.deleted += deleted
        self._summaries.sweep()

    def total(self, output: object, stats: WindowStats, is_resumed: bool = False) -> WindowStats:
        """Note one output's latest stats, and return the sum for its window.

        If the output `is_resumed` from a checkpoint, its stats already include the stored row.
        """
        if not stats.heard:
            return stats
        if stats.start not in self._stats_by_output:
            earlier = None if is_resumed else self.stats(stats.start)
            self._stats_by_output[stats.start] = (
                {None: earlier} if earlier and earlier.heard else {}
            )
        self._stats_by_output[stats.start][output] = stats
        return reduce(operator.add, self._stats_by_output[stats.start].values())

    def forget_output(self, output: object, start: float) -> None:
        if set(self._stats_by_output.get(start, ())) <= {None, output}:
            self._stats_by_output.pop(start, None)

    def stats(self, start: float) -> WindowStats | None:
        with self.database.transaction(synced=False) as db:
            return get_stats(db, self.name, start)

    def newest(self) -> WindowStats | None:
        [(start,)] = self._select("SELECT max(start) FROM windows WHERE name = ?")
        return None if start is None else self.stats(start)

    def summary(self, start: float) -> tuple[StoredSummary, list[Segment]] | None:
        """Load a window's summary, unless it has none or somebody has changed the file."""
        query = "SELECT path FROM windows WHERE name = ? AND start = ? AND path IS NOT NULL"
        for (path,) in self._select(query, start):
            with suppress(MusumError), self.database.transaction(synced=False) as db:
                if file := find(self.folder, path):
                    return load(file), read_segments(db, path)
        return None

    def highlights(self, start: float) -> list[ArchivedHighlight]:
        with self.database.transaction(synced=False) as db:
            return list(read_highlights(db, self.name, start - 1e-4, start + 1e-4))

    def summary_path(self, start: float) -> str | None:
        rows = self._select("SELECT path FROM windows WHERE name = ? AND start = ?", start)
        return find(self.folder, rows[0]["path"]) if rows else None

    def open_windows(self) -> list[float]:
        """Return the starts of the windows that have a checkpoint, oldest first."""
        query = "SELECT start FROM checkpoints WHERE name = ? ORDER BY start"
        return [start for (start,) in self._select(query)]

    def checkpoint(self, start: float) -> Checkpoint | None:
        """Read a window's checkpoint, or raise. The file is never deleted for being unreadable."""
        query = "SELECT file, is_addition FROM checkpoints WHERE name = ? AND start = ?"
        for file, is_late in self._select(query, start):
            try:
                return Checkpoint(state.read(path := self._checkpoints / file), bool(is_late))
            except StateError as error:
                raise self._checkpoint_error(start, path, error.__cause__) from error
        return None

    def _checkpoint_error(
        self, start: float, path: Path, cause: BaseException | None
    ) -> StateError:
        """Give up a checkpoint that is damaged or gone, and keep one that may yet be read."""
        if isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError):
            return StateError(
                f"cannot read the checkpoint {path}: {cause.strerror}. Make it readable, or delete "
                "it to go on without its audio."
            )
        what = "is missing"
        with suppress(FileNotFoundError):
            what = f"is damaged, and has been renamed {path.replace(f'{path}.damaged').name}"
        with self.database.transaction() as db:
            self._drop_checkpoint(db, start)
        return LostCheckpointError(
            f"the checkpoint {path} {what}. Its window's summary will lack that audio."
        )

    def save(
        self,
        stats: WindowStats,
        contents: IntervalSet,
        settings: Settings | None,
        placements: Sequence[Placement] = (),
        *,
        checkpoint: Checkpoint | None = None,
        summary: EncodedSummary | None = None,
        highlights: WindowHighlights | None = None,
        closes: bool = False,
    ) -> None:
        """Save all of this for one window, or nothing. Closing it deletes its checkpoint."""
        start, file = stats.start, f"{secrets.token_hex(8)}{state.SUFFIX}"
        if checkpoint:
            make_folder(self._checkpoints)
            state.write(self._checkpoints / file, checkpoint.state)
        try:
            files = {"summaries": summary, "highlights": highlights and highlights.audio}
            flacs = {kind: audio.data for kind, audio in files.items() if audio}
            paths = self._summaries.write(start, flacs)
            with self.database.transaction() as db:
                put_stats(db, self.name, stats, self._options.window)
                if settings:
                    query = "UPDATE sources SET target_sr = ?, frame = ? WHERE name = ?"
                    db.execute(query, (settings.target_sr, settings.frame, self.name))
                self._add_contents(db, contents, placements)
                if checkpoint:
                    row = self.name, start, file, checkpoint.is_late
                    db.execute("REPLACE INTO checkpoints VALUES (?, ?, ?, ?)", row)
                if closes:
                    self._drop_checkpoint(db, start)
                if summary:
                    self._put_summary(db, start, summary, paths["summaries"])
                if highlights:
                    self._put_highlights(db, start, highlights, paths.get("highlights"))
                deleted = self._apply_limits(db)
            self.deleted += deleted
            self.settings = settings or self.settings
        finally:
            self._summaries.sweep()
            self._sweep_checkpoints()

    def count_heard(self, db: sqlite3.Connection, key: str) -> None:
        """Bring a recording's `heard` up to date with its intervals."""
        db.execute(
            "UPDATE recordings SET heard = round(min(length - lost, (SELECT total(end - start) "
            "FROM contents WHERE name = ?1 AND key = ?2)), 6) WHERE name = ?1 AND key = ?2",
            (self.name, key),
        )

    def remove_blank(self, db: sqlite3.Connection, blank: Interval, start: float | None) -> None:
        """Undo the archiving of the zeros at the end of a recording that begins at `start`."""
        where, values = "WHERE name = ?1 AND key = ?2", (self.name, blank.key, blank.start)
        [end] = db.execute(f"SELECT max(end) FROM contents {where}", values[:2]).fetchone()
        if start is None or (end or 0) <= blank.start:
            return
        db.execute(f"DELETE FROM contents {where} AND start >= ?3", values)
        db.execute(f"UPDATE contents SET end = ?3 {where} AND end > ?3", values)
        since, until = start + blank.start, start + min(end, blank.end)
        for change in remove_silence(db, self.name, since, until, self._options.window):
            if change.start in self._stats_by_output:
                self._stats_by_output[change.start][blank] = change

    def add_event(self, event: str, time: float, details: dict[str, Any]) -> None:
        """Store an event once, even if a run that resumes after a crash gives it again."""
        what = " ".join(filter(None, [details[EVENTS[event]], details.get("fault")]))
        row = self.name, round(time, 3), event, as_text(what), json.dumps(details)
        with self.database.transaction(synced=False) as db:
            db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)", row)

    def _claim(
        self, check: Callable[[sqlite3.Connection, ArchivedSource], None] | None = None
    ) -> None:
        """Take the name, refuse options that disagree with it, and clear up after a crash."""
        generation = self.database.generation
        with self.database.transaction() as db:  # a refusal rolls back the upgrade too
            self.database.upgrade(db)
            query = "INSERT OR IGNORE INTO sources (name, window_length) VALUES (?, ?)"
            db.execute(query, (self.name, self._options.window))
            row = db.execute("SELECT * FROM sources WHERE name = ?", (self.name,)).fetchone()
            source = read_source(db, row)
            self.settings, self._tz = source.settings, self._options.tz
            is_new = not self._select("SELECT 1 FROM windows WHERE name = ? LIMIT 1")
            if not is_new:
                self._options.check(source, self.folder)
                self._tz = self._tz or row["tz"]
            if check:
                check(db, source)
            label = folder_name(self.name, row["id"])
            self._checkpoints = self.database.folder / "checkpoints" / label
            if self._name_lock:
                self._name_lock.release()
            advice = "Wait for it, or give this source another --name."
            self._name_lock, self.follows_crash = lock_name(self._checkpoints, self.name, advice)
        self._summaries = Summaries(self.database, self.name, label)
        self.method = self._options.method or source.method or self._first_method()
        self.highlight_count = self._highlight_count(source, is_new)
        self._summaries.sweep()
        self._sweep_checkpoints()
        remove_drafts(self._checkpoints)
        self._generation = generation

    def _first_method(self) -> str:
        """Return the method for a source that has none stored."""
        if not self.settings:
            return "excerpts"
        with self.database.transaction(synced=False) as db:
            newest = newest_summary(db, self.name)
        stored = newest and self.summary(newest["start"])
        return version1.method_of(stored[0] if stored else None)

    def _highlight_count(self, source: ArchivedSource, is_new: bool) -> int:
        """Return how many highlights each window is to keep.

        They are likely to hold any speech. So unless the user has asked, only a new source of files
        keeps them, and only if its summaries would hold speech too.
        """
        if self._options.highlights is not None:
            return self._options.highlights
        if self._options.kind == "live":
            return (source.highlights or 0) if source.kind == "live" else 0
        if is_new and source.highlights is None:
            return DEFAULT_HIGHLIGHTS if self.method == "excerpts" else 0
        return source.highlights or 0

    def _put_summary(
        self, db: sqlite3.Connection, start: float, summary: EncodedSummary, path: str
    ) -> None:
        self._summaries.detach(db, "summaries", self.name, start)
        self._summaries.attach(db, path, summary)
        db.execute(
            "UPDATE windows SET path = ?, bytes = ?, kl = ? WHERE name = ? AND start = ?",
            (path, len(summary.data), summary.kl, self.name, start),
        )

    def _put_highlights(
        self, db: sqlite3.Connection, start: float, highlights: WindowHighlights, path: str | None
    ) -> None:
        self._summaries.detach(db, "highlights", self.name, start)
        if highlights.audio and path:
            self._summaries.attach(db, path, highlights.audio)
        put_highlights(db, self.name, start, highlights.rows, path, highlights.size)

    def _add_contents(
        self, db: sqlite3.Connection, contents: IntervalSet, placements: Sequence[Placement]
    ) -> None:
        db.executemany(
            "INSERT INTO contents VALUES (?, ?, ?, ?) "
            "ON CONFLICT (name, key, start) DO UPDATE SET end = max(end, excluded.end)",
            ((self.name, *interval) for interval in contents if interval.key),
        )
        for key in {interval.key for interval in contents}:
            self.count_heard(db, key)
        db.executemany(  # an undated file gets its time from the window that it went into
            "UPDATE recordings SET start = ? - ? WHERE name = ? AND key = ? AND start IS NULL",
            ((each.time, each.offset, self.name, each.key) for each in placements if each.file),
        )

    def _drop_checkpoint(self, db: sqlite3.Connection, start: float) -> None:
        db.execute("DELETE FROM checkpoints WHERE name = ? AND start = ?", (self.name, start))

    def _apply_limits(self, db: sqlite3.Connection) -> list[int]:
        keep, max_disk, sizes = self._options.keep, self._options.max_disk, []
        if keep is not None:
            sizes += self._summaries.expire(db, keep, self._options.kind)
        if max_disk is not None:
            sizes += self._summaries.fit(db, max_disk)
        return sizes

    def _sweep_checkpoints(self) -> None:
        wanted = {file for (file,) in self._select("SELECT file FROM checkpoints WHERE name = ?")}
        delete_checkpoints(self._checkpoints, keep=wanted)

    def _select(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self.database.select(query, self.name, *values)


def lock_name(checkpoints: Path, name: str, advice: str) -> tuple[StateLock, bool]:
    """Lock a source, given its folder of checkpoints. Raise if another run is writing it.

    Also return whether the lock's file was already there, which means that a run crashed.
    """
    make_folder(checkpoints)
    lock = StateLock(checkpoints / "run")
    existed = lock.exists
    try:
        lock.claim()
    except StateError:
        archive = checkpoints.parents[1]
        raise StateError(f"another run is writing {name!r} to {archive}. {advice}") from None
    return lock, existed


def delete_checkpoints(folder: Path, keep: Collection[str] = ()) -> None:
    with suppress(OSError):
        for file in os.listdir(folder):
            if file not in keep and re.fullmatch(rf"[0-9a-f]{{16}}\{state.SUFFIX}", file):
                os.unlink(folder / file)


def check_settings(
    name: str, earlier: Settings | None, settings: Settings | None, folder: Path
) -> None:
    if earlier and settings not in (None, earlier):
        raise _mismatch(name, f"--frame {earlier.frame:g} --target-sr {earlier.target_sr}", folder)


def _mismatch(name: str, options: str, folder: Path) -> StateError:
    return StateError(
        f"earlier runs archived {name!r} with {options}. Give the same option again, or use "
        f"another --name in {folder}. If those runs were wrong, undo them with musum remove."
    )
