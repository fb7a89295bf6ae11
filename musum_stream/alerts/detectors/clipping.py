"""`clipping`: heavy clipping has set in, on a source that did not have it before."""

import numpy as np

from musum_stream.alerts.detectors.base import INTERVAL, Detector, Finding, Observation, Vote

# A lossy codec adds ripple to a clipped waveform's flat tops, so they are counted from below 1.
TOP = 0.9
SHOULDER = 0.8
HEAVY = 0.03  # share of the samples above TOP; loud, healthy music has at most 1.1% above 0.95
HABIT = 0.1  # a source that has been clipped for this share of its time always was


class ClippingDetector(Detector):
    def __init__(self, is_resumed: bool) -> None:
        super().__init__(is_resumed)
        self._vote = Vote()
        self._is_raised = is_resumed
        self._sound = self._clipped = 0.0  # seconds, outside alerts

    def check(self, observation: Observation) -> Finding | None:
        if not (observation.has_sound and observation.probe.size):
            return None
        sizes = np.abs(observation.probe)
        tops = (sizes > TOP).mean(axis=1)
        worst = tops.argmax()
        top, shoulder = tops[worst], (sizes[worst] > SHOULDER).mean() - tops[worst]
        if self._is_raised:
            is_clipped = top > HEAVY / 4
        else:
            # Clipping piles samples up at full scale, and the more so the heavier it is. A limiter
            # leaves fewer there than just below, and a full-scale tone 2.3 times as many.
            is_clipped = top > HEAVY and top > shoulder * min(1 + 7 * top, 3)
            self._sound += observation.seconds
            self._clipped += observation.seconds * is_clipped
        cause = "samples are at full scale, so the level is too high" if is_clipped else None
        finding = self._vote.cast(observation.seconds, cause)
        if finding is None or finding.is_fault == self._is_raised:
            return finding
        if finding.is_fault:
            sound = self._sound - finding.seconds  # before this fault
            clipped = max(self._clipped - finding.seconds, 0)
            if sound < INTERVAL / 2 or clipped >= HABIT * sound:
                return None
            self._sound, self._clipped = sound, clipped
        self._is_raised = finding.is_fault
        return finding
