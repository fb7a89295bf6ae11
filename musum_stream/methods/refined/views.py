"""Views: the analyses under which the search compares a summary with its source.

Users analyse a summary with windows of their own, which straddle its joins. So besides the
model's analysis there are short windows, which detect clicks, and long ones, for pitch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from musum_stream.core.arrays import Audio, Floats, Indices, squared_norms
from musum_stream.core.features import floored_log, log_mel, mel_power, power_spectrum, remove_dc
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.chroma import chroma_filters
from musum_stream.methods.refined.targets import Joint, Marginals, Power, Target

SHORT_WINDOW = 512  # samples, at the default settings
SHORT_BANDS = 40
LONG_BANDS = 96
CEPSTRA = 24
LONGEST_WINDOW = 2**18  # samples; the spectra and filters of longer ones take hundreds of MB
SHORT_SUMMARY = 300  # frames: a longer one matches means and deviations without an extra view


@dataclass(frozen=True)
class Framing:
    """Windows of one size, spread evenly over every frame and numbered from a frame's first."""

    size: int
    per_frame: int

    def own(self) -> Indices:
        """Return the numbers of a frame's windows."""
        return np.arange(self.per_frame)

    def touched(self) -> Indices:
        """Return its own and each neighbour's nearest window. The rest barely overlap it."""
        return np.arange(-1, self.per_frame + 1)

    def starts(self, numbers: Indices, frame_length: int) -> Indices:
        """Return where windows begin, in samples from the start of the frame."""
        centres = (numbers + 0.5) * frame_length / self.per_frame
        return np.floor(centres - self.size / 2).astype(np.intp)


class Samples:
    """The audio in some windows, and its spectra. Views that share windows share these."""

    def __init__(self, audio: Audio) -> None:
        self.audio = audio  # (windows, size)
        self._power: Floats | None = None  # in Python 3.11, cached_property takes a global lock

    @property
    def power(self) -> Floats:
        if self._power is None:
            self._power = power_spectrum(self.audio)
        return self._power


@dataclass(frozen=True, eq=False)
class Extractor:
    framing: Framing
    features: Callable[[Samples], Floats]


@dataclass(frozen=True, eq=False)
class View:
    extractor: Extractor
    make_target: Callable[[Floats], Target]  # given the features of the reservoir's frames
    weight: float


def model_features(samples: Samples, sr: int) -> Floats:
    centred, _ = remove_dc(samples.audio)
    return log_mel(centred, sr)


def log_bands(samples: Samples, sr: int, bands: int, power: float) -> Floats:
    """Return log-mel bands relative to the stream's power, so that level does not matter."""
    return floored_log(mel_power(samples.power, sr, samples.audio.shape[1], bands) / power)


def cepstra(samples: Samples, sr: int, power: float, cosines: Floats) -> Floats:
    return log_bands(samples, sr, len(cosines), power) @ cosines


def chroma(samples: Samples, sr: int, power: float) -> Floats:
    """Return the power in each pitch class, as a vector of unit length."""
    classes = samples.power @ chroma_filters(sr, samples.audio.shape[1]) / power
    return classes / (np.linalg.norm(classes, axis=1, keepdims=True) + 1e-30)


def mean_square(samples: Samples, offset: float) -> Floats:
    """Return the mean square about the stream's constant offset."""
    return squared_norms(samples.audio - offset)[:, None] / samples.audio.shape[1]


def views_of(snapshot: Snapshot, k: int) -> list[View]:
    """Return the views for a summary of k frames. The first is the model's own."""
    settings = snapshot.settings
    sr, offset, power = settings.target_sr, snapshot.raw.mean.item(), snapshot.raw.covariance.item()
    frame = Framing(settings.frame_length, per_frame=1)
    short = Framing(_fft_size(settings.scaled(SHORT_WINDOW)), per_frame=4)
    long = Framing(_fft_size(settings.snippet_length), per_frame=2)

    model = Extractor(frame, partial(model_features, sr=sr))
    detail = Extractor(short, partial(log_bands, sr=sr, bands=SHORT_BANDS, power=power))
    timbre = Extractor(long, partial(cepstra, sr=sr, power=power, cosines=_cosines(LONG_BANDS)))
    harmony = Extractor(long, partial(chroma, sr=sr, power=power))
    level = Extractor(frame, partial(mean_square, offset=offset))
    views = [
        # The model and the level are known for the whole stream; the rest, for the reservoir.
        View(model, lambda _: Joint(snapshot.model), weight=3),
        View(detail, _joint, weight=2),
        View(timbre, _joint, weight=1.5),
        View(harmony, _joint, weight=1),
        View(level, lambda _: Power(power), weight=150),
    ]
    if settings.snippet_length > LONGEST_WINDOW:
        return views[:1]
    if k <= SHORT_SUMMARY:
        views.append(View(timbre, Marginals, weight=5))
    return views


def _joint(features: Floats) -> Joint:
    return Joint(Gaussian.fit(features))


def _fft_size(size: int) -> int:
    """Round down to four binary digits: with no large prime factor, the FFT is quick."""
    step = 2 ** max(size.bit_length() - 4, 0)
    return size // step * step


def _cosines(bands: int) -> Floats:
    """Return the first columns of the orthonormal DCT-II."""
    cosines = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(CEPSTRA)))
    return (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)
