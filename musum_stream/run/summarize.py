"""`summarize`: the run loop in one call."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from musum_stream.core.settings import DEFAULT_FRAME
from musum_stream.errors import GapWarning, UsageError
from musum_stream.events import GapEvent, NoticeEvent, SummaryEvent
from musum_stream.methods.embedder import Embedder
from musum_stream.methods.table import Method
from musum_stream.options import Rate, Time
from musum_stream.run.plan import Plan, plan_options
from musum_stream.run.run import Run
from musum_stream.sources import Gap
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
            of shape (n,), (n, channels) or (channels, n), or a Hugging Face audio dict or
            decoder. The items of a list are summarized as one stream.
        duration: The summary's length. By default it is a quarter of the sound, from 3 to 30 s.
        method: "refined" (the default) for frame statistics, "excerpts" for networks, the paper's
            "gaussian", or any other in `methods.METHODS`.
        seed: The same audio, settings and seed give the same summary.
        sr: The sample rate of an array, in Hz.
        embedder: A network to choose the excerpts: an Embedder, "hf:NAME" or "MODULE:NAME". It
            implies that method.
        target_sr: The rate of the analysis and of the summary, or "native". By default 22,050 Hz,
            or the embedder's if that is higher.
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
    plan = Plan(**plan_options(locals()))
    if sr is not None and not needs_rate(source):
        raise UsageError(
            "sr is for arrays: other sources state their own. To resample, use target_sr."
        )
    run = Run(as_source(source, sr), plan)
    gaps, summaries = [], []
    for event in run:
        match event:
            case GapEvent(seconds, reason, kind):
                gaps.append(Gap(seconds, reason, kind))
            case NoticeEvent(message):
                warnings.warn(f"{run.name}: {message}", stacklevel=2)
            case SummaryEvent(summary):
                summaries.append(summary)
    if gaps:
        more = f", and {len(gaps) - 1} more gaps" if len(gaps) > 1 else ""
        warnings.warn(f"{run.source.name}: {gaps[0].reason}{more}", GapWarning, stacklevel=2)
    return replace(summaries[-1], gaps=tuple(gaps))
