"""Pauses between words or calls, where a cut does no harm."""

import numpy as np

from musum_stream.core.arrays import Flags, Floats, Indices, squared_norms
from musum_stream.methods.excerpts.candidates import CandidateAudio

STEP = 0.01  # seconds
DEPTH = 0.01  # a pause has at most this share of the power around it: 20 dB less
SHORTEST = 9  # steps: the closure of a consonant is shorter
LEVEL_STEPS = 1601  # around a moment, whose mean power it is compared with
SPEECH_STEPS = 4001  # around a moment, in which pauses are counted
FEWEST = 10  # pauses in those 40 s, for the audio to count as speech
MARGIN = 3  # steps between a cut and the next word, so that the crossfade ends before it
STEPS_AT_ONCE = 1000


class Pauses:
    """Finds the pauses, and treats any stretch with frequent pauses as speech."""

    def __init__(self, audio: CandidateAudio) -> None:
        self._step = max(round(STEP * audio.sr), 1)
        power = _power(audio, self._step)
        is_quiet = power <= DEPTH * _moving_average(power, LEVEL_STEPS)
        begins_pause = np.convolve(is_quiet, np.ones(SHORTEST)) == SHORTEST
        is_pause = np.convolve(begins_pause, np.ones(SHORTEST), "valid") > 0
        is_end = is_pause & ~np.append(is_pause[1:], False)
        self._is_speech = _moving_average(is_end, SPEECH_STEPS) * SPEECH_STEPS > FEWEST - 0.5
        self._is_word = self._is_speech & ~is_pause
        # Cutting at the end of a pause keeps each pause whole, and each phrase's attack too.
        self.cuts: Indices = (np.flatnonzero(is_end & self._is_speech) + 1 - MARGIN) * self._step

    def in_speech(self, positions: Indices) -> Flags:
        return self._is_speech.take(positions // self._step, mode="clip")

    def word_cuts(self, starts: Indices, stops: Indices) -> Indices:
        """Count the ends of each range that lie in speech, and not in one of its pauses."""
        steps = np.stack([starts, stops]) // self._step
        return self._is_word.take(steps, mode="clip").sum(axis=0)


def _moving_average(values: Floats | Flags, size: int) -> Floats:
    """Return the mean of the `size` values around each one. `size` is odd."""
    padded = np.pad(values, (size // 2 + 1, size // 2), mode="symmetric")
    totals = np.cumsum(padded, dtype=np.float64)
    return (totals[size:] - totals[:-size]) / size


def _power(audio: CandidateAudio, step: int) -> Floats:
    """Return the power in each step, without any DC offset."""
    size, offset = STEPS_AT_ONCE * step, np.float32(audio.snapshot.raw.mean.item())
    blocks = (audio.read(start, start + size) - offset for start in range(0, len(audio), size))
    power = [squared_norms(block.reshape(-1, step)) for block in blocks]
    return np.concatenate(power)[: -(-len(audio) // step)]
