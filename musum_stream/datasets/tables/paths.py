"""Find the audio file that a table's row refers to."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import PureWindowsPath
from string import Formatter
from unicodedata import is_normalized, normalize

from musum_stream.datasets.tables.columns import without_zero_decimals
from musum_stream.datasets.tables.table import Cell, Table, as_text
from musum_stream.errors import UsageError
from musum_stream.sources import URL_SCHEME

DEFAULT_TEMPLATE = "{path}"
EXAMPLES = "--path 'audio/{label}/{filename}' or --path '{track_id:06}.mp3'"

_FORMAT = re.compile(r"(?:0>?(?P<width>[0-9]{1,2}))?d?(?:\.(?P<kept>[0-9]{1,2}))?")
_WINDOWS_DRIVE = re.compile(r"[a-zA-Z]:[/\\]|[/\\]{2}")


class ColumnTemplate:
    """Text with {column} in it. {id:06} pads with zeros, and {id:06.3} then keeps three places."""

    def __init__(self, text: str) -> None:
        try:
            parts = list(Formatter().parse(text))
        except ValueError as error:
            raise UsageError(f"--path: {error}. Write it as {EXAMPLES}.") from None
        self.columns = [column for _, column, _, _ in parts if column is not None]
        if not self.columns or not all(self.columns):
            raise UsageError(f"--path must name a column in braces, as in {EXAMPLES}.")
        self._pattern = ""
        self._formats: list[tuple[int, int | None]] = []
        for literal, column, spec, conversion in parts:
            self._pattern += literal.replace("%", "%%") + ("%s" if column else "")
            if conversion or not (form := _FORMAT.fullmatch(spec or "")):
                raise UsageError(
                    f"--path: {{{column}}} takes :06 to pad it with zeros, :.3 to keep its first "
                    "three characters, or :06.3 for both."
                )
            if column:
                self._formats.append((int(form["width"] or 0), int(form["kept"] or 0) or None))

    def fill(self, values: Sequence[str]) -> str:
        """
        >>> ColumnTemplate("{id:06.3}/{id:06}.mp3").fill(["1482", "1482"])
        '001/001482.mp3'
        """
        return self._pattern % tuple(
            (without_zero_decimals(value).zfill(width) if width else value)[:kept]
            for value, (width, kept) in zip(values, self._formats, strict=True)
        )


class Locator:
    """Gives each row's file an absolute path, in the form that it has on disk."""

    def __init__(self, table: Table, template: ColumnTemplate, known: Container[str] = ()) -> None:
        """Files that are `known` from an earlier run are found even if they no longer exist."""
        self._known = known
        self._table = table
        self._template = template
        self._folder = str(table.folder)
        advice = (
            f" Say how they make each file's path, as in {EXAMPLES}. If those are values and not "
            "names, add a header line."
        )
        self._indices = [table.index(column, advice) for column in template.columns]
        self._unnormalized_names = lru_cache(maxsize=64)(_unnormalized_names)

    def locate(self, row: int, cells: Sequence[Cell]) -> str:
        path = self._as_listed(row, cells)
        if _WINDOWS_DRIVE.match(path) and self._dropped:
            path = "/".join(PureWindowsPath(path).parts[self._dropped :])
        return self._as_on_disk(os.path.normpath(os.path.join(self._folder, path)))

    def _as_listed(self, row: int, cells: Sequence[Cell]) -> str:
        values = [as_text(cells[index]) for index in self._indices]
        path = self._template.fill(values)
        if not all(values) or "\0" in path:
            column = self._template.columns[values.index("") if "" in values else 0]
            raise self._table.error(row, f"it has no {column}. Fill it in, or delete the row.")
        if "://" in path and any(map(URL_SCHEME.match, [path, *values])):
            # Not quoted, since it may hold a password.
            raise self._table.error(
                row, "its path is a URL. Download the audio, and list the file."
            )
        try:
            os.fsencode(path)
        except UnicodeEncodeError:
            problem = "this system's locale cannot spell its path. Set PYTHONUTF8=1."
            raise self._table.error(row, problem) from None
        return path.replace("\\", "/") if "\\" in path and not self._exists(path) else path

    def _exists(self, path: str) -> bool:
        path = os.path.join(self._folder, path)
        return os.path.lexists(path) or os.path.normpath(path) in self._known

    @cached_property
    def _dropped(self) -> int:
        """How many leading parts to drop from Windows paths, to find the files beside the table.

        Every path loses the same folders, so that a missing file is never mistaken for another.
        """

        def all_paths() -> Iterator[str]:
            paths = (self._as_listed(row, cells) for row, cells in self._table.rows())
            return filter(_WINDOWS_DRIVE.match, paths)

        def all_parts() -> Iterator[tuple[str, ...]]:
            return (PureWindowsPath(path).parts for path in all_paths())

        if any(map(self._exists, all_paths())):  # the table was made for this computer
            return 0
        shared = next(all_parts())[1:-1]
        for parts in all_parts():
            while parts[1:-1][: len(shared)] != shared:
                shared = shared[:-1]
        for dropped in range(1, len(shared) + 2):
            if any(self._exists("/".join(parts[dropped:])) for parts in all_parts()):
                return dropped
        return 0

    def _as_on_disk(self, path: str) -> str:
        """Find a file whose name has another Unicode normalization, as names from macOS do."""
        if path.isascii() or os.path.lexists(path):
            return path
        folder, name = os.path.split(path)
        if not name:
            return path
        folder = self._as_on_disk(folder)
        for spelling in name, normalize("NFC", name), normalize("NFD", name):
            if os.path.lexists(found := os.path.join(folder, spelling)):
                return found
        return os.path.join(
            folder, self._unnormalized_names(folder).get(normalize("NFC", name), name)
        )


def _unnormalized_names(folder: str) -> dict[str, str]:
    """Return the names that are neither NFC nor NFD, keyed by their NFC form."""
    try:
        with os.scandir(folder) as entries:
            return {
                normalize("NFC", entry.name): entry.name
                for entry in entries
                if not (is_normalized("NFC", entry.name) or is_normalized("NFD", entry.name))
            }
    except (OSError, ValueError):
        return {}
