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
    from musum_stream.summary import Summary


def summarize(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="A file, a URL, - for stdin, mic or mic:NAME. Several files, or a folder, are "
            "heard as one stream.",
        ),
    ],
    out: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--out",
            metavar="FILE",
            help="A .wav, .flac or .opus file, or - for stdout.  [default: NAME.summary.wav]",
        ),
    ] = None,
    duration: options.Duration = None,
    method: options.MethodName = None,
    embedder: options.Embedder = None,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
    seed: options.Seed = 0,
    frame: options.Frame = 0.05,
    target_sr: options.TargetSr = None,
    channel: options.Channel = None,
    track: options.Track = None,
    rate: options.Rate = None,
    channels: options.Channels = None,
    format: options.Format = None,
    header: options.Header = None,
    start: options.Start = 0,
    stop_after: options.StopAfter = None,
    start_time: Annotated[
        str | None, typer.Option(metavar="ISO", help="When the file was begun: 2027-05-03T01:30.")
    ] = None,
    time_from_name: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Date each file by its name: %Y%m%d_%H%M%S."),
    ] = None,
    tz: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="The zone of those times: Asia/Tokyo.  [default: UTC]"),
    ] = None,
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
    archive: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Keep every window here, with an index to report on."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The source's name in the archive.")
    ] = None,
    keep: Annotated[
        float | None, time_option(help="Delete the archive's audio when it is this old: 90d.")
    ] = None,
    max_disk: Annotated[
        int | None,
        typer.Option(
            metavar="SIZE", parser=options.size, help="Or when there is more than this of it: 50G."
        ),
    ] = None,
    dead_air: Annotated[float, time_option(help="Alert after so long without sound.")] = 20,
    dead_level: Annotated[
        float, typer.Option(metavar="DBFS", help="The level under which the air is dead.")
    ] = -50,
    on_alert: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Run this for each alert, with its JSON on stdin."),
    ] = None,
    notify: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Send alerts to this Apprise URL. May be repeated."),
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
      musum summarize song.mp3 -d 15 --method excerpts
      parec | musum summarize - --rate 44100 --channels 2 --json
      musum summarize http://station.example/live.mp3 --every 10m -o station.wav
      musum summarize mic --window 1h -o '%Y-%m-%d/%H.wav' --serve 8080
      musum summarize card/ --time-from-name %Y%m%d_%H%M%S --archive archive
    """
    controls = Controls(expect_live=sources == ["-"])
    from musum_stream.cli.reporter import Reporter
    from musum_stream.run import Plan, Run, SummaryEvent
    from musum_stream.run.run import StationDownError

    to_stdout = out == "-"
    if to_stdout:
        _check_stdout(as_json or any(each is not None for each in (every, window, archive)))
    plan = Plan(
        out=None if to_stdout else out,
        encoding=encoding,
        overwrite=overwrite,
        duration=duration,
        method=method,
        embedder=options.embedder(embedder),
        seed=seed,
        target_sr=options.target_rate(target_sr),
        frame=frame,
        channel=channel,
        track=track,
        start=start,
        stop_after=stop_after,
        header=header or (),
        start_time=start_time,
        time_from_name=time_from_name,
        tz=tz,
        every=every,
        window=window,
        state=state,
        archive=archive,
        name=name,
        keep=keep,
        max_disk=max_disk,
        dead_air=dead_air,
        dead_level=dead_level,
        on_alert=on_alert,
        notify=notify or (),
    )
    raw = options.raw_format(rate, channels, format)
    with ExitStack() as stack:
        if serve is not None:
            from musum_stream.web import Server

            server = stack.enter_context(Server(serve))
        try:
            run = Run(sources, plan, raw, default_out=out is None and archive is None)
        except StationDownError as down:
            with Reporter(down.name, as_json) as reporter:
                for event in down.events:
                    reporter.report(event)
            raise
        controls.attach(run, may_request=not to_stdout)
        reporter = stack.enter_context(Reporter(run.name, as_json))
        reporter.is_hurried = lambda: controls.is_stopping
        if serve is not None:
            reporter.say(server.start(run, reporter.tally))
        stack.enter_context(reporter.watching(run))
        for event in run:
            if to_stdout and isinstance(event, SummaryEvent):
                event = replace(event, summary=_write_to_stdout(event.summary, encoding))
            reporter.report(event)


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
