"""What `batch` and `evaluate` return."""

from collections.abc import Iterable
from itertools import islice

from musum_stream.offline.tables.table import Row
from musum_stream.progress import Progress

FAILURES_SHOWN = 20
FAILURES_KEPT = 10_000


class Rows(list[Row]):
    """A table as `pandas.DataFrame()` takes it, with what there is to know about it."""

    def __init__(self, notes: Iterable[str] = ()) -> None:
        self.notes = list(notes)  # on what was missing, damaged or doubtful
        self.verdicts: list[str] = []  # of an evaluation: one for each task
        self.failed = 0  # tracks
        self.failures: dict[str, str] = {}  # the first of them, with the reasons

    def add_failure(self, track: str, reason: str) -> None:
        self.failed += 1
        if len(self.failures) < FAILURES_KEPT:
            self.failures[track] = reason

    def conclude(self, progress: Progress, last_words: str = "") -> None:
        lines = [f"Note: {note}" for note in self.notes]
        failures = islice(self.failures.items(), FAILURES_SHOWN)
        lines += [f"Failed: {track}: {reason}" for track, reason in failures]
        if self.failed > FAILURES_SHOWN:
            lines.append(f"Failed: {self.failed - FAILURES_SHOWN:,} more.")
        for line in filter(None, [*lines, *self.verdicts, last_words]):
            progress.say(line)
