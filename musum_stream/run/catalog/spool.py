"""Keeping a file's decoded audio while it is scanned, so that it need not be decoded again."""

import os
import pickle
import shutil
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from musum_stream.sources.base import Item

MEMORY_BYTES = 32 * 2**20
DISK_BYTES = 2**31  # about three hours at 44.1 kHz
DISK_SHARE = 0.1  # of the free space, since other runs may be writing to the same disk


class Spool:
    """Holds items in memory, and if given a `folder`, in a temporary file there beyond that."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.is_whole = False  # it holds all that was recorded
        path = os.fspath(folder) if folder else None
        self._file = SpooledTemporaryFile(MEMORY_BYTES, dir=path)  # noqa: SIM115
        self._limit: float = MEMORY_BYTES
        if folder:
            with suppress(OSError):
                room = min(DISK_SHARE * shutil.disk_usage(folder).free, DISK_BYTES)
                self._limit = max(room, MEMORY_BYTES)

    def record(self, items: Iterable[Item]) -> Generator[Item]:
        """Pass the items on, and keep them for as long as there is room."""
        for item in items:
            if not (self._file.closed or self._add(item)):
                self.close()
            yield item
        self.is_whole = not self._file.closed

    def replay(self) -> Iterator[Item]:
        end = self._file.tell()
        self._file.seek(0)
        while self._file.tell() < end:
            yield pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):  # closing writes what a full disk refused
            self._file.close()

    def _add(self, item: Item) -> bool:
        data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        with suppress(OSError):
            if self._file.tell() + len(data) <= self._limit:
                self._file.write(data)
                self._file.flush()
                return True
        return False
