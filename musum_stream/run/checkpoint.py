"""A state file that belongs to one run at a time."""

import os
from contextlib import suppress
from pathlib import Path

from musum_stream.errors import OutputError, StateError
from musum_stream.store import state
from musum_stream.store.files import StrPath, check_writable


class Checkpoint:
    def __init__(self, path: StrPath) -> None:
        from filelock import FileLock  # it imports asyncio, which most runs can do without

        self.path = os.fspath(path)
        # Each write replaces the state's file, so the lock needs a file of its own.
        real = Path(os.path.realpath(path))
        self._lock = FileLock(real.with_name(f".{real.name}.lock"), thread_local=False)

    def claim(self) -> None:
        if self._lock.is_locked:
            return
        check_writable(self.path)
        try:
            self._lock.acquire(blocking=False)
        except TimeoutError as error:
            raise StateError(f"{self.path} is in use by another run.") from error
        except OSError as error:
            raise OutputError(f"cannot lock {self.path}: {error.strerror}.") from error

    def write(self, frozen: state.State) -> None:
        self.claim()
        state.write(self.path, frozen)

    def release(self) -> None:
        if self._lock.is_locked:
            with suppress(OSError):
                os.unlink(self._lock.lock_file)
            self._lock.release()
