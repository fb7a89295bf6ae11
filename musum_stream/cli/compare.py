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
    context: typer.Context,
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

    A summary that musum made is measured with the rate and the frame in its tags, unless you give
    others. --channel, --track, --start and the options for URLs and raw PCM apply to the original.

    \b
    Examples:
      musum compare song.mp3 song.summary.wav
      musum compare song.mp3 ours.wav theirs.wav --plot loss.png
      musum compare song.mp3 song.summary.wav --embedder hf:openai/whisper-tiny
    """
    from musum_stream.cli.wording import describe
    from musum_stream.offline.comparison import Comparer
    from musum_stream.sources import RawFormat
    from musum_stream.store.files import check_distinct, check_writable

    raw = RawFormat.pop_from(options)
    if context.params["frame"] is None:  # it was not given, so the tags decide
        options["frame"] = None
    comparer = Comparer(original, summaries, options, raw)
    if plot is not None:
        from musum_stream.cli.plot import image_format, plot_comparison

        image_format(plot)
        check_writable(plot)
        for source in comparer.original, *comparer.summaries:
            check_distinct(plot, source.file)

    def report(name: str, event: "Event") -> None:
        if as_json:
            typer.echo(event.to_json(name))
        say(describe(event))

    name = comparer.original.name
    titles = [Path(name).name]
    for found in comparer.run(report, plots=plot is not None):
        typer.echo(found.to_json(name) if as_json else printable(in_words(found)))
        titles.append(f"{Path(found.path).name}: KL {found.kl:.3g}")
    if plot is not None:
        plot_comparison(plot, list(zip(titles, comparer.to_plot, strict=True)))


def in_words(found: "Comparison") -> str:
    from musum_stream.cli.wording import UNSTEADY
    from musum_stream.units import format_time

    words = (
        f"{found.path} ({format_time(found.duration)}): KL {found.kl:.4g} on log-mel features, "
        f"{found.kl_raw:.3g} on raw samples." + ("" if found.steady else UNSTEADY)
    )
    if found.tempo_kept is not None:
        words += (
            f" The tempo was {'kept' if found.tempo_kept else 'lost'}: {found.tempo:.0f} BPM, "
            f"against the original's {found.tempo_original:.0f}."
        )
    if found.embedding_loss is not None:
        words += f" Under {found.embedder} the loss is {found.embedding_loss:.3g}, against "
        if found.embedding_loss_crops is not None:
            words += f"{found.embedding_loss_crops:.3g} for evenly spaced crops and "
        words += f"{found.embedding_loss_middle:.3g} for the middle clip."
    return words
