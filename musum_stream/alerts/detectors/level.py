"""The level of a stream, measured so that clicks and a DC offset do not count as sound."""

from collections import deque

import numpy as np

from musum_stream.core.arrays import Audio, Floats

STEP = 0.25  # seconds
SLICES = 50  # in a step
SUSTAIN = 9  # slices in a row that sound fills, and a click or crackle does not
FLOOR = -120.0  # dBFS; stands for digital silence, which JSON could not hold as −∞


def _decibels(power: Floats) -> Floats:
    return np.maximum(10 * np.log10(power + 1e-30), FLOOR)


class LevelMeter:
    def __init__(self) -> None:
        self._unmeasured: Audio = np.empty(0, np.float32)
        self._powers: deque[float] = deque(maxlen=round(60 / STEP))

    def measure(self, y: Audio, sr: int) -> Floats:
        """Return each whole step's RMS level in dBFS, without DC, as far as it is sustained."""
        y = np.concatenate([self._unmeasured, y])
        length = round(STEP * sr)
        whole = len(y) // length * length
        self._unmeasured = y[whole:].copy()
        if not whole:
            return np.empty(0)
        size = max(length // SLICES, 1)
        steps = y[:whole].reshape(-1, length)
        slices = steps[:, : length // size * size].reshape(len(steps), -1, size)  # a view
        offsets = np.einsum("ijk->ij", slices).mean(axis=1, dtype=float, keepdims=True) / size
        steps -= offsets.astype(np.float32)
        sustained = np.einsum("ijk,ijk->ij", slices, slices) / size
        powers = sustained.mean(axis=1)
        self._powers.extend(powers.tolist())
        for _ in range(min(SUSTAIN, sustained.shape[1]) - 1):
            sustained = np.minimum(sustained[:, 1:], sustained[:, :-1])
        # A slice of a deep tone can lie 6 dB under the whole.
        return _decibels(np.minimum(powers, 4 * sustained.max(axis=1)))

    def level(self, seconds: float) -> float:
        """Return the RMS level of the last `seconds`, and of one step at least."""
        powers = list(self._powers)[-max(round(seconds / STEP), 1) :]
        return float(_decibels(np.array(sum(powers) / max(len(powers), 1))))
