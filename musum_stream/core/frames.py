"""Cutting audio into frames, and holding the frames that a summary may be made of."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio, Flags, Floats, Indices, squared_norms
from musum_stream.core.features import BANDS, SILENCE, TO_DB, log_mel, remove_dc
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.settings import Settings

SLICE_SAMPLES = 2**18  # measured at a time, so that a long summary needs no more memory
PACKED_RANGE = 80  # dB between a frame's bands; the noise of 16 bits lies some 25 dB lower still


@dataclass(frozen=True, eq=False)
class Frames:
    """Candidates for a summary: non-silent frames with their features and times.

    A snippet is a frame's audio with a margin on each side, for crossfades. Each is a separate
    array that is never written to, so a copy of the set can share them and takes microseconds.
    """

    snippets: NDArray[np.object_]  # (n,) arrays of margin + frame + margin samples
    features: Floats  # (n, BANDS) log-mel
    times: Floats  # (n,) each frame's start in the source, in seconds
    gains: Floats  # (n,) the scale of each snippet: 1, unless it is packed into 16 bits

    @classmethod
    def blank(cls, count: int) -> Frames:
        features = np.zeros((count, BANDS), np.float32)
        return cls(np.empty(count, object), features, np.zeros(count), np.ones(count, np.float32))

    @classmethod
    def join(cls, *parts: Frames) -> Frames:
        return cls(
            np.concatenate([part.snippets for part in parts]),
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.gains for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Indices | slice) -> Frames:
        return Frames(self.snippets[rows], self.features[rows], self.times[rows], self.gains[rows])

    def audio(self, rows: Indices | slice) -> Audio:
        """Return the snippets of one or more rows, as (rows, snippet_length)."""
        snippets, gains = self.snippets[rows], self.gains[rows]
        audio = np.concatenate(snippets.tolist(), dtype=np.float32).reshape(len(snippets), -1)
        if (gains != 1).any():
            audio *= gains[:, None]
        return audio

    def detached(self) -> Frames:
        """Return these frames with copies of their audio, so that a larger array can be freed."""
        return replace(self, snippets=_copies(self.snippets))

    def packed(self) -> Frames:
        """Return copies, at 16 bits where that leaves the features as they are."""
        copies = Frames.join(self.detached())
        if len(rows := np.flatnonzero(can_pack(self.features))):
            samples, copies.gains[rows] = pack(self.audio(rows))
            copies.snippets[rows] = _copies(samples)
        return copies

    def put(self, rows: Indices, frames: Frames) -> None:
        self.snippets[rows] = frames.snippets
        self.features[rows] = frames.features
        self.times[rows] = frames.times
        self.gains[rows] = frames.gains

    def delayed(self, seconds: float) -> Frames:
        return replace(self, times=self.times + seconds)


def can_pack(features: Floats) -> Flags:
    """Say which frames keep their features at 16 bits. Rounding noise would fill an empty band."""
    return np.ptp(features, axis=1) * TO_DB < PACKED_RANGE


def pack(audio: Audio) -> tuple[NDArray[np.int16], Floats]:
    """Scale each row of audio to fill 16 bits. Return the samples, and the gains that undo it."""
    gains = np.abs(audio).max(axis=-1) / np.float32(32767) + np.finfo(np.float32).tiny
    return np.rint(audio / gains[..., None]).astype(np.int16), gains


def _copies(snippets: NDArray[Any]) -> NDArray[np.object_]:
    # Unlike copy(), this keeps the GIL. Releasing it for each frame would stall the decoder.
    copies = (np.frombuffer(snippet.tobytes(), snippet.dtype) for snippet in snippets)
    return np.fromiter(copies, object, len(snippets))


@dataclass(frozen=True, eq=False)
class Measurement:
    """What the analysis finds in a run of whole frames."""

    sounding: Indices  # the frames that are not silence
    features: Floats  # (len(sounding), BANDS)
    model: Gaussian  # of the features
    raw: Gaussian  # of the sounding frames' samples, in one dimension


def measure(y: Audio, settings: Settings) -> Measurement:
    """Cut audio into frames from its first sample on, and analyse those that hold sound."""
    length = settings.frame_length
    frames = y[: len(y) // length * length].reshape(-1, length)
    step = max(SLICE_SAMPLES // length, 1)
    slices = [frames[first : first + step] for first in range(0, len(frames), step)] or [frames]
    found = (_measure_each(some, settings.target_sr) for some in slices)
    means, scatters, features = map(np.concatenate, zip(*found, strict=True))
    sounding = np.flatnonzero(scatters >= SILENCE**2 * length)
    features = features[sounding]
    between = Gaussian.fit(means[sounding])
    within = scatters[sounding].sum(dtype=np.float64)
    raw = Gaussian(between.count * length, between.mean, between.scatter * length + within)
    return Measurement(sounding, features, Gaussian.fit(features), raw)


def _measure_each(frames: Audio, sr: int) -> tuple[Floats, Floats, Floats]:
    centred, means = remove_dc(frames)
    return means, squared_norms(centred), log_mel(centred, sr)
