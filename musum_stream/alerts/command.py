"""Running the user's command for each alert, without ever waiting for it: it may fail or hang."""

import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial

from musum_stream.events import AlertEvent, Emit, ErrorEvent
from musum_stream.runtime.processes import OWN_SESSION, quote_path
from musum_stream.runtime.threads import Threads

HEAD_START = 2.0  # seconds that a call has to itself, so that alerts keep their order
TIME_LIMIT = 60.0
GRACE_PERIOD = 10.0  # seconds that calls have left once the run is over
BACKLOG = 100  # calls that are waiting or running
POLL = 0.02  # seconds


class AlertCommand:
    """Calls a command for each alert. Each call is watched by a thread of its own."""

    def __init__(self, command: str, emit: Emit, threads: Threads) -> None:
        self._emit, self._start_thread = emit, threads.start
        self._threads: list[threading.Thread] = []
        self._next_turn = threading.Event()  # set when the latest call has had its head start
        self._next_turn.set()
        self._closed_at = math.inf
        is_file = os.path.isfile(command)
        is_script = is_file or re.fullmatch(r"\.{0,2}/[\w./-]+", command)
        if is_script and not os.access(command, os.X_OK):
            self._report("is missing or not executable, so it will fail")
        self._command = quote_path(os.path.abspath(command)) if is_file else command

    def send(self, station: str, alert: AlertEvent) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) >= BACKLOG:
            self._report("is too slow, so an alert was not sent to it")
            return
        turn, self._next_turn = self._next_turn, threading.Event()
        call = partial(self._call, alert.to_json(station), turn, self._next_turn)
        if thread := self._start_thread("alert", call):
            self._threads.append(thread)
        else:
            self._next_turn = turn

    def close(self) -> None:
        """Begin the grace period, after which the calls that are left are killed."""
        self._closed_at = time.monotonic()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def _call(self, alert: str, turn: threading.Event, next_turn: threading.Event) -> None:
        turn.wait()
        try:
            # Its output goes nowhere: it must not mix with our events, or hold our pipes open.
            call = subprocess.Popen(
                self._command,
                shell=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                **OWN_SESSION,
            )
        except OSError as error:
            self._report(f"could not be started: {error.strerror}")
        else:
            self._watch(call, alert, next_turn)
        finally:
            next_turn.set()

    def _watch(self, call: subprocess.Popen[bytes], alert: str, next_turn: threading.Event) -> None:
        began = time.monotonic()
        assert call.stdin is not None
        with suppress(OSError), call.stdin:
            call.stdin.write(f"{alert}\n".encode())
        while (code := call.poll()) is None:
            now = time.monotonic()
            if now >= min(began, self._closed_at) + HEAD_START:
                next_turn.set()
            if now >= min(began + TIME_LIMIT, self._closed_at + GRACE_PERIOD):
                _kill(call)
                self._report(f"was stopped after {now - began:.0f} s")
                return
            time.sleep(POLL)
        if code:
            self._report(f"failed with exit code {code}{' (not found)' * (code == 127)}")

    def _report(self, what: str) -> None:
        # Not the command itself: it may hold a token.
        self._emit(ErrorEvent(f"the alert command {what}."))


def _kill(call: subprocess.Popen[bytes]) -> None:
    """End the shell, and all that it started."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(call.pid)], capture_output=True)
        else:
            os.killpg(call.pid, signal.SIGKILL)
    call.kill()
    call.wait()
