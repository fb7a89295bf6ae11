"""`channel`: a channel that had sound has fallen silent, or its polarity has been reversed."""

import numpy as np

from musum_stream.alerts.detectors.base import Detector, Finding, Observation, Vote
from musum_stream.core.arrays import Flags, Floats

# A channel's power, as a share of the loudest channel's. Hard-panned music leaves more than SILENT
# in the other channel, and a dead one has only hiss and crosstalk.
SILENT = 10 ** (-30 / 10)
SOUNDING = 10 ** (-20 / 10)
# A correlation between two channels. Wide stereo lies around zero, and is healthy. At minus this
# value, the difference between the channels is 3 dB louder than their sum.
IN_PHASE = 1 / 3
MEMORY = 0.75  # the weight of the usual correlation against a new one
SURROUND, LFE = (6, 8), 3  # in 5.1 and 7.1, the low-frequency channel is silent most of the time


class ChannelDetector(Detector):
    def __init__(self, is_resumed: bool) -> None:
        super().__init__(is_resumed)
        self._start(channels=0)

    def _start(self, channels: int) -> None:
        self._vote = Vote()
        self._is_raised = self._is_resumed
        self._is_watched = (np.arange(channels) != LFE) | (channels not in SURROUND)
        self._had_sound = self._is_watched & self._is_resumed
        self._usual = self._had_sound.astype(float)  # correlations, while in phase
        self._is_resumed &= not channels

    def check(self, observation: Observation) -> Finding | None:
        probe = observation.probe
        if not (observation.has_sound and probe.size):
            return None  # a pause or dead air says nothing about the channels
        if len(probe) != len(self._had_sound):
            self._start(len(probe))
        centred = probe - probe.mean(axis=1, keepdims=True)
        covariance = np.einsum("an,bn->ab", centred, centred).astype(float) / probe.shape[1]
        powers = covariance.diagonal()
        shares = powers / (powers.max() + 1e-30)
        correlations = covariance[0] / np.sqrt(powers[0] * powers + 1e-60)  # with the first channel

        # A fault must go well beyond its threshold to end, so that it cannot flap.
        silent = self._had_sound & (shares < (SOUNDING if self._is_raised else SILENT))
        limits = 0 if self._is_raised else -np.maximum(IN_PHASE, self._usual / 2)
        inverted = (self._usual > 0) & (correlations < limits) & (shares > SILENT)
        cause = _describe(silent, "silent") or _describe(inverted, "reversed in polarity")
        if not cause:
            self._learn(shares, correlations)
        if finding := self._vote.cast(observation.seconds, cause):
            self._is_raised = finding.is_fault
        return finding

    def _learn(self, shares: Floats, correlations: Floats) -> None:
        self._had_sound |= self._is_watched & (shares > SOUNDING)
        in_phase = self._is_watched & (correlations > IN_PHASE)
        self._usual[in_phase] += (1 - MEMORY) * (correlations - self._usual)[in_phase]


def _describe(channels: Flags, fault: str) -> str | None:
    if not channels.any():
        return None
    numbers = [str(index + 1) for index in np.flatnonzero(channels)]
    if len(channels) > 2:
        several = f"channels {', '.join(numbers)} are"
        return f"{several if len(numbers) > 1 else f'channel {numbers[0]} is'} {fault}"
    # Nothing shows which of two channels was reversed.
    which = "one" if fault != "silent" else "the left" if channels[0] else "the right"
    return f"{which} channel is {fault}"
