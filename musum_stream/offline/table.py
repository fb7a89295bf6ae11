"""CSV tables of tracks: read as spreadsheets save them, and written so that text stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from musum_stream.errors import MusumError
from musum_stream.store.files import atomic_write

PATH_COLUMN = "path"
DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # lines, so that a file which is no table is refused at once
MAX_BYTES = 2**28

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-][\d.,]+([eE][+-]?\d+)?")


class TableError(MusumError):
    """A table cannot be read, or does not hold what was asked for."""


@dataclass(frozen=True)
class Table:
    file: Path
    delimiter: str
    header: list[str]
    rows: dict[int, list[str]]  # by the number that a spreadsheet shows; as wide as the header

    def index(self, name: str) -> int:
        """Find a column, however its name is capitalised or spaced."""
        found = [i for i, title in enumerate(self.header) if column_key(title) == column_key(name)]
        if len(found) > 1:
            raise TableError(f"{self.file} has {len(found)} columns named {name!r}. Rename one.")
        if not found:
            titles = ", ".join(map(repr, self.header[:30]))
            raise TableError(f"{self.file} has no column {name!r}. It has {titles}.")
        return found[0]

    def column(self, name: str) -> dict[int, str]:
        index = self.index(name)
        return {number: row[index] for number, row in self.rows.items()}

    def error(self, row: int, problem: str) -> TableError:
        return TableError(f"{self.file}, row {row}: {problem}")


def fold(text: str) -> str:
    """Return a form that is the same for any letter case, spacing and Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_key(title: str) -> str:
    return fold(title.replace("_", " ").replace("-", " "))


def read_table(file: Path) -> Table:
    """Read the rows under the first line that has a `path` column."""
    lines = io.StringIO(_read_text(file), newline="").readlines()
    start, delimiter = _find_header(file, lines)
    marked_header = "\ufeff" + lines[start]  # where another file was joined on
    lines = [lines[start] if line == marked_header else line for line in lines[start:]]
    records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = {}
    try:
        for number, record in enumerate(records, start + 1):
            rows[number] = [_unprotect(cell.strip()) for cell in record]
    except csv.Error as error:
        row = start + len(rows) + 1
        cause = str(error).replace("\t", "\\t")
        raise TableError(
            f"{file}, row {row}: a quote is unclosed or misplaced ({cause})."
        ) from None

    header = rows.pop(start + 1)
    table = Table(file, delimiter, header, {})
    width = len(header)
    for number, cells in rows.items():
        if any(cells[width:]):
            problem = f"it has more cells than the header. Quote values that hold {delimiter!r}."
            raise table.error(number, problem)
        if any(cells) and cells != header:  # joined files repeat their header
            table.rows[number] = cells[:width] + [""] * (width - len(cells))
    if not table.rows:
        raise TableError(f"{file} has no rows under its header.")
    return table


def write_table(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV, a row at a time. None is an empty cell."""
    with atomic_write(file) as binary:
        text = io.TextIOWrapper(binary, "utf-8", "backslashreplace", newline="", write_through=True)
        try:
            writer = csv.writer(text)
            writer.writerow(map(_protect, header))
            writer.writerows(map(_protect, row) for row in rows)
        finally:
            text.detach()


def _read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise TableError(f"{file} is over {MAX_BYTES >> 20} MiB, the limit for a table.")
        return file.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise TableError(f"cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TableError(f'{file} is not a table in UTF-8. Save it as "CSV UTF-8".') from None


def _find_header(file: Path, lines: list[str]) -> tuple[int, str]:
    """Return the header's line, and the delimiter that makes `path` one of its cells."""
    filled = [n for n, line in enumerate(lines[:HEADER_WITHIN]) if line.strip().strip(DELIMITERS)]
    delimiters = [_header_delimiter(lines[number]) for number in filled]
    for i, delimiter in enumerate(delimiters):
        # A title may name the columns too. Then a header follows it, where a file would.
        is_title = any(delimiters[i + 1 : i + 2]) and "." not in lines[filled[i + 1]]
        if delimiter and not is_title:
            return filled[i], delimiter
    raise TableError(
        f"{file} has no column {PATH_COLUMN!r}. Give that name to the column of audio files."
    )


def _header_delimiter(line: str) -> str | None:
    short = line[: csv.field_size_limit()]
    for delimiter in DELIMITERS:
        cells = next(csv.reader([short], delimiter=delimiter, skipinitialspace=True))
        if PATH_COLUMN in map(column_key, cells):
            return delimiter
    return None


def _protect(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
