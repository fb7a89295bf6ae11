"""Writing lines to a stream without waiting for its reader, which may be slow or gone."""

import threading
import time
from collections import deque
from collections.abc import Callable

from musum_stream.runtime.threads import Threads

BACKLOG = 20_000  # lines: about five hours of statuses, in 4 MB
RETRY_SECONDS = 0.05


class BackgroundWriter:
    def __init__(
        self, descriptor: int, on_failure: Callable[[OSError], None] | None = None
    ) -> None:
        # Not sys.stdout: a thread stuck in its lock would abort Python at exit. Not os.write
        # either: only a file object converts UTF-8 for a Windows console.
        self._file = open(descriptor, "wb", buffering=0, closefd=False)  # noqa: SIM115
        self._on_failure = on_failure
        self._lines: deque[bytes] = deque(maxlen=BACKLOG)
        self._changed = threading.Condition()
        self._is_writing = False
        self._threads = Threads()
        self._threads.start("output", self._write_all)
        self._threads.check()

    def send(self, line: str, expendable: bool = False) -> None:
        """Queue a line. An `expendable` one is dropped if the backlog is over half full."""
        with self._changed:
            if not (expendable and len(self._lines) > BACKLOG // 2):
                self._lines.append(f"{line}\n".encode(errors="replace"))
                self._changed.notify_all()

    def check(self) -> None:
        """Raise if the thread has died."""
        self._threads.check()

    def drain(self, timeout: float) -> bool:
        """Wait for the queued lines to be written, and say whether to stop waiting."""
        if self._threads.failure:
            return True
        with self._changed:
            return self._changed.wait_for(lambda: not (self._lines or self._is_writing), timeout)

    def _write_all(self) -> None:
        while True:
            with self._changed:
                self._is_writing = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._lines)
                data, self._is_writing = self._lines.popleft(), True
            try:
                while data:
                    if not (written := self._file.write(data)):  # a non-blocking pipe is full
                        time.sleep(RETRY_SECONDS)
                    data = data[written:]
            except OSError as error:
                if self._on_failure:
                    self._on_failure(error)
                    self._on_failure = None  # once is enough
