"""`clipping`: heavy clipping has set in, on a source that did not have it before."""

import numpy as np

from musum_stream.alerts.detectors.base import INTERVAL, Detector, Finding, Observation, Vote
from musum_stream.core.arrays import Audio

# A lossy codec adds ripple to a clipped waveform's flat tops, so they are counted from below 1.
TOP = 0.9
BELOW = 0.7  # where samples are counted for comparison, clear of that ripple
BIN = 0.1
HEAVY = 0.03  # share of the samples above TOP; most loud music has under half of this
PILED_UP = 1.25  # a hard limiter spreads samples evenly up to full scale, which gives about 1
EASED = 0.85  # scales the thresholds during a fault, so that it does not flap
USUAL_SHARE = 0.1  # of its time; a source that has been clipped this much raises no alert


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
        tops = np.array([np.count_nonzero(each > TOP) for each in sizes]) / sizes.shape[1]
        loudest = sizes[tops.argmax()]
        margin = EASED if self._is_raised else 1.0
        is_clipped = tops.max() > HEAVY * margin and _pile_up(loudest) > PILED_UP * margin
        if not self._is_raised:
            self._sound += observation.seconds
            self._clipped += observation.seconds * is_clipped
        cause = "samples are at full scale, so the level is too high" if is_clipped else None
        finding = self._vote.cast(observation.seconds, cause)
        if finding is None or finding.is_fault == self._is_raised:
            return finding
        if finding.is_fault:
            sound = self._sound - finding.seconds  # before this fault
            clipped = max(self._clipped - finding.seconds, 0)
            if sound < INTERVAL / 2 or clipped >= USUAL_SHARE * sound:
                return None
            self._sound, self._clipped = sound, clipped
        self._is_raised = finding.is_fault
        return finding


def _pile_up(sizes: Audio) -> float:
    """Return how much more common samples are at full scale than below it.

    In healthy audio, however loud, larger samples are no more common than smaller ones.
    """

    def count(low: float) -> int:
        return int(np.count_nonzero((sizes > low) & (sizes <= low + BIN)))

    # A full-scale tone has three times as many at the top, but unlike music it is steady.
    levels = np.array([part.mean() for part in np.array_split(sizes, min(len(sizes), 20))])
    is_steady = levels.std() < 0.02 * levels.mean()
    return max(count(TOP), count(1 - BIN / 2)) / max(count(BELOW), 1) / (4 if is_steady else 1)
