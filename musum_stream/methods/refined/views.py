"""Views: the analyses through which the search listens to a summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from musum_stream.core.arrays import Audio, Floats, Indices
from musum_stream.core.features import BANDS, floored_log, mel_filters, power_spectrum
from musum_stream.core.gaussian import RIDGE, Gaussian
from musum_stream.core.settings import Settings
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.chroma import chroma_filters

CEPSTRA = 24
CEPSTRUM_BANDS = 96


@dataclass(frozen=True)
class Windows:
    """Windows of one size, spread evenly over every frame."""

    size: int
    per_frame: int
    reach: int  # how many of each neighbour's windows hear a frame too
    transform: Callable[[Audio], Floats] = power_spectrum

    def starts(self, numbers: Indices, frame_length: int) -> Indices:
        """Return where windows begin. Window 0 is the first of the frame that starts at 0."""
        centres = (numbers + 0.5) * frame_length / self.per_frame
        return np.floor(centres - self.size / 2).astype(np.intp)

    @property
    def touched(self) -> Indices:
        """The numbers of the windows that hear frame 0."""
        return np.arange(-self.reach, self.per_frame + self.reach)

    def cut(self, audio: Audio, starts: Indices) -> Floats:
        """Return the transform of (rows, samples) audio, as (rows, starts, values)."""
        return self.transform(sliding_window_view(audio, self.size, axis=1)[:, starts])


@dataclass(frozen=True, eq=False)
class View:
    windows: Windows
    describe: Callable[[Floats], Floats]  # from the windows' transform to features
    weight: float
    known: Gaussian | None = None  # the stream's own model, where the pipeline keeps one
    ridge: float = RIDGE


def log_bands(power: Floats, filters: Floats) -> Floats:
    return floored_log(power @ filters)


@cache
def _cosines() -> Floats:
    """The first columns of the orthonormal DCT-II."""
    phases = np.outer(np.arange(CEPSTRUM_BANDS) + 0.5, np.arange(CEPSTRA)) / CEPSTRUM_BANDS
    cosines = np.cos(np.pi * phases)
    return (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)


def cepstra(power: Floats, filters: Floats) -> Floats:
    return log_bands(power, filters) @ _cosines()


def chroma(power: Floats, filters: Floats) -> Floats:
    """Return each pitch class's power over that of the strongest."""
    classes = power @ filters
    return classes / (classes.max(axis=-1, keepdims=True) + 1e-30)


def spread(windows: Audio) -> Floats:
    """Return two samples with the mean and the variance of each window's many."""
    mean = windows.mean(axis=-1, keepdims=True)
    centred = windows - mean
    deviation = np.sqrt(np.vecdot(centred, centred) / windows.shape[-1])[..., None]
    return np.concatenate([mean - deviation, mean + deviation], axis=-1)


def views_of(snapshot: Snapshot) -> list[View]:
    """Return the views for a stream. The first is the model's own analysis."""
    settings = snapshot.settings
    sr = settings.target_sr
    frame = Windows(settings.frame_length, per_frame=1, reach=1)
    short = Windows(settings.scaled(512), per_frame=4, reach=1)
    long = Windows(settings.snippet_length, per_frame=2, reach=1)
    samples = Windows(settings.frame_length, per_frame=1, reach=1, transform=spread)
    return [
        View(
            frame, partial(log_bands, filters=mel_filters(sr, frame.size, BANDS)), 2, snapshot.model
        ),
        View(short, partial(log_bands, filters=mel_filters(sr, short.size, 40)), 1),
        View(long, partial(cepstra, filters=mel_filters(sr, long.size, CEPSTRUM_BANDS)), 1),
        View(long, partial(chroma, filters=chroma_filters(sr, long.size)), 1),
        View(samples, lambda pairs: pairs.reshape(-1, 1), 100, snapshot.raw, ridge=0),
    ]


def hear(views: Sequence[View], audio: Audio, starts: Callable[[Windows], Indices]) -> list[Floats]:
    """Return each view's (rows, windows, d) features of (rows, samples) audio."""
    transforms = {each: each.cut(audio, starts(each)) for each in {view.windows for view in views}}
    heard = []
    for view in views:
        transform = transforms[view.windows]
        features = view.describe(transform.reshape(-1, transform.shape[-1]))
        heard.append(features.reshape(len(audio), -1, features.shape[-1]))
    return heard


def starts_in_snippet(windows: Windows, settings: Settings) -> Indices:
    """Return a frame's own windows, or one centred window where its snippet cannot hold them."""
    starts = settings.margin + windows.starts(np.arange(windows.per_frame), settings.frame_length)
    if starts[0] < 0:
        return np.array([(settings.snippet_length - windows.size) // 2])
    return starts
