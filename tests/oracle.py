"""Independent answers, from librosa and the textbook formula."""

import librosa
import numpy as np


def log_mel(y, sr=22050, length=1102):
    """The features of the frames that are not silence, each without its mean."""
    frames = y[: len(y) // length * length].astype(np.float64).reshape(-1, length)
    y = (frames - frames.mean(axis=1, keepdims=True)).ravel()
    options = {"n_fft": length, "hop_length": length, "n_mels": 26, "center": False}
    mel = librosa.feature.melspectrogram(y=y, sr=sr, **options).T
    mel = mel[frames.std(axis=1) >= 1e-5]
    return np.log(mel + 1e-10 * mel.sum(axis=1, keepdims=True) + 1e-30)


def kl(p_rows, q_rows, ridge=1e-4):
    d = p_rows.shape[1]
    p, q = (np.cov(rows.T, bias=True) + ridge * np.eye(d) for rows in (p_rows, q_rows))
    shift = q_rows.mean(axis=0) - p_rows.mean(axis=0)
    inverse = np.linalg.inv(q)
    volume = np.linalg.slogdet(q)[1] - np.linalg.slogdet(p)[1]
    return (np.trace(inverse @ p) + shift @ inverse @ shift - d + volume) / 2


def kl_of_files(original, summary):
    return kl(*(log_mel(librosa.load(path, sr=22050)[0]) for path in (original, summary)))
