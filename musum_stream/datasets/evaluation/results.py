"""Turn the tracks' measurements into a row of scores for each set-up, and a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.datasets.evaluation.measuring import Measurements
from musum_stream.datasets.evaluation.setups import FULL, SetUp
from musum_stream.datasets.evaluation.significance import spearman
from musum_stream.datasets.evaluation.tasks import Regression, Score, Task
from musum_stream.datasets.tables.table import Row
from musum_stream.errors import UsageError
from musum_stream.progress import Progress

LOSSES = [Score("kl_geometric", "Log-mel KL"), Score("kl_raw_geometric", "Raw-sample KL")]
REGRESSION_MEANS = ["mse", "r2", "mse_full_trained", "r2_full_trained"]
PASSED = "passed"


def _features_of(tracks: Sequence[Measurements]) -> Floats:
    if len(sizes := {len(track["features"]) for track in tracks}) > 1:
        raise UsageError(
            f"the features have {min(sizes)} numbers for one clip and {max(sizes)} for another. "
            "They must have one size, whatever the clip's length and sample rate."
        )
    return np.array([track["features"] for track in tracks])


def score_setup(setup: SetUp, tracks: Sequence[Measurements], tasks: Sequence[Task]) -> Row:
    """Return a set-up's row. Its losses are averaged over the tracks that it shortened."""
    shortened = [track for track in tracks if not track["whole"]]
    seconds = float(np.mean([track["seconds"] for track in tracks]))
    row = asdict(setup) | {"tracks": len(tracks), "seconds": seconds}
    row["kept_whole"] = len(tracks) - len(shortened)
    losses = np.array([[track["kl"], track["kl_raw"]] for track in shortened]).reshape(-1, 2)
    for loss, values in zip(["kl", "kl_raw"], losses.T, strict=True):
        positive = values[values > 0]
        row[loss] = float(values.mean()) if len(values) else 0.0
        row[f"{loss}_geometric"] = float(np.exp(np.log(positive).mean())) if len(positive) else 0.0
    if setup == FULL:
        row |= {"duration": seconds, "frame": None}

    row |= {"accuracy": None, "agreement": None}
    features = _features_of(tracks)
    for task in tasks:
        row |= task.score(features)
        row[task.column("verdict")] = None if setup == FULL else _judge(task, row)
    if regressions := [task for task in tasks if isinstance(task, Regression)]:
        for score in REGRESSION_MEANS:
            row[score] = float(np.mean([row[task.column(score)] for task in regressions]))
    return row


def _shortens(row: Row) -> bool:
    return bool(row["kept_whole"] < row["tracks"])


def _judge(task: Task, row: Row) -> str:
    if not task.beats_chance:
        return "no verdict"
    if not _shortens(row):
        return "nothing shortened"
    return f"failed: {' and '.join(failed)}" if (failed := task.failed_tests(row)) else PASSED


