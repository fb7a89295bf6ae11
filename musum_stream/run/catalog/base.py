"""Deciding what is new in a file, so that a state or an archive counts every second once.

A file is first looked up by its bytes, which needs no decoding. If they are unknown, it is scanned
and looked up by its audio. All silent files have the same audio, so they are told apart by a
*label*: their time if they are dated, or else their name.

Stored seconds count from a recording's first audio, even in a video whose audio starts late. So
they are the same for every copy of that audio, in any container.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from musum_stream.core.intervals import Interval, IntervalSet, key_of
from musum_stream.errors import SourceError, StateError
from musum_stream.run.catalog.fingerprint import Fingerprint
from musum_stream.run.catalog.scan import Scan
from musum_stream.sources.base import Part
from musum_stream.sources.files.digest import version_of


class RefusedError(SourceError):
    """A file was not archived. It is listed among the recordings, with this message."""

    def __init__(self, message: str, is_new: bool) -> None:
        super().__init__(message)
        self.is_new = is_new  # False if an earlier run has reported it


@dataclass(frozen=True)
class File:
    """One file, as a run is asked to read it."""

    part: Part
    digest: str  # of its bytes
    label: object  # tells silent files apart
    channel: int | None
    version: object  # as `version_of` gave it before the file was first read
    stop_after: float = math.inf  # the most seconds of its audio that the run will read
    delay: float = 0.0  # seconds into a video at which its audio starts, once it is scanned

    def check_unchanged(self) -> None:
        if version_of(self.part.path) != self.version:
            raise SourceError(
                f"{self.part.name} changed while it was being read. Run again when it is complete."
            )

    def needs_label(self, scan: Scan) -> bool:
        """Return whether there is too little sound to tell this recording from another."""
        return scan.is_silent or (scan.is_nearly_silent and self.part.time is not None)

    def key(self, with_label: bool) -> str:
        """Return the key that marks a file with exactly these bytes as read."""
        return key_of(self.digest, self.channel, *[self.label] * with_label)

    @property
    def start(self) -> float:
        """The seconds into its audio at which the run begins."""
        return max(self.part.start - self.delay, 0)

    @property
    def end(self) -> float:
        return self.start + self.stop_after

    def wanted(self, key: str) -> IntervalSet:
        return IntervalSet.of([Interval(key, self.start, self.end)])


class Catalog(ABC):
    """The recordings that a state or an archive holds, and those that this run has added."""

    holder: str  # what messages call it
    band_sr: float | None = None  # files with their sound above half this rate are refused
    folder: Path | None = None  # where decoded audio may wait on disk while a file is checked
    lists_refusals = False  # if True, a bad file is listed and the run goes on without it
    accepts_better_copies = False  # a later copy of a file may add what an earlier one lacked

    def __init__(self) -> None:
        self._added: dict[str, IntervalSet] = defaultdict(IntervalSet)
        self.added_files = self.known_files = 0  # in this run
        self.left_out: list[str] = []  # the names of files that it lacks, wholly or in part

    def seconds_of(self, key: str) -> IntervalSet:
        """Return the seconds of a recording that are stored, or are on their way there."""
        return IntervalSet.of([*self._stored(key), *self._added.get(key, ())])

    def add(self, interval: Interval) -> None:
        """Note audio that is on its way to being stored."""
        self._added[interval.key] |= IntervalSet.of([interval])

    @abstractmethod
    def _stored(self, key: str) -> list[Interval]: ...

    @abstractmethod
    def find(self, file: File) -> str | None:
        """If a file with these bytes has been read before, return where it is, for a message."""

    @abstractmethod
    def admit(self, file: File, scan: Scan) -> str:
        """Return the key of a file's recording, or raise if the file cannot be taken."""


class StateCatalog(Catalog):
    """A state's keys are the fingerprints themselves. It refuses a file that it holds in part."""

    def __init__(self, holder: str, contents: IntervalSet) -> None:
        super().__init__()
        self.holder, self._contents = holder, contents
        self._by_opening: dict[str, set[Fingerprint]] = defaultdict(set)
        for interval in contents:
            if fingerprint := Fingerprint.parse(interval.key):
                self._by_opening[fingerprint.opening].add(fingerprint)

    def _stored(self, key: str) -> list[Interval]:
        return list(self._contents.under(key))

    def find(self, file: File) -> str | None:
        keys = file.key(with_label=False), file.key(with_label=True)
        return (
            self.holder
            if any(self.seconds_of(key).holds(file.wanted(key)) for key in keys)
            else None
        )

    def admit(self, file: File, scan: Scan) -> str:
        if scan.failure:
            raise scan.failure
        new = scan.fingerprint
        if scan.is_silent:
            new = Fingerprint(key_of(file.label, file.channel), size=round(1000 * scan.end))
        candidates = self._by_opening[new.opening]
        known = next((each for each in sorted(candidates) if each.matches(new)), new)
        if known.size < new.size:
            raise StateError(
                f"{self.holder} already has a shorter copy of {file.part.name}, so that part "
                "would count twice. Leave the file out, or use another state."
            )
        candidates.add(known)
        for interval in self._stored(file.key(with_label=False)):  # 0.2.0 had only this key
            self.add(interval._replace(key=str(known)))
        self._refuse_overlap(file, str(known))
        return str(known)

    def _refuse_overlap(self, file: File, key: str) -> None:
        stored, wanted = self.seconds_of(key), file.wanted(key)
        if stored.holds(wanted) or not stored.overlaps(wanted):
            return
        spans = ", ".join(
            f"from {round(start + file.delay, 3)} s to "
            + ("its end" if end == math.inf else f"{round(end + file.delay, 3)} s")
            for _, start, end in stored.under(key)[:3]
        )
        raise StateError(
            f"{self.holder} already has part of {file.part.name} ({spans}), which would count "
            "twice. Choose the rest with --start and --stop-after, or use another state."
        )


def count_recordings(contents: IntervalSet) -> int:
    """Count a state's recordings and live runs. A file that was read to its end has two keys."""
    finished = {key for key, _, end in contents if end == math.inf and Fingerprint.parse(key)}
    return len({interval.key for interval in contents}) - len(finished)
