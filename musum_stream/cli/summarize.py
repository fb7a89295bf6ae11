"""`musum summarize`."""

import sys
from contextlib import ExitStack
from typing import Any

import click

from musum_stream.cli.controls import Controls
from musum_stream.cli.options import command
from musum_stream.errors import UsageError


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
      parec | musum summarize - --rate 44100 --channels 2 -d 10 --max-kl 2 -o now.wav
      musum summarize http://station.example/live.mp3 --every 10m -o station.wav
      musum summarize mic --window 1h -o '%Y-%m-%d/%H.wav' --serve 8080
      musum summarize card/ --archive archive
    """
    controls = Controls(expect_live=sources == ("-",))
    from musum_stream.cli.reporter import Reporter
    from musum_stream.run import AlertEvent, Plan, Run
    from musum_stream.run.opening import with_outputs
    from musum_stream.run.run import StationDownError
    from musum_stream.sources import RawFormat
    from musum_stream.sources.opening import MICROPHONE

    if out == "-" and as_json:
        raise UsageError("-o - and --json cannot both have standard output.")
    for name in "rate", "channels", "format":
        if options.get(name) is not None and MICROPHONE.match(sources[0]):
            raise UsageError(
                f"--{name} describes raw PCM, and is not for microphones, which are opened as they "
                "are. --target-sr sets the summary's rate, and --channel picks a channel."
            )
    raw = RawFormat.pop_from(options)
    plan = Plan(out=out, **options)
    with ExitStack() as stack:
        if serve is not None:
            from musum_stream.monitor.server import Server

            server = stack.enter_context(Server(*serve))
        default_out = out is None and plan.archive is None
        try:
            run = controls.open(
                with_outputs("the source", plan),
                lambda: Run(sources, plan, raw, default_out=default_out),
            )
        except StationDownError as down:
            with Reporter(down.name, as_json, controls) as reporter:
                for event in down.events:
                    if isinstance(event, AlertEvent):  # the error gives the same cause
                        reporter.report_only_as_json(event)
                    else:
                        reporter.report(event)
            raise
        reporter = stack.enter_context(Reporter(run.name, as_json, controls))
        reporter.lists_windows = run.live or plan.archive is None
        if serve is not None:
            reporter.say(server.start(run, reporter.stats))
        stack.enter_context(reporter.watching(run))
        for event in run:
            reporter.report(event)
    if run.has_failed:
        sys.exit(1)
