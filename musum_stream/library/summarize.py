"""`summarize`: read a source, analyse it, and choose a summary."""

from collections.abc import Sequence
from dataclasses import replace

from musum_stream.core.settings import DEFAULT_FRAME
from musum_stream.errors import UsageError
from musum_stream.library.channels import check_rereadable
from musum_stream.library.finish import origin_of
from musum_stream.library.options import SummaryOptions
from musum_stream.library.single_pass import analyse, warn_of
from musum_stream.methods.embedder import Embedder
from musum_stream.methods.table import Method
from musum_stream.options import Rate, Time
from musum_stream.sources.in_memory import AudioLike, as_source, needs_rate
from musum_stream.summary import Summary


def summarize(
    source: AudioLike,
    duration: Time | None = None,
    method: str | Method | None = None,
    seed: int = 0,
    *,
    sr: int | None = None,
    embedder: Embedder | str | None = None,
    clip: Time | None = None,
    target_sr: Rate | None = None,
    frame: Time = DEFAULT_FRAME,
    keep_channels: bool = False,
    skim: bool = False,
    channel: int | None = None,
    track: int | None = None,
    start: Time = 0.0,
    stop_after: Time | None = None,
    header: str | Sequence[str] = (),
) -> Summary:
    """Read a source to its end, and return a few seconds of it that represent the whole.

    Times are in seconds, or written as on the command line, such as "90s" or "1h30m".

    Args:
        source: A path, a folder, a URL, a file's bytes, a binary file object, a Source, an array
            of shape (n,), (n, channels) or (channels, n), an iterator of such arrays, a pair of one
            and its rate, or a Hugging Face audio dict or decoder. The items of a list are
            summarized as one stream.
        duration: The summary's length. By default it is a quarter of the sound, from 3 to 30 s.
        method: "refined" (the default) for frame statistics, "excerpts" for networks, the paper's
            "gaussian", or any other in `methods.METHODS`.
        seed: The same audio, settings and seed give the same summary.
        sr: The sample rate of arrays, in Hz.
        embedder: A network to choose the excerpts: an Embedder, "hf:NAME" or "MODULE:NAME". It
            implies that method.
        clip: Make every piece exactly this long, and join them with hard cuts. It implies
            "excerpts", and rounds the duration down to whole clips.
        target_sr: The rate of the analysis and of the summary, or "native". By default 22,050 Hz,
            or the embedder's if that is higher. Audio under 22,050 Hz keeps its rate, unless it is
            from a URL.
        frame: The length of a frame.
        keep_channels: Give `y` the source's channels, as (n, channels), instead of their mix.
        skim: Decode only stretches of a long file, which is faster. `kl` is then an estimate.
        channel: Use only this channel, counted from 1, instead of the mix.
        track: Use this audio track, counted from 1, instead of the default one.
        start: Begin this far into the source.
        stop_after: Stop after this much audio. Ctrl-C also ends a live source.
        header: Lines such as "Referer: https://radio.example/", to send with a URL's requests.

    Audio that was lost is listed in the summary's `gaps`, and raises a GapWarning.

    >>> import numpy as np
    >>> noise = np.random.default_rng(0).normal(size=20 * 22050)
    >>> summary = summarize(noise, duration=5, sr=22050)
    >>> summary.y.shape, summary.kl < summary.kl_random
    ((110200,), True)
    """
    options = SummaryOptions.among(locals())
    if sr is not None and not needs_rate(source):
        raise UsageError(
            "sr is for arrays: other sources state their own. To resample, use target_sr."
        )
    opened = options.open(as_source(source, sr))
    if opened.live:
        from musum_stream.run.run import summarize_live  # it needs threads and a clock

        summary, notices = summarize_live(opened, options)
    else:
        if keep_channels:
            check_rereadable(opened)
        reading = analyse(opened, options)
        summary, notices = reading.summary(options), reading.notices
        summary = replace(summary, origin=origin_of(opened), gaps=tuple(reading.gaps))
    warn_of(opened.name, notices, summary.gaps, stacklevel=2)
    return summary
