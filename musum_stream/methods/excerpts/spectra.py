"""A spectrogram that is fine enough in time for beats, and in frequency for pitch."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from musum_stream.core.arrays import Floats
from musum_stream.core.features import mel_power, power_spectrum
from musum_stream.methods.excerpts.candidates import CandidateAudio

STEP = 512 / 22050  # seconds
BANDS = 96
STEPS_AT_ONCE = 256  # few enough to stay in the processor's cache
FLOOR = 1e-6  # of the stream's power, so that level does not matter


def step_length(sr: int) -> int:
    """Return the samples in a step: a number with no large prime factor, for a quick FFT."""
    unit = 2 ** max(round(STEP * sr).bit_length() - 4, 0)
    return round(STEP * sr / unit) * unit


def spectrogram(audio: CandidateAudio) -> Floats:
    """Return the (steps, BANDS) log-mel power. Row t is centred on the start of step t."""
    return np.concatenate(list(_pieces(audio)))


def _pieces(audio: CandidateAudio) -> Iterator[Floats]:
    step = step_length(audio.sr)
    gain = np.float32((audio.sr / audio.snapshot.raw.covariance.item()) ** 0.5 / step)
    steps = -(-len(audio) // step)
    for first in range(0, steps, STEPS_AT_ONCE):
        end = min(first + STEPS_AT_ONCE, steps)
        y = audio.read((first - 2) * step, (end + 1) * step) * gain
        windows = sliding_window_view(y, 2 * step)[::step]
        power = mel_power(power_spectrum(windows), audio.sr, 2 * step, BANDS)
        # Smoothing matches the windows of twice this length that most tools use, at half the cost.
        yield np.log(power[1:-1] + (power[:-2] + power[2:]) * np.float32(0.25) + np.float32(FLOOR))
