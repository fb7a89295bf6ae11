"""Running the user's command for each alert, without ever waiting for it: it may fail or hang."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress

from musum_stream.events import Emit, ErrorEvent

HEAD_START = 2.0  # seconds that a call has to itself, so that alerts keep their order
TIME_LIMIT = 60.0
GRACE_PERIOD = 10.0  # seconds that calls have left once the run is over
BACKLOG = 100


class AlertCommand:
    """Calls a command for each alert. It never waits, so it must be polled."""

    def __init__(self, command: str, emit: Emit) -> None:
        self.text = command
        self._emit = emit
        self._alerts: deque[str] = deque()
        self._calls: dict[subprocess.Popen[bytes], float] = {}  # and when each began
        is_file = os.path.isfile(command)
        is_script = is_file or re.fullmatch(r"\.{0,2}/[\w./-]+", command)
        if is_script and not os.access(command, os.X_OK):
            self._report("is missing or not executable, so it will fail")
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        self._command = join([os.path.abspath(command)]) if is_file else command

    def send(self, alert_json: str) -> None:
        if len(self._alerts) < BACKLOG:
            self._alerts.append(alert_json)
        else:
            self._report("is too slow, so an alert was not sent to it")
        self.poll()

    def poll(self, head_start: float = HEAD_START, limit: float = TIME_LIMIT) -> None:
        for call, began in list(self._calls.items()):
            if (code := call.poll()) is None:
                if (ran := time.monotonic() - began) < limit:
                    continue
                _kill(call)
                self._report(f"was stopped after {ran:.0f} s")
            elif code:
                self._report(f"failed with exit code {code}{' (not found)' * (code == 127)}")
            del self._calls[call]
        while self._alerts and all(
            time.monotonic() - t >= head_start for t in self._calls.values()
        ):
            self._call(self._alerts.popleft())

    def wind_up(self, waited: float) -> bool:
        """Poll `waited` seconds after the run's end, and say whether all calls are over."""
        self.poll(head_start=HEAD_START if waited < HEAD_START else 0)
        if waited >= GRACE_PERIOD:
            self.poll(limit=0)
        return not (self._alerts or self._calls)

    def _call(self, alert: str) -> None:
        try:
            # Its output goes nowhere: it must not mix with our events, or hold our pipes open.
            call = subprocess.Popen(
                self._command,
                shell=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            self._report(f"could not be started: {error.strerror}")
            return
        self._calls[call] = time.monotonic()
        assert call.stdin is not None
        with suppress(OSError), call.stdin:
            call.stdin.write(f"{alert}\n".encode())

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
