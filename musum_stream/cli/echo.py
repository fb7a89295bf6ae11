"""The terminal's echo, which would scroll the live display at each press of Enter."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

STDERR = 2
LOCAL_MODES = 3  # their place among a terminal's attributes


class Echo:
    """Use it only on the main thread. It does nothing on Windows."""

    def __init__(self) -> None:
        self._is_unwanted = False
        self._is_off = False  # because it was turned off here

    @contextmanager
    def turned_off(self) -> Iterator[None]:
        if sys.platform != "win32":
            self._is_unwanted = True
            for number in signal.SIGTSTP, signal.SIGQUIT:  # Ctrl-Z and Ctrl-\
                if signal.getsignal(number) is signal.SIG_DFL:
                    signal.signal(number, self._pass_on)
        try:
            self.keep_off()
            yield
        finally:
            self.restore()

    def keep_off(self) -> None:
        """Call this now and then, since no signal says that a job has come to the foreground."""
        with suppress(OSError):  # the terminal has gone, or is not this job's
            if self._is_unwanted and os.tcgetpgrp(STDERR) == os.getpgrp():
                self._set(is_off=True)

    def restore(self) -> None:
        self._is_unwanted = False
        if self._is_off:
            self._set(is_off=False)

    def _pass_on(self, number: int, frame: FrameType | None) -> None:
        """Let a signal suspend or end the process, with the terminal as it was found."""
        if self._is_off:
            self._set(is_off=False)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        signal.signal(number, self._pass_on)

    def _set(self, is_off: bool) -> None:
        if sys.platform == "win32":
            return
        import termios

        # Unless SIGTTOU is blocked, a job that has just lost the foreground would be suspended.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        with suppress(termios.error):
            attributes = termios.tcgetattr(STDERR)
            if bool(attributes[LOCAL_MODES] & termios.ECHO) == is_off:
                attributes[LOCAL_MODES] ^= termios.ECHO
                self._is_off = is_off
                termios.tcsetattr(STDERR, termios.TCSANOW, attributes)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
