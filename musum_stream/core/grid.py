"""Where in the source each frame lies, allowing for the audio that was missed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from musum_stream.core.arrays import Flags, Floats, Indices
from musum_stream.core.settings import Settings


@dataclass(frozen=True)
class Grid:
    """Frames end to end, from the start of a stream or from a seam. Gaps take no room on it."""

    settings: Settings
    start: float  # the seconds of audio before it
    gaps: tuple[tuple[int, float], ...]  # (samples from the start, seconds missed up to there)
    framed: int = 0

    @classmethod
    def starting(cls, settings: Settings, heard: float, missed: float) -> Grid:
        return cls(settings, heard, ((0, missed),))

    def with_gap(self, heard: float, missed: float) -> Grid:
        at = round((heard - self.start) * self.settings.target_sr)
        earlier = self.gaps[:-1] if self.gaps[-1][0] == at else self.gaps
        return replace(self, gaps=(*earlier, (at, missed)))

    def advance(self, count: int) -> tuple[Grid, Floats, Flags]:
        """Pass over some frames. Return their times too, and which follow on with no gap."""
        length = self.settings.frame_length
        numbers = self.framed + np.arange(count)
        positions, missed = np.array(self.gaps).T

        def last_gap(offset: int) -> Indices:
            return np.searchsorted(positions, numbers * length + offset, side="right") - 1

        at_start = last_gap(0)
        times = self.start + numbers * self.settings.frame_seconds + missed[at_start]
        follows = last_gap(-length) == last_gap(length - 1)
        grid = replace(self, gaps=self.gaps[at_start[-1] :], framed=self.framed + count)
        return grid, times, follows
