"""Whether a stream's sound lies above the band that is analysed, as a bat's calls do.

Resampling removes such sound and leaves the hiss under it, which would pass for a recording.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from musum_stream.core.arrays import Audio, Flags, Floats
from musum_stream.core.features import SILENCE

CELL = 256  # resampled samples: short enough to show a call, and long enough to smooth hiss
STEADY = 30  # the ratio of energy per Hz above the band to that inside it; for hiss it is 1
WIDEST = 2.5  # with STEADY, this refuses sound that has 75 times more energy above than inside
SALIENT = 2  # times the background's power


@dataclass(frozen=True)
class Balance:
    """Energies in and above the band, as power times seconds. `a + b` is that of both streams."""

    inside: float = 0.0
    events: float = 0.0  # the part of `inside` that stands out from the background
    above: float = 0.0  # divided by about how many times wider than the band its range is
    calls: float = 0.0  # what stands out above the band, with nothing to match it inside

    @classmethod
    def of(cls, source: Audio, sr: int, resampled: Audio, target_sr: int) -> Balance:
        """Compare a few seconds of audio before and after resampling."""
        cells, kept = len(resampled) // CELL, _energy(resampled, target_sr)
        # Most audio is at an ordinary rate and loses next to nothing, which is quickly seen.
        if not cells or sr <= target_sr or (sr <= 48000 and _energy(source, sr) <= 1.1 * kept):
            return cls.unexamined(kept)
        resampled = resampled[: cells * CELL].reshape(cells, CELL)
        squares = np.einsum("ij,ij->i", resampled, resampled) / CELL
        inside = np.maximum(squares - (np.einsum("ij->i", resampled) / CELL) ** 2, 0)
        edges = np.minimum(np.arange(cells + 1) * CELL * sr // target_sr, len(source))
        total = np.add.reduceat(np.square(source[: edges[-1]]), edges[:-1]) / np.diff(edges)
        # Under this share of the total, the difference is the resampler's ripple.
        above = np.maximum(0.999 * total - squares - SILENCE**2, 0)

        widths = max(sr / target_sr - 1, 1)
        (rise_inside, is_event), (rise_above, is_salient) = _rises(inside), _rises(above)
        # A click rises in proportion to the width of each band.
        is_call = is_salient & (rise_above > np.maximum(inside, 4 * widths * rise_inside))
        # Hiss alone has `widths` times the energy above the band, and must stay well under STEADY.
        scale = max(min(widths, WIDEST), widths / 12)
        powers = inside, rise_inside[is_event], above / scale, rise_above[is_call]
        return cls(*(float(power.sum()) * CELL / target_sr for power in powers))

    @classmethod
    def unexamined(cls, energy: float) -> Balance:
        return cls(inside=energy, events=energy)

    def __add__(self, other: Balance) -> Balance:
        return Balance(
            **{name: energy + getattr(other, name) for name, energy in vars(self).items()}
        )

    @property
    def lies_above(self) -> bool:
        """Whether the band holds next to nothing, while a steady sound or calls lie above it."""
        return self.above > STEADY * self.inside or self.calls > 2 * self.events + self.inside / 100


def _energy(y: Audio, sr: int) -> float:
    return float(y @ y) / sr


def _rises(powers: Floats) -> tuple[Floats, Flags]:
    """Return how far each cell lies over the background, and which stand out from it."""
    background = np.partition(powers, len(powers) // 4)[len(powers) // 4]
    return powers - background, powers > SALIENT * background
