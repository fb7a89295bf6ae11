"""From the measures of every track to one row of figures for each set-up."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy.stats import gmean, spearmanr

from musum_stream.core.arrays import Floats
from musum_stream.offline.measuring import Measures
from musum_stream.offline.setups import FULL, SetUp
from musum_stream.offline.tasks import Regression, Task

Row: TypeAlias = dict[str, Any]

LOSSES = ["kl", "kl_raw"]
REGRESSION_SCORES = ["mse", "r2", "mse_full_trained", "r2_full_trained"]
SCORES = ["accuracy", "accuracy_full_trained", "agreement", *REGRESSION_SCORES]
LEAST_KL = 1e-12  # a clip kept whole loses nothing, which a logarithm cannot take


@dataclass(frozen=True)
class Results:
    full: Row
    summaries: list[Row]
    tasks: list[Task]
    notes: list[str]  # on what was missing or damaged
    failures: dict[Path, str]  # the tracks that were left out, and why

    @property
    def scores(self) -> list[str]:
        """The task scores that were measured."""
        return [score for score in SCORES if self.full.get(score) is not None]

    def correlations(self) -> list[Row]:
        """Return Spearman's ρ, over set-ups, between each KL and each task score."""
        rows = []
        for score in self.scores:
            for loss in LOSSES:
                x, y = ([row[column] for row in self.summaries] for column in (loss, score))
                if len(x) > 2 and len(set(x)) > 1 and len(set(y)) > 1:
                    rho, p = spearmanr(x, y)
                    rows.append({"score": score, "loss": loss, "rho": rho, "p": p})
        return rows

    def label(self, row: Row) -> str:
        """Name a row's method, with those of its settings that the evaluation varied."""
        varied = [
            f"{setting} {row[setting]:g}"
            for setting in ("frame", "vocabulary")
            if row[setting] and len({each[setting] for each in self.summaries} - {None}) > 1
        ]
        return ", ".join([row["method"], *varied])


def features_of(tracks: Sequence[Measures]) -> Floats:
    return np.array([track["features"] for track in tracks])


def score_setup(setup: SetUp, tracks: Sequence[Measures], tasks: Sequence[Task]) -> Row:
    seconds = np.mean([track["seconds"] for track in tracks])
    row = asdict(setup) | {"tracks": len(tracks), "seconds": seconds}
    for loss, values in zip(
        LOSSES, np.array([[t["kl"], t["kl_raw"]] for t in tracks]).T, strict=True
    ):
        row[loss] = values.mean()
        row[f"{loss}_geometric"] = gmean(np.maximum(values, LEAST_KL)) if values.any() else 0.0
    if setup == FULL:
        row |= {"duration": seconds, "frame": None}

    row |= {"accuracy": None, "agreement": None}
    for task in tasks:
        row |= task.score(features_of(tracks))
    if regressions := [task for task in tasks if isinstance(task, Regression)]:
        for score in REGRESSION_SCORES:
            row[score] = np.mean([row[task.column(score)] for task in regressions])
    return row
