"""A session's writes: those that fail are kept, tried again, and at last saved elsewhere."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Literal

from musum_stream.errors import MusumError, OutputError
from musum_stream.events import Emit, ErrorEvent
from musum_stream.formats import state
from musum_stream.formats.audio import find_encoding
from musum_stream.formats.files import ClosedOutputError, TemporaryOutputError
from musum_stream.logs import get_logger, log_failure
from musum_stream.run.blocking import BlockedError, Calls, RescueCalls, Waiting
from musum_stream.summary import Summary

log = get_logger(__name__)

RETRY_SECONDS = 5.0
MAX_PENDING_BYTES = 100 * 2**20  # in the failed writes and the current job together
SMALL = 1000  # roughly the bytes of memory in a write that holds no audio


@dataclass
class PendingWrite:
    """One call to a sink. A newer write with the same name and serial replaces a failed one."""

    kind: Literal["state", "summary", "event"]
    name: str
    save: Callable[[], None]
    content: state.State | Summary | None = None  # None for an event or a silent window
    serial: int = 0
    is_saved: bool = False  # a call that was blocked may succeed at any time

    @property
    def key(self) -> tuple[str, int]:
        return self.name, self.serial

    @property
    def nbytes(self) -> int:
        if isinstance(self.content, Summary):
            return self.content.y.nbytes
        return self.content.nbytes if self.content else SMALL


class Writes:
    """A failure is reported at once only if the source `is_live`. Otherwise `flush` raises it."""

    def __init__(self, calls: Calls, emit: Emit, is_live: bool, encoding: str | None) -> None:
        self.is_closed = False  # nothing more is to be written
        self.has_lost_reader = False
        self._calls, self._emit, self._is_live = calls, emit, is_live
        self._failed: dict[tuple[str, int], tuple[PendingWrite, OutputError]] = {}
        self._retried_at = time.monotonic()
        self._rescue_folder, self._rescue_calls = RescueFolder(encoding), RescueCalls(emit)

    def write(self, write: PendingWrite) -> Waiting[None]:
        error = yield from self._try(write, is_patient=not self._is_live)
        if error and self._is_live and not (self.has_lost_reader or self._calls.is_stopping):
            again = ", and will try again" if isinstance(error, TemporaryOutputError) else ""
            self._emit(ErrorEvent(f"{error} Still listening{again}."))

    def retry(self) -> Waiting[None]:
        """Try the failed writes again, if that is due and may help."""
        if time.monotonic() - self._retried_at >= RETRY_SECONDS:
            self._retried_at = time.monotonic()
            for write, error in list(self._failed.values()):
                if isinstance(error, TemporaryOutputError):
                    yield from self._try(write)

    def make_room(self, nbytes: int) -> Waiting[None]:
        """Give up failed writes, states first, until a job of this size fits in the budget."""
        writes = [write for write, _ in self._failed.values()]
        excess = nbytes + sum(write.nbytes for write in writes) - MAX_PENDING_BYTES
        for write in sorted(writes, key=lambda write: write.kind != "state"):
            if excess <= 0:
                return
            excess -= write.nbytes
            del self._failed[write.key]
            # States are large, and would soon fill the other disk too.
            path = None if write.kind == "state" else (yield from self._rescue(write))
            instead = f" It is saved as {path}." if path else ""
            self._emit(ErrorEvent(f"gave up on {write.name}: too much is waiting.{instead}"))

    def flush(self) -> Waiting[None]:
        """Try each failed write once more. If any still fails, rescue what is live and raise."""
        writes = [write for write, _ in self._failed.values()]
        writes.sort(key=lambda write: write.kind == "state")  # only a summary may fit on the disk
        failures, paths = [], []
        for write in writes:
            if error := (yield from self._try(write, is_patient=True)):
                failures.append(error)
                if self._is_live:
                    paths.append((yield from self._rescue(write)))
        self._failed.clear()
        if not failures:
            return
        message = str(failures[0])
        if saved := [path for path in paths if path]:
            what = "Everything is" if all(paths) else f"{len(saved)} of {len(paths)} files are"
            message += f"\n{what} saved in {os.path.dirname(saved[0])} instead."
        raise OutputError(message)

    def _try(self, write: PendingWrite, is_patient: bool = False) -> Waiting[OutputError | None]:
        """Write once. If that fails, keep the write for later and return the error."""
        try:
            self._check_order(write)
            yield from self._calls.call(
                write.kind, write.name, partial(self._save, write), is_patient
            )
        except Exception as error:
            if write.key not in self._failed:
                log_failure(log, f"Cannot write {write.name}", error)
            self.has_lost_reader |= isinstance(error, ClosedOutputError)
            # The error is copied, because its traceback would keep a reservoir in memory.
            kind = type(error) if isinstance(error, TemporaryOutputError) else OutputError
            is_ours = isinstance(error, MusumError)
            failure = kind(str(error) if is_ours else f"cannot write {write.name}: {error!r}.")
            self._failed[write.key] = write, failure
            return failure
        self._failed.pop(write.key, None)
        return None

    def _check_order(self, write: PendingWrite) -> None:
        """A write must not overtake an earlier one of its kind that is blocked."""
        for earlier, error in self._failed.values():
            if earlier.key == write.key:
                return
            is_blocked = isinstance(error, BlockedError) and not earlier.is_saved
            if is_blocked and earlier.kind == write.kind:
                raise BlockedError(str(error))

    def _save(self, write: PendingWrite) -> None:
        if not (write.is_saved or self.is_closed):
            write.save()
            write.is_saved = True

    def _rescue(self, write: PendingWrite) -> Waiting[str | None]:
        if write.content:
            with suppress(BlockedError):  # the temporary folder is on the same file system
                save = partial(self._rescue_folder.save, write)
                return (yield from self._rescue_calls.call("rescue", write.name, save))
        return None


class RescueFolder:
    """A temporary folder for results that cannot be written where they belong."""

    def __init__(self, encoding: str | None) -> None:
        self._encoding = encoding
        self._folder = ""
        self._serial = count(1)

    def save(self, write: PendingWrite) -> str | None:
        """Return the path of the saved copy, or None if there is none."""
        try:
            if isinstance(write.content, state.State):
                state.write(path := self._new_path(write.name), write.content)
                return path
            if write.content:
                suffix = (
                    "" if os.path.splitext(write.name)[1] else find_encoding(self._encoding).suffix
                )
                write.content.write(path := self._new_path(write.name + suffix), self._encoding)
                return path
        except (OSError, MusumError):
            with suppress(OSError):
                os.rmdir(self._folder)  # succeeds only if it is empty
                self._folder = ""
        return None

    def _new_path(self, name: str) -> str:
        self._folder = self._folder or tempfile.mkdtemp(prefix="musum-rescued-")
        return os.path.join(self._folder, f"{next(self._serial)}-{os.path.basename(name)}")
