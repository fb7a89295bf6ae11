"""Parse a table's cells as classes, groups, numbers or times."""

import math
import re
import sys
from contextlib import suppress
from unicodedata import normalize

from musum_stream.datasets.tables.table import Cell, Table, as_text, fold
from musum_stream.units import parse_time

MISSING = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null"}
LARGEST = 1e100  # its square must still be a number
LATEST = 1e9  # seconds
# The names that Hugging Face's datasets takes for them.
SPLITS = {
    "train": ["train", "training"],
    "validation": ["validation", "valid", "dev", "val"],
    "test": ["test", "testing", "eval", "evaluation"],
}

# Full-width characters, the minus sign and spaces. NFKC would also turn 10² into 102.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(
    "−\xa0\u2009\u202f\u3000", "-    "
)
_MARKS = frozenset(".,")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_WHOLE_AS_DECIMAL = re.compile(r"(-?\d+)[.,]00?")  # pandas writes 1.0 for 1 in a column with gaps
_WITH_THOUSANDS = re.compile(
    r"[+-]?[1-9]\d{0,2}(?:([ '’])\d{3}(?:\1\d{3})*(?:[.,]\d+)?"  # 1 250
    r"|([.,])\d{3}(?:\2\d{3})*(?!\2)[.,]\d+)"  # 1,250.5
)
_TIMEDELTA = re.compile(r"(\d+ days?)\.? (\d+:[\d:.]+)")  # as pandas and Python write one
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}( ?[a-zA-Z]+)?")


def without_zero_decimals(text: str) -> str:
    return whole[1] if (whole := _WHOLE_AS_DECIMAL.fullmatch(text)) else text


def plain_number(text: str) -> str:
    """Write a number in ASCII, without the marks between thousands where those are clear.

    >>> plain_number("−1.250,5"), plain_number("1,250")
    ('-1250,5', '1,250')
    """
    text = text.translate(_TO_ASCII)
    grouped = _WITH_THOUSANDS.fullmatch(text)
    return text.replace(grouped[1] or grouped[2], "") if grouped else text


def read_group(cell: Cell) -> str | None:
    """Ignore case and spacing. Merging two groups by mistake cannot leak test data."""
    return sys.intern(without_zero_decimals(fold(as_text(cell)))) or None


def read_split(name: str) -> str | None:
    """Return the key of SPLITS that this is a name for, if any."""
    return next((split for split, names in SPLITS.items() if fold(name) in names), None)


class Classes:
    """Reads a column of classes, and refuses two that are nearly the same."""

    def __init__(self, table: Table, name: str) -> None:
        self._table = table
        self._name = name
        self._first: dict[str, tuple[str, int]] = {}

    def read(self, row: int, cell: Cell) -> str | None:
        label = without_zero_decimals(normalize("NFKC", as_text(cell)))
        if (key := fold(label)) in MISSING:
            return None
        first, first_row = self._first.setdefault(key, (label, row))
        if first != label:  # "Rock" and "rock" are one genre, but "C" and "c" are two keys
            raise self._table.error(
                row,
                f"{self._name} {label!r} is nearly {first!r} of row {first_row}. "
                "Spell one class one way, and give two classes different names.",
            )
        return first


class Numbers:
    """Reads numbers or times with either decimal mark. Call `check` after the last cell.

    Only the other cells can show whether 1,250 has decimals or thousands.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._decimal_marks: set[str] = set()
        self._ambiguous: dict[str, tuple[int, str]] = {}  # the first for each mark

    def read(self, row: int, name: str, cell: Cell) -> float:
        """Return a plain number, or NaN if it is missing."""
        if (text := self._with_decimal_point(row, name, cell)) is None:
            return math.nan
        if not _NUMBER.fullmatch(text) or abs(float(text)) > LARGEST:
            problem = f"{name} is {as_text(cell)[:40]!r}, which is not a plain number."
            raise self._table.error(row, problem)
        return float(text)

    def read_time(self, row: int, name: str, cell: Cell, if_missing: float) -> float:
        if cell == "NaT" or (text := self._with_decimal_point(row, name, cell)) is None:
            return if_missing
        parts = timedelta.groups() if (timedelta := _TIMEDELTA.fullmatch(text)) else [text]
        with suppress(ValueError):
            if 0 <= (seconds := sum(map(parse_time, parts))) <= LATEST:
                return round(seconds, 6)
        raise self._table.error(
            row,
            f"{name} is {as_text(cell)[:40]!r}, which is not a time in the file. Write it as 90, "
            "2.5s or 1:30. If the column means something else, add --times none.",
        )

    def check(self) -> None:
        decimal_marks = self._decimal_marks or {self._table.decimal_mark}
        for mark, (row, what) in self._ambiguous.items():
            if decimal_marks != {mark}:
                raise self._table.error(
                    row,
                    f"{what}, where {mark!r} may mark decimals or thousands. "
                    "Write it without a thousands separator, or with a fourth decimal.",
                )

    def _with_decimal_point(self, row: int, name: str, cell: Cell) -> str | None:
        if (text := plain_number(as_text(cell))).casefold() in MISSING:
            return None
        if unclear := _MAYBE_THOUSANDS.fullmatch(text):
            self._ambiguous.setdefault(unclear[1], (row, f"{name} is {text!r}"))
        else:
            self._decimal_marks |= _MARKS.intersection(text)
        return text.replace(",", ".")
