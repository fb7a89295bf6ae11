"""`musum compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from musum_stream.cli.console import printable, say
from musum_stream.cli.options import with_options

if TYPE_CHECKING:
    from musum_stream.offline.comparison import Comparison
    from musum_stream.run import Event


@with_options
def compare(
    original: Annotated[str, typer.Argument(metavar="ORIGINAL", help="A file, a URL, or -.")],
    summaries: Annotated[list[str], typer.Argument(metavar="SUMMARY...", help="Audio files.")],
    plot: Annotated[
        str | None,
        typer.Option(metavar="PNG", help="Draw the spectrograms, and each band's mean and spread."),
    ] = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Measure what summaries lost: KL(original ‖ summary), the tempo, and a network's embedding.

    --channel, --track, --start and the options for URLs and raw PCM describe the original.

    \b
    Examples:
      musum compare song.mp3 song.summary.wav
      musum compare song.mp3 ours.wav theirs.wav --plot loss.png
      musum compare song.mp3 song.summary.wav --embedder hf:openai/whisper-tiny
    """
    from musum_stream.cli.wording import describe
    from musum_stream.offline.comparison import Reference
    from musum_stream.run import Plan
    from musum_stream.sources import RawFormat, open_source
    from musum_stream.store.files import check_distinct, check_writable

    raw = RawFormat.pop_from(options)
    plan = Plan(method="excerpts", **options)
    source = plan.open(original, raw)
    others = [open_source(summary) for summary in summaries]
    for_plot = []
    if plot is not None:
        from musum_stream.cli.plot import image_format, plot_comparison

        image_format(plot)
        check_writable(plot)
        for each in (source, *others):
            check_distinct(plot, each.file)
        # Single frames are spread over all of a long original, where passages leave holes.
        for_plot = [Plan(target_sr=plan.target_sr, frame=plan.frame)]

    def report(name: str, event: "Event") -> None:
        if as_json:
            typer.echo(event.to_json(name))
        say(describe(event))

    with Reference(source, plan, report, for_plot) as reference:
        panels = [(Path(source.name).name, reference.snapshots[-1])]
        for other in others:
            with reference.of_summary(other) as heard:
                found = reference.compare(heard)
            typer.echo(found.to_json(source.name) if as_json else printable(in_words(found)))
            if plot is not None:
                panels.append((f"{Path(other.name).name}: KL {found.kl:.3g}", heard.snapshots[-1]))
    if plot is not None:
        plot_comparison(plot, panels)


def in_words(found: "Comparison") -> str:
    from musum_stream.cli.wording import UNSTEADY
    from musum_stream.units import format_time

    words = (
        f"{found.path} ({format_time(found.duration)}): KL {found.kl:.4g} on log-mel features, "
        f"{found.kl_raw:.3g} on raw samples." + ("" if found.steady else UNSTEADY)
    )
    if found.tempo_kept is None:
        words += " It is too short to have a tempo."
    else:
        words += (
            f" The tempo was {'kept' if found.tempo_kept else 'lost'}: {found.tempo:.0f} BPM, "
            f"against the original's {found.tempo_original:.0f}."
        )
    if found.embedding_loss is not None:
        words += (
            f" Under {found.embedder} the mean embedding moved by {found.embedding_loss:.3g} "
            f"(squared distance), against {found.embedding_loss_middle:.3g} for the middle clip."
        )
    return words
