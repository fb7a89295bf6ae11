"""Where a command's events go: JSON to stdout, and words or a display to stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from musum_stream.cli.console import is_terminal, printable
from musum_stream.cli.outlet import Outlet
from musum_stream.cli.wording import describe
from musum_stream.run import Event, Run, StatusEvent

PLAIN_STATUS_SECONDS = 600.0
PARTING_SECONDS = 0.5  # how long a stuck reader can hold up a run that was told to stop


class Reporter:
    def __init__(self, source: str, as_json: bool) -> None:
        self.is_hurried: Callable[[], bool] = lambda: False
        self._source = source
        self._stderr = Outlet(2)
        self._stdout = Outlet(1, self._stdout_failed) if as_json else None
        self._say: Callable[[str], None] = self._stderr.send
        self._show: Callable[[Event], None] = self._show_plainly
        self._next_status = 0.0
        self._trouble: str | None = None

    def __enter__(self) -> "Reporter":
        return self

    def __exit__(self, *error: object) -> None:
        for outlet in filter(None, [self._stdout, self._stderr]):
            while not outlet.drain(PARTING_SECONDS) and not self.is_hurried():
                pass

    def say(self, message: str) -> None:
        self._say(printable(message))

    def report(self, event: Event) -> None:
        is_status = isinstance(event, StatusEvent)
        if self._stdout:
            self._stdout.send(event.to_json(self._source), expendable=is_status)
        self._show(event)
        if not is_status:
            self.say(describe(event))

    @contextmanager
    def watching(self, run: Run) -> Iterator[None]:
        """At a terminal, show a progress bar for a file and the live display for a stream."""
        if not is_terminal():
            yield
            return
        from musum_stream.cli.display import Display

        self._stderr.drain(PARTING_SECONDS)
        with Display(run) as display:
            self._say, self._show = display.say, display.show
            try:
                yield
            finally:
                self._say, self._show = self._stderr.send, self._show_plainly

    def _show_plainly(self, event: Event) -> None:
        """A log gets a status now and then, and when the source goes down."""
        if not isinstance(event, StatusEvent):
            return
        went_down = event.trouble and not self._trouble
        self._trouble = event.trouble
        if went_down or (event.kl is not None and time.monotonic() >= self._next_status):
            self._next_status = time.monotonic() + PLAIN_STATUS_SECONDS
            self.say(describe(event))

    def _stdout_failed(self, error: OSError) -> None:
        self.say(f"Warning: cannot write events to standard output: {error.strerror}. Going on.")
