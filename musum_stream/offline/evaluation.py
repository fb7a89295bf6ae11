"""The paper's experiment: summarize a labelled collection in many ways, and score each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path

from musum_stream import __version__
from musum_stream.errors import SourceError
from musum_stream.offline.labels import Labels
from musum_stream.offline.measuring import Job, Measures, measure_track
from musum_stream.offline.report import FILES, write_report
from musum_stream.offline.results import Results, features_of, score_setup
from musum_stream.offline.setups import FULL, SetUp
from musum_stream.offline.workers import Failure, Progress, Workers
from musum_stream.store.files import check_distinct
from musum_stream.store.ledger import Ledger, fingerprint, open_ledger

CACHE = ".musum-evaluate.db"


def run_evaluation(
    labels: Labels,
    output: Path,
    grid: Sequence[SetUp],
    seed: int,
    workers: Workers,
    progress: Progress,
) -> Results:
    """Measure what `output` has not cached yet, score every set-up, and write the report there."""
    labels.tasks(
        list(labels.paths), seed
    )  # labels that cannot be split are refused before the work
    for name in FILES:
        check_distinct(output / name, labels.file)
    setups = [FULL, *grid]
    with open_ledger(output / CACHE) as ledger:
        cache = _Cache(ledger, output.resolve(), list(labels.paths.values()), seed)
        failures = cache.fill(setups, workers, progress)
        readable = {row: path for row, path in labels.paths.items() if path not in failures}
        if not readable:
            path, reason = min(failures.items())
            raise SourceError(f"no track could be measured.\n{path}: {reason}")

        def measures(setup: SetUp) -> list[Measures]:
            return [cache.get(path, setup) for path in readable.values()]

        tasks = labels.tasks(list(readable), seed)
        full = measures(FULL)
        for task in tasks:
            task.learn_full(features_of(full))
        rows = []
        for setup in setups:
            rows.append(score_setup(setup, measures(setup), tasks))
            progress("Scoring set-ups", len(rows), len(setups))
        damaged = [
            f"The track of row {row} was read in part: {'; '.join(track['gaps'])}."
            for row, track in zip(readable, full, strict=True)
            if track["gaps"]
        ]
        results = Results(rows[0], rows[1:], tasks, labels.notes + damaged, failures)
        write_report(results, output)
    return results


class _Cache:
    """The measures of each track under each set-up. Labels play no part, so they may change."""

    def __init__(self, ledger: Ledger, output: Path, sources: list[Path], seed: int) -> None:
        self._ledger = ledger
        self._seed = seed
        self._keys = {
            source: [__version__, seed, os.path.relpath(source, output), fingerprint(source)]
            for source in sources
        }

    def get(self, source: Path, setup: SetUp) -> Measures:
        return self._ledger.get(self._key(source, setup))

    def fill(self, setups: list[SetUp], workers: Workers, progress: Progress) -> dict[Path, str]:
        """Measure all that is lacking, and return the tracks that failed, with the reasons."""
        jobs = list(self._jobs(setups))
        failures: dict[Path, str] = {}
        if not jobs:
            return failures
        progress("Measuring tracks", 0, len(jobs))
        for done, (job, outcome) in enumerate(workers.run(measure_track, jobs), 1):
            if isinstance(outcome, Failure):
                failures[job.source] = outcome.about(job.source)
            else:
                for setup, measures in zip(job.setups, outcome, strict=True):
                    self._ledger.put(self._key(job.source, setup), measures)
            progress("Measuring tracks", done, len(jobs))
        return dict(sorted(failures.items()))

    def _jobs(self, setups: list[SetUp]) -> Iterator[Job]:
        for source in self._keys:
            if lacking := [setup for setup in setups if self.get(source, setup) is None]:
                yield Job(source, lacking, self._seed)

    def _key(self, source: Path, setup: SetUp) -> list[object]:
        return [*self._keys[source], *astuple(setup)]
