"""Signals and the Enter key, turned into requests to a run."""

import errno
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Protocol, TypeVar

from musum_stream.cli.console import say
from musum_stream.cli.echo import Echo
from musum_stream.runtime.threads import start_thread

FORCE_QUIT_AFTER = 5.0  # seconds after the first signal, from which a second one exits at once
BACKGROUND_POLL = 0.5  # seconds between a background job's attempts to read the terminal
TERMINAL = "CONIN$" if sys.platform == "win32" else "/dev/tty"


class Controlled(Protocol):
    live: bool

    def stop(self) -> None: ...

    def request_summary(self) -> None: ...


T = TypeVar("T", bound=Controlled)


class Controls:
    """Create this before any slow work, so that an early signal cannot kill a live run."""

    def __init__(self, expect_live: bool) -> None:
        self.is_stopping = False
        self.echo = Echo()
        self._stopped_at = 0.0
        self._expect_live = expect_live
        self._is_requested = False
        self._run: Controlled | None = None
        signal.signal(signal.SIGINT, self._stop)
        signal.signal(signal.SIGTERM, self._stop)
        if sys.platform == "win32":
            signal.signal(signal.SIGBREAK, self._stop)  # Ctrl-Break
        else:
            signal.signal(signal.SIGUSR1, self._request)
            if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as nohup leaves it
                signal.signal(signal.SIGHUP, self._stop)

    def open(self, name: str, make_run: Callable[[], T]) -> T:
        """Make a run, and control it. A signal is obeyed even if making it hangs."""
        from musum_stream.run.opening import Opening

        opening = Opening(name, make_run)
        for message in filter(None, opening.wait(lambda: self.is_stopping)):
            say(f"Warning: {message}")
        self._run = run = opening.take_result()
        if self._is_requested:
            self._request()
        if self.is_stopping:
            self._stopped_at = time.monotonic()
            self._stop(signal.SIGINT)
        if run.live and os.isatty(2):
            start_thread("keys", self._watch_keys)
        return run

    def _stop(self, number: int, frame: FrameType | None = None) -> None:
        self.echo.restore()  # now, since a forced quit cleans nothing up
        if not self.is_stopping:
            self.is_stopping, self._stopped_at = True, time.monotonic()
        elif time.monotonic() - self._stopped_at > FORCE_QUIT_AFTER:
            os._exit(128 + number)  # the last write is stuck, and the user has asked again
        if self._run is not None and self._run.live:
            self._run.stop()
        elif self._run is not None or not self._expect_live:
            raise SystemExit(128 + number)  # a summary of part of a file would mislead

    def _request(self, *signal_arguments: object) -> None:
        self._is_requested = True
        if self._run is not None:
            self._run.request_summary()

    def _watch_keys(self) -> None:
        # Read the terminal itself, since stdin may carry the audio. In a background job that read
        # would suspend the whole process. With SIGTTIN blocked, it fails until `fg`.
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
        with suppress(OSError), open(TERMINAL, "rb", buffering=0) as terminal:
            while True:
                try:
                    if not terminal.read(1024):
                        return
                    self._request()
                except OSError as error:
                    if error.errno != errno.EIO:
                        raise
                    time.sleep(BACKGROUND_POLL)
