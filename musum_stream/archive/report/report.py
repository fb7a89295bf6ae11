"""The report on an archive: a page that needs no other file, and two tables beside it."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from urllib.parse import quote

import numpy as np

from musum_stream.archive.reader import Archive, Moment, unix_time
from musum_stream.archive.report.coverage import Coverage
from musum_stream.archive.report.heard import Heard, is_unedited
from musum_stream.archive.report.history import find_date_ranges, read_history
from musum_stream.archive.report.page import SIGNATURE, make_page
from musum_stream.datasets.tables.table import write_table
from musum_stream.errors import OutputError, UsageError
from musum_stream.formats.files import StrPath, atomic_write, check_writable
from musum_stream.units import parse_time

FIRST_COLUMNS = ("name", "start", "end", "heard", "silent", "missed", "level", "novelty", "path")


def write_report(
    archive: Archive,
    out: StrPath,
    *,
    names: Sequence[str] = (),
    start: Moment = None,
    end: Moment = None,
    zone: tzinfo | None = None,
    dead_level: float | None = None,
    overwrite: bool = False,
) -> tuple[Path, Path, Path]:
    """Write the page, the CSV and Raven's table. With no `zone`, each source uses its own."""
    page = Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"cannot write {page}: a report is named .html, as in week.html.")
    table, selections = page.with_suffix(".csv"), page.with_suffix(".selections.txt")
    for path, mark in (page, SIGNATURE), (table, ",".join(FIRST_COLUMNS)):
        check_writable(path)
        if not overwrite:
            _check_is_a_report(path, mark)
    check_writable(selections)
    if not overwrite and os.path.isfile(selections) and not is_unedited(selections):
        raise OutputError(
            f"cannot write {selections}: it already exists, and has annotations that would be "
            "lost. Choose another name, or give --overwrite."
        )

    try:
        folder = Path(os.path.relpath(archive.folder.resolve(), page.parent.resolve()))
        url = quote(os.fsencode(folder.as_posix()))
    except ValueError:  # they are on different drives
        url = archive.folder.as_uri()
    coverages = _coverages(archive, names, start, end, zone, dead_level)
    heard = Heard(archive, [each.history for each in coverages])
    _write(page, make_page(archive, names, coverages, heard, lambda path: f"{url}/{quote(path)}"))
    _write(selections, heard.selection_table())
    centres = sorted({round(hz) for each in coverages for hz in each.history.hz})
    header = [*FIRST_COLUMNS, "expected", "lost", "dead", *(f"db_{hz}" for hz in centres)]
    write_table(table, header, (row for each in coverages for row in _rows(each, centres)))
    return page, table, selections


def report_page(
    archive: Archive, name: str, link: Callable[[str], str], back: str, zone: tzinfo | None = None
) -> str:
    """Return one source's page, for a server.

    `link` is given a file's path within the archive, and returns the URL that plays it.
    `back` is the URL of the live page.
    """
    [coverage] = _coverages(archive, [name], None, zone=zone)
    return make_page(archive, [name], [coverage], Heard(archive, [coverage.history]), link, back)


def _coverages(
    archive: Archive,
    names: Sequence[str],
    start: Moment,
    end: Moment = None,
    zone: tzinfo | None = None,
    dead_level: float | None = None,
) -> list[Coverage]:
    sources = [archive.sources(name)[0] for name in dict.fromkeys(names or archive.names)]
    now, date_ranges = time.time(), find_date_ranges(archive)
    if not len(date_ranges):
        raise UsageError(f"{archive.folder} has no window yet.")
    # Ignore a date range that begins in the future, because it comes from a wrong clock.
    latest = max(int(np.searchsorted(date_ranges[:, 0], now)) - 1, 0)
    newest = float(date_ranges[latest, 1])
    windows = archive.windows(start=newest - 1, end=newest + 1e-3)
    ends = (row["end"].timestamp() for row in windows if row["start"].timestamp() < newest)
    newest_end = max(ends, default=newest)
    coverages, dates = [], []
    for source in sources:
        local = zone or source.zone
        last = unix_time(end, local, math.inf, is_end=True)
        first = _start_time(start, local, newest_end if end is None else min(last, now))
        due = date_ranges.copy()
        if newest_end < last < math.inf:
            due[latest, 1] = max(min(last + source.window, now), newest)
        if found := read_history(archive, source, local, due):
            history, models = found
            dates += [history.local(each).date() for each in history.starts[[0, -1]]]
            if history.narrowed(first, last).windows:
                coverages.append(Coverage(history, models, first, last, due, now, dead_level))
    if not coverages:
        hint = f"They run from {min(dates)} to {max(dates)}." if dates else "There is none yet."
        raise UsageError(f"no window lies in that time. {hint}")
    return coverages


def _start_time(start: Moment, zone: tzinfo, end: float) -> float:
    """Read a date, or a length such as 7d that counts back from the end of the report."""
    if isinstance(start, str) and start.strip()[-1:].isalpha():
        with suppress(ValueError):
            return end - parse_time(start)
    return unix_time(start, zone, -math.inf)


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


def _check_is_a_report(path: Path, mark: str) -> None:
    if os.path.isfile(path):
        with open(path, "rb") as file:
            beginning = file.read(1024)
        if beginning and mark.encode() not in beginning:
            raise OutputError(
                f"cannot write {path}: it already exists, and is not a report. "
                "Choose another name, or give --overwrite."
            )


def _rows(coverage: Coverage, centres: list[int]) -> Iterator[list[object]]:
    history = coverage.history
    bands = np.full((len(history.windows), len(centres)), np.nan)
    bands[:, np.searchsorted(centres, history.hz.round())] = history.curves[:, 0]
    before = np.c_[*map(history.column, ("heard", "silent", "missed"))].round(3)
    before = np.c_[before, history.column("level").round(2), history.scores.round(3)]
    after = np.c_[np.c_[coverage.expected, coverage.lost, coverage.dead].round(3), bands.round(2)]
    for index, window in enumerate(history.windows):
        times = (history.local(each).isoformat() for each in history.spans[index].round(3))
        cells = [*before[index].tolist(), window["path"], *after[index].tolist()]
        # NaN, the one value that differs from itself, becomes an empty cell.
        yield [history.source.name, *times, *(cell if cell == cell else None for cell in cells)]
