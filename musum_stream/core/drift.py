"""Drift: how far the latest sound is from the stream as a whole."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.settings import Settings
from musum_stream.runtime.blas import single_threaded_blas

DRIFT_SECONDS = 30.0


@dataclass(frozen=True, eq=False)
class Drift:
    """A stream's model, and its last 30 s of sound. `a + b` is one stream after the other."""

    settings: Settings
    model: Gaussian
    recent: Floats  # (n, BANDS) features

    def __add__(self, other: Drift) -> Drift:
        kept = self.settings.frames_in(DRIFT_SECONDS)
        recent = np.concatenate([self.recent, other.recent])[-kept:]
        return Drift(self.settings, self.model + other.model, recent)

    @property
    def value(self) -> float | None:
        """The KL between the two in both directions, added. None before any sound."""
        if not len(self.recent):
            return None
        with single_threaded_blas():  # on matrices this small, more threads only spin
            recent = Gaussian.fit(self.recent)
            return kl_divergence(recent, self.model) + kl_divergence(self.model, recent)
