"""`--keep-channels`: a summary's cuts, made again from the source's own channels.

The choice is made on the mix, and the source is then decoded a second time. It is not sought,
since seeking is not exact to the sample in every format.
"""

import math
from collections import deque
from contextlib import closing
from dataclasses import replace

import numpy as np

from musum_stream.core.arrays import Audio
from musum_stream.core.pcm import check_pcm, clean_channels
from musum_stream.core.render import join
from musum_stream.core.speakers import VARIOUS, channel_mask, needs_stating
from musum_stream.core.stream_resampler import StreamResampler
from musum_stream.errors import SourceError, UsageError
from musum_stream.formats.audio import Encoding
from musum_stream.sources import Block, Gap, Source
from musum_stream.summary import Summary

MOST_SAMPLES = 2**28  # in all of a summary's channels together, which is 1 GB


def check_rereadable(source: Source) -> None:
    if source.reopen is None:
        raise UsageError(
            f"--keep-channels reads the source twice, and {source.name} can be read only once. "
            "Save it if need be, and give the file's name."
        )


def check_storable(source: Source, encoding: Encoding) -> list[str]:
    """Refuse too many channels before any work is done. Return a notice if their layout is lost."""
    check_rereadable(source)
    encoding.check_channels(len(speakers := source.stated_speakers()))
    if not needs_stating(speakers) or (encoding.has_channel_mask and channel_mask(speakers)):
        return []
    cause = f"{encoding.suffix} cannot state {'+'.join(speakers)}"
    cause = "the files have different ones" if VARIOUS in speakers else cause
    return [f"the channels keep their order, but not their speaker layout: {cause}."]


def with_channels(summary: Summary, source: Source) -> Summary:
    """Return the summary with y as (n, channels), given its source opened again at the same start.

    The summary's spans must not have been delayed yet.
    """
    with closing(source):
        speakers = source.stated_speakers()
        reader = _ChannelReader(source, summary.sr)
        if len(summary.y) * reader.channels > MOST_SAMPLES:
            raise UsageError(
                f"{summary.duration:.0f} s in {reader.channels} channels at {summary.sr} Hz would "
                "take over 1 GB. Use a shorter duration or a lower --target-sr."
            )
        speakers = speakers if len(speakers) == reader.channels else ()
        return replace(summary, y=join(summary.pieces, reader.read), speakers=speakers)


class _ChannelReader:
    """Reads ranges of a source in time order, at `sr`, and holds only the current one."""

    def __init__(self, source: Source, sr: int) -> None:
        self._name, self._items, self._sr = source.name, iter(source), sr
        # Times are counted from the first block, so any gaps before it are passed over.
        first = next((item for item in self._items if isinstance(item, Block)), None)
        if first is None:
            raise self._changed()
        self.channels = math.prod(first.samples.shape[1:])
        self._resampler = StreamResampler(sr, (self.channels,))
        self._blocks: deque[tuple[int, Audio]] = deque()  # each with its first sample's position
        self._end = 0  # the position after the last of them
        self._heard = self._missed = 0.0  # seconds so far
        self._gaps = deque([(-math.inf, 0.0)])  # (when it ends, all that is missed by then)
        self._add(first)

    def read(self, start: float, before: int, length: int) -> Audio:
        """Return `length` samples, from `before` samples ahead of the source's time `start`."""
        earlier_end = self._end
        while True:
            while len(self._gaps) > 1 and self._gaps[1][0] <= start + 1 / self._sr:
                self._gaps.popleft()
            first = round((start - self._gaps[0][1]) * self._sr) - before
            # A gap that is still to come would move `first` back, but no further than this.
            needed = min(first, earlier_end - before)
            while self._blocks and self._blocks[0][0] + len(self._blocks[0][1]) <= needed:
                self._blocks.popleft()
            earlier_end = self._end
            if self._end >= first + length or not self._advance():
                break
        if self._end <= first + before:
            raise self._changed()
        y = np.zeros((length, self.channels), np.float32)
        for position, block in self._blocks:
            inside = block[max(first - position, 0) : max(first + length - position, 0)]
            y[max(position - first, 0) :][: len(inside)] = inside
        return y

    def _advance(self) -> bool:
        """Take the source's next item, and say whether there was anything left."""
        item = next(self._items, None)
        if item is None:
            self._hold(rest := self._resampler.flush())
            return bool(len(rest))
        if isinstance(item, Block):
            self._add(item)
        elif isinstance(item, Gap) and item.seconds and item.kind != "zeroed":
            self._missed += item.seconds
            self._gaps.append((self._heard + self._missed, self._missed))
        return True

    def _add(self, block: Block) -> None:
        check_pcm(block.samples)
        channels, _ = clean_channels(block.samples)
        if len(channels) != self.channels:
            raise SourceError(
                f"cannot keep the channels of {self._name}: their number changes from "
                f"{self.channels} to {len(channels)}. Leave out --keep-channels."
            )
        self._heard += block.seconds
        self._hold(self._resampler.push(channels.T, block.sr))

    def _hold(self, y: Audio) -> None:
        self._blocks.append((self._end, y))
        self._end += len(y)

    def _changed(self) -> SourceError:
        return SourceError(f"cannot read {self._name}: it changed while it was being read.")
