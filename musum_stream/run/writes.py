"""The three kinds of write. Each is a value, so one that fails can be kept and tried again."""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

from musum_stream.errors import MusumError
from musum_stream.events import Event, SummaryEvent
from musum_stream.run.jobs import Job
from musum_stream.run.sinks.base import Sink, WindowOutput
from musum_stream.store import state
from musum_stream.summary import Summary

SMALL = 1000  # roughly the bytes of memory in a write that holds no audio


@dataclass(frozen=True)
class StateWrite:
    name: str
    output: WindowOutput
    job: Job

    @property
    def nbytes(self) -> int:
        return self.job.nbytes

    def save(self) -> None:
        self.output.save_state(self.job)


@dataclass(frozen=True)
class SummaryWrite:
    name: str
    output: WindowOutput
    job: Job
    summary: Summary | None

    @property
    def nbytes(self) -> int:
        return self.summary.y.nbytes if self.summary else SMALL

    def save(self) -> SummaryEvent | None:
        return self.output.save_summary(self.job, self.summary)


@dataclass(frozen=True)
class EventWrite:
    name: str
    sink: Sink
    event: Event
    nbytes = SMALL

    def save(self) -> None:
        self.sink.save_event(self.event)


PendingWrite: TypeAlias = StateWrite | SummaryWrite | EventWrite


class RescueFolder:
    """A temporary folder for results that cannot be written where they belong."""

    def __init__(self, encoding: str | None) -> None:
        self._encoding = encoding
        self._folder = ""
        self._serial = count(1)

    def save(self, write: PendingWrite) -> str | None:
        """Return the path of the saved copy, or None if there is none."""
        try:
            if isinstance(write, StateWrite) and write.job.state:
                state.write(path := self._new_path(write.name), write.job.state)
                return path
            if isinstance(write, SummaryWrite) and write.summary:
                write.summary.write(path := self._new_path(write.name), self._encoding)
                return path
        except (OSError, MusumError):
            with suppress(OSError):
                os.rmdir(self._folder)  # succeeds only if it is empty
                self._folder = ""
        return None

    def _new_path(self, name: str) -> str:
        self._folder = self._folder or tempfile.mkdtemp(prefix="musum-rescued-")
        return os.path.join(self._folder, f"{next(self._serial)}-{os.path.basename(name)}")
