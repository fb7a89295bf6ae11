"""Onsets, tempo and beats, after Ellis (2007). librosa's versions take seconds to load."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.spectra import STEP, spectrogram, step_length

SPAN = 344  # steps in which the tempo is assumed to be steady: 8 s
PERIODS = np.arange(8, 88)  # steps in a beat: 320 to 30 a minute
LIKELIEST = 0.5 / STEP  # people tap at about 120 a minute, give or take an octave
LOG_PRIOR = (-0.5 * np.log2(PERIODS / LIKELIEST) ** 2).astype(np.float32)
FFT_SIZE = 432  # at least a span and the longest period, so that nothing wraps around
BEATS_AROUND = 3  # on each side of a beat, which should fall on onsets too


def onset_strength(spectra: Floats, before: Floats) -> Floats:
    """Return how much the bands rose since the step before, on average."""
    rise = spectra - before
    return np.maximum(rise, 0, out=rise).mean(axis=-1)


def onsets_of(spectra: Floats) -> Floats:
    return np.append(np.float32(0), onset_strength(spectra[1:], spectra[:-1]))


def periodicities(onsets: Floats) -> Floats:
    """Return the autocorrelation at each of PERIODS, in spans centred half a span apart."""
    padding = [(0, 0)] * (onsets.ndim - 1) + [(SPAN // 2, SPAN // 2)]
    spans = sliding_window_view(np.pad(onsets, padding), SPAN, axis=-1)[..., :: SPAN // 2, :]
    spectrum = np.fft.rfft(spans * np.hanning(SPAN).astype(np.float32), FFT_SIZE, norm="ortho")
    correlation = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, FFT_SIZE, norm="ortho")
    return correlation[..., PERIODS] / (correlation[..., :1] + 1e-20)


def salience(periodicity: Floats) -> Floats:
    """Score each of PERIODS as the beat's."""
    return np.log(np.maximum(periodicity, 1e-6)) + LOG_PRIOR


def tempo_of(snapshot: Snapshot) -> float | None:
    """Return the tempo of the passages in beats a minute, or None if they are too short to tell."""
    audio = CandidateAudio.of(snapshot)
    step = step_length(audio.sr)
    if len(audio) < PERIODS[-1] * step:
        return None
    periodicity = periodicities(onsets_of(spectrogram(audio))).mean(axis=0)
    return float(60 * audio.sr / step / PERIODS[salience(periodicity).argmax()])


def beats(onsets: Floats) -> Indices:
    """Return the steps at which beats fall. Audio with no beat gives well-spaced onsets."""
    local = periodicities(onsets)
    # One span may favour half or twice the tempo, so the mean of all spans is added.
    likeliest = salience(local + local.mean(axis=0))[:, 1:-1].argmax(axis=1) + 1
    low, peak, high = np.take_along_axis(local, likeliest[:, None] + [-1, 0, 1], axis=1).T
    between = (high - low) / 2 / np.maximum(2 * peak - low - high, 1e-6)
    periods = PERIODS[likeliest] + between.clip(-0.5, 0.5)

    steps = np.arange(len(onsets))
    period = periods[np.minimum((steps + SPAN // 4) // (SPAN // 2), len(periods) - 1)]
    support = np.zeros(len(onsets))
    for beat in range(-BEATS_AROUND, BEATS_AROUND + 1):
        weight = 1 - abs(beat) / (BEATS_AROUND + 1)
        support += weight * np.interp(steps + beat * period, steps, onsets, 0, 0)

    found, first, reach = [], 0, int(period[0])
    while first < len(onsets):
        found.append(beat := first + int(support[first : first + reach].argmax()))
        reach = int(period[beat])
        first = beat + reach // 2 + 1
    return np.array(found)
