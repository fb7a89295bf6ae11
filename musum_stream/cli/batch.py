"""`musum batch`."""

from pathlib import Path
from typing import Annotated

import typer

from musum_stream.cli import dataset, options


def batch(
    table: Annotated[
        Path, typer.Argument(metavar="FOLDER|TABLE", help="A folder, or a CSV or TSV of files.")
    ],
    out: dataset.Folder,
    duration: options.Duration = None,
    method: options.MethodName = None,
    embedder: options.Embedder = None,
    encoding: options.Encoding = None,
    path: dataset.PathTemplate = None,
    where: dataset.Where = None,
    seed: options.Seed = 0,
    frame: options.Frame = 0.05,
    target_sr: options.TargetSr = None,
    channel: options.Channel = None,
    overwrite: options.Overwrite = False,
    jobs: dataset.Jobs = None,
    scheduler: dataset.Scheduler = None,
) -> None:
    """Summarize every audio file of a folder or a table.

    Writes a summary for each, and manifest.csv. Run again, it does only what is new or has changed.

    \b
    Examples:
      musum batch music/ -o small/ -d 5 --encoding flac16
      musum batch features.csv --path 'genres/{label}/{filename}' -o small/ --method excerpts
    """
    from musum_stream.offline.batch.manifest import MANIFEST
    from musum_stream.offline.batch.run import batch

    with dataset.showing_progress() as progress:
        rows = batch(
            table,
            out,
            duration,
            method=method,
            embedder=embedder,
            encoding=encoding,
            path=path,
            where=dataset.parse_where(where),
            seed=seed,
            frame=frame,
            target_sr=options.target_rate(target_sr),
            channel=channel,
            overwrite=overwrite,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            return_rows=False,
        )
    dataset.exit_on_failures(rows, out / MANIFEST)
