"""Writes that can be kept and tried again, and a last resort for those that keep failing."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from musum_stream.errors import MusumError
from musum_stream.store import state
from musum_stream.summary import Summary

SMALL = 1000  # roughly the bytes of memory in a write that holds no audio


@dataclass(frozen=True)
class PendingWrite:
    """One call to a sink. A newer write with the same name replaces a failed one."""

    name: str
    save: Callable[[], None]
    content: state.State | Summary | None = None  # None for an event or a silent window

    @property
    def is_state(self) -> bool:
        return isinstance(self.content, state.State)

    @property
    def nbytes(self) -> int:
        if isinstance(self.content, Summary):
            return self.content.y.nbytes
        return self.content.nbytes if self.content else SMALL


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
                write.content.write(path := self._new_path(write.name), self._encoding)
                return path
        except (OSError, MusumError):
            with suppress(OSError):
                os.rmdir(self._folder)  # succeeds only if it is empty
                self._folder = ""
        return None

    def _new_path(self, name: str) -> str:
        self._folder = self._folder or tempfile.mkdtemp(prefix="musum-rescued-")
        return os.path.join(self._folder, f"{next(self._serial)}-{os.path.basename(name)}")
