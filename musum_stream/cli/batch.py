"""`musum batch`."""

from pathlib import Path
from typing import Any

import click

from musum_stream.cli import dataset
from musum_stream.cli.options import command


@command
@click.argument("table", metavar="FOLDER|TABLE", type=Path)
@dataset.output_folder
def batch(table: Path, out: Path, **options: Any) -> None:
    """Summarize every audio file of a folder, or of a table (CSV or TSV).

    Writes a summary of each file, and lists them in manifest.csv. A second run summarizes only the
    files that are new or have changed.

    \b
    Examples:
      musum batch music/ -o small/ -d 5 --encoding flac16
      musum batch features.csv --path 'genres/{label}/{filename}' -o small/ --method excerpts
    """
    from musum_stream.datasets.batch.manifest import MANIFEST
    from musum_stream.datasets.batch.run import batch

    with dataset.showing_progress() as progress:
        rows = batch(table, out, **options, progress=progress, return_rows=False)
    dataset.exit_on_failures(rows, out / MANIFEST)
