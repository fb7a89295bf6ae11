"""The `musum` application and its commands."""

import signal
import sys

import click

from musum_stream.cli import (
    batch,
    compare,
    devices,
    evaluate,
    info,
    merge,
    remove,
    report,
    similar,
    summarize,
    watch,
)
from musum_stream.cli.console import report_error, write_utf8
from musum_stream.errors import UsageError, is_bug
from musum_stream.logs import cause_of, get_logger, log_failure
from musum_stream.runtime.descriptors import raise_descriptor_limit
from musum_stream.version import __version__

log = get_logger(__name__)


@click.group(
    commands=[
        summarize.summarize,
        compare.compare,
        devices.devices,
        batch.batch,
        evaluate.evaluate,
        similar.similar,
        watch.watch,
        report.report,
        merge.merge,
        remove.remove,
        info.info,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="musum %(version)s")
def app() -> None:
    """Shorten audio of any length to a few seconds that programs can analyse instead.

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
    write_utf8()
    raise_descriptor_limit()  # each station takes several
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="musum", standalone_mode=False))
    except click.UsageError as error:
        report_error(f"{error.format_message()}\nSee musum --help.")
        sys.exit(2)
    except click.Abort:  # Ctrl-C
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        log_failure(log, "The command failed", error)
        if is_bug(error):
            report_error(f"{cause_of(error)} This is a fault in musum. The traceback is above.")
        else:  # an OSError, such as that of a full stdout, has no full stop
            report_error(f"{error}." if isinstance(error, OSError) else str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
