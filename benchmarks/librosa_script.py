"""The peer: the paper's sampler as one would write it with librosa, all in memory."""

import sys

import librosa
import numpy as np
import soundfile

SR = 22050
FRAME = 1102


def summarize(y: np.ndarray, seconds: float = 30) -> np.ndarray:
    options = {"n_fft": FRAME, "hop_length": FRAME, "n_mels": 26, "center": False}
    mel = librosa.feature.melspectrogram(y=y, sr=SR, **options).T
    features = np.log(mel + 1e-10 * mel.sum(axis=1, keepdims=True) + 1e-30)
    root = np.linalg.cholesky(np.cov(features.T, bias=True) + 1e-4 * np.eye(26))
    points = (features - features.mean(axis=0)) @ np.linalg.inv(root).T
    norms = (points**2).sum(axis=1)
    shift = np.zeros(26)
    for sample in np.random.default_rng(0).standard_normal((round(seconds * SR / FRAME), 26)):
        target = sample - shift
        nearest = np.argmin(norms - points @ (2 * target))
        norms[nearest] = np.inf
        shift = points[nearest] - target
    return y[: len(points) * FRAME].reshape(-1, FRAME)[np.isinf(norms)].ravel()


if __name__ == "__main__":
    soundfile.write(sys.argv[2], summarize(librosa.load(sys.argv[1], sr=SR)[0]), SR, "FLOAT")
