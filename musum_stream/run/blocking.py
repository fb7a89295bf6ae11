"""Calls that may never return, such as a write to a pipe with no reader or to a hung file system.

Such a call cannot be interrupted, so it runs on a thread of its own. The caller is a generator that
yields while it waits, which lets the writer thread serve other sessions.

While nothing is blocked, calls are still made one at a time. Otherwise fifty stations could start
writing to a slow disk at once, and every one of them would seem to be blocked.
"""

import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from musum_stream.errors import ThreadError
from musum_stream.events import Emit, ErrorEvent
from musum_stream.formats.files import StrPath, TemporaryOutputError
from musum_stream.runtime.threads import start_thread
from musum_stream.units import format_time

T = TypeVar("T")
Waiting: TypeAlias = Generator[None, None, T]

BLOCKED = 4.0  # seconds after which a call counts as blocked
LAST_CHANCE = 1.0  # seconds that a call gets once a blocked one has held up a stop
TURN = 0.1  # seconds for which a call holds up the other sessions, once some call is blocked
MANY = 4  # so many unfinished calls suggest that a whole file system hangs


class BlockedError(TemporaryOutputError):
    """A call has not returned yet. It goes on, and may still succeed."""


class WaitingEvent(ErrorEvent):
    """An output is blocked, but nothing has been lost."""


class Call(Generic[T]):
    """A function on its own thread. `wake` is called when it returns."""

    def __init__(self, name: str, function: Callable[[], T], wake: Callable[[], object]) -> None:
        self.name, self.started = name, time.monotonic()
        self.is_done, self.is_reported = threading.Event(), False
        # These lists are emptied after use, since what they hold may keep a reservoir in memory.
        self._function, self._wake = [function], [wake]
        self._results: list[T] = []
        self._errors: list[BaseException] = []

    @property
    def age(self) -> float:
        return time.monotonic() - self.started

    def start(self) -> None:
        try:
            start_thread("call", self._run)
        except ThreadError:  # the last summaries must be written all the same
            self._run()

    def take_result(self) -> T:
        if self._errors:
            raise self._errors.pop()
        return self._results.pop()

    def _run(self) -> None:
        try:
            self._results.append(self._function.pop()())
        except BaseException as error:
            self._errors.append(error)
        self.is_done.set()
        self._wake.pop()()


class Calls:
    """One session's calls to its outputs. Those of one kind, or with one name, never overlap."""

    unfinished: ClassVar[list[Call[Any]]] = []  # of all sessions

    def __init__(self, emit: Emit, archive: StrPath | None = None) -> None:
        """Messages name the `archive`, if there is one, instead of a file in it."""
        self.wake: Callable[[], object] = lambda: None
        self._emit, self._archive = emit, archive
        self._latest: dict[str, Call[Any]] = {}  # by kind
        self._stopped_at = math.inf

    @property
    def is_stopping(self) -> bool:
        return self._stopped_at < math.inf

    def stop(self) -> None:
        """Wait for no blocked call from now on. Safe in a signal handler."""
        self._stopped_at = min(self._stopped_at, time.monotonic())

    def call(
        self, kind: str, name: str, function: Callable[[], T], is_patient: bool = False
    ) -> Waiting[T]:
        """Return the function's result, or raise `BlockedError` if it takes too long.

        A call that `is_patient` reports that instead, and waits on until the session is stopped.
        """
        for other_kind, other in self._latest.copy().items():
            if other_kind == kind or other.name == name:
                yield from self._wait(other, is_patient)
        call = self._latest[kind] = Call(name, function, self.wake)
        others = [each for each in self.unfinished if not each.is_done.is_set()]
        self.unfinished[:] = [*others, call]
        call.start()
        call.is_done.wait(0 if len(others) >= MANY else TURN if others else BLOCKED)
        yield from self._wait(call, is_patient)
        return call.take_result()

    def finish(self) -> Waiting[None]:
        """Wait for every call that is not blocked."""
        for call in self._latest.copy().values():
            with suppress(BlockedError):
                yield from self._wait(call, is_patient=False)

    def join(self, kind: str) -> None:
        """Wait for a call, however long it takes."""
        if call := self._latest.get(kind):
            call.is_done.wait()

    def _wait(self, call: Call[Any], is_patient: bool) -> Waiting[None]:
        while not call.is_done.is_set():
            if self._is_blocked(call):
                output, age = self._archive or call.name, format_time(round(call.age))
                message = f"cannot write to {output}: it has been blocked for {age}."
                if not is_patient or self.is_stopping:
                    raise BlockedError(message)
                if not call.is_reported:
                    call.is_reported = True
                    self._emit(WaitingEvent(f"{message} Still waiting."))
            yield

    def _is_blocked(self, call: Call[Any]) -> bool:
        # Several calls that block in turn must not each delay a stop by the whole time.
        if time.monotonic() - self._stopped_at < BLOCKED:
            return call.age > BLOCKED
        own, everyones = (
            sum(not each.is_done.is_set() for each in calls)
            for calls in (self._latest.copy().values(), self.unfinished)
        )
        return call.age > (LAST_CHANCE if own > 1 or everyones > MANY else BLOCKED)


class RescueCalls(Calls):
    """Calls to the temporary folder, which is likely to work while the outputs are blocked."""

    unfinished: ClassVar[list[Call[Any]]] = []
