"""An archive's table of recordings, and the rules by which a file is added to it or refused.

A recording's row is written once its file has been scanned, with `heard` at 0. Each transaction
that stores a window also updates `heard`. So if a run is killed, the next knows what is left to do.
"""

import os
import sqlite3
import time
from datetime import UTC, datetime

from musum_stream.archive import version1
from musum_stream.archive.database import as_text
from musum_stream.archive.summaries import LATEST
from musum_stream.archive.writer import ArchiveWriter
from musum_stream.core.intervals import Interval, IntervalSet, key_of
from musum_stream.run.catalog.base import Catalog, File, RefusedError
from musum_stream.run.catalog.fingerprint import Fingerprint
from musum_stream.run.catalog.scan import Scan
from musum_stream.sources.files.audiomoth import has_compressed_pauses, is_expansion
from musum_stream.sources.files.dates import overlaps

COLUMNS = "name, key, file, start, length, lost, blank, fingerprint, channel"
# A refused file is not tried again with the same options. An unreadable file is always tried again,
# since that costs little, so it gets this in place of the hash of its options.
UNREADABLE = "unreadable"


class ArchiveCatalog(Catalog):
    """One source's recordings.

    Args:
        folder_name: The name of the card's folder, or None if the user gave --name. Without --name,
            files are looked up in every source, so that renaming a folder adds nothing twice.
    """

    holder = "the archive"
    lists_refusals = accepts_better_copies = True

    def __init__(self, writer: ArchiveWriter, band_sr: float, folder_name: str | None) -> None:
        super().__init__()
        self.band_sr, self._writer, self._name = band_sr, writer, writer.name
        self.folder, self._select = writer.folder, writer.database.select
        others = self._select("SELECT name FROM sources WHERE name != ?", self._name)
        self._names = [self._name, *(name for (name,) in others if folder_name)]
        # Version 1 named a card with several prefixes after its folder.
        self._old_names = [name for name in self._names if name in (self._name, folder_name)]

    def _stored(self, key: str, name: str | None = None) -> list[Interval]:
        query = "SELECT key, start, end FROM contents WHERE name = ? AND key = ?"
        return [Interval(*row) for row in self._select(query, name or self._name, key)]

    def find(self, file: File) -> str | None:
        keys = [(name, file.key(with_label=False)) for name in self._names]
        keys += [(self._name, file.key(with_label=True))]
        keys += [(name, key) for name in self._old_names if (key := version1.file_key(file.part))]
        for name, key in keys:
            if IntervalSet.of(self._stored(key, name)).holds(file.wanted(key)):
                return self.holder if name == self._name else f"the archive's source {name!r}"
        if error := self._error_of(file, self._options_key(file)):
            raise RefusedError(error, is_new=False)
        return None

    def _error_of(self, file: File, options: str | None) -> str | None:
        """Return why an earlier run with these options refused this file, if one did."""
        query = "SELECT error FROM recordings WHERE name = ? AND key = ? AND attempt = ?"
        rows = self._select(query, self._name, _refused_key(file), options)
        return rows[0]["error"] if rows else None

    def admit(self, file: File, scan: Scan) -> str:
        part, known = file.part, self._same_recording(file, scan)
        name, key = (known["name"], known["key"]) if known else self._new_key(file, scan)
        if cause := self._failure(file, scan):
            start = None if _is_in_future(file) else part.time
            other = self._overlapped_file(file, scan, start)
            if other and is_expansion(other, part.path):
                return self._mark_stored(key, scan)
            start, lost = (None, 0.0) if known or other else (start, scan.length)
            options = UNREADABLE if scan.failure else self._options_key(file)
            raise self._refuse(file, scan, cause, start, lost, options)
        if name != self._name:
            stored = IntervalSet.of(self._stored(key, name))
            if stored.holds(IntervalSet.of([Interval(key, part.start, scan.end)])):
                return self._mark_stored(key, scan)
            cause = f"{part.name} is archived in part as {name!r}. Give that as its --name."
        elif not known or _has_more_audio(scan, known):
            cause = self._conflict(file, scan, known)
            if not cause:
                self._put(file, scan, key, known)
        if cause:  # no options are stored with this refusal, so every run reports it as an error
            raise self._refuse(file, scan, cause)
        return key

    def _mark_stored(self, key: str, scan: Scan) -> str:
        """Have a file skipped, because the archive has its audio in another form or place."""
        self.add(Interval(key, 0, scan.length))
        return key

    def _failure(self, file: File, scan: Scan) -> str | None:
        """Return why a file cannot be placed or summarized, whatever the archive holds."""
        part = file.part
        if scan.failure or part.error:
            return part.error or " ".join(str(scan.failure).splitlines())
        if _is_in_future(file):
            day = datetime.fromtimestamp(part.time or 0, UTC).date()
            return f"{part.name} is dated {day}, which is in the future. Correct its date."
        if has_compressed_pauses(part.path):
            return (
                f"{part.name} is a triggered recording, whose pauses are compressed. "
                "Expand it with the AudioMoth Configuration App, and run again."
            )
        if scan.is_above_band:
            return (
                f"the sound of {part.name} lies above {(self.band_sr or 0) / 2000:.3g} kHz, where "
                "the analysis ends. Archive it with --target-sr native and another --name."
            )
        return None

    def _conflict(self, file: File, scan: Scan, known: sqlite3.Row | None) -> str | None:
        """Return why a file conflicts with a recording that this source has, if it does."""
        part = file.part
        query = (
            "SELECT 1 FROM recordings INDEXED BY recordings_by_digest WHERE digest = ? "
            "AND name = ? AND channel IS NOT ? AND fingerprint IS NOT NULL"
        )
        if not known and self._select(query, file.digest, self._name, file.channel):
            return (
                f"{self._name!r} has another channel of {part.name}. "
                "Give this channel a --name of its own."
            )
        if known and part.time is not None and known["start"] != part.time:
            return (
                f"{part.name} is a longer copy of {known['file']}, which has another time. "
                "Give it that file's name, or another --name."
            )
        if known and known["blank"] and known["key"] in self._added:
            return f"{part.name} completes {known['file']}, which is new too. Run again to add it."
        if other := self._overlapped_file(file, scan, part.time, known["key"] if known else ""):
            return (
                f"{part.name} overlaps {other}, which {self._name!r} already has for that time, "
                "and has other audio. If it is from another recorder, give it a --name of its own."
            )
        return None

    def _same_recording(self, file: File, scan: Scan) -> sqlite3.Row | None:
        """Return the row of the recording that a file is a shorter, equal or longer copy of."""
        query = f"SELECT {COLUMNS} FROM recordings WHERE "
        if not scan.is_silent:
            opening = scan.fingerprint.opening
            rows = self._select(f"{query}fingerprint BETWEEN ? AND ?", opening, f"{opening}/")
            for row in sorted(rows, key=lambda row: row["name"] != self._name):
                is_here = row["name"] == self._name and row["start"] == file.part.time
                may_match = is_here if file.needs_label(scan) else row["name"] in self._names
                if may_match and scan.fingerprint.matches(_fingerprint(row)):
                    return row
        rows = self._select(f"{query}name = ? AND key = ?", self._name, _silent_key(file))
        # A copy that has only just begun can be all zeros, and so is archived as silence. If
        # the same path has sound later, it is the same recording.
        copies = (row for row in rows if scan.is_silent or row["file"] == file.part.path)
        return next((row for row in copies if not _fingerprint(row).opening), None)

    def _new_key(self, file: File, scan: Scan) -> tuple[str, str]:
        """Return a name and a key for a file with no row. Version 1 may have stored part of it."""
        key = version1.recording_key(file.part) or file.key(with_label=False)
        query = "SELECT 1 FROM recordings WHERE name = ? AND key = ?"
        for name in self._old_names:
            if self._stored(key, name) and not self._select(query, name, key):
                return name, key
        if scan.is_silent:
            return self._name, _silent_key(file)
        return self._name, key_of(scan.fingerprint, *[file.label] * file.needs_label(scan))

    def _overlapped_file(
        self, file: File, scan: Scan, start: float | None, own: str = ""
    ) -> str | None:
        """Return the file of a recording that this one would overlap."""
        query = (
            "SELECT file, start, length - lost FROM recordings WHERE name = ? AND key != ? "
            "AND fingerprint IS NOT NULL AND start {} LIMIT 1"
        )
        for side in "<= ? ORDER BY start DESC", "> ? ORDER BY start":
            for other, begun, seconds in self._select(query.format(side), self._name, own, start):
                first = seconds if begun <= start else scan.end
                if overlaps(first, abs(begun - start), file.part.resolution):
                    return str(other)
        return None

    def _put(self, file: File, scan: Scan, key: str, known: sqlite3.Row | None) -> None:
        part = file.part
        with self._writer.lock, self._writer.database.transaction(synced=False) as db:
            # An interrupted copy ended in zeros, which were counted as silence. This copy has
            # audio there, so take that silence out of the windows.
            if known and known["blank"] and scan.fingerprint.size > _fingerprint(known).size:
                end = known["length"] - known["lost"]
                blank = Interval(key, end - known["blank"], end)
                self._writer.remove_blank(db, blank, known["start"])
            db.execute(
                "DELETE FROM recordings WHERE rowid IN ("  # earlier refusals of this file
                "SELECT rowid FROM recordings WHERE fingerprint IS NULL AND file = :file "
                "AND name = :name UNION SELECT rowid FROM recordings WHERE digest = :digest "
                "UNION SELECT rowid FROM recordings WHERE name = :name AND start = :start"
                ") AND +fingerprint IS NULL",
                {
                    "file": as_text(part.path),
                    "name": self._name,
                    "digest": file.digest,
                    "start": part.time,
                },
            )
            row = {"start": known["start"] if known else part.time, "lost": scan.lost}
            row |= {"error": scan.damage, "fingerprint": str(scan.fingerprint)}
            self._replace(db, file, scan, key=key, blank=scan.blank, levels=scan.levels, **row)
            self._writer.count_heard(db, key)

    def _refuse(
        self,
        file: File,
        scan: Scan,
        cause: str,
        start: float | None = None,
        lost: float = 0.0,
        options: str | None = None,
    ) -> RefusedError:
        error = RefusedError(cause, is_new=self._error_of(file, options) is None)
        with self._writer.database.transaction(synced=False) as db:
            query = "DELETE FROM recordings WHERE fingerprint IS NULL AND file = ? AND name = ?"
            db.execute(query, (as_text(file.part.path), self._name))
            row = {"start": start, "lost": lost, "error": cause, "attempt": options}
            self._replace(db, file, scan, key=_refused_key(file), **row)
        return error

    def _replace(self, db: sqlite3.Connection, file: File, scan: Scan, **row: object) -> None:
        row |= {"name": self._name, "file": file.part.path, "length": scan.length or None}
        row |= {"digest": file.digest, "channel": file.channel}
        values = ", ".join("?" * len(row))
        db.execute(
            f"REPLACE INTO recordings ({', '.join(row)}) VALUES ({values})",
            [*map(as_text, row.values())],
        )

    def _options_key(self, file: File) -> str:
        """Return a hash of everything besides its bytes that can make a file be refused."""
        part = file.part
        return key_of(part.time, _is_in_future(file), file.channel, self.band_sr)


def _fingerprint(row: sqlite3.Row) -> Fingerprint:
    return Fingerprint.parse(str(row["fingerprint"])) or Fingerprint()


def _has_more_audio(scan: Scan, known: sqlite3.Row) -> bool:
    size, seconds = _fingerprint(known).size, known["length"] - known["lost"]
    return (scan.fingerprint.size, scan.length - scan.lost) > (size, seconds + 0.1)


def _is_in_future(file: File) -> bool:
    return (file.part.time or 0) > time.time() + LATEST


def _silent_key(file: File) -> str:
    return key_of("silent", file.label)


def _refused_key(file: File) -> str:
    return key_of("refused", file.digest, os.path.basename(file.part.path))
