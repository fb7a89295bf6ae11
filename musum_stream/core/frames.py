"""Frames that a summary may be made of, and how they are cut from audio."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio, Floats, Indices, squared_norms
from musum_stream.core.features import BANDS, SILENCE, log_mel
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.settings import Settings

SLICE_SAMPLES = 2**18  # measured at a time, so that a long summary needs no more memory


@dataclass(frozen=True, eq=False)
class Frames:
    """Candidates for a summary: sounding frames with their margins, features and positions.

    Each snippet is an array of its own that is never written to. So a copy of the whole set
    shares its audio, and takes microseconds.
    """

    snippets: NDArray[np.object_]  # (n,) arrays of margin + frame + margin samples
    features: Floats  # (n, BANDS) log-mel
    times: Floats  # (n,) each frame's start in the source, in seconds

    @classmethod
    def blank(cls, count: int) -> Frames:
        return cls(np.empty(count, object), np.zeros((count, BANDS), np.float32), np.zeros(count))

    @classmethod
    def join(cls, *parts: Frames) -> Frames:
        return cls(
            np.concatenate([part.snippets for part in parts]),
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.times for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Indices | slice) -> Frames:
        return Frames(self.snippets[rows], self.features[rows], self.times[rows])

    def audio(self, rows: Indices | slice) -> Audio:
        """Return the snippets of one or more rows, as (rows, snippet_length)."""
        snippets = self.snippets[rows]
        return np.concatenate(snippets.tolist()).reshape(len(snippets), -1)

    def detached(self) -> Frames:
        """Return these frames with copies of their audio, so that they pin no larger array."""
        # Unlike copy(), this keeps the GIL. Trading it for each frame would stall the decoder.
        copies = (np.frombuffer(snippet.tobytes(), np.float32) for snippet in self.snippets)
        return replace(self, snippets=np.fromiter(copies, object, len(self)))

    def put(self, rows: Indices, frames: Frames) -> None:
        self.snippets[rows] = frames.snippets
        self.features[rows] = frames.features
        self.times[rows] = frames.times

    def delayed(self, seconds: float) -> Frames:
        return replace(self, times=self.times + seconds)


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
    means = np.einsum("ij->i", frames)[:, None] / frames.shape[1]
    return means, squared_norms(frames - means), log_mel(frames, sr)
