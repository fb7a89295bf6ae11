"""What `batch` and `evaluate` return."""

from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

from musum_stream.datasets.tables.table import Row
from musum_stream.progress import Progress

FAILURES_SHOWN = 20
FAILURES_KEPT = 10_000


class Rows(list[Row]):
    """A list of dicts that `pandas.DataFrame()` takes, with notes on how the run went."""

    def __init__(
        self, notes: Iterable[str] = (), unlisted: Mapping[Path, str] | None = None
    ) -> None:
        """Each folder that is `unlisted` counts as one failure, with its reason."""
        self.notes = list(notes)  # on what was missing, damaged or doubtful
        self.verdicts: list[str] = []  # of an evaluation: one for each task, and one for all
        self.failed = 0  # the number of tracks that failed
        self.failures: dict[str, str] = {}  # the reasons, for the first FAILURES_KEPT of them
        self.unlisted = dict(unlisted or {})
        for folder, reason in self.unlisted.items():
            self.add_failure(str(folder), reason)

    def add_failure(self, track: str, reason: str) -> None:
        self.failed += 1
        if len(self.failures) < FAILURES_KEPT:
            self.failures[track] = reason

    def failure_lines(self) -> list[str]:
        failures = islice(self.failures.items(), FAILURES_SHOWN)
        lines = [f"Failed: {track}: {reason}" for track, reason in failures]
        if self.failed > FAILURES_SHOWN:
            lines.append(f"Failed: {self.failed - FAILURES_SHOWN:,} more.")
        return lines

    def print_outcome(self, progress: Progress, final_line: str = "") -> None:
        notes = [f"Note: {note}" for note in self.notes]
        for line in filter(None, [*notes, *self.failure_lines(), *self.verdicts, final_line]):
            progress.say(line)
