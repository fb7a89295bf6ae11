"""Watching a stream across its windows: its level, dead air, and a change in its sound."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.drift import Drift
from musum_stream.core.statistics import Statistics

STEP = 0.25  # seconds
SLICES = 50  # in a step
SUSTAIN = 9  # slices in a row that sound fills, and a click or crackle does not
FLOOR = -120.0  # dBFS; stands for digital silence, which JSON could not hold as −∞
STALE = 3.0  # seconds after audio was due from which its last level no longer stands

SOUND = 0.75  # seconds of sound that end a pause
RECOVERY = 2.5  # and that end dead air
MARGIN = 6.0  # dB. Sound nearer to the dead level may be hovering, and must last far longer.
FAINT = 0.05
WEAR = 1 / 6  # of silence against sound: a drum or a slow voice still gains on it
LULL = 3.0  # seconds of silence after which earlier sound counts for nothing

CHANGE_INTERVAL = 5.0  # seconds of audio between looks at the drift
CHANGE_WARM_UP = 60.0
DRIFT_FLOOR = 100  # without it, a uniform opening makes ordinary music look like a fault
# Ordinary music stays under e^1.5 times the floor. A telephone line can be as low as 15 times.
CHANGE_DELTA = 1.5
CHANGE_THRESHOLD = 2
CHANGE_LOOKS = 12
CHANGE_MEMORY = 0.9999


def _decibels(power: Floats) -> Floats:
    return np.maximum(10 * np.log10(power + 1e-30), FLOOR)


class LevelMeter:
    def __init__(self) -> None:
        self._unmeasured: Audio = np.empty(0, np.float32)
        self._powers: deque[float] = deque(maxlen=round(60 / STEP))

    def measure(self, y: Audio, sr: int) -> Floats:
        """Return each whole step's RMS level in dBFS, without DC, as far as it is sustained."""
        y = np.concatenate([self._unmeasured, y])
        length = round(STEP * sr)
        whole = len(y) // length * length
        self._unmeasured = y[whole:]
        if not whole:
            return np.empty(0)
        steps = y[:whole].reshape(-1, length)
        steps -= steps.mean(axis=1, keepdims=True)
        powers = np.einsum("ij,ij->i", steps, steps) / length
        self._powers.extend(powers.tolist())
        size = max(length // SLICES, 1)
        slices = steps[:, : length // size * size].reshape(len(steps), -1, size)
        sustained = np.einsum("ijk,ijk->ij", slices, slices) / size
        for _ in range(min(SUSTAIN, sustained.shape[1]) - 1):
            sustained = np.minimum(sustained[:, 1:], sustained[:, :-1])
        # A slice of a deep tone can lie 6 dB under the whole.
        return _decibels(np.minimum(powers, 4 * sustained.max(axis=1)))

    def level(self, seconds: float) -> float:
        """Return the RMS level of the last `seconds`, and of one step at least."""
        powers = list(self._powers)[-max(round(seconds / STEP), 1) :]
        return float(_decibels(np.array(sum(powers) / max(len(powers), 1))))


class Alert(NamedTuple):
    kind: Literal["dead_air", "recovered", "change"]
    level: float
    seconds: float | None = None  # that the spell has lasted
    ago: float = 0.0  # seconds of audio that have been heard since
    delay: float = 0.0  # and before that, to be sure of a recovery


class DeadAir:
    """One alert when the level has been low, or nothing has come, for `seconds`; one after."""

    def __init__(self, seconds: float, level: float) -> None:
        self.is_dead = False
        self.waited = 0.0  # since audio last came
        self._counted = 0.0  # of that, in the pause
        self._seconds = seconds
        self._level = level
        self._quiet = 0.0  # the length of this pause or spell
        self._sound = 0.0  # the evidence that it is over, which silence wears away
        self._lull = 0.0  # since there last was any sound
        self._return = 0.0  # for how long there has been any

    def go_on_with(self, spell: float) -> None:
        """Begin inside dead air that has been alerted, and has lasted so long."""
        self.is_dead, self._quiet = True, max(spell, STEP)

    def hear(self, levels: Floats) -> Iterator[Alert]:
        self.waited = self._counted = 0.0
        if not self._quiet and (levels >= self._level).all():
            return
        for left, level in enumerate(levels.tolist(), 1 - len(levels)):
            self._quiet += STEP
            if level < self._level:
                self._lull += STEP
                self._sound = max(self._sound - WEAR * STEP, 0) if self._lull < LULL else 0.0
                yield from self._check(level, -left * STEP)
            else:
                self._lull = 0.0
                is_faint = self.is_dead and level < self._level + MARGIN
                self._sound += STEP * (FAINT if is_faint else 1)
            self._return = self._return + STEP if self._sound else 0.0
            if self._sound >= (RECOVERY if self.is_dead else SOUND):
                if self.is_dead:
                    spell = self._quiet - self._return
                    yield Alert("recovered", level, spell, -left * STEP, self._return)
                self.is_dead, self._quiet, self._sound, self._return = False, 0.0, 0.0, 0.0

    def wait(self, seconds: float, burst: float) -> Iterator[Alert]:
        """Let time pass. It counts once the audio that came last, maybe a `burst`, has run out."""
        self.waited += seconds
        overdue = self.waited - burst - self._counted
        is_stalled = self.waited > burst + STALE
        # A short wait may be for a block that holds those very seconds, and counts them itself.
        is_due = overdue > STEP and not self.is_dead and self._quiet + overdue >= self._seconds
        if is_stalled or is_due:
            self._quiet += overdue
            self._counted += overdue
            if is_stalled:
                self._sound = self._return = 0.0
            yield from self._check(FLOOR)

    def _check(self, level: float, ago: float = 0.0) -> Iterator[Alert]:
        if not self.is_dead and self._quiet >= self._seconds:
            self.is_dead = True
            yield Alert("dead_air", level, self._quiet, ago)


class ChangeDetector:
    """The Page-Hinkley test, for a lasting rise in the logarithm of the drift."""

    _looks: int
    _mean: float
    _excess: float
    _lowest: float

    def __init__(self) -> None:
        self._start()

    def has_changed(self, drift: float) -> bool:
        value = math.log(max(drift, DRIFT_FLOOR))
        self._looks += 1
        self._mean += (value - self._mean) / self._looks
        self._excess = CHANGE_MEMORY * self._excess + value - self._mean - CHANGE_DELTA
        self._lowest = min(self._lowest, self._excess)
        if self._looks < CHANGE_LOOKS or self._excess - self._lowest <= CHANGE_THRESHOLD:
            return False
        self._start()
        return True

    def _start(self) -> None:
        self._looks, self._mean, self._excess, self._lowest = 0, 0.0, 0.0, math.inf


class Monitor:
    def __init__(self, dead_air: float, dead_level: float) -> None:
        self.dead_air = DeadAir(dead_air, dead_level)
        self._meter = LevelMeter()
        self._change = ChangeDetector()
        self._earlier: Drift | None = None  # of the windows that have closed
        self._drift: tuple[Statistics | None, float | None] = None, None  # a window, and its drift
        self._until_look = CHANGE_WARM_UP

    def hear(self, y: Audio, sr: int, window: Statistics) -> Iterator[Alert]:
        yield from self.dead_air.hear(self._meter.measure(y, sr))
        self._until_look -= len(y) / sr
        if self._until_look <= 0:
            self._until_look = self._until_look % CHANGE_INTERVAL or CHANGE_INTERVAL
            if (drift := self.drift(window)) is not None and self._change.has_changed(drift):
                yield Alert("change", self._meter.level(STEP))

    def level(self, burst: float) -> float:
        return self._meter.level(burst) if self.dead_air.waited < burst + STALE else FLOOR

    def drift(self, window: Statistics | None) -> float | None:
        """Return the drift of the whole stream, given that of its current window."""
        if window is not None and window is not self._drift[0]:
            self._drift = window, self._with_earlier(window).value
        return self._drift[1]

    def close_window(self, window: Statistics) -> None:
        self._earlier = self._with_earlier(window)
        self._drift = None, self._earlier.value

    def _with_earlier(self, window: Statistics) -> Drift:
        return self._earlier + window.drift if self._earlier else window.drift
