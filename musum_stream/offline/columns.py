"""What the cells of a table mean: paths, classes, groups and numbers, each by its row."""

import os
import re
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from musum_stream.offline.table import PATH_COLUMN, Table, fold
from musum_stream.sources import URL_SCHEME

MISSING = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null"}
LARGEST = 1e100  # its square must still be a number

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_WHOLE_AS_DECIMAL = re.compile(r"^(-?\d+)[.,]00?$")  # pandas writes 1.0 for 1 in a column with gaps
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_paths(table: Table) -> dict[int, Path]:
    """Return absolute paths of local files. Relative ones start at the table's folder."""
    cells = table.column(PATH_COLUMN)
    folder = table.file.parent.resolve()
    paths = {}
    for row, cell in cells.items():
        if not cell or "\0" in cell:
            raise table.error(row, "it has no path. Fill it in, or delete the row.")
        if URL_SCHEME.match(cell):  # not quoted, since it may hold a password
            raise table.error(row, "its path is a URL. Download the audio, and list the file.")
        paths[row] = cell if os.path.lexists(folder / cell) else cell.replace("\\", "/")
    if os.name != "nt":
        paths |= _from_windows_drive(paths, folder)
    return {row: Path(os.path.normpath(folder / path)) for row, path in paths.items()}


def read_classes(table: Table, name: str) -> dict[int, str]:
    """Return the class of each row that has one."""
    classes = {row: _plain(cell) for row, cell in _present(table, name).items()}
    first_rows: dict[str, int] = {}
    for row, label in classes.items():
        first = first_rows.setdefault(fold(label), row)
        # "Rock" and "rock" are one genre, but "C" and "c" are two keys.
        if classes[first] != label:
            raise table.error(
                row,
                f"{name} {label!r} is nearly {classes[first]!r} of row {first}. "
                "Spell one class one way, and give two classes different names.",
            )
    return classes


def read_groups(table: Table, name: str) -> dict[int, str]:
    """Return the group of each row that has one. Spellings are merged: that can leak nothing."""
    return {row: fold(_plain(cell)) for row, cell in table.column(name).items() if cell}


def read_numbers(table: Table, name: str) -> dict[int, float]:
    """Return the number of each row that has one, with a decimal point or a decimal comma."""
    cells = {row: cell.replace("−", "-") for row, cell in _present(table, name).items()}
    numbers = {}
    for row, cell in cells.items():
        if not _NUMBER.fullmatch(cell) or abs(number := float(cell.replace(",", "."))) > LARGEST:
            raise table.error(row, f"{name} is {cell[:40]!r}, which is not a plain number.")
        numbers[row] = number

    certain = "".join(cell for cell in cells.values() if not _MAYBE_THOUSANDS.fullmatch(cell))
    decimal_marks = set(certain) & set(".,") or {"," if table.delimiter == ";" else "."}
    for row, cell in cells.items():
        if _MAYBE_THOUSANDS.fullmatch(cell) and decimal_marks != {cell[-4]}:
            raise table.error(
                row,
                f"{name} is {cell!r}, where {cell[-4]!r} may mark decimals or thousands. "
                "Write it without a thousands separator, or with a fourth decimal.",
            )
    return numbers


def _plain(label: str) -> str:
    return _WHOLE_AS_DECIMAL.sub(r"\1", normalize("NFKC", label))


def _present(table: Table, name: str) -> dict[int, str]:
    return {row: cell for row, cell in table.column(name).items() if fold(cell) not in MISSING}


def _from_windows_drive(paths: dict[int, str], folder: Path) -> dict[int, str]:
    """Find files listed as C:/data/music/a.mp3 beside a table that has moved here with them.

    Every path loses the same leading folders, so that no file can stand in for another.
    """
    parts = {
        row: PureWindowsPath(path).parts
        for row, path in paths.items()
        if PureWindowsPath(path).drive and not os.path.lexists(folder / path)
    }
    for dropped in range(1, min(map(len, parts.values()), default=0)):
        if len({each[1:dropped] for each in parts.values()}) > 1:
            break
        tails = {row: "/".join(each[dropped:]) for row, each in parts.items()}
        if any(os.path.isfile(folder / tail) for tail in tails.values()):
            return tails
    return {}
