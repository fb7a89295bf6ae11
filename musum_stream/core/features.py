"""Log-mel features. The filter bank equals librosa's, which takes a second to import."""

from functools import lru_cache

import numpy as np

from musum_stream.core.arrays import Audio, Floats

BANDS = 26
TO_DB = 10 / np.log(10)  # features are natural logarithms of power
SILENCE = 1e-5  # a frame whose standard deviation is under this holds no sound

# Slaney's mel scale is linear up to a knee and logarithmic above it.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_LOG_STEP = np.log(6.4) / 27


def mel_edges(sr: int, bands: int) -> Floats:
    """Return the bands + 2 corner frequencies in Hz. Band i peaks at edge i + 1."""
    top = sr / 2 / _KNEE_HZ
    mels = np.linspace(0, _KNEE_MEL * min(top, 1) + np.log(max(top, 1)) / _LOG_STEP, bands + 2)
    above_knee = np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    return _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, above_knee)


@lru_cache(maxsize=32)
def mel_filters(sr: int, size: int, bands: int) -> Floats:
    """Return triangular filters of unit area, (size // 2 + 1, bands)."""
    edges = mel_edges(sr, bands)
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hz = np.fft.rfftfreq(size, 1 / sr)[:, None]
    triangles = np.minimum((hz - low) / (peak - low), (high - hz) / (high - peak))
    return (np.maximum(triangles, 0) * 2 / (high - low)).astype(np.float32)


@lru_cache(maxsize=32)
def _scaled_hann(size: int) -> Audio:
    return (np.hanning(size + 1)[:-1] * size).astype(np.float32)


def power_spectrum(windows: Audio) -> Floats:
    """Return the power of (..., size) samples under a periodic Hann window."""
    # Only with a norm does numpy stay in float32, three times faster. The window undoes the norm.
    spectrum = np.fft.rfft(windows * _scaled_hann(windows.shape[-1]), norm="forward")
    parts = spectrum.view(np.float32)
    parts *= parts
    return parts[..., ::2] + parts[..., 1::2]


def floored_log(power: Floats) -> Floats:
    """Take the log with a floor 100 dB under each row's total, so that level does not matter."""
    return np.log(power + (1e-10 * power.sum(axis=-1, keepdims=True) + 1e-30))


def log_mel(windows: Audio, sr: int, bands: int = BANDS) -> Floats:
    """Return the (..., bands) features of (..., size) samples."""
    return floored_log(power_spectrum(windows) @ mel_filters(sr, windows.shape[-1], bands))
