"""`musum summarize`."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from musum_stream.cli import options
from musum_stream.cli.controls import Controls
from musum_stream.cli.options import time_option
from musum_stream.errors import OutputError, UsageError

if TYPE_CHECKING:
    from musum_stream.sources import Source
    from musum_stream.summary import Summary


def summarize(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file, a URL, - for stdin, mic or mic:NAME.")
    ],
    out: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--out",
            metavar="FILE",
            help="A .wav or .flac file, or - for stdout.  [default: NAME.summary.wav]",
        ),
    ] = None,
    duration: options.Duration = None,
    method: options.MethodName = "refined",
    seed: options.Seed = 0,
    frame: options.Frame = 0.05,
    target_sr: options.TargetSr = "22050",
    channel: options.Channel = None,
    rate: options.Rate = None,
    channels: options.Channels = None,
    format: options.Format = None,
    stop_after: Annotated[float | None, time_option(help="Stop after so much audio.")] = None,
    every: Annotated[
        float | None, time_option(help="Rewrite the summary after each TIME of audio.")
    ] = None,
    window: Annotated[
        float | None,
        time_option(
            help="Start afresh every TIME. --out and --state are then templates, "
            "with strftime codes (UTC) or {index}."
        ),
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="FILE", help="Checkpoint here, and resume from here.")
    ] = None,
    dead_air: Annotated[float, time_option(help="Alert after so long without sound.")] = 20,
    dead_level: Annotated[
        float, typer.Option(metavar="DBFS", help="The level under which the air is dead.")
    ] = -50,
    on_alert: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Run this for each alert, with its JSON on stdin."),
    ] = None,
    serve: Annotated[
        int | None,
        typer.Option(
            metavar="PORT", min=0, max=65535, help="Serve a live page and metrics on 127.0.0.1."
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Listen to a source, and write a few seconds that stand for it.

    On a microphone, a stream or a pipe, Ctrl-C writes the summary and ends. Enter or SIGUSR1
    writes it and goes on.

    \b
    Examples:
      musum summarize song.mp3 -d 5
      parec | musum summarize - --rate 44100 --channels 2 --json
      musum summarize http://station.example/live.mp3 --every 10m -o station.wav
      musum summarize mic --window 1h -o '%Y-%m-%d/%H.wav' --serve 8080
    """
    controls = Controls(expect_live=source == "-")
    from musum_stream.cli.reporter import Reporter
    from musum_stream.run import Plan, Run, SummaryEvent
    from musum_stream.sources import open_source

    to_stdout = out == "-"
    if to_stdout:
        _check_stdout(as_json or every is not None or window is not None)
    plan = Plan(
        out=None if to_stdout else out,
        duration=duration,
        method=method,
        seed=seed,
        target_sr=options.target_rate(target_sr),
        frame=frame,
        channel=channel,
        stop_after=stop_after,
        every=every,
        window=window,
        state=state,
        dead_air=dead_air,
        dead_level=dead_level,
        on_alert=on_alert,
    )
    raw = options.raw_format(rate, channels, format)
    with ExitStack() as stack:
        if serve is not None:
            from musum_stream.web import Server

            server = stack.enter_context(Server(serve))
        opened = open_source(source, raw, channel)
        if out is None:
            plan = replace(plan, out=_default_out(opened, window))
        run = Run(opened, plan)
        controls.attach(run, may_request=not to_stdout)
        reporter = stack.enter_context(Reporter(opened.name, as_json))
        reporter.is_hurried = lambda: controls.is_stopping
        if serve is not None:
            reporter.say(server.start(run))
        stack.enter_context(reporter.watching(run))
        for event in run:
            if to_stdout and isinstance(event, SummaryEvent):
                _write_to_stdout(event.summary)
            if serve is not None:
                server.record(event)
            reporter.report(event)


def _default_out(source: "Source", window: float | None) -> str:
    stem = os.fsdecode(os.fsencode(source.stem)[:200])  # leave room in a name of 255 bytes
    if window is None:
        return f"{stem}.summary.wav"
    stamp = "%Y%m%dT%H%M%SZ" if source.live and window >= 1 else "{index:04}"
    return f"{stem.replace('%', '%%')}.{stamp}.summary.wav"


def _check_stdout(is_shared: bool) -> None:
    if is_shared:
        raise UsageError("-o - writes one WAV, so it cannot go with --json, --every or --window.")
    if os.isatty(1):
        raise UsageError("-o - would write audio to the terminal. Pipe it, or name a file.")


def _write_to_stdout(summary: "Summary") -> None:
    try:
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(summary.to_wav())
    except OSError as error:
        raise OutputError(f"cannot write to standard output: {error.strerror}.") from error
