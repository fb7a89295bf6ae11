"""Showing the progress of long work, and its messages, in a terminal, a notebook or a log."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from musum_stream.logs import is_quiet
from musum_stream.units import format_time

REDRAW_SECONDS = 0.5
LOG_SECONDS = 30  # between lines, where none can be redrawn
BAR = 20  # characters


def _print(message: str, end: str = "\n") -> None:
    with suppress(OSError):  # nobody is reading
        print(message, end=end, file=sys.stderr, flush=True)


class Progress:
    """Writes to stderr, if it is `shown`. Whole lines go through `say`.

    With `only_if_slow`, a log gets no progress lines for work that ends soon.
    """

    def __init__(
        self, shown: bool = True, say: Callable[[str], None] = _print, only_if_slow: bool = False
    ) -> None:
        self._only_if_slow = only_if_slow
        self._shown = shown and sys.stderr is not None and not is_quiet()
        self._say = say
        self._can_redraw = self._shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._drawn = ""
        self._stage, self._total = "", 0
        self._done, self._began, self._updated = 0, 0.0, 0.0

    @classmethod
    def of(cls, wanted: "bool | Progress") -> "Progress":
        return wanted if isinstance(wanted, Progress) else cls(shown=wanted)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._draw("")

    def begin(self, stage: str, total: int) -> None:
        self._stage, self._total, self._done = stage, total, 0
        self._began = time.monotonic()
        self._show()

    def advance(self, count: int = 1) -> None:
        self._done += count
        pause = REDRAW_SECONDS if self._can_redraw else LOG_SECONDS
        if self._done == self._total or time.monotonic() - self._updated > pause:
            self._show()

    def say(self, message: str) -> None:
        if self._shown:
            self._draw("")
            self._say(message)

    def _show(self) -> None:
        self._updated = time.monotonic()
        count = f"{self._done:,} of {self._total:,}"
        if 0 < self._done < self._total:
            left = (self._updated - self._began) * (self._total / self._done - 1)
            count += f", {format_time(left)} left"
        if self._can_redraw:
            bar = "#" * (BAR * self._done // max(self._total, 1))
            self._draw(f"{self._stage} [{bar:{BAR}}] {count}")
        elif not self._only_if_slow or self._updated - self._began > LOG_SECONDS:
            self.say(f"{self._stage}: {count}.")

    def _draw(self, line: str) -> None:
        if line or self._drawn:
            _print(f"\r{line:{len(self._drawn)}}", end="" if line else "\r")
        self._drawn = line
