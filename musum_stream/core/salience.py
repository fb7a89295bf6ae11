"""Which sounds stand out in a minute or two of log-mel frames, and what they are like.

Everything is measured against the *background*, the usual spectrum of a *stretch*: frames with no
gap, file's edge or digital silence among them. So level does not matter, and neither does a change
from one stretch to the next.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from musum_stream.core.arrays import Flags, Floats, Indices, squared_norms
from musum_stream.core.features import BANDS, TO_DB, mel_edges
from musum_stream.core.settings import Settings


class Scale(NamedTuple):
    """A length of sound to look for. Times are in seconds."""

    width: float  # the frames are averaged over this long
    step: float  # between the averages that stand for the audio around a sound
    quantile: float  # of those averages, in each band: a sound must rise above it
    looks_ahead: bool  # if not, a sound that goes on for minutes still stands out as it begins


SCALES = Scale(0.15, 0.1, 0.9, True), Scale(1.25, 0.4, 0.7, False)
BEFORE, BLOCK, AFTER = 60.0, 20.0, 15.0  # seconds: each block is searched with this much around it
SHORTEST_PAST = 20.0  # seconds of a stretch, before which every scale looks ahead
BACKGROUND = 0.4  # a quantile; under the median, so that a sound may fill half of a short file
LEAST_SCORE = 1.8  # dB, as a root mean square over the bands; steady noise stays under it
EDGE = 0.15  # seconds at each end of a stretch, where a click may come from the cut itself
LONGEST_SOUND = 5.0  # seconds on each side of a peak that may belong to the same sound
PEAK_SPACING = 1.0  # seconds
MOST_PEAKS = 10  # that are scored in a block, at each scale
EXTENT = 0.35  # a sound lasts while its excess is over this share of its peak's,
LONGEST_PAUSE = 0.3  # except for pauses of up to so many seconds
DESCRIBED = 2.5  # seconds on each side of a peak that its descriptor is made from
DEPTH = 3.5  # of a descriptor's spectrum, in log power: 15 dB, so that the background is left out
TILT = 1.5  # of that spectrum, as a power of the frequency, since most sound is strongest low down
LENGTH_WEIGHT = 0.3  # in a descriptor, of the logarithm of the sound's length


class Sound(NamedTuple):
    """What was found around a peak. `first` and `end` are frames."""

    first: int
    end: int
    low_hz: float
    high_hz: float
    descriptor: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Peak:
    frame: int
    score: float
    excess: Floats  # of every frame, at the scale that found the peak


class Context:
    """A block of frames, with those before and after it."""

    def __init__(
        self, features: Floats, has_sound: Flags, follows: Flags, settings: Settings
    ) -> None:
        self._settings, self._features = settings, features
        breaks = np.flatnonzero(~follows[1:] | (has_sound[1:] != has_sound[:-1])) + 1
        self._edges = np.concatenate([[0], breaks, [len(features)]])
        self._backgrounds = np.zeros((len(self._edges) - 1, BANDS), np.float32)
        self._room = np.zeros(len(features), np.intp)  # frames to the nearer end of the stretch
        self._sums = np.zeros((len(features) + 1, BANDS), np.float32)  # of features less background
        step = settings.frames_in(0.2)
        for number, (first, end) in enumerate(pairwise(self._edges.tolist())):
            if has_sound[first]:
                self._backgrounds[number] = _quantile(features[first:end:step], BACKGROUND)
                self._sums[first + 1 : end + 1] = features[first:end] - self._backgrounds[number]
                counts = np.arange(1, end - first + 1)
                self._room[first:end] = np.minimum(counts, counts[::-1])
        pairs = self._sums.view(np.complex64)  # two bands at a time is twice as fast
        np.cumsum(pairs, axis=0, out=pairs)
        self._excesses = np.zeros((len(SCALES), len(features)), np.float32)

    def peaks(self, first: int, end: int, least: float = LEAST_SCORE) -> list[Peak]:
        """Return the frames from `first` to `end` that score at least `least`, best first."""
        found = (
            peak
            for scale, excess in zip(SCALES, self._excesses, strict=True)
            for peak in self._peaks(first, end, scale, excess, least)
        )
        return sorted(found, key=lambda peak: -peak.score)

    def sound(self, peak: Peak) -> Sound:
        """Find where a peak's sound begins and ends, and describe it."""
        frames_in, at = self._settings.frames_in, peak.frame
        stretch = int(self._stretch_of(at))
        low, high = self._edges[stretch : stretch + 2]

        def around(seconds: float) -> Indices:
            return np.arange(max(at - frames_in(seconds), low), min(at + frames_in(seconds), high))

        near = around(LONGEST_SOUND)
        loud = near[peak.excess[near] >= EXTENT * peak.excess[at]]
        bursts = np.cumsum(np.diff(loud, prepend=0) - 1 > frames_in(LONGEST_PAUSE))
        own = loud[bursts == bursts[np.searchsorted(loud, at)]]

        near, background = around(DESCRIBED), self._backgrounds[stretch]
        weights = self._excesses[0][near] ** 2 + 1e-6  # alike, whichever scale found the sound
        weights /= weights.sum()
        rise = np.maximum(weights @ self._features[near] - background, 0)
        edges = _band_edges(self._settings.target_sr)
        bands = np.flatnonzero(rise >= rise.max() / 2)
        seconds = self._settings.frame_seconds / squared_norms(weights)
        descriptor = _descriptor(background, rise, edges[1:-1], float(seconds))
        low_hz, high_hz = edges[[bands[0], bands[-1] + 2]].round().tolist()
        return Sound(int(own[0]), int(own[-1]) + 1, low_hz, high_hz, descriptor)

    def _peaks(
        self, first: int, end: int, scale: Scale, excess: Floats, least: float
    ) -> Iterator[Peak]:
        """Score each peak of the excess by its height, and by how unlike the other frames it is."""
        frames_in = self._settings.frames_in
        half, reach = frames_in(scale.width) // 2, frames_in(LONGEST_SOUND)
        usable = np.flatnonzero(self._room > half + frames_in(EDGE))
        others = usable[:: frames_in(scale.step)]
        # A sound that goes on must not raise the level that it is measured against.
        early = len(others) if scale.looks_ahead else (others < frames_in(BEFORE + BLOCK)).sum()
        searched = usable[(usable >= first - reach) & (usable < end + reach)]
        if not (early and len(searched)):
            return
        usual = self._averages(others, half)
        # In little audio, a sound of some seconds would itself reach the scale's quantile.
        share = np.clip(1 - LONGEST_SOUND / scale.step / early, BACKGROUND, scale.quantile)
        above = np.maximum(self._averages(searched, half) - _quantile(usual[:early], share), 0)
        excess[searched] = np.sqrt(squared_norms(above))

        tops = _local_maxima(excess, first, end, frames_in(PEAK_SPACING))
        tops = tops[np.argsort(-excess[tops], kind="stable")[:MOST_PEAKS]]
        spectra = self._averages(tops, half)
        squares = squared_norms(usual) - 2 * spectra @ usual.T
        ago = np.subtract.outer(tops, others, dtype=np.int32)
        # With too little of their own past, the first sounds of a stretch would all seem new.
        is_early = tops - self._edges[self._stretch_of(tops)] < frames_in(SHORTEST_PAST)
        squares[np.where(is_early[:, None] | scale.looks_ahead, np.abs(ago), ago) < reach] = 0
        # The background itself, which is all zeros here, always counts as one of the other frames.
        nearest = np.sqrt(np.maximum(squared_norms(spectra) + squares.min(axis=1, initial=0), 0))
        scores = TO_DB * np.sqrt(excess[tops] * nearest / BANDS)
        for frame, score in zip(tops.tolist(), scores.tolist(), strict=True):
            if score >= least:
                yield Peak(frame, score, excess)

    def _stretch_of(self, frames: Indices | int) -> Indices:
        return np.searchsorted(self._edges, frames, side="right") - 1

    def _averages(self, frames: Indices, half: int) -> Floats:
        """Return the mean over `half` frames on each side of these, less the background."""
        sums = self._sums.take(frames + half + 1, axis=0) - self._sums.take(frames - half, axis=0)
        return sums / np.float32(2 * half + 1)


