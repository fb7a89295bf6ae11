"""What every source is, and what it yields."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from musum_stream.core.arrays import Audio, Pcm
from musum_stream.core.mixing import Mixer, describe
from musum_stream.core.pcm import check_pcm
from musum_stream.core.settings import check_rate
from musum_stream.core.speakers import Speakers
from musum_stream.errors import SourceError, UsageError
from musum_stream.parsers import LONGEST_TIME

LONGEST_BLOCK = 2**18  # samples in a mono block, which bounds the memory for mixing
REPORT_SECONDS = 60.0  # of audio between two reports of a fault that goes on


@dataclass(frozen=True, eq=False)
class Block:
    """Samples, (n,) or (n, channels), float or integer PCM."""

    samples: Pcm
    sr: int
    probe: Audio | None = None  # of a mono block: a sparse sample of the original channels
    encoded_sr: int = 0  # the rate before encoding, if the codec has raised it, as Opus does

    @property
    def own_sr(self) -> int:
        """The rate that is enough to hold all of its sound."""
        return self.encoded_sr or self.sr

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sr

    def cut(self, start: int, stop: int | None = None) -> "Block":
        """Return the samples from `start` to `stop`, with their share of the probe."""
        samples, probe = self.samples[start:stop], self.probe
        if probe is not None and len(self.samples):
            scale = probe.shape[1] / len(self.samples)
            probe = probe[:, round(start * scale) : round((start + len(samples)) * scale)]
        return Block(samples, self.sr, probe, self.encoded_sr)


# "zeroed" samples are in the blocks, so they take no time of their own. "unrecorded" is the time
# between a recorder's files. "skipped" audio was passed over on purpose, and is not reported.
GapKind: TypeAlias = Literal["lost", "zeroed", "unrecorded", "skipped"]


@dataclass(frozen=True)
class Gap:
    """Audio that was missed, damaged or left unread."""

    seconds: float | None  # None if unknown
    reason: str
    kind: GapKind = "lost"
    is_read_error: bool = False  # the disk failed, so reading again may give the audio
    is_outside_track: bool = False  # a video's time before its audio starts, or after it ends

    @classmethod
    def outside_track(cls, seconds: float) -> "Gap":
        """Return the time for which a video has only its picture. No audio is lost in it."""
        return cls(seconds, "the video has no audio here", "skipped", is_outside_track=True)

    @property
    def missed(self) -> float:
        """The seconds by which the next block comes later. An impossible length counts as 0."""
        seconds = self.seconds or 0.0
        return seconds if self.kind != "zeroed" and 0 <= seconds <= LONGEST_TIME else 0.0


@dataclass(frozen=True)
class Notice:
    """Something that the user should know about how the source is being read."""

    message: str


@dataclass(frozen=True)
class Part:
    """One file of a source. Among a source's items, it says where the next blocks come from."""

    name: str
    path: str
    track: int | None = None  # from 1; with none, the default one
    start: float = 0.0  # seconds into the file at which reading begins
    time: float | None = None  # the Unix time of the file's first sample, if it is dated
    resolution: float = 1.0  # seconds to which that time is rounded
    time_in_zone: float | None = None  # that time, if an offset in the name is ignored
    error: str | None = None  # why it has no time, though other files have


Item: TypeAlias = Block | Gap | Notice | Part


class Source(ABC):
    """Audio from somewhere: iterate over it once, on any thread.

    Making one opens it, and raises SourceError if that cannot be done. Iterating may block for as
    long as nothing arrives. A live source yields audio as it arrives, holding none back.
    """

    name: str  # for messages and events: it holds no password or token
    stem: str  # for naming files after it
    site: str | None = None  # the name of the folder that its files are in
    live: bool = False  # its audio cannot be read again, so it is dated by when it arrives
    paced: bool = False  # a live source that plays in real time, as a pipe need not
    may_be_raw: bool = False  # the user has said what its samples are, and may be wrong
    may_be_file: bool = False  # it is read as a station, but may turn out to be a slow download
    may_read_ahead: bool = True  # a single pass may read it on another thread than the caller's
    burst: float = 0.0  # seconds that may pass between a healthy source's deliveries
    file: str | int | None = None  # the path or descriptor that no output may replace
    parts: Sequence[Part] = ()  # the files that it will read
    skimmed_length: float | None = None  # its seconds, once reading has begun, if it is skimmed
    reopen: "Callable[[], Source] | None" = None  # opens it again at the same start, if it can be
    trouble: str | None = None  # why a live source is down, for as long as it is
    bug: Exception | None = None  # the last programming error after which it connected again
    title: str | None = None  # what a station says is playing
    advice: str = ""  # what to try if it turns out to hold only silence

    @cached_property
    def highest_sr(self) -> int:
        """A sample rate that later blocks may have, if it is known ahead. Otherwise it is 0."""
        return 0

    def stated_speakers(self) -> Speakers:
        """Return each channel's speaker, or () if that is not known. Ask before reading begins."""
        return ()

    @abstractmethod
    def __iter__(self) -> Iterator[Block | Gap]: ...

    def mono_blocks(self, channel: int | None = None) -> Iterator[Item]:
        """Yield the audio to analyse: one channel (from 1) or their mix, in place of iterating.

        The blocks are mono, finite float32, and the caller's to keep.
        """
        downmixer = Downmixer(self, channel)
        for item in self._items():
            yield from downmixer.take(item)
        yield from downmixer.finish()

    def read_part(self, part: Part, channel: int | None = None) -> Iterator[Item]:
        """Yield the `mono_blocks` of one of its files, which may be read any number of times."""
        raise NotImplementedError

    def _items(self) -> Iterator[Block | Gap | Part]:
        """Yield what iterating does, with each Part before its audio."""
        yield from self.parts[:1]
        yield from self

    @property
    def progress(self) -> float | None:
        """The share that has been read, from 0 to 1, if that is known."""
        return None

    def close(self) -> None:  # noqa: B027 (most sources have nothing to do)
        """Make the iteration end soon. May be called from any thread, and returns at once."""


