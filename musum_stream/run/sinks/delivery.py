"""Getting results onto a disk that may be full for a while."""

import os
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from musum_stream.errors import MusumError, OutputError
from musum_stream.events import Emit, ErrorEvent, SummaryEvent
from musum_stream.store.files import TemporaryOutputError

RETRY_SECONDS = 5.0
HELD_BYTES = 100 * 2**20  # in what waits to be written, and in the job at hand


@dataclass(frozen=True)
class PendingWrite:
    """Something to write. One that fails waits, until a newer one of its name takes its place."""

    name: str
    write: Callable[[], SummaryEvent | None]  # raises a MusumError if it cannot
    size: int = 0  # bytes of memory that it holds
    rescue: Callable[[str], None] | None = None  # writes it to a path elsewhere
    is_state: bool = False  # so it matters less than a summary


class Delivery:
    """Writes pendings. If `patient`, a failure is reported at once; if not, `finish` raises it."""

    def __init__(self, emit: Emit, patient: bool) -> None:
        self._emit = emit
        self._patient = patient
        self._waiting: dict[str, PendingWrite] = {}
        self._errors: dict[str, MusumError] = {}
        self._tried_at = 0.0
        self._refuge = ""  # the folder for what is rescued
        self._rescued = 0
        self._writing = threading.Lock()
        self._is_closed = False

    def send(self, pending: PendingWrite | None) -> None:
        if pending is None:
            return
        self._waiting[pending.name] = pending
        if (error := self._try(pending)) and self._patient:
            again = ", and will try again" * isinstance(error, TemporaryOutputError)
            self._emit(ErrorEvent(f"{error} Still listening{again}."))

    def retry(self) -> None:
        if self._waiting and time.monotonic() - self._tried_at >= RETRY_SECONDS:
            for pending in list(self._waiting.values()):
                if isinstance(self._errors[pending.name], TemporaryOutputError):
                    self._try(pending)

    def make_room(self, size: int) -> None:
        """Let go of what waits, states first, until a job of this size fits beside it."""
        held = sum(pending.size for pending in self._waiting.values())
        for pending in sorted(self._waiting.values(), key=lambda pending: not pending.is_state):
            if pending.size and held + size > HELD_BYTES:
                held -= pending.size
                del self._waiting[pending.name], self._errors[pending.name]
                # States would soon fill the other disk too.
                path = None if pending.is_state else self._rescue(pending)
                instead = f" It is saved as {path}." if path else ""
                self._emit(ErrorEvent(f"gave up on {pending.name}: too much is waiting.{instead}"))

    def finish(self) -> None:
        """Try once more. What still fails is saved among the temporary files, and raised."""
        pendings = sorted(self._waiting.values(), key=lambda pending: pending.is_state)
        failures = [(pending, error) for pending in pendings if (error := self._try(pending))]
        self._waiting.clear()
        if failures:
            saved = [self._rescue(pending) for pending, _ in failures if self._patient]
            count = sum(map(bool, saved))
            what = (
                "What was heard is" if count == len(saved) else f"{count} of {len(saved)} files are"
            )
            where = f"\n{what} saved in {self._refuge} instead." if count else ""
            raise OutputError(f"{failures[0][1]}{where}")

    def close(self) -> None:
        """Write nothing more. A file that is being written is finished first."""
        with self._writing:
            self._is_closed = True

    def _try(self, pending: PendingWrite) -> MusumError | None:
        self._tried_at = time.monotonic()
        try:
            with self._writing:
                if not self._is_closed:
                    pending.write()
        except Exception as error:
            # A new one, since this one's traceback would keep the pending's audio alive.
            kind = TemporaryOutputError if isinstance(error, TemporaryOutputError) else OutputError
            is_ours = isinstance(error, MusumError)
            message = str(error) if is_ours else f"cannot write {pending.name}: {error!r}."
            self._errors[pending.name] = kind(message)
            return self._errors[pending.name]
        del self._waiting[pending.name]
        self._errors.pop(pending.name, None)
        return None

    def _rescue(self, pending: PendingWrite) -> str | None:
        if pending.rescue is None:
            return None
        try:
            self._refuge = self._refuge or tempfile.mkdtemp(prefix="musum-rescued-")
            self._rescued += 1
            path = os.path.join(self._refuge, f"{self._rescued}-{os.path.basename(pending.name)}")
            pending.rescue(path)
        except (OSError, MusumError):
            with suppress(OSError):
                os.rmdir(self._refuge)  # if it is empty
                self._refuge = ""
            return None
        return path
