"""The paper's experiment: summarize a labelled collection in many ways, and score each."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from musum_stream import __version__
from musum_stream.compose import check_request
from musum_stream.core.settings import DEFAULT_FRAME
from musum_stream.errors import SourceError
from musum_stream.methods import settle
from musum_stream.methods.baselines.phrases import DEFAULT_VOCABULARY
from musum_stream.methods.embedder import Embedder, load_embedder
from musum_stream.offline.collection import (
    FOLDER_LABEL,
    FOLDER_SPLIT,
    Collection,
    TableLike,
    Track,
    Where,
    open_collection,
    relative,
)
from musum_stream.offline.listening import NO_SUCH_FILE, visits
from musum_stream.offline.measuring import Lacking, Measurer, Measures
from musum_stream.offline.rows import Rows
from musum_stream.offline.setups import FULL, SetUp, Several, as_list, make_grid
from musum_stream.offline.workers import Failure, Workers
from musum_stream.progress import Progress
from musum_stream.store.files import StrPath, check_distinct
from musum_stream.store.ledger import Ledger, fingerprint, open_ledger

CACHE = ".musum-evaluate.db"
FILES = RESULTS, CORRELATIONS, FIGURE, PAGE = (
    "results.csv",
    "correlations.csv",
    "figure.png",
    "report.html",
)
TRACKS_NOTED = 20


def evaluate(
    table: TableLike,
    out: StrPath | None = None,
    *,
    classify: str | None = None,
    regress: Several[str] | None = None,
    group: str | None = None,
    split: str | None = None,
    path: str | None = None,
    where: Where | None = None,
    embedder: Embedder | str | None = None,
    estimator: Any = None,
    methods: Several[str] = "all",
    durations: Several[float] = (5, 15, 30),
    frames: Several[float] = DEFAULT_FRAME,
    vocabulary: Several[float] = DEFAULT_VOCABULARY,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | Progress = True,
) -> Rows:
    """Score summaries against full clips. Return the rows of results.csv, with their `verdicts`.

    The keywords are the options of `musum evaluate`.

    Args:
        table: A folder of class folders, a CSV or TSV file, or a DataFrame, whose paths start from
            the current folder.
        out: Where to write the report and to cache the measures. With none, nothing is written.
        embedder: Its mean embedding replaces the MFCCs, and it helps `excerpts` in a second row.
        estimator: A scikit-learn classifier or regressor, used as it is for the tasks of its kind.
    """
    check_request(None, seed)
    grid = make_grid(methods, durations, frames, vocabulary, embedder is not None)
    targets = [] if regress is None else as_list("--regress", regress, str)
    progress = Progress.of(progress)
    workers = Workers(jobs, scheduler, progress.say)
    folder = None if out is None else Path(out)
    is_named = isinstance(table, str | os.PathLike)
    for name in FILES if folder and is_named else ():
        check_distinct(Path(out or "", name), table)

    with progress, open_collection(table, path, where) as collection:
        # These load scikit-learn, which wrong usage need not wait for.
        from musum_stream.offline.labels import Labels
        from musum_stream.offline.results import Results, features_of, score_setup

        if is_named and os.path.isdir(table):
            columns = collection.table.header
            classify = classify or (FOLDER_LABEL if FOLDER_LABEL in columns else None)
            split = split or (FOLDER_SPLIT if FOLDER_SPLIT in columns else None)
        labels = Labels(collection, classify, targets, group, split)
        labels.tasks(np.ones(len(collection), bool), seed, estimator)  # refuse before the work
        network = None if embedder is None else load_embedder(embedder)
        settle(embedder=network)
        measurer = Measurer(int(seed), network)
        rows = Rows(notes=collection.notes + labels.notes)
        made_by = [__version__, measurer.seed, network and network.identity]
        with open_ledger(folder and folder / CACHE) as ledger:
            cache = _Cache(ledger, collection, made_by, (folder or Path()).resolve(), rows)
            cache.fill([FULL, *grid], measurer, workers, progress)
            tasks = labels.tasks(~np.isin(labels.rows, list(cache.failed)), seed, estimator)
            progress.begin("Scoring set-ups", 1 + len(grid))
            for setup in [FULL, *grid]:
                measures = cache.all_of(setup)
                for task in tasks if setup == FULL else ():
                    task.learn_full(features_of(measures))
                rows.append(score_setup(setup, measures, tasks))
                progress.advance()
            rows.notes += cache.notes()
            results = Results(rows[0], rows[1:], tasks)
            rows.verdicts = [f"{task.name}: {results.verdict(task)}" for task in tasks]
            if folder:
                from musum_stream.offline.report import write_report

                facts = {
                    "Table": os.path.basename(os.path.abspath(table))
                    if is_named
                    else "a DataFrame",
                    "Rows": "; ".join(
                        f"{column} = {value}" for column, value in (where or {}).items()
                    ),
                    "Tracks": f"{results.full['tracks']:,}",
                    "Features": f"the mean embedding of {network.name}"
                    if network
                    else "the means and deviations of 20 MFCCs",
                    "Group": group or "none",
                    "Split": split or "",
                    "Seed": str(seed),
                }
                write_report([folder / name for name in FILES], results, facts, rows)
        rows.conclude(progress, f"Wrote {folder / PAGE} and {folder / RESULTS}." if folder else "")
    return rows


class _Cache:
    """The measures of each track under each set-up. Labels and estimators play no part in them."""

    def __init__(
        self, ledger: Ledger, collection: Collection, made_by: list[Any], folder: Path, rows: Rows
    ) -> None:
        self._ledger = ledger
        self._collection = collection
        self._folder = folder
        self._rows = rows
        self._made_by = made_by
        self.failed: set[int] = set()  # by row

    def fill(
        self, setups: Sequence[SetUp], measurer: Measurer, workers: Workers, progress: Progress
    ) -> None:
        """Measure all that is lacking."""
        to_do = len(self._collection)
        if not self._ledger.is_empty():
            to_do = sum(any(self._lacking(track, setups)) for track in self._collection)
        if not to_do:
            return
        progress.begin("Measuring tracks", to_do)
        files: dict[Track, list[int] | None] = {}  # as they were before they were read

        def tasks() -> Iterator[Lacking]:
            for tracks in self._collection.by_file():
                if not os.path.lexists(tracks[0].source):
                    for track in tracks:
                        self._fail(track, NO_SUCH_FILE)
                    progress.advance(len(tracks))
                    continue
                lacking = {track: list(self._lacking(track, setups)) for track in tracks}
                for visit in visits([track for track in tracks if lacking[track]]):
                    files.update(dict.fromkeys(visit, fingerprint(visit[0].source)))
                    yield {track: lacking[track] for track in visit}

        with closing(workers.run(measurer, tasks())) as finished:
            for visit, outcomes in finished:
                for track, outcome in zip(visit, Failure.spread(outcomes, len(visit)), strict=True):
                    file = files.pop(track)
                    if isinstance(outcome, Failure):
                        self._fail(track, outcome)
                        continue
                    for setup, measures in zip(visit[track], outcome, strict=True):
                        self._ledger.put(self._key(track, setup), [file, measures])
                progress.advance(len(visit))
        if len(self.failed) == len(self._collection):
            first, reason = min(self._rows.failures.items())
            raise SourceError(f"no track could be measured.\n{first}: {reason}")

    def all_of(self, setup: SetUp) -> list[Measures]:
        return [self._ledger.get(self._key(track, setup))[1] for track in self._measured()]

    def notes(self) -> list[str]:
        notes = []
        for track, full in zip(self._measured(), self.all_of(FULL), strict=True):
            name = os.path.basename(str(track))
            if full["gaps"]:
                notes.append(f"{name}, of row {track.row}, was read in part: {full['gaps']}.")
            if full["notices"]:
                notes.append(f"{name}, of row {track.row}: {full['notices']}")
        if (more := len(notes) - TRACKS_NOTED) > 0:
            notes[TRACKS_NOTED:] = [f"there are {more:,} more such notes on tracks."]
        return notes

    def _measured(self) -> Iterator[Track]:
        return (track for track in self._collection if track.row not in self.failed)

    def _fail(self, track: Track, failure: Failure) -> None:
        self.failed.add(track.row)
        self._rows.add_failure(str(track), failure.about(track.source))

    def _lacking(self, track: Track, setups: Sequence[SetUp]) -> Iterator[SetUp]:
        file = fingerprint(track.source)
        for setup in setups:
            entry = file and self._ledger.get(self._key(track, setup))
            if not entry or entry[0] != file:
                yield setup

    def _key(self, track: Track, setup: SetUp) -> list[object]:
        return [
            *self._made_by,
            relative(track.source, self._folder),
            track.stretch,
            *astuple(setup),
        ]
