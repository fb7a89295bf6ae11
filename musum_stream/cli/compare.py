"""`musum compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from musum_stream.cli import options
from musum_stream.cli.console import printable

if TYPE_CHECKING:
    from musum_stream.core.snapshot import Snapshot
    from musum_stream.run import Plan
    from musum_stream.sources import Source


def compare(
    original: Annotated[str, typer.Argument(metavar="ORIGINAL", help="A file, a URL, or -.")],
    summaries: Annotated[list[str], typer.Argument(metavar="SUMMARY...", help="Audio files.")],
    plot: Annotated[
        str | None,
        typer.Option(metavar="PNG", help="Draw the spectrograms, and each band's mean and spread."),
    ] = None,
    frame: options.Frame = 0.05,
    target_sr: options.TargetSr = "22050",
    channel: options.Channel = None,
    rate: options.Rate = None,
    channels: options.Channels = None,
    format: options.Format = None,
    stop_after: Annotated[
        float | None, options.time_option(help="Hear only so much of the original.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure what summaries lost: KL(original ‖ summary), in nats.

    --channel and the options for raw PCM describe the original.

    \b
    Examples:
      musum compare song.mp3 song.summary.wav
      musum compare song.mp3 ours.wav theirs.wav --plot loss.png
    """
    from musum_stream.cli.wording import describe
    from musum_stream.core.gaussian import kl_divergence
    from musum_stream.run import Plan
    from musum_stream.run.events import ComparisonEvent
    from musum_stream.sources import open_source
    from musum_stream.store.files import check_distinct, check_writable
    from musum_stream.summary import STEADY_FRAMES

    plan = Plan(
        target_sr=options.target_rate(target_sr),
        frame=frame,
        channel=channel,
        stop_after=stop_after,
    )
    source = open_source(original, options.raw_format(rate, channels, format), channel)
    others = [open_source(summary) for summary in summaries]
    if plot is not None:
        from musum_stream.cli.plot import image_format, plot_comparison

        image_format(plot)
        check_writable(plot)
        for each in (source, *others):
            check_distinct(plot, each.file)

    reference = _listen(source, plan, as_json)
    plan = replace(plan, target_sr=reference.settings.target_sr, channel=None, stop_after=None)
    panels = [(Path(source.name).name, reference)]
    for other in others:
        heard = _listen(other, plan, as_json)
        event = ComparisonEvent(
            path=other.name,
            kl=kl_divergence(reference.model, heard.model),
            kl_raw=kl_divergence(reference.raw, heard.raw, ridge=0),
            duration=heard.heard,
            steady=heard.model.count >= STEADY_FRAMES,
        )
        typer.echo(event.to_json(source.name) if as_json else printable(describe(event)))
        if plot is not None:
            panels.append((f"{Path(other.name).name}: KL {event.kl:.3g}", heard))
    if plot is not None:
        plot_comparison(plot, panels)


def _listen(source: "Source", plan: "Plan", as_json: bool) -> "Snapshot":
    from musum_stream.cli.reporter import Reporter
    from musum_stream.run import Run

    run = Run(source, plan, listen_only=True)
    with Reporter(source.name, as_json) as reporter, reporter.watching(run):
        for event in run:
            reporter.report(event)
    return run.snapshot()
