"""`musum compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from musum_stream.cli.console import printable, say
from musum_stream.cli.options import command

if TYPE_CHECKING:
    from musum_stream.library.compare import Comparison
    from musum_stream.run import Event


@command
@click.argument("original")
@click.argument("summaries", metavar="SUMMARY...", nargs=-1, required=True)
@click.option(
    "--plot", metavar="PNG", help="Draw the spectrograms, and each band's mean and spread."
)
def compare(
    original: str, summaries: tuple[str, ...], plot: str | None, as_json: bool, **options: Any
) -> None:
    """Measure how well summaries represent their original.

    ORIGINAL is a file, a URL, or - for standard input. A SUMMARY is an audio file from any tool.
    The measures are the KL of the frame statistics (0 means identical), the tempo and, with
    --embedder, how far that network's mean embedding has moved.

    A summary that musum made is measured with the rate and the frame in its tags, unless you give
    others. --channel, --track, --start and the options for URLs and raw PCM apply to the original.

    \b
    Examples:
      musum compare song.mp3 song.summary.wav
      musum compare song.mp3 ours.wav theirs.wav --plot loss.png
      musum compare song.mp3 song.summary.wav --embedder hf:openai/whisper-tiny
    """
    from musum_stream.cli.wording import describe
    from musum_stream.formats.files import check_distinct, check_writable
    from musum_stream.library.compare import Comparer
    from musum_stream.sources import RawFormat

    raw = RawFormat.pop_from(options)
    if click.get_current_context().get_parameter_source("frame") is ParameterSource.DEFAULT:
        options["frame"] = None  # so that the tags decide
    comparer = Comparer(original, summaries, options, raw)
    if plot is not None:
        from musum_stream.cli.plot import image_format, plot_comparison

        image_format(plot)
        check_writable(plot)
        for source in comparer.original, *comparer.summaries:
            check_distinct(plot, source.file)

    def report(name: str, event: "Event") -> None:
        if as_json:
            click.echo(event.to_json(name))
        say(describe(event))

    name = comparer.original.name
    titles = [Path(name).name]
    for found in comparer.run(report, plots=plot is not None):
        click.echo(found.to_json(name) if as_json else printable(in_words(found)))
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
