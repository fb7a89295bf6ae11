"""When a window's summaries, checkpoints and sketches are due."""

import math

from musum_stream.run.jobs import Step

CHECKPOINT_SECONDS = 300.0
CHECKPOINT_SPACING = 10.0  # least seconds of uptime between two, for a very fast pipe
FIRST_SKETCH = 2.0  # seconds of audio
SKETCH_SPACING = 90.0  # seconds of uptime to which the wait between sketches grows


class JobTimer:
    """One window's timer. `uptime` is always seconds on a clock that only runs forward."""

    def __init__(self, every: float | None, uptime: float) -> None:
        self._every = self.until_summary = every or math.inf  # in seconds of audio
        self._heard = self._saved = self._sketched = 0.0  # seconds of audio in this run
        self._opened_at = self._saved_at = self._next_sketch = uptime

    def add(self, seconds: float, sr: int) -> bool:
        """Count audio, and return whether a summary is now due."""
        self._heard += seconds
        self.until_summary -= seconds
        if is_due := self.until_summary <= 0.5 / sr:
            self.until_summary += self._every
        return is_due

    def is_checkpoint_due(self, uptime: float, is_live: bool) -> bool:
        unsaved, waited = self._heard - self._saved, uptime - self._saved_at
        if is_live and unsaved >= CHECKPOINT_SECONDS:
            return waited >= CHECKPOINT_SPACING or not self._saved
        return unsaved > 0 and waited >= CHECKPOINT_SECONDS

    def is_sketch_due(self, uptime: float, has_summary: bool, is_ahead: bool) -> bool:
        """The first is due soon after the first sound, and later ones ever more rarely."""
        if uptime < self._next_sketch:
            return False
        if has_summary:
            return self._heard > min(1.2 * self._sketched, self._sketched + CHECKPOINT_SECONDS)
        # A fast pipe may end soon, and its last summary should not have to wait for a sketch.
        is_early = uptime - self._opened_at < FIRST_SKETCH + 1
        return not is_early or (self._heard >= FIRST_SKETCH and not is_ahead)

    def record(self, step: Step, uptime: float, has_summary: bool) -> None:
        """Note that a job has been issued."""
        if step >= Step.CHECKPOINT:
            self._saved, self._saved_at = self._heard, uptime
        if step != Step.CHECKPOINT:
            age = uptime - self._opened_at if has_summary else 0
            self._sketched = self._heard
            self._next_sketch = uptime + min(max(age, FIRST_SKETCH), SKETCH_SPACING)
