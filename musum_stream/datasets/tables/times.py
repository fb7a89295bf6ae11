"""The columns that give a row's start and end, and checks that they are the right ones."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import groupby
from operator import attrgetter
from typing import TypeAlias

from musum_stream.datasets.tables.columns import Numbers
from musum_stream.datasets.tables.table import Cell, Table, TableError, column_key
from musum_stream.datasets.tables.track import END_TOLERANCE, Track
from musum_stream.errors import MusumError, UsageError
from musum_stream.sources import FileSource

Times: TypeAlias = str | Sequence[str]  # "START,END", a pair of names, or "none"

# Such a title is a reason to ask which columns are meant. It never decides that.
_TIME_TITLE = re.compile(
    r"\b(start|begin|onset|offset|end|stop|from|to|time|timestamp|duration|[tx]min|[tx]max|t[012])"
    r"(time|secs?|seconds|ms)?\b"
)
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")


class TimeColumns:
    """Reads each row's stretch from the columns that `times` names, or else `start` and `end`."""

    def __init__(self, table: Table, times: Times | None) -> None:
        self._table = table
        self.numbers = Numbers(table)
        if times is None:
            self._columns = [table.find("start"), table.find("end")]
        elif isinstance(times, str) and times.strip().lower() == "none":
            self._columns = [None, None]
        else:
            names = times.split(",") if isinstance(times, str) else times
            if len(names) != 2 or not any(names):
                raise UsageError(f"--times takes two columns, START,END, or none; not {times!r}.")
            self._columns = [table.index(name) if name.strip() else None for name in names]

    def read(self, row: int, cells: Sequence[Cell]) -> tuple[float, float]:
        start, end = (
            default if column is None else self._time(self.numbers, row, cells, column, default)
            for column, default in zip(self._columns, (0.0, math.inf), strict=True)
        )
        if end <= start:
            self.numbers.check()
            raise self._table.error(
                row, f"its end, {end:g} s, is not after its start, {start:g} s."
            )
        return start, end

    def check_default(self, sample: Sequence[Track], shared: Sequence[Track]) -> list[str]:
        """Refuse a table for which `start` and `end` are the wrong choice, and return any notes.

        `sample` is spread over the table. `shared` are rows that share a file, sorted by file.
        """
        used = [column for column in self._columns if column is not None]
        unused = self._other_time_columns(sample) if len(used) < 2 else []
        titles = ", ".join(repr(self._table.header[column]) for column in sorted(used + unused))
        advice = (
            "Name the two that hold each row's start and end with --times START,END, "
            "or add --times none to use whole files."
        )
        if unused and (used or any(_varies_within_a_file(shared, column) for column in unused)):
            raise TableError(f"{self._table.name} has times in the columns {titles}. {advice}")
        if used:
            self._check_within_files(sample)
        if len(unused) > 1:
            return [f"whole files were used, and not the times in {titles}. See --times."]
        if used and self._columns[1] is None:
            return ["there is a start column and no end, so each row runs to the end of its file."]
        return []

    def _time(
        self, numbers: Numbers, row: int, cells: Sequence[Cell], column: int, default: float
    ) -> float:
        return numbers.read_time(row, self._table.header[column], cells[column], default)

    def _other_time_columns(self, sample: Sequence[Track]) -> list[int]:
        found = []
        for column, title in enumerate(self._table.header):
            words = column_key(_CAMEL_CASE_BREAK.sub(" ", title))
            if column not in self._columns and _TIME_TITLE.search(words):
                numbers = Numbers(self._table)
                with suppress(TableError):  # it holds something else, such as dates
                    if any(self._time(numbers, t.row, t.cells, column, -1) >= 0 for t in sample):
                        found.append(column)
        return found

    def _check_within_files(self, sample: Sequence[Track]) -> None:
        """Some data sets give each clip's position in the longer recording that it was cut from."""
        lengths = {source: _stated_length(source) for source in {each.source for each in sample}}
        past_the_end = [
            (track.start if track.end == math.inf else track.end) > length + END_TOLERANCE
            for track in sample
            if track.stretch and (length := lengths[track.source])
        ]
        if past_the_end and sum(past_the_end) >= len(past_the_end) / 2:
            names = ",".join("" if i is None else self._table.header[i] for i in self._columns)
            raise TableError(
                f"in {self._table.name}, {sum(past_the_end)} of {len(past_the_end)} sampled rows "
                "end after their file does, so start and end seem to refer to a longer original. "
                f"Add --times none to use whole files, or --times {names} to use them anyway."
            )


def _varies_within_a_file(tracks: Iterable[Track], column: int) -> bool:
    files = groupby(tracks, attrgetter("source"))
    return any(len({track.cells[column] for track in rows}) > 1 for _, rows in files)


def _stated_length(path: str) -> float | None:
    if os.path.isfile(path):  # opening a named pipe could wait for ever
        with suppress(MusumError), closing(FileSource(path)) as file:
            return file.stated_seconds()
    return None
