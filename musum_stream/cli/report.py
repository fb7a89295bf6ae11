"""`musum report`."""

from pathlib import Path
from typing import Any

import click

from musum_stream.cli.console import say
from musum_stream.cli.options import command


@command
@click.argument("archive", type=Path)
@click.option(
    "-o",
    "--out",
    metavar="FILE",
    type=Path,
    default="report.html",
    help="The page, by default report.html. A CSV of the windows and a Raven selection table "
    "of the highlights are written beside it.",
)
@click.option(
    "--name",
    "names",
    metavar="NAME",
    multiple=True,
    help="Show only this source. It may be repeated.",
)
@click.option(
    "--from",
    "start",
    metavar="DATE",
    help="Where the report starts, such as 2026-05-03 or 2026-05-03T14:00. "
    "A length, such as 7d, counts back from its end.",
)
@click.option(
    "--to",
    "end",
    metavar="DATE",
    help="Where the report ends. A date with no time includes that whole day. "
    "By default it ends with the archive's newest window.",
)
def report(archive: Path, out: Path, tz: str | None, **options: Any) -> None:
    """Show what an archive has lost, what was heard, and which windows were unusual.

    \b
    Examples:
      musum report archive -o all.html
      musum report archive -o week.html --from 7d
      musum report archive -o may.html --name SITE1 --from 2026-05-01 --to 2026-05-31
    """
    from musum_stream.archive.reader import Archive
    from musum_stream.archive.report.report import write_report
    from musum_stream.sources.files.dates import zone_of

    zone = None if tz is None else zone_of(tz)
    page, table, selections = write_report(Archive(archive), out, zone=zone, **options)
    say(f"Wrote {page}, {table} and {selections}.")