@lru_cache(maxsize=4)
def _band_edges(sr: int) -> Floats:
    return mel_edges(sr, BANDS)


def _quantile(rows: Floats, share: float) -> Floats:
    """Return a quantile of each column. Sorting is several times faster than `np.quantile`."""
    columns = rows.T.copy()
    columns.sort()
    return columns[:, int(share * (len(rows) - 1))]


def _local_maxima(values: Floats, first: int, end: int, spacing: int) -> Indices:
    """Return where the highest value lies in each `spacing` values, unless it is 0."""
    padded = np.zeros(-(-(end - first) // spacing) * spacing, values.dtype)
    padded[: end - first] = values[first:end]
    tops = padded.reshape(-1, spacing).argmax(axis=1) + np.arange(first, end, spacing)
    return tops[values[tops] > 0]


def _descriptor(background: Floats, rise: Floats, hz: Floats, seconds: float) -> tuple[float, ...]:
    """Return the shape of the top of a sound's own spectrum, and then a number for its length."""
    own = background + np.log(np.expm1(rise, dtype=np.float64) + 1e-9) + TILT * np.log(hz)
    shape = np.maximum(own - own.max(), -DEPTH)
    shape -= shape.mean()
    shape /= max(np.linalg.norm(shape), DEPTH / 2)  # a flat shape is not magnified
    return tuple(np.append(shape, LENGTH_WEIGHT * np.log(seconds)).round(3).tolist())
