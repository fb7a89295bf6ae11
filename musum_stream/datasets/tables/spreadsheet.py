"""CSV and TSV files as spreadsheets and data sets write them, read a row at a time."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from musum_stream.datasets.tables.table import (
    LONGEST_CELL,
    Cell,
    Table,
    TableError,
    column_key,
    join_levels,
    unprotect,
)
from musum_stream.logs import get_logger
from musum_stream.sources.decoding.suffixes import AUDIO_SUFFIXES

log = get_logger(__name__)

DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # lines
LONGEST_LINE = 2**20  # characters, so that a file which is no table is refused at once

_TSV_CELL = re.compile(r'"(?:[^"]|"")*+"|[^"\t\r\n]*+')
_TSV_RECORD = re.compile(rf"(?:{_TSV_CELL.pattern})(?:\t(?:{_TSV_CELL.pattern}))*+[\r\n]*")
_LINE_BREAK = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class _TitleRow:
    line: int  # its last, from 0
    delimiter: str
    titles: list[str]


def read_table(file: Path, needed: Collection[str]) -> Table:
    """Open a table, whose header is the first line that names the `needed` columns."""
    lines = _line_reader(file)
    head = list(islice(lines(), HEADER_WITHIN))
    header = _find_header(file, head, needed)

    def body() -> Iterator[str]:
        own = head[header.line]
        marked = f"\ufeff{own}"  # where another file was joined on
        return (own if line == marked else line for line in islice(lines(), header.line, None))

    has_quoting = header.delimiter != "\t" or _uses_quoting(body())
    rows = partial(_rows, file, body, header, has_quoting)
    decimal_mark = "," if header.delimiter == ";" else "."
    log.info("%s is split at %r, and has the columns %s.", file, header.delimiter, header.titles)
    return Table(str(file), file.parent.resolve(), header.titles, rows, decimal_mark)


def _line_reader(file: Path) -> Callable[[], Iterator[str]]:
    piped = file.read_bytes() if os.path.exists(file) and file.is_fifo() else None

    def lines() -> Iterator[str]:
        try:
            binary: IO[bytes] = file.open("rb") if piped is None else io.BytesIO(piped)
            with io.TextIOWrapper(binary, "utf-8-sig", newline="") as text:
                while line := text.readline(LONGEST_LINE):
                    if len(line) == LONGEST_LINE:
                        limit = f"{LONGEST_LINE:,} characters, the limit for a table"
                        raise TableError(f"{file} has a line of over {limit}.")
                    yield line
        except OSError as error:
            raise TableError(f"cannot read {file}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise TableError(f'{file} is not a table in UTF-8. Save it as "CSV UTF-8".') from None

    return lines


def _find_header(file: Path, head: list[str], needed: Collection[str]) -> _TitleRow:
    delimiters = f"\t{DELIMITERS}" if file.suffix.lower() == ".tsv" else DELIMITERS
    filled = [number for number, line in enumerate(head) if line.strip().strip(DELIMITERS)]
    if not filled:
        raise TableError(f"{file} is empty.")

    def readings(number: int) -> list[_TitleRow]:
        lines = dict.fromkeys([head[number], head[number].removeprefix("#")])  # as in AudioSet
        return [
            _TitleRow(number, each, _split(line, each)) for line in lines for each in delimiters
        ]

    for delimiter in delimiters:
        if stacked := _stacked_header(head, filled[0], delimiter):
            return stacked

    keys = set(map(column_key, needed))

    def naming_all(number: int) -> _TitleRow | None:
        fits = (each for each in readings(number) if keys <= set(map(column_key, each.titles)))
        return next(fits, None)

    for number, following in zip(filled, [*filled[1:], None], strict=True):
        # A title line may name the columns too. If so, the real header follows it.
        is_title = following and "." not in head[following] and naming_all(following)
        if not is_title and (header := naming_all(number)):
            return header
    # No line has the needed columns. Pick the likeliest header, for the error to list.
    splits = [each for number in filled for each in readings(number) if len(each.titles) > 1]
    shapes = Counter((each.delimiter, len(each.titles)) for each in splits)
    likeliest = max(
        splits or readings(filled[0]), key=lambda each: shapes[each.delimiter, len(each.titles)]
    )
    below = next((head[number] for number in filled if number > likeliest.line), "")
    if any(_is_data(_split(head[likeliest.line], d), _split(below, d)) for d in delimiters):
        names = [*dict.fromkeys(needed)]
        raise TableError(
            f"{file} has no header: its first row is data. Add a first line with a name for each "
            f"column, separated as the rows are, and with {' and '.join(map(repr, names))} in it."
        )
    return likeliest


def _is_data(cells: list[str], next_cells: list[str]) -> bool:
    """Does a row name an audio file, or hold a numbered value like the one below it?"""
    shapes = ([re.sub(r"\d+", "0", cell) for cell in row] for row in (cells, next_cells))
    return any(map(_is_audio, cells)) or any(
        "0" in shape and shape == below for shape, below in zip(*shapes, strict=False)
    )


def _stacked_header(head: list[str], first: int, delimiter: str) -> _TitleRow | None:
    """Read a header as pandas writes it: a line for each level, and one that names the index."""
    levels: list[list[str]] = []
    for number in range(first, len(head)):
        cells = _split(head[number], delimiter)
        if len(cells) < 2 or (levels and len(cells) != len(levels[0])):
            break
        if cells[0]:
            if len(levels) < 2 or any(cells[1:]):
                break
            titles = [join_levels(column) for column in zip(*levels, cells, strict=True)]
            return _TitleRow(number, delimiter, titles)
        if not all(cells[1:]):
            break
        levels.append(cells)
    return None


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:LONGEST_CELL]], delimiter=delimiter, skipinitialspace=True), [])
    return [unprotect(cell.strip()) for cell in cells]


def _uses_quoting(lines: Iterator[str]) -> bool:
    """Are the quotes in this TSV a spreadsheet's quoting? In a speech corpus they are plain text.

    They count as quoting only if they are well formed and hide no row, and if either some cell
    needs them or they are applied consistently.
    """
    quoted: Counter[int] = Counter()  # by column
    records, needs_quotes, quotes_commas = 0, False, True
    for record in lines:
        records += bool(record.strip())
        if '"' not in record:
            quotes_commas &= "," not in record
            continue
        while record.count('"') % 2 and len(record) < LONGEST_CELL and (more := next(lines, "")):
            record += more
        if not _TSV_RECORD.fullmatch(record):
            return False
        for column, cell in enumerate(_quoted_cells(record)):
            if not cell.startswith('"'):
                quotes_commas &= "," not in cell
                continue
            if records == 1:  # no corpus has quotes in its header
                return True
            ends_in_a_row = "\t" in _LINE_BREAK.split(record.rstrip("\r\n"))[-1]
            if "\t" in cell and _LINE_BREAK.search(cell) and ends_in_a_row:
                return False
            quoted[column] += 1
            needs_quotes |= bool(re.search(r'["\t\r\n]', cell[1:-1]))
            quotes_commas &= "," in cell  # as Excel does
    return bool(quoted) and (needs_quotes or quotes_commas or records - 1 in quoted.values())


def _quoted_cells(record: str) -> Iterator[str]:
    position = 0
    while position < len(record) and (cell := _TSV_CELL.match(record, position)):
        yield cell[0]
        position = cell.end() + 1


def _rows(
    file: Path, body: Callable[[], Iterator[str]], header: _TitleRow, has_quoting: bool
) -> Iterator[tuple[int, list[Cell]]]:
    delimiter, width = header.delimiter, len(header.titles)
    titles = set(header.titles)
    records: Iterable[list[str]] = (
        csv.reader(body(), delimiter=delimiter, skipinitialspace=True, strict=True)
        if has_quoting
        else (line.split("\t") for line in body())
    )
    number = header.line

    def error(problem: str) -> TableError:
        return TableError(f"{file}, row {number}: {problem}")

    try:
        for record in records:
            number += 1
            cells: list[Any] = [*map(str.strip, record)]
            text = delimiter.join(cells)
            if "'" in text:
                cells = [*map(unprotect, cells)]
            if any(cells[width:]):
                if delimiter != "\t":
                    raise error(
                        f"it has more cells than the header. Quote values that hold {delimiter!r}."
                    )
                cells[width - 1] = "\t".join(filter(None, cells[width - 1 :]))
            cells[width:] = [""] * (width - len(cells))
            if number == header.line + 1 or cells == header.titles or not any(cells):
                continue  # joined files repeat their header
            if cells[0] in titles and set(cells) == titles:
                raise error("it is another header, with the columns in another order.")
            if ("\n" in text or "\r" in text) and _hides_rows(text, delimiter, width):
                raise error("a quote in it is closed only rows later. Close it, or double it.")
            yield number, cells
    except csv.Error as cause:
        number += 1
        if "field limit" in str(cause):
            limit = f"a cell is over {csv.field_size_limit():,} characters, the limit"
            raise error(f"a quote is unclosed, or {limit}.") from None
        raise error(f"a quote is unclosed or misplaced ({cause}).") from None


def _hides_rows(text: str, delimiter: str, width: int) -> bool:
    """Does a multi-line cell contain what looks like the row of another audio file?"""
    lines = [line.split(delimiter) for line in _LINE_BREAK.split(text)]
    rows = [line for line in lines if len(line) >= width and any(map(_is_audio, line))]
    return len(rows) > 1


def _is_audio(cell: str) -> bool:
    return os.path.splitext(cell.strip())[1].lower() in AUDIO_SUFFIXES
