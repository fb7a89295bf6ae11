"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from musum_stream.errors import UsageError
from musum_stream.units import parse_size, parse_time

if TYPE_CHECKING:
    from musum_stream.core.settings import TargetRate
    from musum_stream.methods.embedder import Embedder as Network
    from musum_stream.sources import RawFormat


def seconds(text: str) -> float:
    try:
        return parse_time(str(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error


def time_option(*names: str, help: str) -> Any:
    return typer.Option(*names, parser=seconds, metavar="TIME", help=help)


def size(text: str) -> int:
    try:
        return parse_size(str(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error


def embedder(address: str | None) -> "Network | None":
    from musum_stream.methods.embedder import load_embedder

    return None if address is None else load_embedder(address)


def target_rate(text: str | None) -> "TargetRate | None":
    if text is None:
        return None
    text = text.strip().lower()
    if text == "native":
        return "native"
    if not (text.isdecimal() and len(text) < 20):
        raise UsageError(f"--target-sr takes a whole number of Hz, or native, not {text!r}.")
    return int(text)


def raw_format(rate: int | None, channels: int | None, format: str | None) -> "RawFormat | None":
    from musum_stream.sources import RawFormat

    if rate is None and channels is None and format is None:
        return None
    if rate is None or channels is None:
        raise UsageError(
            "raw PCM needs both --rate and --channels, for example --rate 44100 --channels 2."
        )
    return RawFormat(rate, channels, (format or "s16le").lower())


Duration = Annotated[
    float | None,
    time_option(
        "-d",
        "--duration",
        help="Length of the summary, such as 5, 90s or 10m.  "
        "[default: a quarter of the sound, from 3 to 30 s]",
    ),
]
MethodName = Annotated[
    str | None,
    typer.Option(
        "--method",
        metavar="NAME",
        help="refined, for frame statistics; excerpts, for networks; the paper's gaussian or "
        "gaussian-no-shift; or a baseline: beginning, middle, end, avs, random, even, lexrank, "
        "grasshopper, lsa, mmr, support-sets.  [default: refined]",
    ),
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same summary.")]
Frame = Annotated[float, time_option("--frame", help="Length of a frame.")]
TargetSr = Annotated[
    str | None,
    typer.Option(
        metavar="HZ", help="Rate of the analysis and of the summary, or native.  [default: 22050]"
    ),
]
Embedder = Annotated[
    str | None,
    typer.Option(
        metavar="MODULE:NAME|hf:NAME", help="Your network: an ms.Embedder, or a Hugging Face model."
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="wav, flac, flac16 or opus.  [default: by the suffix, or wav]"
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace whatever is in the way, but for the source.")
]
Track = Annotated[int | None, typer.Option(metavar="N", help="Hear this audio track, from 1.")]
Start = Annotated[float, time_option(help="Begin so far into the source.")]
StopAfter = Annotated[float | None, time_option(help="Stop after so much audio.")]
Header = Annotated[
    list[str] | None,
    typer.Option(metavar="'NAME: VALUE'", help="Send this with a URL's requests. May be repeated."),
]
Channel = Annotated[
    int | None, typer.Option(metavar="N", help="Hear this channel, from 1, not the mean of all.")
]
Rate = Annotated[int | None, typer.Option(metavar="HZ", help="Sample rate of headerless PCM.")]
Channels = Annotated[int | None, typer.Option(metavar="N", help="Channels of headerless PCM.")]
Format = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="FFmpeg's name for its samples: u8, f32be, mulaw...  [default: s16le]"
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Write events to stdout, one object a line.")]
