"""A lock that lets only one run at a time use a state file."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from musum_stream.errors import OutputError, StateError
from musum_stream.formats.files import StrPath, check_writable


class StateLock:
    def __init__(self, path: StrPath) -> None:
        from filelock import FileLock  # it imports asyncio, which most runs can do without

        self._name = os.fspath(path)  # for messages
        self.path = os.path.abspath(path)
        # Each write replaces the state's file, so the lock needs a file of its own.
        real = Path(os.path.realpath(path))
        self._lock = FileLock(real.with_name(f".{real.name}.lock"), thread_local=False)

    @property
    def exists(self) -> bool:
        """Whether a run holds the lock, or crashed while it did."""
        return os.path.exists(self._lock.lock_file)

    def claim(self) -> None:
        if self._lock.is_locked and self.exists:
            return
        self.release()  # its folder may have been deleted
        check_writable(self.path)
        try:
            self._lock.acquire(blocking=False)
        except TimeoutError as error:
            raise StateError(f"{self._name} is in use by another run.") from error
        except OSError as error:
            raise OutputError(f"cannot lock {self._name}: {error.strerror}.") from error

    def release(self) -> None:
        if self._lock.is_locked:
            with suppress(OSError):
                os.unlink(self._lock.lock_file)
            self._lock.release()


def locked_states(pattern: str) -> Iterator[str]:
    """Yield the states that match a glob and have a lock file, from a running or crashed run."""
    folder, name = os.path.split(pattern)
    for path in sorted(glob.glob(os.path.join(folder, f".{name}.lock"))):
        folder, name = os.path.split(path)
        yield os.path.join(folder, name[1:].removesuffix(".lock"))
