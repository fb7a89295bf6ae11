"""The statistics of a whole stream, which need none of its audio to be kept."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.core.band import Balance
from musum_stream.core.features import BANDS
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.settings import Settings
from musum_stream.errors import SilenceError
from musum_stream.runtime.blas import single_threaded_blas

DRIFT_SECONDS = 30.0  # of the latest sound, which the drift compares with the whole stream
MOST_SECONDS = 1e15  # of any stream, merged or not: its frames can still be counted in 64 bits


@dataclass(frozen=True, eq=False)
class Statistics:
    """A stream's models and times. `a + b` describes one stream followed by the other."""

    settings: Settings
    model: Gaussian  # of the log-mel features of every sounding frame
    raw: Gaussian  # of their samples
    recent: Floats  # the features of the latest sound, for the drift
    heard: float  # seconds of audio, silence included
    silent: float  # seconds of that which were silence
    missed: float  # seconds in gaps of known length, which count in the frames' times
    balance: Balance = field(default_factory=Balance, kw_only=True)  # around the top of the band

    @staticmethod
    def empty(settings: Settings) -> Statistics:
        recent = np.empty((0, BANDS), np.float32)
        return Statistics(settings, Gaussian.empty(BANDS), Gaussian.empty(1), recent, 0.0, 0.0, 0.0)

    def __add__(self, other: Statistics) -> Statistics:
        kept = self.settings.frames_in(DRIFT_SECONDS)
        return Statistics(
            self.settings,
            self.model + other.model,
            self.raw + other.raw,
            np.concatenate([self.recent, other.recent])[-kept:],
            self.heard + other.heard,
            self.silent + other.silent,
            self.missed + other.missed,
            balance=self.balance + other.balance,
        )

    def fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Statistics)}

    @property
    def sound(self) -> float:
        """Seconds of sound in the model."""
        return self.model.count * self.settings.frame_seconds

    @cached_property
    def drift(self) -> float | None:
        """The symmetric KL between the latest sound and the whole stream. None before any sound."""
        if not len(self.recent):
            return None
        with single_threaded_blas():  # on matrices this small, more threads only spin
            recent = Gaussian.fit(self.recent)
            return kl_divergence(recent, self.model) + kl_divergence(self.model, recent)

    def check_band(self, name: str = "the audio") -> None:
        """Refuse a stream if resampling has removed nearly all of its sound."""
        if self.balance.lies_above:
            raise SilenceError(
                f"the sound of {name} lies above {self.settings.target_sr / 2000:.3g} kHz, where "
                "the analysis ends, so a summary would hold only its hiss. Use "
                '--target-sr native (in Python, target_sr="native").'
            )
