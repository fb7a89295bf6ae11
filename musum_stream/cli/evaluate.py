"""`musum evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from musum_stream.cli import dataset
from musum_stream.cli.options import with_options


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@with_options
def evaluate(
    table: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE|FOLDER", help="A CSV or TSV with labels, or a folder of class folders."
        ),
    ],
    out: dataset.Folder,
    classify: Annotated[str | None, _option("COLUMN", "Classes for an SVM to predict.")] = None,
    regress: Annotated[str | None, _option("A,B", "Columns of numbers for an SVR.")] = None,
    group: Annotated[
        str | None,
        _option("COLUMN", "Keep tracks that share this, such as an artist, in one fold."),
    ] = None,
    split: Annotated[
        str | None, _option("COLUMN", "The data set's own train and test split, or its folds.")
    ] = None,
    methods: Annotated[str, _option("A,B", "Methods, as for summarize --method.")] = "all",
    durations: Annotated[str, _option("T,T", "Lengths of the summaries.")] = "5,15,30",
    frames: Annotated[str, _option("T,T", "Lengths of a frame.")] = "0.05",
    vocabulary: Annotated[
        str, _option("R,R", "For phrase rankers: distinct terms, as a share of all.")
    ] = "0.1",
    **options: Any,
) -> None:
    """Find the shortest summary that a labelled task survives.

    Writes results.csv and report.html. Run again, it measures only what it has not yet.

    \b
    Examples:
      musum evaluate labels.csv -o report/ --classify genre --group artist
      musum evaluate labels.csv -o report/ --regress power --methods refined,middle --durations 2,5
      musum evaluate genres/ -o report/ --embedder hf:openai/whisper-tiny --methods excerpts,middle
    """
    with dataset.showing_progress() as progress:
        from musum_stream.offline.evaluation.run import PAGE, evaluate

        rows = evaluate(
            table,
            out,
            classify=classify,
            regress=regress,
            group=group,
            split=split,
            methods=methods,
            durations=durations,
            frames=frames,
            vocabulary=vocabulary,
            **options,
            progress=progress,
        )
    dataset.exit_on_failures(rows, out / PAGE)
