"""Listening to a source from start to end, on the caller's thread."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from musum_stream.compose import check_sound
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import SilenceError
from musum_stream.run.plan import Plan
from musum_stream.run.skimming import check_skimmed_sound
from musum_stream.sources import Block, Gap, Item, Notice, Source
from musum_stream.summarizer import Summarizer

T = TypeVar("T")


@dataclass(frozen=True)
class Heard:
    snapshots: list[Snapshot]  # one for each plan
    gaps: list[Gap]
    notices: list[str]
    skimmed_length: float | None


def mono_blocks(source: Source, plan: Plan) -> Iterator[Item]:
    """Yield what a plan asks to hear of a source, and then close it."""
    with closing(source):
        yield from first_seconds(source.mono_blocks(plan.channel), plan.stop_after)


def first_seconds(items: Iterator[T], seconds: float | None) -> Iterator[T | Block]:
    """Pass items on until so much audio has been among them."""
    left = seconds or math.inf
    for item in items:
        if isinstance(item, Block):
            if len(item.samples) > left * item.sr - 0.5:
                yield Block(item.samples[: round(left * item.sr)], item.sr)
                return
            left -= item.seconds
        yield item


def listen(
    source: Source,
    plans: Sequence[Plan],
    progress: Callable[[float], None] | None = None,
    tap: Callable[[Block], None] | None = None,
) -> Heard:
    """Decode once, and hear it as each plan would. The first says which channel, and how long.

    `progress` is told the seconds heard so far, and `tap` is given each block.
    """
    summarizers: list[Summarizer] = []
    gaps, notices, heard = [], [], 0.0
    for item in mono_blocks(source, plans[0]):
        match item:
            case Block(samples, sr):
                summarizers = summarizers or [plan.new_summarizer(sr) for plan in plans]
                for summarizer in summarizers:
                    summarizer.update(samples, sr)
                if tap:
                    tap(item)
                heard += item.seconds
                if progress:
                    progress(heard)
            case Gap(seconds, _, kind):
                if kind != "skipped":
                    gaps.append(item)
                for summarizer in summarizers if kind != "zeroed" else ():
                    summarizer.skip(seconds or 0)
            case Notice(message):
                notices.append(message)
    if not summarizers:
        raise SilenceError(f"nothing but silence came from {source.name}: no audio arrived.")
    snapshots = [summarizer.snapshot() for summarizer in summarizers]
    check_skimmed_sound(snapshots[0], source, plans[0])
    check_sound(snapshots[0], source.name, source.advice)
    return Heard(snapshots, gaps, notices, source.skimmed_length)
