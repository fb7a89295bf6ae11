"""What `batch` and `evaluate` share: their options, their progress bar and their way to end."""

import logging
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from musum_stream.cli.console import is_terminal, report_error, say
from musum_stream.units import format_time

if TYPE_CHECKING:
    from musum_stream.offline.workers import Progress

LOG_SECONDS = 30  # between lines of progress, where there is no terminal for a bar
FAILURES_SHOWN = 50

Folder = Annotated[
    Path, typer.Option("-o", "--out", metavar="FOLDER", help="Where to write, and to go on from.")
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="Worker processes.  [default: one for each core]")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use a Dask cluster that shares this file system."),
]


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    """Show how far the work is and the time left, until it ends or is interrupted."""
    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        "left",
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=600,  # long enough to span several long tracks
        disable=not is_terminal(),
    )
    stages: dict[str, bars.TaskID] = {}
    logged = time.monotonic()

    def show(stage: str, done: int, total: int) -> None:
        nonlocal logged
        if stage not in stages:
            stages[stage] = display.add_task(stage, total=total)
        display.update(stages[stage], completed=done)
        if display.disable and time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            left = display.tasks[-1].time_remaining
            say(f"{stage}: {done} of {total}{f', {format_time(left)} left' if left else ''}.")

    logging.disable()  # Dask logs tracebacks for what our errors say in a line
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with display:
            yield show
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to go on.")
        raise typer.Exit(128 + signal.SIGINT) from None


def exit_on_failures(failures: Mapping[Path, str], full_list: Path) -> None:
    if not failures:
        return
    for path in sorted(failures)[:FAILURES_SHOWN]:
        say(f"Failed: {path}: {failures[path]}")
    report_error(f"{len(failures):,} of the files failed. {full_list} lists them.")
    raise typer.Exit(1)
