"""The report on an archive: a page that needs no other file, and a table of its windows."""

import math
import os
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path

from musum_stream.errors import OutputError, UsageError
from musum_stream.offline.archive_report.history import History, read_history
from musum_stream.offline.archive_report.page import SIGNATURE, make_page
from musum_stream.offline.tables.table import write_table
from musum_stream.store.archive.reader import Archive, Moment, unix_time
from musum_stream.store.files import StrPath, atomic_write, check_writable

COLUMNS = ("name", "start", "end", "heard", "silent", "missed", "level", "novelty", "path")


def write_report(
    archive: Archive,
    out: StrPath,
    *,
    name: str | None = None,
    start: Moment = None,
    end: Moment = None,
    zone: tzinfo | None = None,
    overwrite: bool = False,
) -> tuple[Path, Path]:
    """Write the page, and the CSV beside it. With no `zone`, each source has its own."""
    page = Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"cannot write {page}: a report is named .html, as in week.html.")
    table = page.with_suffix(".csv")
    for path, mark in (page, SIGNATURE), (table, ",".join(COLUMNS)):
        check_writable(path)
        if not overwrite:
            _check_is_ours(path, mark)
    histories = []
    for source in archive.sources(name):
        local = zone or source.zone
        first, last = unix_time(start, local, -math.inf), unix_time(end, local, math.inf)
        if history := read_history(archive, source, local, first, last):
            histories.append(history)
    if not histories:
        raise UsageError(_nothing_in(archive, name))
    text = make_page(histories)
    write_table(table, COLUMNS, (row for history in histories for row in _rows(history)))
    with atomic_write(page) as file:
        file.write(text.encode(errors="replace"))
    return page, table


def _check_is_ours(path: Path, mark: str) -> None:
    if os.path.isfile(path):
        with open(path, "rb") as file:
            beginning = file.read(1024)
        if beginning and mark.encode() not in beginning:
            raise OutputError(
                f"cannot write {path}: it is there already, and is not a report's. "
                "Choose another name, or give --overwrite."
            )


def _nothing_in(archive: Archive, name: str | None) -> str:
    if not (starts := [window["start"] for window in archive.windows(name)]):
        return f"{archive.folder} has no window yet."
    return (
        f"no window lies in that time. They run from {min(starts).date()} to {max(starts).date()}."
    )


def _rows(history: History) -> Iterator[list[object]]:
    for window, score in zip(history.windows, history.scores.tolist(), strict=True):
        times = (window[key].astimezone(history.zone).isoformat() for key in ("start", "end"))
        seconds = (round(window[key], 3) for key in ("heard", "silent", "missed"))
        level = window["level"] and round(window["level"], 2)
        novelty = None if math.isnan(score) else round(score, 3)
        yield [window["name"], *times, *seconds, level, novelty, window["path"]]