class Downmixer:
    """Turns a source's blocks into mono ones, and reports what it had to do."""

    def __init__(self, source: Source, channel: int | None) -> None:
        self._source = source
        self._channel = channel
        self._mixer: Mixer | None = None  # from the first block on
        self._probe: Audio | None = None  # of the audio that the mixer has not yet given back
        self._notices: set[str] = set()
        self._encoded_sr = 0
        self._is_refusing = False  # the last block was impossible
        self._zeroed = 0.0  # seconds, not yet reported
        self._until_report = 0.0

    def take(self, item: Block | Gap | Part) -> Iterator[Item]:
        if not isinstance(item, Block):
            yield from self._flush()
            yield item
            return
        try:
            check_pcm(item.samples)
            sr = check_rate(item.sr)
        except UsageError as error:
            yield from self._refuse(str(error))
            return
        self._is_refusing = False
        samples = yield from self._choose_channel(item.samples)
        if self._mixer is None or self._mixer.sr != sr:
            yield from self._flush()
            self._mixer = Mixer(sr)
        self._encoded_sr = item.encoded_sr
        for start in range(0, len(samples), LONGEST_BLOCK):
            yield from self._mix(self._mixer, samples[start : start + LONGEST_BLOCK])
        if self._source.paced:  # it may stall at any time
            yield from self._flush()

    def finish(self) -> Iterator[Item]:
        yield from self._flush()
        yield from self._report_zeroed()

    def _refuse(self, cause: str) -> Iterator[Item]:
        if self._mixer is None:
            raise SourceError(f"cannot read {self._source.name}: {cause}")
        if not self._is_refusing:
            self._is_refusing = True
            yield from self._flush()
            yield Gap(None, f"audio was left out ({cause.rstrip('.')})")

    def _choose_channel(self, samples: Pcm) -> Generator[Notice, None, Pcm]:
        if self._channel is None:
            return samples
        channels = np.atleast_2d(samples.T)
        if self._channel <= len(channels):
            return channels[self._channel - 1]
        if self._mixer is None:
            raise SourceError(
                f"{self._source.name} has no channel {self._channel}: it has only {len(channels)}."
            )
        yield from self._notice(f"Where there is no channel {self._channel}, the mix is used.")
        return samples

    def _mix(self, mixer: Mixer, samples: Pcm) -> Iterator[Item]:
        invalid = mixer.invalid
        y = mixer.mix(samples)
        if np.may_share_memory(y, samples):  # the source may use its buffer again
            y = y.copy()
        held, self._probe = self._probe, mixer.probe if len(mixer.probe) > 1 else None
        if held is not None and held.size and len(held) == len(mixer.probe):
            self._probe = np.concatenate([held, mixer.probe], axis=1)
        yield from self._output(mixer, y)
        self._zeroed += (mixer.invalid - invalid) / mixer.sr
        self._until_report -= len(samples) / mixer.sr
        if self._zeroed and self._until_report <= 0:
            yield from self._report_zeroed()

    def _flush(self) -> Iterator[Item]:
        if self._mixer and self._mixer.held:
            yield from self._output(self._mixer, self._mixer.flush())

    def _output(self, mixer: Mixer, y: Audio) -> Iterator[Item]:
        if mixer.cancelled:
            yield from self._notice(describe(mixer.cancelled))
        if len(y):
            yield Block(y, mixer.sr, self._probe, self._encoded_sr)
            self._probe = None if self._probe is None else self._probe[:, :0]

    def _notice(self, message: str) -> Iterator[Notice]:
        if message not in self._notices:
            self._notices.add(message)
            yield Notice(message)

    def _report_zeroed(self) -> Iterator[Gap]:
        if self._zeroed:
            hint = " (check that --format is right)" if self._source.may_be_raw else ""
            yield Gap(self._zeroed, f"NaN or infinite samples were taken as zero{hint}", "zeroed")
            self._zeroed, self._until_report = 0.0, REPORT_SECONDS
