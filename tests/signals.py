"""Made-up audio for the tests."""

import numpy as np


def music(seconds, sr=22050, seed=0):
    """Plucked notes, drums and hiss: varied enough to fill all the dimensions of the model."""
    rng = np.random.default_rng(seed)
    y = 0.002 * rng.standard_normal(round(seconds * sr))
    t = np.arange(sr // 2) / sr
    for start in range(0, len(y), sr // 5):
        pitch = 110 * 2 ** (rng.integers(36) / 12)
        partials = [h for h in range(1, rng.integers(3, 9)) if h * pitch < sr / 2]
        note = sum(rng.random() / h * np.sin(2 * np.pi * h * pitch * t) for h in partials)
        note *= np.exp(-t * rng.uniform(8, 20)) * np.minimum(t * 200, 1)
        if rng.random() < 0.4:
            drum = np.convolve(rng.standard_normal(len(t)), np.hanning(rng.integers(3, 20)), "same")
            note += 0.1 * drum * np.exp(-t * 30)
        part = y[start : start + len(t)]
        part += rng.uniform(0.05, 0.25) * note[: len(part)]
    return y.astype(np.float32)


def tone(seconds, sr=22050, hz=1000):
    return (0.25 * np.sin(2 * np.pi * hz * np.arange(round(seconds * sr)) / sr)).astype(np.float32)


def pcm(y):
    """Floats as s16le bytes."""
    return (np.clip(y, -1, 1) * 32767).astype("<i2").tobytes()
