"""What a user's own tools find in audio: librosa's analyses, which share no code with ours."""

from collections.abc import Callable, Iterable
from functools import partial

import librosa
import numpy as np

from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.features import SILENCE
from musum_stream.core.gaussian import RIDGE, Gaussian, kl_divergence

SR = 22050
FRAME = 1102
WINDOW, HOP = 2048, 512  # librosa's defaults


def power(y: Audio, window: int = WINDOW, hop: int = HOP) -> Floats:
    """Return the (bins, windows) spectrogram, without the windows that are silence."""
    is_sound = librosa.util.frame(y, frame_length=window, hop_length=hop).std(axis=0) >= SILENCE
    return np.abs(librosa.stft(y, n_fft=window, hop_length=hop, center=False)[:, is_sound]) ** 2


def log_mel(y: Audio, window: int, hop: int, bands: int) -> Floats:
    mel = librosa.feature.melspectrogram(S=power(y, window, hop), n_fft=window, n_mels=bands)
    return np.log(mel + 1e-10 * mel.sum(axis=0) + 1e-30)


def centred(y: Audio) -> Audio:
    """Subtract each frame's mean, as the product does."""
    frames = librosa.util.frame(y, frame_length=FRAME, hop_length=FRAME, axis=0)
    return (frames - frames.mean(axis=1, keepdims=True)).ravel()


def mfcc(y: Audio) -> Floats:
    return librosa.feature.mfcc(S=librosa.power_to_db(librosa.feature.melspectrogram(S=power(y))))


def shape(y: Audio) -> Floats:
    """The logs of the spectral centroid, bandwidth, roll-off and flatness."""
    magnitude = np.sqrt(power(y))
    hertz = [
        librosa.feature.spectral_centroid(S=magnitude),
        librosa.feature.spectral_bandwidth(S=magnitude),
        librosa.feature.spectral_rolloff(S=magnitude),
    ]
    return np.vstack([*np.log1p(hertz), np.log(librosa.feature.spectral_flatness(S=magnitude))])


def samples(y: Audio) -> Floats:
    frames = librosa.util.frame(y, frame_length=FRAME, hop_length=FRAME)
    return frames[:, frames.std(axis=0) >= SILENCE].reshape(1, -1)


# Each gives (features, windows). The search has no view that resembles the last three.
ANALYSES: dict[str, Callable[[Audio], Floats]] = {
    "logmel": lambda y: log_mel(centred(y), window=FRAME, hop=FRAME, bands=26),
    "mfcc": mfcc,
    "fbank": partial(log_mel, window=551, hop=220, bands=40),
    "chroma": lambda y: librosa.feature.chroma_stft(S=power(y), tuning=0),
    "raw": samples,
    "mel64": partial(log_mel, window=1024, hop=256, bands=64),
    "contrast": lambda y: librosa.feature.spectral_contrast(S=np.sqrt(power(y))),
    "shape": shape,
}


def delta_deviations(y: Audio) -> Floats:
    """Return the deviation of each MFCC's delta, as speech tools compute them: 25 ms every 10."""
    mfccs = librosa.feature.mfcc(S=log_mel(y, window=551, hop=220, bands=40), n_mfcc=13)
    return librosa.feature.delta(mfccs, width=5).std(axis=1)


def delta_error(original: Floats, summary: Audio) -> float:
    """Return how far a summary's `delta_deviations` are from the original's: an RMS, in percent."""
    return 100 * float(np.sqrt(np.mean(np.log(delta_deviations(summary) / original) ** 2)))


class Original:
    """A track's Gaussian under some analyses, to hold its summaries against."""

    def __init__(self, y: Audio, names: Iterable[str] = ANALYSES) -> None:
        self._models = {name: _model(y, name) for name in names}

    def losses(self, summary: Audio) -> dict[str, float]:
        """Return KL(original ‖ summary) under each."""
        return {
            name: kl_divergence(model, _model(summary, name), RIDGE * (name != "raw"))
            for name, model in self._models.items()
        }


def _model(y: Audio, name: str) -> Gaussian:
    return Gaussian.fit(ANALYSES[name](y).T)
