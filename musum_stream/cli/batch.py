"""`musum batch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from musum_stream.cli import dataset
from musum_stream.cli.options import with_options


@with_options
def batch(
    table: Annotated[
        Path, typer.Argument(metavar="FOLDER|TABLE", help="A folder, or a CSV or TSV of files.")
    ],
    out: dataset.Folder,
    **options: Any,
) -> None:
    """Summarize every audio file of a folder or a table.

    Writes a summary of each file, and lists them in manifest.csv. A second run summarizes only the
    files that are new or have changed.

    \b
    Examples:
      musum batch music/ -o small/ -d 5 --encoding flac16
      musum batch features.csv --path 'genres/{label}/{filename}' -o small/ --method excerpts
    """
    from musum_stream.offline.batch.manifest import MANIFEST
    from musum_stream.offline.batch.run import batch

    with dataset.showing_progress() as progress:
        rows = batch(table, out, **options, progress=progress, return_rows=False)
    dataset.exit_on_failures(rows, out / MANIFEST)
