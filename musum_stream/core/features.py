"""Log-mel features. The filter bank equals librosa's, which takes a second to import."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from musum_stream.core.arrays import Audio, Floats

BANDS = 26
TO_DB = 10 / np.log(10)  # features are natural logarithms of power
SILENCE = 1e-5  # a frame whose standard deviation is under this holds no sound
SILENCE_LEVEL = -100.0  # the same, in dBFS
DEAD_LEVEL = -50.0  # dBFS; by default, a broadcast that stays under this has dead air

# Slaney's mel scale is linear up to a knee and logarithmic above it.
_KNEE_HZ = 1000.0
_KNEE_MEL = 15.0
_LOG_STEP = np.log(6.4) / 27
_BLOCK = 16  # bands that are filtered in one product


def mel_edges(sr: int, bands: int) -> Floats:
    """Return the bands + 2 corner frequencies in Hz. Band i peaks at edge i + 1."""
    top = sr / 2 / _KNEE_HZ
    mels = np.linspace(0, _KNEE_MEL * min(top, 1) + np.log(max(top, 1)) / _LOG_STEP, bands + 2)
    above_knee = np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    return _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, above_knee)


def mel_power(power: Floats, sr: int, size: int, bands: int) -> Floats:
    """Sum (..., size // 2 + 1) spectra under triangles of unit area, skipping their zeros."""
    blocks = _mel_blocks(sr, size, bands)
    return np.concatenate([power[..., bins] @ filters for bins, filters in blocks], axis=-1)


@lru_cache(maxsize=16)
def _mel_blocks(sr: int, size: int, bands: int) -> list[tuple[slice, Floats]]:
    hz, edges = np.fft.rfftfreq(size, 1 / sr), mel_edges(sr, bands)
    corners = [edges[first : first + _BLOCK + 2] for first in range(0, bands, _BLOCK)]
    reaches = [slice(*np.searchsorted(hz, some[[0, -1]])) for some in corners]
    return [(bins, _triangles(hz[bins], some)) for bins, some in zip(reaches, corners, strict=True)]


def _triangles(hz: Floats, edges: Floats) -> Floats:
    filters = np.empty((len(hz), len(edges) - 2), np.float32)
    for band, corners in enumerate(sliding_window_view(edges, 3)):
        filters[:, band] = np.interp(hz, corners, [0, 2 / (corners[2] - corners[0]), 0])
    return filters


@lru_cache(maxsize=32)
def _scaled_hann(size: int) -> Audio:
    return (np.hanning(size + 1)[:-1] * size).astype(np.float32)


def power_spectrum(windows: Audio) -> Floats:
    """Return the power of (..., size) samples under a periodic Hann window."""
    # Only with a norm does numpy stay in float32, three times faster. The window undoes the norm.
    spectrum = np.fft.rfft(windows * _scaled_hann(windows.shape[-1]), norm="forward")
    parts = spectrum.astype(np.complex64, copy=False).view(np.float32)  # numpy 1 gives doubles
    parts *= parts
    return parts[..., ::2] + parts[..., 1::2]


def floored_log(power: Floats) -> Floats:
    """Take the log with a floor 100 dB under each row's total, so that level does not matter."""
    return np.log(power + (1e-10 * power.sum(axis=-1, keepdims=True) + 1e-30))


def remove_dc(frames: Audio) -> tuple[Audio, Floats]:
    """Return (n, size) frames with each one's mean subtracted, and the (n, 1) means.

    A field recorder's DC offset can be 20 dB above a quiet night, and would fill the lowest band.
    """
    means = np.einsum("ij->i", frames)[:, None] / frames.shape[1]  # faster than mean()
    return frames - means, means


def log_mel(centred: Audio, sr: int) -> Floats:
    """Return the model's (n, BANDS) features of frames that have been through `remove_dc`."""
    return floored_log(mel_power(power_spectrum(centred), sr, centred.shape[-1], BANDS))
