"""The user's command for alerts, kept at arm's length: it may fail or hang."""

import os
import queue
import re
import shlex
import signal
import subprocess
import threading
import time
from contextlib import suppress

from musum_stream.run.events import Emit, ErrorEvent

HEAD_START = 2.0  # seconds that a command has to itself, so that alerts keep their order
TIME_LIMIT = 60.0
BACKLOG = 100


def check_program(command: str, emit: Emit) -> None:
    """Warn now, and not at the first alert, of a script that is missing or not executable."""
    is_script = os.path.isfile(command) or re.fullmatch(r"\.{0,2}/[\w./-]+", command)
    if is_script and not os.access(command, os.X_OK):
        emit(ErrorEvent("the alert command is missing or not executable, so it will fail."))


class Hook:
    def __init__(self, command: str, emit: Emit) -> None:
        is_file = os.path.isfile(command)
        self._command = shlex.quote(os.path.abspath(command)) if is_file else command
        self._emit = emit
        self._alerts: queue.Queue[str | None] = queue.Queue()
        self._deadline = float("inf")
        self._thread = threading.Thread(target=self._dispatch, name="musum-hook", daemon=True)
        self._thread.start()

    def send(self, alert_json: str) -> None:
        if self._alerts.qsize() < BACKLOG:
            self._alerts.put(alert_json)
        else:
            self._report("is too slow, so an alert was not sent to it")

    def close(self) -> None:
        """Start the command for every alert that is left, soon. Those calls may outlive us."""
        self._deadline = time.monotonic() + HEAD_START
        self._alerts.put(None)
        self._thread.join()

    def _dispatch(self) -> None:
        while (alert := self._alerts.get()) is not None:
            try:
                process = self._start(alert)
            except OSError as error:
                self._report(f"could not be started: {error.strerror}")
                continue
            watcher = threading.Thread(target=self._watch, args=[process], daemon=True)
            watcher.start()
            watcher.join(min(HEAD_START, self._deadline - time.monotonic()))

    def _start(self, alert: str) -> subprocess.Popen[bytes]:
        # Its output goes nowhere: it must not mix with our events, or hold our pipes open.
        process = subprocess.Popen(
            self._command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(f"{alert}\n".encode())
        return process

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        try:
            if code := process.wait(TIME_LIMIT):
                self._report(f"failed with exit code {code}{' (not found)' * (code == 127)}")
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._report(f"was stopped after {TIME_LIMIT:g} s")

    def _report(self, what: str) -> None:
        # Not the command itself: it may hold a token.
        self._emit(ErrorEvent(f"the alert command {what}."))
