"""A table of tracks, from a file or a DataFrame, and CSV that keeps text as text."""

import codecs
import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

from musum_stream.errors import MusumError
from musum_stream.formats.files import atomic_write

Cell: TypeAlias = str | float | None  # cells read from a file are always text
Row: TypeAlias = dict[str, Any]

LONGEST_CELL = 131_072  # characters: what Python's csv reads unless it is told otherwise
TITLES_SHOWN = 60

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-][\d.,]+([eE][+-]?\d+)?")


class TableError(MusumError):
    """A table cannot be read, or does not hold what was asked for."""


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    folder: Path  # where its relative paths start
    header: list[str]  # a title of several levels has dots between them
    # Each call reads the rows again, padded to the header, and numbered as in a spreadsheet.
    rows: Callable[[], Iterator[tuple[int, list[Cell]]]]
    decimal_mark: str = "."  # unless the numbers themselves show another

    def find(self, name: str) -> int | None:
        """Find a column, however its name is capitalised or spaced."""
        found = [i for i, title in enumerate(self.header) if column_key(title) == column_key(name)]
        if len(found) > 1:
            raise TableError(f"{self.name} has {len(found)} columns named {name!r}. Rename one.")
        return found[0] if found else None

    def index(self, name: str, advice: str = "") -> int:
        """Find a column that must be there. For a.b, the name b is enough if it is unique."""
        if (found := self.find(name)) is not None:
            return found
        last_levels = [column_key(title.rpartition(".")[2]) for title in self.header]
        if last_levels.count(column_key(name)) == 1:
            return last_levels.index(column_key(name))
        titles = ", ".join(repr(title[:40]) for title in self.header[:TITLES_SHOWN])
        more = ", ..." if len(self.header) > TITLES_SHOWN else "."
        raise TableError(f"{self.name} has no column {name!r}. It has {titles}{more}{advice}")

    def error(self, row: int, problem: str) -> TableError:
        return TableError(f"{self.name}, row {row}: {problem}")


def from_dataframe(frame: Any) -> Table:
    """Take a pandas DataFrame's columns, and its index if that has a name. Rows count from 0."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def rows() -> Iterator[tuple[int, list[Cell]]]:
        pairs = zip(frame.itertuples(False, None), frame.isna().to_numpy(), strict=True)
        for number, (values, missing) in enumerate(pairs):
            yield number, [None if missing[i] else _cell(value) for i, value in enumerate(values)]

    header = [join_levels(each if isinstance(each, tuple) else [each]) for each in frame.columns]
    return Table("the DataFrame", Path.cwd(), header, rows)


def _cell(value: Any) -> Cell:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if getattr(value, "shape", None) == ():  # one of numpy's scalars
        value = value.item()
    return value if type(value) in (int, float, bool) else str(value)


def join_levels(levels: Iterable[object]) -> str:
    return ".".join(filter(None, map(str, levels)))


def as_text(cell: Cell) -> str:
    return "" if cell is None else str(cell).strip()


def fold(text: str) -> str:
    """Return a form that is the same for any letter case, spacing and Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_key(title: str) -> str:
    return fold(re.sub(r"[-_.]", " ", title))


def write_table(file: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write UTF-8 CSV, a row at a time. None is an empty cell."""
    with atomic_write(file) as binary:
        writer = csv.writer(codecs.getwriter("utf-8")(binary, "backslashreplace"))
        writer.writerow(map(_protect, header))
        writer.writerows(map(_protect, row) for row in rows)


def _protect(cell: object) -> object:
    """Escape text that a spreadsheet would run as a formula, and shorten overlong cells."""
    if not isinstance(cell, str):
        return cell
    if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        cell = f"'{cell}"
    return cell if len(cell) <= LONGEST_CELL else f"{cell[: LONGEST_CELL - 1]}…"


def unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
