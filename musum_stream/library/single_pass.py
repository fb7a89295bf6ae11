"""Reading a finite source once, from its start to its end, into one or more summarizers."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeVar

from musum_stream.compose import check_sound
from musum_stream.core.capacity import check_whole_track
from musum_stream.core.locations import Placement
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import GapWarning, SilenceError
from musum_stream.library.finish import summary_of
from musum_stream.library.options import SummaryOptions
from musum_stream.library.rereading import Attempts, check_rates
from musum_stream.library.skimming import check_skimmed_sound, start_skimming
from musum_stream.runtime.cores import read_ahead
from musum_stream.sources import Block, Gap, Item, Notice, Part, Source
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary

T = TypeVar("T")


@dataclass
class Reading:
    """What one pass over a source found. Its times count from the first audio."""

    source: Source
    offset: float  # seconds into the source at which the first audio lies
    snapshots: list[Snapshot] = field(default_factory=list)  # one for each summarizer
    sr: int = 0  # the highest of the source's own rates
    placements: list[Placement] = field(default_factory=list)  # which file the audio is from
    gaps: list[Gap] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    time: float = 0.0  # of the next item

    def add(self, item: Item) -> None:
        match item:
            case Block():
                self.sr = max(self.sr, item.own_sr)
                self.time += item.seconds
            case Part(path=path, start=start):
                if not self.placements:
                    self.offset = start
                self.placements.append(Placement(self.time, None, path, start))
            case Gap():
                self._add_gap(item)
            case Notice(message) if message not in self.notices:
                self.notices.append(message)

    def summary(self, options: SummaryOptions, quiet: bool = False) -> Summary:
        """Summarize the first snapshot. If `quiet`, an embedder shows no progress bar."""
        snapshot = self.snapshots[0]
        return summary_of(snapshot, self.source, options, self.offset, self.placements, quiet)

    def _add_gap(self, gap: Gap) -> None:
        if gap.kind != "skipped":
            self.gaps.append(gap)
        if self.sr:
            self.time += gap.missed
            return
        self.offset += gap.missed
        if self.placements:
            last = self.placements.pop()
            self.placements.append(last._replace(offset=last.offset + gap.missed))


def analyse(
    source: Source,
    options: SummaryOptions,
    others: Callable[[int], list[Summarizer]] = lambda sr: [],
    on_block: Callable[[Block], None] | None = None,
) -> Reading:
    """Decode a source, give its audio to the summarizer that the options ask for, and close it.

    To analyse it in more ways at once, give `others`, which makes them for a sample rate.
    """
    with closing(source):
        if options.skim:
            start_skimming(source, options)
        attempts = Attempts(source)
        for opened in attempts:
            with attempts:
                reading = _read(opened, options, others, on_block)
    reading.notices[:0] = attempts.notices
    return reading


def _read(
    source: Source,
    options: SummaryOptions,
    others: Callable[[int], list[Summarizer]],
    on_block: Callable[[Block], None] | None,
) -> Reading:
    reading, summarizers = Reading(source, options.start), list[Summarizer]()
    blocks = until_stop(source.mono_blocks(options.channel), options)
    items = check_rates(blocks, source, options, may_reread=on_block is None)
    items = read_ahead(items) if source.may_read_ahead else items
    with closing(items), closing(source):
        for item in items:
            reading.add(item)
            if isinstance(item, Block):
                if not summarizers:
                    sr = options.starting_sr(source, item)
                    summarizers = [options.new_summarizer(sr), *others(sr)]
                for summarizer in summarizers:
                    summarizer.update(item.samples, item.sr)
                check_length(source, summarizers[0], options.stop_after or math.inf, reading.time)
                if on_block:
                    on_block(item)
            elif isinstance(item, Gap) and item.kind != "zeroed":
                for summarizer in summarizers:
                    summarizer.skip(item.missed)
            elif isinstance(item, Part):
                for summarizer in summarizers:
                    summarizer.mark_edge()
    if not summarizers:
        raise no_audio(source)
    reading.snapshots = [summarizer.snapshot() for summarizer in summarizers]
    check_skimmed_sound(reading.snapshots[0], source, options)
    check_sound(reading.snapshots[0], source.name, source.advice)
    return reading


def until_stop(items: Iterator[T], options: SummaryOptions) -> Iterator[T | Block]:
    """Pass on a source's items until `stop_after` seconds of audio have come."""
    left = options.stop_after or math.inf
    for item in items:
        if isinstance(item, Block):
            if len(item.samples) > left * item.sr - 0.5:
                yield item.cut(0, round(left * item.sr))
                return
            left -= item.seconds
        yield item


def check_length(source: Source, summarizer: Summarizer, limit: float, heard: float) -> None:
    """Refuse a file that is far too long to keep whole, as its size shows after ten minutes.

    So far `heard` seconds have been read, and the summarizer will be given at most `limit`.
    """
    if heard > 600 and summarizer.whole_track and (share := source.progress):
        least = heard / share / 1.5  # a file's bit rate may vary
        check_whole_track(min(least, limit), summarizer.settings)


def warn_of(name: str, notices: Sequence[str], gaps: Sequence[Gap], stacklevel: int) -> None:
    """Warn of what reading a source found. `stacklevel` is as the caller would give it."""
    for notice in notices:
        warnings.warn(f"{name}: {notice}", stacklevel=stacklevel + 1)
    if gaps:
        more = f", and {len(gaps) - 1} more gaps" if len(gaps) > 1 else ""
        warnings.warn(f"{name}: {gaps[0].reason}{more}", GapWarning, stacklevel=stacklevel + 1)


def no_audio(source: Source) -> SilenceError:
    return SilenceError(f"nothing but silence came from {source.name}: no audio arrived.")
