"""`musum report`."""

from pathlib import Path
from typing import Annotated

import typer

from musum_stream.cli.console import say
from musum_stream.options import OPTIONS


def report(
    archive: Annotated[Path, typer.Argument(help="A folder that --archive has written.")],
    out: Annotated[
        Path,
        typer.Option("-o", "--out", metavar="FILE", help="The page. A CSV is written beside it."),
    ] = Path("report.html"),
    name: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="NAME", help="Show only this source. It may be repeated."),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="DATE",
            help="Where the report starts, such as 2026-05-03 or 2026-05-03T14:00. "
            "A length, such as 7d, counts back from its end.",
        ),
    ] = None,
    end: Annotated[
        str | None,
        typer.Option(
            "--to",
            metavar="DATE",
            help="Where the report ends. A date with no time includes that whole day. "
            "By default it ends with the archive's newest window.",
        ),
    ] = None,
    tz: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE",
            help="The time zone of all times. By default each source has the one that it was "
            "archived with, or else UTC.",
        ),
    ] = None,
    dead_level: Annotated[
        str | None,
        typer.Option(
            metavar="DBFS",
            help="Audio below this level counts as dead air. By default, dated recordings are "
            "judged against their own quiet hours, and a live source by its alerts.",
        ),
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Replace the files even if they are not an earlier report."
        ),
    ] = False,
) -> None:
    """Show what an archive has lost, which windows were unusual, and how it sounded.

    \b
    Examples:
      musum report archive -o all.html
      musum report archive -o week.html --from 7d
      musum report archive -o may.html --name SITE1 --from 2026-05-01 --to 2026-05-31
    """
    from musum_stream.offline.archive_report.report import write_report
    from musum_stream.sources.files.dates import zone_of
    from musum_stream.store.archive import Archive

    page, table = write_report(
        Archive(archive),
        out,
        names=name or (),
        start=start,
        end=end,
        zone=None if tz is None else zone_of(tz),
        dead_level=OPTIONS["dead_level"].read(dead_level, "--dead-level"),
        overwrite=overwrite,
    )
    say(f"Wrote {page} and {table}.")
