"""What `batch` and `evaluate` share: their options, and their ways to end."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from musum_stream.cli.console import report_error, say
from musum_stream.errors import UsageError

if TYPE_CHECKING:
    from musum_stream.offline.rows import Rows
    from musum_stream.progress import Progress

Folder = Annotated[
    Path, typer.Option("-o", "--out", metavar="FOLDER", help="Where to write, and to go on from.")
]
PathTemplate = Annotated[
    str | None,
    typer.Option(
        "--path",
        metavar="TEMPLATE",
        help="Make each path from columns: 'genres/{label}/{filename}', '{track_id:06}.mp3'.",
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=VALUE", help="Take only such rows. Repeat it for more values."),
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="Worker processes.  [default: one for each core]")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use a Dask cluster that shares this file system."),
]


def parse_where(conditions: list[str] | None) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for condition in conditions or ():
        column, equals, value = condition.partition("=")
        if not equals:
            raise UsageError(f"--where takes COLUMN=VALUE, not {condition!r}.")
        wanted.setdefault(column, []).append(value)
    return wanted


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    from musum_stream.progress import Progress

    logging.disable()  # Dask logs tracebacks for what our errors say in a line
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield Progress(say=say)
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to go on.")
        raise typer.Exit(128 + signal.SIGINT) from None


def exit_on_failures(rows: "Rows", full_list: Path) -> None:
    if rows.failed:
        report_error(f"{rows.failed:,} of the tracks failed. {full_list} lists them.")
        raise typer.Exit(1)
