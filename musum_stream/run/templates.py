"""File names for windows: strftime in UTC, and {index}."""

import math
import os
import re
from datetime import UTC, datetime

from musum_stream.errors import UsageError
from musum_stream.store.files import StrPath

CODE = re.compile(r"%[-_0]?[%a-zA-Z]")
INDEX = re.compile(r"\{index(?::(0?\d)d?)?\}")
MINUTE, HOUR, DAY = 60, 3600, 86400
# The spans after which a strftime field comes round again.
CYCLES = [MINUTE, HOUR, 12 * HOUR, *(days * DAY for days in (1, 7, 28, 29, 30, 31, 365, 366))]


class Template:
    def __init__(self, template: StrPath) -> None:
        self.text = os.fspath(template)
        self.has_index = bool(INDEX.search(self.text))

    def name(self, index: int, start: float, attempt: int = 1) -> str:
        """Return the name of the window with this index, that starts at this Unix time.

        If earlier attempts gave names that were taken, one with no {index} ends in -2, -3...
        """
        dated = CODE.sub(lambda code: _expand(code[0], start), self.text)
        if attempt > 1 and not self.has_index:
            stem, suffix = os.path.splitext(dated)
            return f"{stem}-{attempt}{suffix}"
        return INDEX.sub(lambda field: format(index, f"{field[1] or ''}d"), dated)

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
                    f"the template {self.text} would give two windows the name {name}. "
                    "Add {index}, or a full date and time such as %Y-%m-%d/%H%M%S."
                )


def _expand(code: str, moment: float) -> str:
    # The C library's %s would read the UTC fields as local time.
    return str(int(moment)) if code == "%s" else datetime.fromtimestamp(moment, UTC).strftime(code)
