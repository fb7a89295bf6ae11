"""Getting files onto a disk that may be full for a while."""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

from musum_stream.errors import MusumError, OutputError
from musum_stream.run.events import Emit, ErrorEvent
from musum_stream.store.files import make_folder

RETRY_SECONDS = 5.0
WAITING_BYTES = 2**30  # past this, the largest file that waits is given up: a state before audio


@dataclass(frozen=True)
class Parcel:
    """A file that is waiting to be written."""

    path: str
    write: Callable[[], None]
    rescue: Callable[[str], None]  # writes it somewhere else
    size: int


class Delivery:
    """Writes parcels. If `patient`, one that fails is reported, kept and tried again."""

    def __init__(self, emit: Emit, patient: bool, make_folders: bool) -> None:
        self._emit = emit
        self._patient = patient
        self._make_folders = make_folders
        self._waiting: dict[str, Parcel] = {}
        self._last_error: MusumError | None = None
        self._last_try = 0.0

    def send(self, parcel: Parcel) -> None:
        self._waiting[parcel.path] = parcel  # a newer one for the same path holds all of the older
        if self._try(parcel):
            return
        assert self._last_error is not None
        if not self._patient:
            raise self._last_error
        self._emit(ErrorEvent(f"{self._last_error} Still listening, and will try again."))
        if sum(each.size for each in self._waiting.values()) > WAITING_BYTES:
            largest = max(self._waiting.values(), key=lambda each: each.size)
            del self._waiting[largest.path]
            self._emit(ErrorEvent(f"gave up on {largest.path}: too much is waiting to be written."))

    def retry(self) -> None:
        if time.monotonic() - self._last_try >= RETRY_SECONDS:
            self._try_all()

    def finish(self) -> None:
        """Try once more. What still fails is saved among the temporary files, and raised."""
        self._try_all()
        if not self._waiting:
            return
        try:
            folder = tempfile.mkdtemp(prefix="musum-rescued-")
            for number, parcel in enumerate(self._waiting.values(), 1):
                parcel.rescue(os.path.join(folder, f"{number}-{os.path.basename(parcel.path)}"))
        except (OSError, MusumError):
            raise OutputError(str(self._last_error)) from self._last_error
        raise OutputError(f"{self._last_error}\nWhat was heard is saved in {folder} instead.")

    def _try_all(self) -> None:
        for parcel in list(self._waiting.values()):
            self._try(parcel)

    def _try(self, parcel: Parcel) -> bool:
        self._last_try = time.monotonic()
        try:
            if self._make_folders:
                make_folder(os.path.dirname(parcel.path))
            parcel.write()
        except MusumError as error:
            self._last_error = error
            return False
        del self._waiting[parcel.path]
        return True
