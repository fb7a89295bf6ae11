"""`musum evaluate`."""

from pathlib import Path
from typing import Any

import click

from musum_stream.cli import dataset
from musum_stream.cli.options import command


@command
@click.argument("table", metavar="TABLE|FOLDER", type=Path)
@dataset.output_folder
def evaluate(table: Path, out: Path, **options: Any) -> None:
    """Find the shortest summary on which your labels can still be predicted.

    TABLE is a CSV or TSV file with labels. A FOLDER must have one subfolder for each class.

    Writes report.html and results.csv. A second run measures only what is new.

    \b
    Examples:
      musum evaluate labels.csv -o report/ --classify genre --group artist
      musum evaluate labels.csv -o report/ --regress power --methods refined,middle --durations 2,5
      musum evaluate genres/ -o report/ --embedder hf:openai/whisper-tiny --methods excerpts,middle
    """
    with dataset.showing_progress() as progress:
        from musum_stream.datasets.evaluation.run import PAGE, evaluate

        rows = evaluate(table, out, **options, progress=progress)
    dataset.exit_on_failures(rows, out / PAGE)
