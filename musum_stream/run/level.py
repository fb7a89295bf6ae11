"""The level of a stream, in steps of a quarter of a second."""

import numpy as np

from musum_stream.core.arrays import Audio

STEP = 0.25
FLOOR = -120.0  # dBFS; stands for digital silence, which JSON could not hold as −∞


class LevelMeter:
    def __init__(self) -> None:
        self._unmeasured: Audio = np.empty(0, np.float32)

    def measure(self, y: Audio, sr: int) -> list[float]:
        """Return the RMS level in dBFS, without DC, of each step that `y` completes."""
        y = np.concatenate([self._unmeasured, y])
        length = round(STEP * sr)
        whole = len(y) // length * length
        self._unmeasured = y[whole:]
        if not whole:
            return []
        steps = y[:whole].reshape(-1, length)
        steps -= steps.mean(axis=1, keepdims=True)
        power = np.einsum("ij,ij->i", steps, steps) / length
        return np.maximum(10 * np.log10(power + 1e-30), FLOOR).tolist()
