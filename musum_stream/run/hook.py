"""The user's command for alerts, kept at arm's length: it may fail or hang."""

import os
import queue
import signal
import subprocess
import threading
from contextlib import suppress

from musum_stream.run.events import Emit, ErrorEvent

HEAD_START = 2.0  # seconds that a command has to itself, so that alerts keep their order
TIME_LIMIT = 60.0
BACKLOG = 100


class Hook:
    def __init__(self, command: str, emit: Emit) -> None:
        self._command = command
        self._emit = emit
        self._alerts: queue.Queue[str | None] = queue.Queue()
        self._thread = threading.Thread(target=self._dispatch, name="musum-hook", daemon=True)
        self._thread.start()

    def send(self, alert_json: str) -> None:
        if self._alerts.qsize() < BACKLOG:
            self._alerts.put(alert_json)
        else:
            self._report("is too slow, so an alert was not sent to it")

    def close(self) -> None:
        self._alerts.put(None)
        self._thread.join(HEAD_START / 2)

    def _dispatch(self) -> None:
        while (alert := self._alerts.get()) is not None:
            call = threading.Thread(target=self._call, args=[alert], daemon=True)
            call.start()
            call.join(HEAD_START)

    def _call(self, alert: str) -> None:
        try:
            # Its output goes nowhere: it must not mix with our events, or hold our pipes open.
            process = subprocess.Popen(
                os.path.abspath(self._command) if os.path.isfile(self._command) else self._command,
                shell=not os.path.isfile(self._command),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            process.communicate(f"{alert}\n".encode(), TIME_LIMIT)
        except OSError as error:
            self._report(f"could not be started: {error.strerror}")
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._report(f"was stopped after {TIME_LIMIT:g} s")
        else:
            if process.returncode:
                cause = " (not found)" if process.returncode == 127 else ""
                self._report(f"failed with exit code {process.returncode}{cause}")

    def _report(self, what: str) -> None:
        # Not the command itself: it may hold a token.
        self._emit(ErrorEvent(f"the alert command {what}."))
