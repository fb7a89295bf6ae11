"""In plain words: the shortest summary that kept each task."""

from musum_stream.offline.results import Results, Row
from musum_stream.offline.tasks import Classification, Regression, Task

# A test that finds no difference may only lack tracks, so each rule also sets a margin.
LEAST_AGREEMENT = 0.9
MOST_R2_LOST = 0.05
SIGNIFICANT = 0.05

RULES = (
    f"A summary keeps a classification if at least {LEAST_AGREEMENT:.0%} of held-out summaries get "
    "the same class as their clips, and training on summaries is not significantly less accurate "
    f"(Wilcoxon's test over tracks, p < {SIGNIFICANT}). It keeps a regression if R² falls by at "
    f"most {MOST_R2_LOST} under both protocols."
)


def verdicts(results: Results) -> list[str]:
    """Return a sentence or two for each task."""
    return [f"{task.name}: {_verdict(results, task)}" for task in results.tasks]


def _verdict(results: Results, task: Task) -> str:
    full = results.full
    if isinstance(task, Classification):
        score, title, chance, closeness = "accuracy", "accuracy", task.chance, "agreement"
        kept = [row for row in results.summaries if _keeps_classes(row, full)]
    else:
        assert isinstance(task, Regression)
        score, title, chance, closeness = task.column("r2"), "R²", 0, task.column("r2")
        scores = [score, task.column("r2_full_trained")]
        least = full[score] - MOST_R2_LOST
        kept = [row for row in results.summaries if min(row[each] for each in scores) >= least]

    if full[score] <= chance:
        return f"even full clips do no better than guessing ({title} {full[score]:.2f})."
    if not kept:
        return f"no summary kept the task (full clips: {title} {full[score]:.2f}). Try longer ones."
    best = min(kept, key=lambda row: (row["duration"], -row[closeness], row["kl"]))
    agreement = f", agreement {best['agreement']:.2f}" if closeness == "agreement" else ""
    return (
        f"the shortest summary that kept the task is {best['duration']:g} s by "
        f"{results.label(best)}, {best['seconds'] / full['seconds']:.0%} of the audio "
        f"({title} {best[score]:.2f} against {full[score]:.2f} on full clips{agreement})."
    )


def _keeps_classes(row: Row, full: Row) -> bool:
    worse = row["accuracy"] < full["accuracy"] and row["wilcoxon_p_tracks"] < SIGNIFICANT
    return row["agreement"] >= LEAST_AGREEMENT and not worse
