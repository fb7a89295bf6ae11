"""The paper's experiment: summarize a labelled collection in many ways, and score each."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from musum_stream.core.settings import DEFAULT_FRAME
from musum_stream.datasets.evaluation.cache import MeasurementCache
from musum_stream.datasets.evaluation.features import MFCCS, FeatureFunction, OwnFeatures
from musum_stream.datasets.evaluation.measuring import Measurer
from musum_stream.datasets.evaluation.setups import FULL, Several, as_list, make_grid
from musum_stream.datasets.rows import Rows
from musum_stream.datasets.tables.collection import (
    FOLDER_LABEL,
    FOLDER_SPLIT,
    TableLike,
    Where,
    open_collection,
    wanted_values,
)
from musum_stream.datasets.tables.times import Times
from musum_stream.datasets.workers import Workers
from musum_stream.formats.files import StrPath, check_distinct
from musum_stream.formats.result_cache import open_cache
from musum_stream.methods.baselines.phrases import DEFAULT_VOCABULARY
from musum_stream.methods.embedder import Embedder, load_embedder
from musum_stream.methods.table import resolve_method
from musum_stream.options import OPTIONS
from musum_stream.progress import Progress
from musum_stream.version import __version__

CACHE = ".musum-evaluate.db"
PAGE = "report.html"
FILES = "results.csv", "correlations.csv", "figure.png", PAGE


def evaluate(
    table: TableLike,
    out: StrPath | None = None,
    *,
    classify: str | None = None,
    regress: Several[str] | None = None,
    group: str | None = None,
    split: str | None = None,
    path: str | None = None,
    where: Where | str | Sequence[str] | None = None,
    times: Times | None = None,
    embedder: Embedder | str | None = None,
    features: FeatureFunction | None = None,
    estimator: Any = None,
    methods: Several[str] = "all",
    durations: Several[float] = "5,15,30",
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
        out: Where to write the report and to cache the measurements. By default nothing is written.
        embedder: Its mean embedding replaces the MFCCs. An extra row, `excerpts+embedder`, scores
            the excerpts that it chooses.
        features: A function of `(y, sr)` that returns one vector for a mono clip. It replaces the
            MFCCs, or the embedding.
        estimator: A scikit-learn classifier or regressor, to replace the SVM in that kind of task.
    """
    seed, wanted = OPTIONS["seed"].read(seed), OPTIONS["where"].read(where) or None
    grid = make_grid(methods, durations, frames, vocabulary, embedder is not None)
    targets = [] if regress is None else as_list("--regress", regress, str)
    progress = Progress.of(progress)
    workers = Workers(jobs, scheduler, progress.say, embedder is not None)
    named = Path(table) if isinstance(table, str | os.PathLike) else None
    files = [] if out is None else [Path(out, name) for name in FILES]
    for file in files:
        check_distinct(file, named)

    with progress, open_collection(table, path, wanted, times=times) as collection:
        # These load scikit-learn, which is slow, so the arguments are checked first.
        from musum_stream.datasets.evaluation.labels import Labels
        from musum_stream.datasets.evaluation.results import score_all

        if named and named.is_dir():
            columns = collection.table.header
            classify = classify or (FOLDER_LABEL if FOLDER_LABEL in columns else None)
            split = split or (FOLDER_SPLIT if FOLDER_SPLIT in columns else None)
        labels = Labels(collection, classify, targets, group, split)
        labels.check(seed, estimator)
        network = None if embedder is None else load_embedder(embedder)
        resolve_method(embedder=network)
        own = None if features is None else OwnFeatures(features)
        made_by = [__version__, seed, network and network.identity, own and own.identity()]
        described = f"the mean embedding of {network.name}" if network else MFCCS
        rows = Rows(collection.notes + labels.notes, collection.unlisted)
        with open_cache(None if out is None else Path(out, CACHE)) as cache:
            measured = MeasurementCache(cache, collection, made_by, Path(out or "").resolve(), rows)
            measured.fill([FULL, *grid], Measurer(seed, network, own), workers, progress)
            tasks = labels.tasks(~np.isin(labels.rows, list(measured.failed)), seed, estimator)
            results = score_all(grid, measured.all_of, tasks, progress)
            rows += [results.full, *results.summaries]
            rows.notes += measured.notes()
            rows.verdicts = results.verdicts()
            if files:
                from musum_stream.datasets.evaluation.report import write_report

                facts = {
                    "Table": named.resolve().name if named else "a DataFrame",
                    "Rows": _describe(wanted or {}),
                    "Tracks": f"{results.full['tracks']:,}",
                    "Features": f"those of the function {own.name}" if own else described,
                    "Group": group or "none",
                    "Split": split or "",
                    "Seed": str(seed),
                }
                write_report(files, results, facts, rows)
        rows.print_outcome(progress, f"Wrote {files[-1]} and {files[0]}." if files else "")
    return rows


def _describe(where: Where) -> str:
    return "; ".join(
        f"{column} is {' or '.join(wanted_values(values))}" for column, values in where.items()
    )
