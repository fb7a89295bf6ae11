"""`musum summarize`."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from musum_stream.cli.controls import Controls
from musum_stream.cli.options import command
from musum_stream.errors import OutputError, UsageError

if TYPE_CHECKING:
    from musum_stream.summary import Summary


@command
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
def summarize(
    sources: tuple[str, ...],
    out: str | None,
    serve: tuple[str, int] | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write a few seconds of a source that can be analysed in place of the whole.

    SOURCE is a file, a URL, - for standard input, or mic or mic:NAME for a microphone. Several
    files, or a folder, are read as one stream.

    On a microphone, a station or a pipe, Ctrl-C writes the summary and ends. Enter or SIGUSR1
    writes it and goes on listening.

    \b
    Examples:
      musum summarize song.mp3 -d 5
      musum summarize song.mp3 -d 15 --method excerpts
      parec | musum summarize - --rate 44100 --channels 2 --json
      musum summarize http://station.example/live.mp3 --every 10m -o station.wav
      musum summarize mic --window 1h -o '%Y-%m-%d/%H.wav' --serve 8080
      musum summarize card/ --time-from-name %Y%m%d_%H%M%S --archive archive
    """
    controls = Controls(expect_live=sources == ("-",))
    from musum_stream.cli.reporter import Reporter
    from musum_stream.run import Plan, Run, SummaryEvent
    from musum_stream.run.run import StationDownError
    from musum_stream.sources import RawFormat

    to_stdout = out == "-"
    if to_stdout:
        _check_stdout(as_json or any(options[name] for name in ("every", "window", "archive")))
    raw = RawFormat.pop_from(options)
    plan = Plan(out=None if to_stdout else out, **options)
    with ExitStack() as stack:
        if serve is not None:
            from musum_stream.monitor.server import Server

            server = stack.enter_context(Server(*serve))
        try:
            run = Run(sources, plan, raw, default_out=out is None and plan.archive is None)
        except StationDownError as down:
            with Reporter(down.name, as_json, controls) as reporter:
                for event in down.events:
                    reporter.report(event)
            raise
        controls.attach(run, may_request=not to_stdout)
        reporter = stack.enter_context(Reporter(run.name, as_json, controls))
        if serve is not None:
            reporter.say(server.start(run, reporter.stats))
        stack.enter_context(reporter.watching(run))
        for event in run:
            if to_stdout and isinstance(event, SummaryEvent):
                event = replace(event, summary=_write_to_stdout(event.summary, plan.encoding))
            reporter.report(event)
    if run.has_failed:
        sys.exit(1)


def _check_stdout(is_shared: bool) -> None:
    if is_shared:
        raise UsageError("-o - writes one file, so it cannot go with --json, --every or windows.")
    if os.isatty(1):
        raise UsageError("-o - would write audio to the terminal. Pipe it, or name a file.")


def _write_to_stdout(summary: "Summary", encoding: str | None) -> "Summary":
    data, written = summary.encode(encoding)
    try:
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(data)
    except OSError as error:
        raise OutputError(f"cannot write to standard output: {error.strerror}.") from error
    return written
