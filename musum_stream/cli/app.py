"""The `musum` application and its commands."""

import sys
from collections.abc import Callable
from typing import Annotated, cast

import typer

from musum_stream import __version__
from musum_stream.cli import (
    batch,
    compare,
    devices,
    evaluate,
    info,
    merge,
    report,
    similar,
    summarize,
    watch,
)
from musum_stream.cli.console import report_error
from musum_stream.cli.options import GroupedHelp
from musum_stream.errors import MusumError, UsageError

# Click's UsageError, which typer gives no name and may have a copy of.
WrongUsage = cast(type[typer.BadParameter], typer.BadParameter.__base__)

app = typer.Typer(
    name="musum",
    add_completion=False,
    # Plain help starts faster, and plain errors are never cut up by a box.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS: list[Callable[..., None]] = [
    summarize.summarize,
    compare.compare,
    devices.devices,
    batch.batch,
    evaluate.evaluate,
    similar.similar,
    watch.watch,
    report.report,
    merge.merge,
    info.info,
]
for command in COMMANDS:
    app.command(cls=GroupedHelp)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"musum {__version__}")
        raise typer.Exit


@app.callback()
def _musum(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Summarize audio of any length into seconds that machines can analyse in its place.

    \b
    Examples:
      musum summarize song.mp3 -d 5
      musum compare song.mp3 song.summary.wav --plot loss.png
      musum summarize mic -o room.wav
      musum batch music/ -o small/ -d 5
      musum watch stations.toml --serve 8080
      musum report archive -o week.html
    """


def run() -> None:
    """Run a command. Exit 0 when done, 1 if the input or output failed, 2 on wrong usage."""
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="musum", standalone_mode=False))
    except WrongUsage as error:
        report_error(f"{error.format_message()}\nSee musum --help.")
        sys.exit(2)
    except OSError as error:  # such as a full stdout
        report_error(f"{error}.")
        sys.exit(1)
    except MusumError as error:
        report_error(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
