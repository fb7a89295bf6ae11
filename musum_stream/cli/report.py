"""`musum report`."""

from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

import typer

from musum_stream.cli.console import say


def report(
    archive: Annotated[Path, typer.Argument(help="A folder that --archive has written.")],
    out: Annotated[
        Path,
        typer.Option("-o", "--out", metavar="FILE", help="The page. A CSV is written beside it."),
    ] = Path("report.html"),
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="This source alone.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="DATE", help="Such as 2026-05-03 or 2026-05-03T14:00."),
    ] = None,
    end: Annotated[
        str | None,
        typer.Option("--to", metavar="DATE", help="A date with no time takes in that whole day."),
    ] = None,
    tz: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE",
            help="The zone of all times.  [default: the one that the source was given, else UTC]",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that are not a report's.")
    ] = False,
) -> None:
    """Show what an archive missed, which windows were unusual, and how it sounded.

    \b
    Examples:
      musum report archive -o all.html
      musum report archive -o week.html --name SITE1 --from 2026-05-04 --to 2026-05-10
    """
    from musum_stream.offline.archive_report.report import write_report
    from musum_stream.sources.files.dates import zone_of
    from musum_stream.store.archive import Archive

    with suppress(ValueError, OverflowError):
        end = end and str(date.fromisoformat(end.strip()) + timedelta(days=1))
    zone = None if tz is None else zone_of(tz)
    page, table = write_report(
        Archive(archive), out, name=name, start=start, end=end, zone=zone, overwrite=overwrite
    )
    say(f"Wrote {page} and {table}.")
