"""`musum evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from musum_stream.cli import dataset
from musum_stream.cli.options import with_options


@with_options
def evaluate(
    table: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE|FOLDER", help="A CSV or TSV with labels, or a folder of class folders."
        ),
    ],
    out: dataset.Folder,
    **options: Any,
) -> None:
    """Find the shortest summary on which your labels can still be predicted.

    Writes report.html and results.csv. A second run measures only what is new.

    \b
    Examples:
      musum evaluate labels.csv -o report/ --classify genre --group artist
      musum evaluate labels.csv -o report/ --regress power --methods refined,middle --durations 2,5
      musum evaluate genres/ -o report/ --embedder hf:openai/whisper-tiny --methods excerpts,middle
    """
    with dataset.showing_progress() as progress:
        from musum_stream.offline.evaluation.run import PAGE, evaluate

        rows = evaluate(table, out, **options, progress=progress)
    dataset.exit_on_failures(rows, out / PAGE)
