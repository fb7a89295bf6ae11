"""Measuring a whole file before any of it goes into a state or an archive."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from musum_stream.core.arrays import Audio
from musum_stream.core.band import Balance
from musum_stream.core.resampling import Batch, Resampler
from musum_stream.errors import SourceError
from musum_stream.run.catalog.fingerprint import Fingerprint, Hasher
from musum_stream.sources.base import Block, Gap, Item, Part
from musum_stream.sources.decoding.container import LONGEST_RECORDING

SILENT_LEVEL = -120  # dBFS
LOST_LEVEL = -128  # stands for a second with no audio
CLICK_SECONDS = 2  # a click may straddle two of the seconds that have a level
SHORTEST = 0.05  # seconds; anything shorter gets no level, and does not count as `blank`


@dataclass
class Scan:
    """What one file holds. All lengths are in seconds."""

    fingerprint: Fingerprint = Fingerprint()  # noqa: RUF009 (it is a tuple)
    length: float = 0.0  # as the file states it, so including `lost`
    lost: float = 0.0
    delay: float = 0.0  # of a video's audio; the other times here count from the end of that
    end: float = 0.0  # of its last sample
    blank: float = 0.0  # of digital silence at that end
    levels: bytes = b""  # a signed byte for each second, in dBFS
    damage: str | None = None  # the cause of its first gap
    failure: SourceError | None = None  # why it has no audio at all
    read_error: str | None = None  # why it could be read only in part, this time
    is_above_band: bool = False

    @property
    def is_silent(self) -> bool:
        return not self.fingerprint.opening

    @property
    def is_nearly_silent(self) -> bool:
        """True if it has only a click. A dead recorder may write the same one into every file."""
        levels = np.frombuffer(self.levels, np.int8)
        sounding, silent = np.sum(levels > SILENT_LEVEL), np.sum(levels == SILENT_LEVEL)
        return bool(sounding <= CLICK_SECONDS and sounding < silent)


def scan_file(
    part: Part, items: Iterable[Item], packets: Fingerprint | None, band_sr: float | None
) -> Scan:
    """Measure a file's mono blocks. `band_sr` is the rate at which they will be analysed.

    `packets` is the fingerprint of a lossy file. A state needs only the fingerprint, and gives no
    `band_sr`. A lossy file is then decoded only as far as its first sound.
    """
    scan, meter, band = Scan(), _SecondLevels(), _BandMeter(band_sr or math.inf)
    hasher, previous = Hasher(1), np.empty(0, np.float32)
    try:
        for item in items:
            if isinstance(item, Gap) and item.kind == "lost":
                cause = item.reason.removeprefix(f"{part.name}: ")
                scan.read_error = cause if item.is_read_error else scan.read_error
                scan.damage = scan.read_error or scan.damage or cause
                if item.seconds and item.seconds < LONGEST_RECORDING:  # or its header is damaged
                    scan.lost += item.seconds
                    scan.length += item.seconds
                hasher.note_damage()
            elif isinstance(item, Gap) and item.is_outside_track and not scan.end:
                scan.delay = item.missed
            elif isinstance(item, Block):
                y = item.samples
                if not scan.end:
                    hasher, previous = Hasher(item.sr), y[:1]  # four checksums a second
                meter.add(y, item.sr, scan.length)
                band.add(y, item.sr)
                scan.end = scan.length = scan.length + item.seconds
                if packets is None:
                    hasher.update(np.diff(y, prepend=previous).tobytes())
                    previous, blank = y[-1:], hasher.trailing_zeros // y.itemsize / item.sr
                    scan.blank = blank if blank >= SHORTEST else 0.0
                elif band_sr is None and meter.has_sound:
                    return Scan(packets, delay=scan.delay, end=math.inf)
    except SourceError as error:
        scan.failure = error
    if meter.has_sound:
        scan.fingerprint = packets or hasher.fingerprint()
    scan.levels, scan.is_above_band = meter.levels(scan.length), band.finish().lies_above
    return scan


class _SecondLevels:
    """The RMS level of each second, without DC."""

    def __init__(self) -> None:
        self.has_sound = False
        self._energy: dict[int, float] = defaultdict(float)
        self._seconds: dict[int, float] = defaultdict(float)

    def add(self, y: Audio, sr: int, position: float) -> None:
        second, done = divmod(round(position * sr), sr)
        for number, piece in enumerate(np.split(y, range(sr - done, len(y), sr)), second):
            centred = piece - piece.mean()
            energy = float(np.einsum("i,i", centred, centred))
            self.has_sound |= energy > len(piece) * 10 ** (SILENT_LEVEL / 10)
            self._energy[number] += energy / sr
            self._seconds[number] += len(piece) / sr

    def levels(self, length: float) -> bytes:
        levels = np.full(math.ceil(max(length - SHORTEST, 0)), LOST_LEVEL, np.int8)
        for number, seconds in self._seconds.items():
            if seconds >= SHORTEST and number < len(levels):
                level = 10 * math.log10(self._energy[number] / seconds + 1e-30)
                levels[number] = round(min(max(level, SILENT_LEVEL), 127))
        return levels.tobytes()


class _BandMeter:
    """Compares the sound above the analysed band with that inside it, as the analysis will."""

    def __init__(self, target_sr: float) -> None:
        self._target_sr, self._balance = target_sr, Balance()
        self._resampler: Resampler | None = None

    def add(self, y: Audio, sr: int) -> None:
        if self._resampler and self._resampler.sr != sr:
            self.finish()
        if sr > self._target_sr:
            self._resampler = self._resampler or Resampler(sr, int(self._target_sr))
            for batch in self._resampler.push(y):
                self._measure(batch, sr)

    def finish(self) -> Balance:
        if self._resampler:
            self._measure(self._resampler.finish(), self._resampler.sr)
        self._resampler = None
        return self._balance

    def _measure(self, batch: Batch, sr: int) -> None:
        self._balance += Balance.of(batch.source, sr, batch.resampled, int(self._target_sr))
