"""`musum similar`."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import click

from musum_stream.cli.console import printable, say
from musum_stream.cli.options import command
from musum_stream.errors import UsageError


@command
@click.argument("collection", type=Path)
@click.argument("file", type=Path, required=False)
@click.option(
    "--name",
    "row_name",
    metavar="NAME",
    help="Instead of FILE: the path of one of the batch's summaries, or an archive's source.",
)
@click.option("--at", metavar="TIME", help="A time in that source's window: 2026-05-03T04:00.")
@click.option("-n", metavar="N", default=10, help="How many to list. By default it is 10.")
@click.option(
    "--among", metavar="NAME", multiple=True, help="Search only this source. It may be repeated."
)
def similar(
    collection: Path,
    file: Path | None,
    row_name: str | None,
    at: str | None,
    n: int,
    among: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """List the tracks or windows that sound most like a file, or like one of the collection's own.

    COLLECTION is the output folder of batch, or an archive. If the batch used an --embedder, give
    the same one to search for a FILE. With --json, each line holds a result's row and distance.

    \b
    Examples:
      musum similar small/ song.mp3
      musum similar small/ --name rock/1.flac -n 5
      musum similar archive --name SITE1 --at 2026-05-03T04:00
    """
    from musum_stream.search.index import Index

    if (file is None) == (row_name is None) or (file and at):
        raise UsageError("give either a FILE, or --name (and for an archive, --at).")
    index = Index(collection, among)
    query = file if row_name is None else index.find(row_name, at)
    with warnings.catch_warnings(record=True) as caught:
        found = index.similar(query, n, **options)
    for warning in caught:
        say(f"Note: {warning.message}")
    for row in found:
        if as_json:
            click.echo(json.dumps(row, default=_as_text))
        else:
            click.echo(printable(f"{row['distance']:.3f}  {_describe(row, collection)}"))


def _describe(row: dict[str, Any], folder: Path) -> str:
    from musum_stream.datasets.tables.collection import relative

    if "output" in row:
        # The manifest's paths start from the real folder, and `folder` may be a link to it.
        source = os.path.normpath(folder.resolve() / row["path"])
        if not folder.is_absolute():
            source = os.path.normpath(relative(source, os.getcwd()))
        return f"{source}  {folder / row['output']}"
    return f"{row['name']}  {row['start'].isoformat()}  {row['path'] or ''}".rstrip()


def _as_text(value: Any) -> str:
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
