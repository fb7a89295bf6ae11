"""`musum evaluate`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from musum_stream.cli import dataset, options
from musum_stream.cli.console import say
from musum_stream.errors import UsageError
from musum_stream.units import parse_time

Item = TypeVar("Item")


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def evaluate(
    labels: Annotated[
        Path, typer.Argument(metavar="CSV", help="A table with a path column, and labels.")
    ],
    out: dataset.Folder,
    classify: Annotated[str | None, _option("COLUMN", "Classes for an SVM to predict.")] = None,
    regress: Annotated[str | None, _option("A,B", "Columns of numbers for an SVR.")] = None,
    group: Annotated[
        str | None,
        _option("COLUMN", "Keep tracks that share this, such as an artist, in one fold."),
    ] = None,
    methods: Annotated[str, _option("A,B", "Methods, as for summarize --method.")] = "all",
    durations: Annotated[str, _option("T,T", "Lengths of the summaries.")] = "5,15,30",
    frames: Annotated[str, _option("T,T", "Lengths of a frame.")] = "0.05",
    vocabulary: Annotated[
        str, _option("R,R", "For phrase rankers: distinct terms, as a share of all.")
    ] = "0.1",
    seed: options.Seed = 0,
    jobs: dataset.Jobs = None,
    scheduler: dataset.Scheduler = None,
) -> None:
    """Find the shortest summary that a labelled task survives.

    Writes results.csv and report.html. Run again, it measures only what it has not yet.

    \b
    Examples:
      musum evaluate labels.csv -o report/ --classify genre --group artist
      musum evaluate labels.csv -o report/ --regress power --methods refined,middle --durations 2,5
    """
    from musum_stream.compose import check_request
    from musum_stream.methods import METHODS
    from musum_stream.offline.setups import make_grid
    from musum_stream.offline.workers import Workers

    check_request(None, seed)
    workers = Workers(jobs, scheduler)
    targets = [] if regress is None else _split("--regress", regress, str)
    grid = make_grid(
        [*METHODS] if methods.lower() == "all" else _split("--methods", methods, str),
        _split("--durations", durations, parse_time),
        _split("--frames", frames, parse_time),
        _split("--vocabulary", vocabulary, float),
    )
    with dataset.showing_progress() as progress:
        # These load scikit-learn and matplotlib, which wrong usage need not wait for.
        from musum_stream.offline.evaluation import run_evaluation
        from musum_stream.offline.labels import read_labels
        from musum_stream.offline.report import PAGE, RESULTS
        from musum_stream.offline.verdict import verdicts

        labelled = read_labels(labels, classify, targets, group)
        results = run_evaluation(labelled, out, grid, seed, workers, progress)

    for note in results.notes:
        say(f"Warning: {note}")
    for verdict in verdicts(results):
        say(verdict)
    say(f"Wrote {out / PAGE} and {out / RESULTS}.")
    dataset.exit_on_failures(results.failures, out / PAGE)


def _split(option: str, text: str, parse: Callable[[str], Item]) -> list[Item]:
    try:
        items = [parse(item.strip()) for item in text.split(",") if item.strip()]
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
    if not items:
        raise UsageError(f"{option} needs one or more values, with commas between them.")
    return items
