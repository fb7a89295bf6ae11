"""What `batch` and `evaluate` share: the output folder, progress, and exit codes."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from musum_stream.cli.console import report_error, say, say_always
from musum_stream.logs import is_quiet

if TYPE_CHECKING:
    from musum_stream.datasets.rows import Rows
    from musum_stream.progress import Progress

output_folder = click.option(
    "-o",
    "--out",
    metavar="FOLDER",
    type=Path,
    required=True,
    help="Where to write. A stopped run resumes from it.",
)


@contextmanager
def showing_progress() -> Iterator["Progress"]:
    from musum_stream.progress import Progress

    # Dask logs tracebacks for what our errors say in a line. Given a handler, it adds none.
    logging.getLogger().addHandler(logging.NullHandler())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield Progress(say=say)
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to resume.")
        sys.exit(128 + signal.SIGINT)


def exit_on_failures(rows: "Rows", full_list: Path) -> None:
    if rows.failed:
        for line in rows.failure_lines() if is_quiet() else ():  # or they have been shown
            say_always(line)
        if rows.unlisted:
            report_error(f"{len(rows.unlisted):,} of the folders could not be listed.")
        if tracks := rows.failed - len(rows.unlisted):
            report_error(f"{tracks:,} of the tracks failed. {full_list} lists them.")
        sys.exit(1)
