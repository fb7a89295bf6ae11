"""Filters that fold a spectrum into the twelve pitch classes."""

from functools import lru_cache

import numpy as np

from musum_stream.core.arrays import Floats, Indices

PITCH_CLASSES = 12
LOWEST_C_HZ = 440 * 2 ** (-57 / 12)
FAVOURED_HZ = 880.0  # pitch is clearest around here
FAVOURED_OCTAVES = 2.0
BINS_AT_ONCE = 2**14  # a long frame at a high rate has a million


def _bell(deviations: Floats) -> Floats:
    return np.exp(-(deviations**2) / 2)


@lru_cache(maxsize=8)
def chroma_filters(sr: int, size: int) -> Floats:
    """Return (size // 2 + 1, 12) weights, from C up. They equal librosa's, but ignore 0 Hz."""
    filters = np.zeros((size // 2 + 1, PITCH_CLASSES), np.float32)
    for first in range(1, len(filters), BINS_AT_ONCE):
        some = filters[first : first + BINS_AT_ONCE]
        some[:] = _weights(first + np.arange(len(some))[:, None], sr / size)
    return filters


def _weights(bins: Indices, spacing: float) -> Floats:
    hz = bins * spacing
    semitones = PITCH_CLASSES * np.log2(hz / LOWEST_C_HZ)
    bin_width = np.maximum(PITCH_CLASSES * np.log2((bins + 1) / bins), 1)
    tritone = PITCH_CLASSES / 2
    off_pitch = (semitones - np.arange(PITCH_CLASSES) + tritone) % PITCH_CLASSES - tritone
    weights = _bell(off_pitch / (bin_width / 2))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return weights * _bell(np.log2(hz / FAVOURED_HZ) / FAVOURED_OCTAVES)