@dataclass(frozen=True)
class Results:
    full: Row
    summaries: list[Row]
    tasks: list[Task]

    def label(self, row: Row) -> str:
        """Name a row's method, with any settings that differ between the set-ups."""
        varied = [
            f"{setting} {row[setting]:g}"
            for setting in ("frame", "vocabulary")
            if row[setting] and len({each[setting] for each in self.summaries} - {None}) > 1
        ]
        return ", ".join([row["method"], *varied])

    def best(self, *tasks: Task) -> Row | None:
        """Return the shortest set-up that passed these tasks, and of those the most faithful."""

        def rank(row: Row) -> tuple[float, float, float]:
            closeness = sum(row[task.column(task.transfer.key)] for task in tasks)
            return row["duration"], -closeness, row["kl"]

        columns = [task.column("verdict") for task in tasks]
        passed = [row for row in self.summaries if all(row[each] == PASSED for each in columns)]
        return min(passed, key=rank, default=None)

    @property
    def any_passed(self) -> bool:
        return any(map(self.best, self.tasks))

    def ranked(self, column: str, sign: int) -> list[Row]:
        """Sort the set-ups by duration, and those of one duration by `sign` times a column."""
        return sorted(self.summaries, key=lambda row: (row["duration"], sign * row[column]))

    def verdict(self, task: Task) -> str:
        main, transfer = task.main, task.transfer
        on_full = f"{task.full[main.key]:.3f}"
        title = main.name
        if not task.beats_chance:
            return (
                f"no verdict, since full clips do not clearly beat chance ({title} {on_full} "
                f"against {task.chance:.3f} by guessing, {format_p(task.full['chance_p'])})."
            )
        if not any(map(_shortens, self.summaries)):
            return "no verdict, since no clip is longer than the summaries. Try shorter ones."
        if not (best := self.best(task)):
            failed = [test for row in self.summaries for test in task.failed_tests(row)]
            counts = ", ".join(
                f"{failed.count(test)} failed on {test}" for test in dict.fromkeys(failed)
            )
            return (
                f"no summary kept the task: of {len(self.summaries)} set-ups, {counts} "
                f"(full clips: {title} {on_full}, chance {task.chance:.3f}). "
                "Try longer ones, or other methods."
            )
        whole = f" {best['kept_whole']:,} of the clips were kept whole." * bool(best["kept_whole"])
        return (
            f"the shortest summary that kept the task is {self._describe(best)} "
            f"({title} {best[task.column(main.key)]:.3f} against {on_full} on full clips and "
            f"{task.chance:.3f} by chance; {transfer.name} "
            f"{best[task.column(transfer.key)]:.3f}).{whole}"
        )

    def verdicts(self) -> list[str]:
        """Return a line for each task. If there are several, a last line is on them all."""
        lines = [f"{task.name}: {self.verdict(task)}" for task in self.tasks]
        return lines + [f"All tasks: {self._joint_verdict()}"] * (len(lines) > 1)

    def _joint_verdict(self) -> str:
        judged = [task for task in self.tasks if task.beats_chance]
        if not (judged and any(map(_shortens, self.summaries))):
            return "no verdict."
        others = ", ".join(task.name for task in self.tasks if not task.beats_chance)
        which = f"every task that has a verdict (all but {others})" if others else "every task"
        if best := self.best(*judged):
            return f"the shortest summary that kept {which} is {self._describe(best)}."
        return f"no one summary kept {which}."

    def _describe(self, row: Row) -> str:
        share = row["seconds"] / self.full["seconds"]
        return f"{row['duration']:g} s by {self.label(row)}, {share:.0%} of the audio"

    @cached_property
    def correlations(self) -> list[Row]:
        """Spearman's ρ between each loss and each score, over the set-ups that shorten a clip."""
        setups = list(filter(_shortens, self.summaries))
        scores = [
            task.column(score.key)
            for task in self.tasks
            for score in (task.main, task.transfer, *task.others)
        ]
        rows = []
        for score in [*scores, *filter(self.full.__contains__, REGRESSION_MEANS)]:
            for loss in "kl", "kl_raw", *(each.key for each in LOSSES):
                x, y = ([row[column] for row in setups] for column in (loss, score))
                if len(x) > 2 and len(set(x)) > 1 and len(set(y)) > 1:
                    rho, p = spearman(x, y)
                    rows.append(
                        {"score": score, "loss": loss, "rho": rho, "p": p, "setups": len(x)}
                    )
        return rows


def score_all(
    grid: Sequence[SetUp],
    measurements_of: Callable[[SetUp], list[Measurements]],
    tasks: list[Task],
    progress: Progress,
) -> Results:
    progress.begin("Scoring set-ups", 1 + len(grid))
    for task in tasks:
        task.learn_full(_features_of(measurements_of(FULL)))
    rows = []
    for setup in [FULL, *grid]:
        rows.append(score_setup(setup, measurements_of(setup), tasks))
        progress.advance()
    return Results(rows[0], rows[1:], tasks)


def format_p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
