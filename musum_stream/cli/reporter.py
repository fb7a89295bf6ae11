"""Where a command's events go: JSON to stdout, and words or a display to stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from musum_stream.cli.background_writer import BackgroundWriter
from musum_stream.cli.console import CONSOLE_LOG, is_terminal, printable, say_always
from musum_stream.cli.controls import Controls
from musum_stream.cli.wording import describe, describe_for_station
from musum_stream.logs import get_logger, is_quiet
from musum_stream.monitor.stats import RunStats
from musum_stream.run import (
    AlertEvent,
    ErrorEvent,
    Event,
    GapEvent,
    Run,
    SilenceEvent,
    StatusEvent,
    SummaryEvent,
)

log = get_logger(__name__)

PLAIN_STATUS_SECONDS = 600.0
DRAIN_SECONDS = 0.5  # how long a stuck reader can hold up a run that was told to stop


class Reporter:
    """Reports the events of one source with `report`, or of many with `report_station`."""

    def __init__(self, source: str, as_json: bool, controls: Controls | None = None) -> None:
        self.stats = RunStats()
        self.lists_windows = True  # if not, only --verbose shows a line for each
        self._source, self._controls = source, controls
        self._stderr = BackgroundWriter(2)
        self._stdout = BackgroundWriter(1, self._stdout_failed) if as_json else None
        self._say: Callable[[str], None] = self._stderr.send
        self._has_display = False
        self._next_status = 0.0

    def __enter__(self) -> "Reporter":
        CONSOLE_LOG.say = self._say_always  # a slow reader of the log must not hold up the audio
        return self

    def __exit__(self, *error: object) -> None:
        CONSOLE_LOG.say = say_always
        for writer in filter(None, [self._stdout, self._stderr]):
            while not writer.drain(DRAIN_SECONDS):
                if self._controls and self._controls.is_stopping:
                    break

    def say(self, message: str) -> None:
        if not is_quiet():
            self._say_always(message)

    def _say_always(self, message: str) -> None:
        self._say(printable(message))

    def report(self, event: Event) -> None:
        is_shown = self._record(self._source, self.stats, event)
        if isinstance(event, StatusEvent):
            if self._controls:
                self._controls.echo.keep_off()
            # With no display, a log gets a status now and then.
            is_due = event.kl is not None and time.monotonic() >= self._next_status
            if is_shown := (is_shown or is_due) and not self._has_display:
                self._next_status = time.monotonic() + PLAIN_STATUS_SECONDS
        if isinstance(event, SummaryEvent | SilenceEvent) and not self.lists_windows:
            log.info("%s", describe(event))
        elif is_shown:
            self._show(event, describe(event))

    def report_only_as_json(self, event: Event) -> None:
        self._record(self._source, self.stats, event)

    def report_station(self, name: str, stats: RunStats, event: Event) -> None:
        if self._record(name, stats, event):
            self._show(event, f"{name}: {describe_for_station(event)}")

    def _show(self, event: Event, line: str) -> None:
        if isinstance(event, AlertEvent | ErrorEvent) or not is_quiet():
            self._say_always(line)

    @contextmanager
    def watching(self, run: Run) -> Iterator[None]:
        """At a terminal, show a progress bar for a file and the live display for a stream."""
        if is_quiet() or not is_terminal():
            yield
            return
        from musum_stream.cli.display import Display

        self._stderr.drain(DRAIN_SECONDS)
        no_echo = self._controls.echo.turned_off() if self._controls and run.live else nullcontext()
        with no_echo, Display(run, self.stats) as display:
            self._say, self._has_display = display.say, True
            try:
                yield
            finally:
                self._say, self._has_display = self._stderr.send, False

    def _record(self, source: str, stats: RunStats, event: Event) -> bool:
        """Record an event, and return whether to print it. A status is printed at an outage."""
        for writer in filter(None, [self._stdout, self._stderr]):
            writer.check()
        was_down = bool(stats.status and stats.status.trouble)
        stats.record(event)
        if self._stdout:
            self._stdout.send(event.to_json(source), expendable=isinstance(event, StatusEvent))
        if isinstance(event, StatusEvent):
            return bool(event.trouble and not was_down)
        return not (isinstance(event, GapEvent) and event.kind == "unrecorded")

    def _stdout_failed(self, error: OSError) -> None:
        message = f"cannot write events to standard output: {error.strerror}. Going on."
        self._say_always(f"Warning: {message}")
