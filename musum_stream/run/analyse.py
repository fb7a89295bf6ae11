"""The steps that every summary shares, and a loop over them for callers that need no engine.

`batch`, `evaluate`, `compare`, `Index` and `Transform` read a source once on their own thread, with
no windows and no clock, and some of them analyse it in several ways at once.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from musum_stream.compose import check_sound, make_summary
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import SilenceError
from musum_stream.run.channels import with_channels
from musum_stream.run.plan import Plan
from musum_stream.run.skimming import check_skimmed_sound, without_edges
from musum_stream.sources import Block, Gap, Notice, Source
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary

T = TypeVar("T")


def planned_audio(items: Iterator[T], plan: Plan) -> Iterator[T | Block]:
    """Pass on a source's items until `stop_after`. All audio comes through here to be analysed."""
    left = plan.stop_after or math.inf
    for item in items:
        if isinstance(item, Block):
            if len(item.samples) > left * item.sr - 0.5:
                yield item.cut(0, round(left * item.sr))
                return
            left -= item.seconds
        yield item


def planned_summary(snapshot: Snapshot, source: Source, plan: Plan, quiet: bool) -> Summary:
    """Make the summary that a plan asks for. If `quiet`, an embedder shows no progress bar."""
    summary = make_summary(
        without_edges(snapshot, source),
        plan.duration,
        plan.method,
        plan.seed,
        embedder=plan.embedder,
        quiet=quiet,
        length=source.skimmed_length,
    )
    if plan.keep_channels and source.reopen:
        return with_channels(summary, source.reopen())
    return summary


@dataclass(frozen=True)
class Analysed:
    """The results of reading a source to its end."""

    source: Source
    snapshots: list[Snapshot]  # one for each plan
    sr: int  # the highest of the source's own rates
    offset: float  # seconds that were lost or skipped before the first audio, where times begin
    gaps: list[Gap]
    notices: list[str]


def analyse(
    source: Source, plans: Sequence[Plan], on_block: Callable[[Block], None] | None = None
) -> Analysed:
    """Decode a source once, analyse it for each plan, and close it.

    The first plan says which channel to read, and for how long.
    """
    summarizers: list[Summarizer] = []
    gaps, notices, highest_sr, offset = [], [], 0, 0.0
    with closing(source):
        for item in planned_audio(source.mono_blocks(plans[0].channel), plans[0]):
            match item:
                case Block(samples, sr):
                    highest_sr = max(highest_sr, sr)
                    summarizers = summarizers or [plan.new_summarizer(sr) for plan in plans]
                    for summarizer in summarizers:
                        summarizer.update(samples, sr)
                    if on_block:
                        on_block(item)
                case Gap(seconds, _, kind):
                    if kind != "skipped":
                        gaps.append(item)
                    missed = 0 if kind == "zeroed" else seconds or 0
                    offset += 0 if summarizers else missed
                    for summarizer in summarizers if kind != "zeroed" else ():
                        summarizer.skip(missed)
                case Notice(message):
                    notices.append(message)
    if not summarizers:
        raise SilenceError(f"nothing but silence came from {source.name}: no audio arrived.")
    snapshots = [summarizer.snapshot() for summarizer in summarizers]
    check_skimmed_sound(snapshots[0], source, plans[0])
    check_sound(snapshots[0], source.name, source.advice)
    return Analysed(source, snapshots, highest_sr, offset, gaps, notices)
