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
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="As for summarize.  [default: refined; with --embedder, excerpts]"
        ),
    ] = None,
    embedder: dataset.Embedder = None,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="wav, flac, flac16 or opus.")
    ] = "wav",
    path: dataset.PathTemplate = None,
    where: dataset.Where = None,
    seed: options.Seed = 0,
    frame: options.Frame = 0.05,
    target_sr: Annotated[
        str | None,
        typer.Option(metavar="HZ", help="Rate of the summaries, or native.  [default: 22050]"),
    ] = None,
    channel: options.Channel = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that are in a summary's way.")
    ] = False,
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
    from musum_stream.offline.batch import batch
    from musum_stream.offline.manifest import MANIFEST

    with dataset.showing_progress() as progress:
        rows = batch(
            table,
            out,
            duration,
            method=method,
            embedder=embedder,
            encoding=encoding,
            path=path,
            where=dataset.wanted_values(where),
            seed=seed,
            frame=frame,
            target_sr=None if target_sr is None else options.target_rate(target_sr),
            channel=channel,
            overwrite=overwrite,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            return_rows=False,
        )
    dataset.exit_on_failures(rows, out / MANIFEST)
