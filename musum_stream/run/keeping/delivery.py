"""Getting results onto a disk that may be full for a while."""

import os
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from musum_stream.errors import MusumError, OutputError
from musum_stream.run.events import Emit, ErrorEvent, SummaryEvent
from musum_stream.store.files import TemporaryOutputError

RETRY_SECONDS = 5.0
HELD_BYTES = 100 * 2**20  # in what waits to be written, and in the job at hand


@dataclass(frozen=True)
class Parcel:
    """Something to write. One that fails waits, until a newer one of its name takes its place."""

    name: str
    write: Callable[[], SummaryEvent | None]  # raises a MusumError if it cannot
    size: int = 0  # bytes of memory that it holds
    rescue: Callable[[str], None] | None = None  # writes it to a path elsewhere
    is_state: bool = False  # so it matters less than a summary


class Delivery:
    """Writes parcels. If `patient`, a failure is reported at once; if not, `finish` raises it."""

    def __init__(self, emit: Emit, patient: bool) -> None:
        self._emit = emit
        self._patient = patient
        self._waiting: dict[str, Parcel] = {}
        self._errors: dict[str, MusumError] = {}
        self._tried_at = 0.0
        self._refuge = ""  # the folder for what is rescued
        self._rescued = 0
        self._writing = threading.Lock()
        self._is_closed = False

    def send(self, parcel: Parcel | None) -> None:
        if parcel is None:
            return
        self._waiting[parcel.name] = parcel
        if (error := self._try(parcel)) and self._patient:
            again = ", and will try again" * isinstance(error, TemporaryOutputError)
            self._emit(ErrorEvent(f"{error} Still listening{again}."))

    def retry(self) -> None:
        if self._waiting and time.monotonic() - self._tried_at >= RETRY_SECONDS:
            for parcel in list(self._waiting.values()):
                if isinstance(self._errors[parcel.name], TemporaryOutputError):
                    self._try(parcel)

    def make_room(self, size: int) -> None:
        """Let go of what waits, states first, until a job of this size fits beside it."""
        held = sum(parcel.size for parcel in self._waiting.values())
        for parcel in sorted(self._waiting.values(), key=lambda parcel: not parcel.is_state):
            if parcel.size and held + size > HELD_BYTES:
                held -= parcel.size
                del self._waiting[parcel.name], self._errors[parcel.name]
                # States would soon fill the other disk too.
                path = None if parcel.is_state else self._rescue(parcel)
                instead = f" It is saved as {path}." if path else ""
                self._emit(ErrorEvent(f"gave up on {parcel.name}: too much is waiting.{instead}"))

    def finish(self) -> None:
        """Try once more. What still fails is saved among the temporary files, and raised."""
        parcels = sorted(self._waiting.values(), key=lambda parcel: parcel.is_state)
        failures = [(parcel, error) for parcel in parcels if (error := self._try(parcel))]
        self._waiting.clear()
        if failures:
            saved = [self._rescue(parcel) for parcel, _ in failures if self._patient]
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

    def _try(self, parcel: Parcel) -> MusumError | None:
        self._tried_at = time.monotonic()
        try:
            with self._writing:
                if not self._is_closed:
                    parcel.write()
        except Exception as error:
            # A new one, since this one's traceback would keep the parcel's audio alive.
            kind = TemporaryOutputError if isinstance(error, TemporaryOutputError) else OutputError
            is_ours = isinstance(error, MusumError)
            message = str(error) if is_ours else f"cannot write {parcel.name}: {error!r}."
            self._errors[parcel.name] = kind(message)
            return self._errors[parcel.name]
        del self._waiting[parcel.name]
        self._errors.pop(parcel.name, None)
        return None

    def _rescue(self, parcel: Parcel) -> str | None:
        if parcel.rescue is None:
            return None
        try:
            self._refuge = self._refuge or tempfile.mkdtemp(prefix="musum-rescued-")
            self._rescued += 1
            path = os.path.join(self._refuge, f"{self._rescued}-{os.path.basename(parcel.name)}")
            parcel.rescue(path)
        except (OSError, MusumError):
            with suppress(OSError):
                os.rmdir(self._refuge)  # if it is empty
                self._refuge = ""
            return None
        return path
