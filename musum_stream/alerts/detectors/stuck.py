"""`stuck`: the same 0.1 to 30 s are played again and again.

Music repeats its rhythm and its loudness, but only a loop repeats its waveform for over a minute.
Comparing waveforms at every lag would be slow, so the loudness envelope says which lags to try.
"""

import numpy as np
import soxr
from numpy.typing import NDArray

from musum_stream.alerts.detectors.base import Detector, Finding, Observation
from musum_stream.alerts.detectors.downsampling import Downsampler
from musum_stream.core.arrays import Audio
from musum_stream.runtime.blas import single_threaded_blas

RATE = 4000  # Hz, or near it; lossy codecs keep the waveform of the band under 2 kHz
HOP = 20  # samples for each point of the envelope
HISTORY = 75 * RATE  # all of it must repeat
# If the latest part of it does not repeat, no loop can be found until that part is the oldest.
LATEST = 60 * RATE
SHORTEST, LONGEST = round(0.095 * RATE), round(30.1 * RATE)  # periods, with room for rounding
# Correlations. Loops through 64 kbit/s MP3 reach 0.99, and the most repetitive music 0.93.
SAME_WAVEFORM = 0.96
SAME_ENVELOPE = 0.8
STILL_LOOPING = 0.8
CANDIDATES = 5  # lags at which the waveform is compared
RECENT = 10 * RATE  # the samples that show whether a loop goes on
LONGEST_PAUSE = 20.0  # seconds without sound; a longer one is dead air, whatever repeats in it
TONE_BINS = 20  # a few steady tones have nearly all their power in this many bins of a spectrum
REACH = 2 * HOP  # samples on each side of a lag at which the waveform is compared
FINE = 16  # steps between two samples, since a period need not be a whole number of them


