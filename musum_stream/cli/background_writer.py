"""Writing lines to a stream without waiting for its reader, which may be slow or gone."""

import os
import threading
from collections import deque
from collections.abc import Callable

BACKLOG = 20_000  # lines: about five hours of statuses, in 4 MB


class BackgroundWriter:
    def __init__(
        self, descriptor: int, on_failure: Callable[[OSError], None] | None = None
    ) -> None:
        self._descriptor = descriptor
        self._on_failure = on_failure
        self._lines: deque[bytes] = deque(maxlen=BACKLOG)
        self._changed = threading.Condition()
        self._is_writing = False
        threading.Thread(target=self._write_all, name="musum-output", daemon=True).start()

    def send(self, line: str, expendable: bool = False) -> None:
        """Queue a line. An `expendable` one is dropped if the backlog is over half full."""
        with self._changed:
            if not (expendable and len(self._lines) > BACKLOG // 2):
                self._lines.append(f"{line}\n".encode())
                self._changed.notify_all()

    def drain(self, timeout: float) -> bool:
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
                # Not through sys.stdout: a thread stuck in its lock would abort Python at exit.
                while data:
                    data = data[os.write(self._descriptor, data) :]
            except OSError as error:
                if self._on_failure:
                    self._on_failure(error)
                    self._on_failure = None  # once is enough
