"""Opening a source and its outputs without hanging the thread that must answer signals.

Python runs signal handlers only on the main thread, and a hung network disk never returns to it.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from musum_stream.run.blocking import BlockedError, Call
from musum_stream.run.plan import Plan
from musum_stream.run.session import TICK
from musum_stream.units import format_time

T = TypeVar("T")

SLOW = 10.0  # seconds after which the user is told; a large card or state may rightly take longer
AFTER_STOP = 6.0  # seconds that an opening still gets, so that an early stop loses no piped audio


class Opening(Call[T]):
    """Calls `function` on its own thread. Messages say that it is opening `name`."""

    def __init__(self, name: str, function: Callable[[], T]) -> None:
        super().__init__(name, function, wake=lambda: None)
        self.start()

    def wait(self, is_stopping: Callable[[], object]) -> Iterator[str | None]:
        """Yield at each tick until there is a result, and once a message if that is slow to come.

        Raise `BlockedError` if it holds up a stop for too long.
        """
        deadline = math.inf
        while not self.is_done.wait(TICK):
            age = format_time(round(self.age))
            if is_stopping():
                deadline = min(deadline, time.monotonic() + AFTER_STOP)
            if time.monotonic() > deadline:
                raise BlockedError(f"gave up opening {self.name} after {age}.")
            is_news = self.age > SLOW and not self.is_reported
            self.is_reported |= is_news
            yield f"still opening {self.name} after {age}. Does a disk hang?" if is_news else None


def with_outputs(source: str, plan: Plan) -> str:
    """Name all that a session opens, since any of it may be what hangs."""
    paths = [str(path) for path in (plan.archive, plan.out, plan.state) if path]
    return f"{source} and its output ({', '.join(paths) or 'in this folder'})"