class StuckDetector(Detector):
    def __init__(self, is_resumed: bool) -> None:
        super().__init__(is_resumed)
        self._downsampler: Downsampler | None = None
        self._new: list[Audio] = []
        self._waveform = np.zeros(HISTORY, np.uint16)  # packed
        self._power = np.zeros(HISTORY // HOP, np.float32)  # of each hop of the waveform
        self._until_search = LATEST  # samples
        self._period: int | None = None  # of the loop in progress, in samples
        self._unmatched = 0.0  # seconds since it last repeated
        self._quiet = 0.0  # and since there last was sound

    def add(self, y: Audio, sr: int) -> None:
        if sr < RATE:
            return
        if self._downsampler is None or self._downsampler.sr != sr:
            self._downsampler = Downsampler(sr, RATE)
        self._new.append(self._downsampler.push(y))

    def check(self, observation: Observation) -> Finding | None:
        self._store_new()
        self._unmatched += observation.seconds
        self._quiet = 0.0 if observation.has_sound else self._quiet + observation.seconds
        is_audible = self._quiet < LONGEST_PAUSE
        if self._period is None:
            self._period = self._find_period() if is_audible and self._until_search <= 0 else None
            if self._period:
                self._unmatched = 0.0
                assert self._downsampler is not None
                cause = f"the same {self._period / self._downsampler.rate:.1f} s keep repeating"
                return Finding(True, HISTORY / RATE, cause)
            # A loop that an earlier session found would have been found again by now.
            is_healthy = self._unmatched > (HISTORY + RECENT) / RATE
            return Finding(False, self._unmatched) if is_healthy else None
        recent = _unpack(self._waveform[-RECENT - self._period :])
        if is_audible and _best_match(recent, self._period)[0] > STILL_LOOPING:
            self._unmatched = 0.0
        # A gap in the audio spoils the comparison for one period.
        if self._unmatched <= (self._period + RECENT) / RATE:
            return None
        self._period = None
        return Finding(False, self._unmatched)

    def _store_new(self) -> None:
        if not self._new:
            return
        new = np.concatenate(self._new)
        whole = max(len(new) - 1, 0) // HOP * HOP
        self._new = [new[whole:].copy()]
        # Differencing keeps the bass, which music repeats most exactly, from outweighing the rest.
        new = np.diff(new[: whole + 1])[-HISTORY:]
        self._until_search -= len(new)
        hops = new.reshape(-1, HOP)
        powers = np.einsum("ij,ij->i", hops, hops) / HOP
        for history, values in (self._waveform, _pack(new)), (self._power, powers):
            kept = len(history) - len(values)
            history[:kept], history[kept:] = history[len(values) :], values

    def _find_period(self) -> int | None:
        lags = _envelope_lags(np.sqrt(self._power[-LATEST // HOP :]))
        # Each third must match, so that a loud passage cannot speak for a quiet one.
        if not (lags := [lag for lag in lags if self._match(lag, third=2)[0] > SAME_WAVEFORM]):
            self._until_search = HISTORY - LATEST
        for lag in lags:
            if all(self._match(lag, third)[0] > SAME_WAVEFORM for third in (1, 0)):
                match, period = self._match(lag, third=2)
                return None if _is_tone(_unpack(self._waveform), match) else period
        return None

    def _match(self, lag: int, third: int) -> tuple[float, int]:
        """Compare a third of the history, counted from the oldest, with what came `lag` later."""
        size = (HISTORY - lag) // 3
        return _best_match(_unpack(self._waveform[third * size :][: size + lag]), lag)


def _pack(y: Audio) -> NDArray[np.uint16]:
    """Keep the upper half of each float. numpy's float16 is ten times slower for quiet audio."""
    return (y.view(np.uint32) >> 16).astype(np.uint16)


def _unpack(packed: NDArray[np.uint16]) -> Audio:
    return (packed.astype(np.uint32) << 16).view(np.float32)


def _envelope_lags(envelope: Audio) -> list[int]:
    """Return the lags, in samples, at which the envelope repeats: the shortest, and the best."""
    rises = np.diff(np.convolve(envelope, np.hanning(8).astype(np.float32), "valid"))
    lags = np.arange(SHORTEST // HOP, LONGEST // HOP + 1)
    size = 9 * 2**11  # longer than the envelope and the longest lag together
    power = np.abs(np.fft.rfft(rises, size, norm="ortho")) ** 2  # with a norm, it stays float32
    products = np.fft.irfft(power, norm="ortho")[lags] * size**0.5
    energy = np.cumsum(rises**2, dtype=float)
    scores = products / np.sqrt(energy[-lags - 1] * (energy[-1] - energy[lags - 1]) + 1e-60)
    if scores.max() < SAME_ENVELOPE:
        return []
    is_peak = (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))
    good = lags[is_peak & (scores > 0.85 * scores.max())]
    return [HOP * int(lag) for lag in dict.fromkeys([*good[:CANDIDATES], lags[scores.argmax()]])]


def _best_match(waveform: Audio, lag: int) -> tuple[float, int]:
    """Return the highest correlation of a waveform with itself near a lag, and the exact lag."""
    earlier, later = waveform[:-lag], waveform[lag + REACH : -REACH]
    with single_threaded_blas():
        products = np.correlate(earlier, later)[::-1]
        scale = float(np.linalg.norm(earlier)) * float(np.linalg.norm(later))
    # The outer half is there only to let the interpolation settle.
    fine = soxr.resample(products.copy(), 1, FINE)[REACH * FINE // 2 : 3 * REACH * FINE // 2]
    return float(fine.max()) / (scale + 1e-30), lag - REACH // 2 + round(fine.argmax() / FINE)


def _is_tone(waveform: Audio, match: float) -> bool:
    """A tone or a hum repeats about as well at far shorter lags. A chord has few frequencies."""
    # The loudest few seconds, since a loop may have a pause.
    stretch = max(np.split(waveform, 15), key=np.std)
    power = np.abs(np.fft.rfft(stretch * np.hanning(len(stretch)))) ** 2
    correlation = np.fft.irfft(power, FINE * len(stretch))
    short = correlation[HOP * FINE : SHORTEST * FINE].max() / correlation[0]
    return bool(
        1 - short < 2 * (1 - match) or np.sort(power)[:-TONE_BINS].sum() < power.sum() / 500
    )
