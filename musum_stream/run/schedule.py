"""When a window's unasked work falls due: checkpoints, and summaries for the online KL."""

import time

CHECKPOINT_SECONDS = 300.0
CHECKPOINT_SPACING = 10.0  # of wall time, for a pipe that brings five minutes every moment
FIRST_SOUND = 2.0  # seconds of sound that the first summary is made from
FIRST_WAIT = 3.0
REFRESH_SPACING = 90.0  # at most; a summary takes about a second, so this is 1% of a core


class Schedule:
    def __init__(self, live: bool) -> None:
        self._live = live
        self._began = self._saved_at = self._next_refresh = time.monotonic()
        self._saved = 0.0
        self._refreshed = 0.0

    def saved(self, heard: float) -> None:
        self._saved, self._saved_at = heard, time.monotonic()

    def is_checkpoint_due(self, heard: float) -> bool:
        unsaved, waited = heard - self._saved, time.monotonic() - self._saved_at
        if self._live and unsaved >= CHECKPOINT_SECONDS:
            return waited >= CHECKPOINT_SPACING or not self._saved
        return unsaved > 0 and waited >= CHECKPOINT_SECONDS

    def refreshed(self, sound: float) -> None:
        now = time.monotonic()
        if not self._refreshed:
            self._began = now
        self._refreshed = sound
        self._next_refresh = now + min(max(now - self._began, FIRST_SOUND), REFRESH_SPACING)

    def is_refresh_due(self, sound: float, is_rushing: bool) -> bool:
        """Soon after the first sound; then as the stream grows, ever more rarely."""
        if not self._refreshed:
            # A pipe in a hurry may well end soon, and its last summary should not have to queue.
            is_early = time.monotonic() - self._began < FIRST_WAIT
            return sound >= FIRST_SOUND and not is_rushing if is_early else sound > 0
        has_grown = sound >= min(1.2 * self._refreshed, self._refreshed + CHECKPOINT_SECONDS)
        return has_grown and time.monotonic() >= self._next_refresh
