"""Views: the analyses through which the search listens to a summary.

Users analyse a summary with windows of their own, which straddle its joins. So besides the
model's analysis there are short windows, which hear clicks, and long ones, which hear pitch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from musum_stream.core.arrays import Audio, Floats, Indices
from musum_stream.core.features import BANDS, floored_log, mel_filters, power_spectrum
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.chroma import chroma_filters
from musum_stream.methods.refined.targets import Joint, Marginals, Power, Target

SHORT_WINDOW = 512  # samples, at the default settings
SHORT_BANDS = 40
LONG_BANDS = 96
CEPSTRA = 24
BRIEF_FRAMES = 300  # a longer summary gets its means and deviations close without being told


@dataclass(frozen=True)
class Windows:
    """Windows of one size, spread evenly over every frame and numbered from a frame's first."""

    size: int
    per_frame: int

    def own(self) -> Indices:
        """Return the numbers of a frame's windows."""
        return np.arange(self.per_frame)

    def touched(self) -> Indices:
        """Return those, and the nearest of each neighbour. The others barely hear the frame."""
        return np.arange(-1, self.per_frame + 1)

    def starts(self, numbers: Indices, frame_length: int) -> Indices:
        """Return where windows begin, in samples from the start of the frame."""
        centres = (numbers + 0.5) * frame_length / self.per_frame
        return np.floor(centres - self.size / 2).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Excerpts:
    """The audio in some windows. Views that share windows share their spectra too."""

    samples: Audio  # (windows, size)

    @cached_property
    def power(self) -> Floats:
        return power_spectrum(self.samples)


@dataclass(frozen=True, eq=False)
class Analysis:
    windows: Windows
    features: Callable[[Excerpts], Floats]


@dataclass(frozen=True, eq=False)
class View:
    analysis: Analysis
    aim: Callable[[Floats], Target]  # given the features of the reservoir's frames
    weight: float


def log_bands(excerpts: Excerpts, filters: Floats) -> Floats:
    return floored_log(excerpts.power @ filters)


def cepstra(excerpts: Excerpts, filters: Floats, cosines: Floats) -> Floats:
    return log_bands(excerpts, filters) @ cosines


def chroma(excerpts: Excerpts, filters: Floats) -> Floats:
    """Return the power in each pitch class, as a vector of unit length."""
    classes = excerpts.power @ filters
    return classes / (np.linalg.norm(classes, axis=1, keepdims=True) + 1e-30)


def amplitude(excerpts: Excerpts, offset: float) -> Floats:
    """Return the root mean square about the stream's constant offset."""
    centred = excerpts.samples - offset
    return np.sqrt(np.vecdot(centred, centred) / centred.shape[1])[:, None]


def views_of(snapshot: Snapshot, k: int) -> list[View]:
    """Return the views for a summary of k frames. The first is the model's own."""
    settings = snapshot.settings
    sr, offset, power = settings.target_sr, snapshot.raw.mean.item(), snapshot.raw.covariance.item()
    frame = Windows(settings.frame_length, per_frame=1)
    short = Windows(_quick_size(settings.scaled(SHORT_WINDOW)), per_frame=4)
    long = Windows(_quick_size(settings.snippet_length), per_frame=2)

    # Relative to the stream's power, so that even a silent window is the same at any level.
    short_mel = mel_filters(sr, short.size, SHORT_BANDS) / power
    long_mel = mel_filters(sr, long.size, LONG_BANDS) / power
    pitch_classes = chroma_filters(sr, long.size) / power

    model = Analysis(frame, partial(log_bands, filters=mel_filters(sr, frame.size, BANDS)))
    detail = Analysis(short, partial(log_bands, filters=short_mel))
    timbre = Analysis(long, partial(cepstra, filters=long_mel, cosines=_cosines(LONG_BANDS)))
    harmony = Analysis(long, partial(chroma, filters=pitch_classes))
    level = Analysis(frame, partial(amplitude, offset=offset))
    views = [
        # The model and the level are known for the whole stream; the rest, for the reservoir.
        View(model, lambda _: Joint(snapshot.model), weight=3),
        View(detail, _joint, weight=2),
        View(timbre, _joint, weight=1.5),
        View(harmony, _joint, weight=1),
        View(level, lambda _: Power(power), weight=150),
    ]
    if k <= BRIEF_FRAMES:
        views.append(View(timbre, Marginals, weight=5 / Marginals.EPSILON**2))
    return views


def _joint(features: Floats) -> Joint:
    return Joint(Gaussian.fit(features))


def _quick_size(size: int) -> int:
    """Round down to four binary digits: with no large prime factor, the FFT is quick."""
    step = 2 ** max(size.bit_length() - 4, 0)
    return size // step * step


def _cosines(bands: int) -> Floats:
    """Return the first columns of the orthonormal DCT-II."""
    cosines = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(CEPSTRA)))
    return (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)
