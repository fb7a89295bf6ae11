"""`dead_air`: the level has been too low, or no audio has arrived, for too long."""

from collections.abc import Iterator

from musum_stream.alerts.detectors.base import Finding
from musum_stream.alerts.detectors.level import FLOOR, STEP
from musum_stream.core.arrays import Floats

STALE = 3.0  # seconds after audio was due from which the source counts as stalled
SOUND = 0.75  # seconds of sound that end a pause
RECOVERY = 2.5  # and that end dead air
MARGIN = 6.0  # dB. Sound nearer to the dead level may be hovering, and must last far longer.
FAINT = 0.05  # the weight of such sound
DECAY = 1 / 6  # the weight of silence against sound: a drum or a slow voice still gains on it
LONG_PAUSE = 3.0  # seconds of silence after which earlier sound counts for nothing


class DeadAirDetector:
    """Unlike the other detectors, it works at every step, and also while no audio arrives."""

    def __init__(self, seconds: float, level: float, is_resumed: bool) -> None:
        self.is_dead = is_resumed
        self.clock = 0.0  # seconds of audio, and of waiting for audio that was overdue
        self.waited = 0.0  # since audio last came
        self._counted = 0.0  # the part of that which is in `_quiet`
        self._seconds = seconds
        self._level = level
        self._quiet = 0.0  # the length of this pause, or of this dead air
        self._grace = 0.0  # the part of that for which a healthy source may also keep us waiting
        self._sound = 0.0  # the evidence that it is over, which decays during silence
        self._since_sound = 0.0
        self._since_return = 0.0  # since the sound began to come back

    def add(self, levels: Floats) -> Iterator[Finding]:
        """Take the level of each new step."""
        self.waited = self._counted = 0.0
        self.clock += len(levels) * STEP
        if not (self._quiet or self.is_dead) and (levels >= self._level).all():
            return
        for index, level in enumerate(levels.tolist(), 1):
            ago = (len(levels) - index) * STEP
            if level < self._level or not self._grace:
                self._quiet += STEP
            if level < self._level:
                self._since_sound += STEP
                is_long = self._since_sound >= LONG_PAUSE
                self._sound = 0.0 if is_long else max(self._sound - DECAY * STEP, 0)
                if self._is_long_enough and (is_long or not self.is_dead):
                    self.is_dead = True
                    cause = f"the level is under {self._level:g} dBFS"
                    yield Finding(True, self._quiet, cause, ago, level)
            else:
                self._since_sound = 0.0
                is_faint = self.is_dead and level < self._level + MARGIN
                self._sound += STEP * (FAINT if is_faint else 1)
            self._since_return = self._since_return + STEP if self._sound else 0.0
            # When a stalled connection fails, its decoder gives up the second that it was holding.
            if self._sound >= (RECOVERY if self.is_dead or self._grace else SOUND):
                if self.is_dead:
                    yield Finding(False, self._since_return, None, ago, level)
                self.is_dead = False
                self._quiet = self._grace = self._sound = self._since_return = 0.0

    def wait(self, seconds: float, burst: float) -> Iterator[Finding]:
        """Let time pass. Dead air dates from the last audio, but is raised a `burst` later."""
        self.waited += seconds
        uncounted = self.waited - self._counted
        is_stalled = self.waited > burst + STALE
        # A short wait may be for a block that holds those very seconds, and counts them itself.
        is_overdue = self.waited > burst + STEP and not self.is_dead
        is_due = is_overdue and self._quiet + uncounted >= self._seconds + burst
        if not (is_stalled or is_due):
            return
        self._quiet += uncounted
        self.clock += uncounted
        self._counted, self._grace = self.waited, burst
        if is_stalled:
            self._sound = self._since_return = self._since_sound = 0.0
        if self._is_long_enough:
            self.is_dead = True
            yield Finding(True, self._quiet, "no audio is arriving", level=FLOOR)

    @property
    def _is_long_enough(self) -> bool:
        return self._quiet >= self._seconds + self._grace
