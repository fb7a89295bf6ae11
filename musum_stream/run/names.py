"""Free names for a series of files, made from templates with strftime codes and {index}."""

import glob
import math
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from musum_stream.errors import UsageError
from musum_stream.formats.files import StrPath
from musum_stream.times import from_unix

CODE = re.compile(r"%[-_0]?[%a-zA-Z]")
NO_PADDING = "#" if sys.platform == "win32" else "-"  # as in %-d
INDEX = re.compile(r"\{index(?::(0?\d)d?)?\}")
MINUTE, HOUR, DAY = 60, 3600, 86400
# The periods after which a strftime field repeats.
CYCLES = [MINUTE, HOUR, 12 * HOUR, *(days * DAY for days in (1, 7, 28, 29, 30, 31, 365, 366))]
LONGEST_STEM = 200  # bytes, which leaves room for the rest of a name of 255
LARGEST_HOLE = 1000  # unused indices in a row that a restart looks past, as silent windows leave


def numbered(path: str) -> Iterator[str]:
    """Yield a name, and then the same with -2, -3 and so on before its suffix."""
    return (_attempt(path, attempt) for attempt in count(1))


def _attempt(path: str, attempt: int) -> str:
    stem, suffix = os.path.splitext(path)
    return f"{stem}-{attempt}{suffix}" if attempt > 1 else path


def default_name(stem: str, suffix: str, stamp: str | None = None) -> str:
    """Return the name of a source's summary or, with a `stamp`, the template for its windows."""
    stem = stem[:LONGEST_STEM]
    while len(os.fsencode(stem)) > LONGEST_STEM:
        stem = stem[:-1]
    if stamp is None:
        return f"{stem}.summary{suffix}"
    return f"{stem.replace('%', '%%').replace('{index', '(index')}.{stamp}.summary{suffix}"


class Template:
    def __init__(self, template: StrPath) -> None:
        self.text = os.fspath(template)
        self.has_index = bool(INDEX.search(self.text))
        self.has_time = any(code != "%%" for code in CODE.findall(self.text))

    def name(self, index: int, start: float, attempt: int = 1) -> str:
        """Return the name of the window with this index, that starts at this Unix time.

        With no {index} in the template, the second and later attempts end in -2, -3 and so on.
        """
        dated = CODE.sub(lambda code: _expand(code[0], start), self.text)
        if not self.has_index:
            return _attempt(dated, attempt)
        return INDEX.sub(lambda field: format(index, f"{field[1] or ''}d"), dated)

    @property
    def pattern(self) -> str:
        """A glob that matches every name."""
        example = CODE.sub(lambda code: _wildcard(code[0]), glob.escape(self.text))
        return "*".join(os.path.splitext(INDEX.sub("*", example)))

    def check_unique(self, first: float, length: float, horizon: float) -> None:
        """Refuse a template that repeats a name within `horizon` seconds of the first window."""
        if self.has_index:
            return
        last = horizon / length
        near = [math.floor(cycle / length) + step for cycle in CYCLES for step in (-1, 0, 1)]
        numbers = sorted(n for n in {*range(100), *near} if 0 <= n <= last)
        seen: dict[str, int] = {}
        for number in numbers:
            name = self.name(0, first + number * length)
            if seen.setdefault(name, number) != number:
                raise UsageError(
                    f"the template {self.text} would give two files the name {name}. "
                    "Add {index}, or a full date and time such as %Y-%m-%d/%H%M%S."
                )


def _expand(code: str, moment: float) -> str:
    if code == "%s":  # the C library would read the UTC fields as local time
        return str(int(moment))
    try:
        return from_unix(moment).strftime(code.replace("-", NO_PADDING))
    except ValueError:  # only Windows refuses a code
        raise UsageError(f"this system does not know {code} in a name. For %, write %%.") from None


def _wildcard(code: str) -> str:
    return "%" if code == "%%" else "/".join("*" * len(_expand(code, 0).split("/")))


@dataclass(frozen=True)
class Names:
    """A window's file names, with the index and the attempt that they were made from."""

    out: str | None
    state: str | None
    index: int = 0
    attempt: int = 1


class WindowNamer:
    """Gives each window names that no file has. With `overwrite`, they need only be unique."""

    def __init__(self, out: str | None, state: str | None, overwrite: bool, folder: str) -> None:
        self._folder = folder  # relative names are looked up here
        self._pair = [None if text is None else Template(text) for text in (out, state)]
        self.templates = [template for template in self._pair if template]
        self._indexed = [template for template in self.templates if template.has_index]
        self.is_dated = not self._indexed
        self._overwrite = overwrite
        self._given: set[str | None] = set()
        self._index = -1

    def names(self, start: float, index: int, attempt: int) -> Names:
        out, state = (each and each.name(index, start, attempt) for each in self._pair)
        return Names(out or None, state or None, index, attempt)

    def next(self, start: float, resumable_until: float | None = None) -> Names:
        """Name the window that begins at `start`.

        If `resumable_until` gives its end, it may reuse the names of its own unfinished state.
        """
        reach = 1 if self._index >= 0 else LARGEST_HOLE
        probe = self._index = self._index + 1
        while probe < self._index + reach:
            if any(self._is_taken(each.name(probe, start)) for each in self._indexed):
                self._index = probe + 1
            probe += 1
        for attempt in count(1):
            names = self.names(start, self._index, attempt)
            if not self._are_taken(names) or self._is_unfinished(names, resumable_until):
                break
        if self._overwrite:
            self._given |= {names.out, names.state} - {None}
        return names

    def take_back(self, names: Names) -> None:
        """Make the latest names available again, because nothing was written to them."""
        self._index -= 1
        self._given -= {names.out, names.state}

    def _is_unfinished(self, names: Names, end: float | None) -> bool:
        """Return whether this window has a state, and the next window has no files yet.

        If the next one has files, the clock has been set back and this window was finished.
        """
        if end is None or self._indexed or not self._is_taken(names.state):
            return False
        return not self._are_taken(self.names(end, names.index, names.attempt))

    def _are_taken(self, names: Names) -> bool:
        return self._is_taken(names.out) or self._is_taken(names.state)

    def _is_taken(self, name: str | None) -> bool:
        if self._overwrite:
            return name in self._given
        return bool(name and os.path.lexists(os.path.join(self._folder, name)))
