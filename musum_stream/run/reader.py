"""Reading on a thread of its own: decoding gets a core, and a stalled source blocks nobody."""

import math
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from musum_stream.core.arrays import Audio, Pcm
from musum_stream.core.features import SILENCE
from musum_stream.core.pcm import check_pcm, to_clean_mono
from musum_stream.core.settings import check_rate
from musum_stream.errors import SourceError, UsageError
from musum_stream.run.alerts import CHANGE_INTERVAL
from musum_stream.run.level import LevelMeter
from musum_stream.run.plan import Plan
from musum_stream.sources import Gap, Source

BACKLOG = 8  # blocks
PATIENCE = 0.1  # seconds that a thread waits before it looks at anything else


@dataclass(frozen=True, eq=False)
class Arrival:
    """A block, made mono and clean."""

    y: Audio
    sr: int
    invalid: int  # samples that had to be zeroed
    levels: list[float]

    @property
    def seconds(self) -> float:
        return len(self.y) / self.sr


class Reader:
    def __init__(self, source: Source, plan: Plan, measure_levels: bool) -> None:
        self.ended = False
        self.channels_cancel = False  # so far the channels have had sound, and their mean none
        self._source = source
        self._channel = plan.channel
        setattr(source, "may_mix", plan.channel is None)  # noqa: B010
        self._seconds_left = plan.stop_after or math.inf
        self._meter = LevelMeter() if measure_levels else None
        self._has_sound = False
        self._queue: queue.Queue[Arrival | Gap | Exception | None] = queue.Queue(BACKLOG)
        self._abandoned = False
        self._thread = threading.Thread(target=self._read, name="musum-reader", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def take(self) -> Arrival | Gap | None:
        """Return the next item, or None if the source is idle or has ended."""
        if self.ended:
            return None
        try:
            item = self._queue.get(timeout=PATIENCE)
        except queue.Empty:
            return None
        self.ended = item is None or isinstance(item, Exception)
        if isinstance(item, Exception):
            raise item
        return item

    def catch_up(self, patience: float) -> Iterator[Arrival | Gap]:
        """Yield all that has arrived by now, including what still waits in a pipe."""
        deadline = time.monotonic() + patience
        least = BACKLOG + 2  # the queue, the item in the reader's hand, and the pipe's
        while (least > 0 or time.monotonic() < deadline) and (item := self.take()):
            least -= 1
            yield item

    def abandon(self) -> None:
        self._abandoned = True
        self._source.close()

    def _read(self) -> None:
        try:
            for item in self._items():
                self._put(item)
                if self._abandoned or self._seconds_left <= 0:
                    break
        except Exception as error:
            self._put(error)
        else:
            self._put(None)

    def _items(self) -> Iterator[Arrival | Gap]:
        for item in self._source:
            if isinstance(item, Gap):
                yield item
                continue
            try:
                check_pcm(item.samples)
                sr = check_rate(item.sr)
            except UsageError as error:
                raise SourceError(f"cannot read {self._source.name}: {error}") from error
            longest = int(CHANGE_INTERVAL * sr)  # the monitor looks between blocks
            for start in range(0, len(item.samples), longest):
                yield self._prepare(item.samples[start : start + longest], sr)

    def _put(self, item: Arrival | Gap | Exception | None) -> None:
        while not self._abandoned:
            with suppress(queue.Full):
                return self._queue.put(item, timeout=PATIENCE)
        return None

    def _prepare(self, samples: Pcm, sr: int) -> Arrival:
        samples = self._choose_channel(samples)
        if len(samples) > self._seconds_left * sr - 0.5:
            samples = samples[: round(self._seconds_left * sr)]
            self._seconds_left = 0
        self._seconds_left -= len(samples) / sr
        y, invalid = to_clean_mono(samples)
        if y is samples:  # a source may reuse its buffer
            y = y.copy()
        if not self._has_sound and len(y):
            self._look_for_sound(y, samples)
        return Arrival(y, sr, invalid, self._meter.measure(y, sr) if self._meter else [])

    def _choose_channel(self, samples: Pcm) -> Pcm:
        if self._channel is None:
            return samples
        channels = np.atleast_2d(samples.T)
        if self._channel <= len(channels):
            return channels[self._channel - 1]
        if self._has_sound:  # the layout has changed in mid-stream: keep listening
            return samples
        raise SourceError(
            f"{self._source.name} has no channel {self._channel}: it has only {len(channels)}."
        )

    def _look_for_sound(self, y: Audio, samples: Pcm) -> None:
        if y.std(dtype=np.float64) >= SILENCE:
            self._has_sound = True
        elif samples.ndim == 2:
            first, _ = to_clean_mono(samples[:, 0])
            self.channels_cancel |= bool(first.std(dtype=np.float64) >= 100 * SILENCE)
