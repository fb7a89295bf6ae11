"""`musum similar`."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from musum_stream.cli.console import printable
from musum_stream.cli.options import with_options
from musum_stream.errors import UsageError


@with_options
def similar(
    collection: Annotated[Path, typer.Argument(help="The output folder of batch, or an archive.")],
    file: Annotated[Path | None, typer.Argument(help="The audio to compare with.")] = None,
    row_name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="In place of FILE: a source in the archive, or a track's output in the manifest.",
        ),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A time in that source's window: 2026-05-03T04:00."),
    ] = None,
    n: Annotated[int, typer.Option("-n", metavar="N", help="How many to list.")] = 10,
    among: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Search only this source. It may be repeated."),
    ] = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """List the tracks or windows that sound most like a file, or like one of themselves.

    \b
    Examples:
      musum similar small/ song.mp3
      musum similar small/ --name rock/1.flac -n 5
      musum similar archive --name SITE1 --at 2026-05-03T04:00
    """
    from musum_stream.offline.index.index import Index

    if (file is None) == (row_name is None) or (file and at):
        raise UsageError("give either a FILE, or --name (and for an archive, --at).")
    index = Index(collection, among or ())
    query = file if row_name is None else index.find(row_name, at)
    for row in index.similar(query, n, **options):
        if as_json:
            typer.echo(json.dumps(row, default=_as_text))
        else:
            typer.echo(printable(f"{row['distance']:.3f}  {_describe(row, collection)}"))


def _describe(row: dict[str, Any], folder: Path) -> str:
    if "output" in row:
        source, summary = (os.path.normpath(folder / row[key]) for key in ("path", "output"))
        return f"{source}  {summary}"
    return f"{row['name']}  {row['start'].isoformat()}  {row['path'] or ''}".rstrip()


def _as_text(value: Any) -> str:
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
