"""`change`: the sound has turned into something else, such as static or hum."""

import math
from collections import deque

from musum_stream.alerts.detectors.base import Detector, Finding, Observation
from musum_stream.core.difference import describe_difference, spectrum_of
from musum_stream.core.features import BANDS, mel_edges
from musum_stream.core.gaussian import Gaussian

WARM_UP = 60.0  # seconds; the drift of a shorter stream says little
DRIFT_FLOOR = 100  # without it, a uniform opening makes ordinary music look like a fault
# Ordinary music stays under e^1.5 times the floor. A telephone line can be as low as 15 times.
DELTA = 1.5
THRESHOLD = 2
LEAST_VALUES = 12
MEMORY = 0.9999


class PageHinkley:
    """The Page-Hinkley test, for a lasting rise in the logarithm of the drift."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._count, self._mean, self._excess, self._lowest = 0, 0.0, 0.0, math.inf

    def has_changed(self, drift: float) -> bool:
        value = math.log(max(drift, DRIFT_FLOOR))
        self._count += 1
        self._mean += (value - self._mean) / self._count
        self._excess = MEMORY * self._excess + value - self._mean - DELTA
        self._lowest = min(self._lowest, self._excess)
        if self._count < LEAST_VALUES or self._excess - self._lowest <= THRESHOLD:
            return False
        self._start()
        return True


class ChangeDetector(Detector):
    def __init__(self, is_resumed: bool) -> None:
        super().__init__(is_resumed)
        self._test = PageHinkley()
        self._heard = 0.0
        # The stream's model at each check of the last minute. The oldest is from before a change.
        self._models: deque[Gaussian] = deque(maxlen=LEAST_VALUES)

    def check(self, observation: Observation) -> Finding | None:
        self._heard += observation.seconds
        stream = observation.stream
        if self._heard < WARM_UP or stream.drift is None:
            return None
        self._models.append(stream.model)
        if not self._test.has_changed(stream.drift):
            return None
        hz = mel_edges(stream.settings.target_sr, BANDS)[1:-1]
        now, before = spectrum_of(Gaussian.fit(stream.recent)), spectrum_of(self._models[0])
        return Finding(True, cause=describe_difference(hz, now, before))
