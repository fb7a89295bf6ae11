"""What is known of a whole stream without keeping any of its audio."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.core.drift import Drift
from musum_stream.core.features import BANDS
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.settings import Settings

MOST_SECONDS = 1e15  # of any stream, merged or not: its frames can still be counted in 64 bits


@dataclass(frozen=True, eq=False)
class Statistics:
    """A stream's models and times. `a + b` is one stream after the other."""

    settings: Settings
    model: Gaussian  # of the log-mel features of every sounding frame
    raw: Gaussian  # of their samples
    recent: Floats  # the features of the latest sound, for the drift
    heard: float  # seconds of audio, silence included
    silent: float  # seconds of that which were silence
    missed: float  # seconds in gaps of known length, which count in the frames' times

    @staticmethod
    def empty(settings: Settings) -> Statistics:
        recent = np.empty((0, BANDS), np.float32)
        return Statistics(settings, Gaussian.empty(BANDS), Gaussian.empty(1), recent, 0.0, 0.0, 0.0)

    def __add__(self, other: Statistics) -> Statistics:
        drift = self.drift + other.drift
        return Statistics(
            self.settings,
            drift.model,
            self.raw + other.raw,
            drift.recent,
            self.heard + other.heard,
            self.silent + other.silent,
            self.missed + other.missed,
        )

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Statistics)}

    @property
    def sound(self) -> float:
        """Seconds of sound in the model."""
        return self.model.count * self.settings.frame_seconds

    @property
    def drift(self) -> Drift:
        return Drift(self.settings, self.model, self.recent)
