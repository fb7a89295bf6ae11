"""What a detector is given, and what it answers."""

from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple

from musum_stream.core.arrays import Audio
from musum_stream.core.statistics import Statistics

INTERVAL = 5.0  # seconds of audio between two checks


class Observation(NamedTuple):
    """What is known at a check."""

    seconds: float  # of audio since the last check
    has_sound: bool  # its level was above the dead level
    probe: Audio  # (channels, n): a sparse sample of that audio, from before the downmix
    stream: Statistics  # of all the audio so far, over every window


class Finding(NamedTuple):
    """A fault is present, or the source is healthy.

    A detector may say the same at every check. An alert is raised only when that changes.
    """

    is_fault: bool
    seconds: float = 0.0  # how long this had lasted when the detector decided
    cause: str | None = None  # in words for the operator
    ago: float = 0.0  # seconds of audio that have followed the decision
    level: float | None = None  # in dBFS, at the decision


class Detector(ABC):
    def __init__(self, is_resumed: bool) -> None:
        """A fault `is_resumed` if it was in progress when an earlier session ended."""
        self._is_resumed = is_resumed

    def add(self, y: Audio, sr: int) -> None:  # noqa: B027 (most detectors need only the checks)
        """Take the next mono samples."""

    @abstractmethod
    def check(self, observation: Observation) -> Finding | None:
        """Return None while the evidence is unclear."""


class Vote:
    """Finds a fault that shows in most of the last 45 s of sound, and its end after 15 s."""

    # Seconds. The last two are a little under a whole number of checks, whose lengths vary.
    WINDOW, TO_RAISE, TO_CLEAR = 45.0, 33.0, 14.0

    def __init__(self) -> None:
        self._faulty: deque[tuple[float, float]] = deque()  # each faulty check's start and length
        self._now = self._healthy = 0.0

    def cast(self, seconds: float, cause: str | None) -> Finding | None:
        """Count one check that had sound. It has a `cause` if it showed the fault."""
        self._now += seconds
        self._healthy = 0.0 if cause else self._healthy + seconds
        if self._healthy >= self.TO_CLEAR:
            self._faulty.clear()
            return Finding(False, self._healthy)
        if not cause:
            return None
        while self._faulty and sum(self._faulty[0]) <= self._now - self.WINDOW:
            self._faulty.popleft()
        self._faulty.append((self._now - seconds, seconds))
        if sum(length for _, length in self._faulty) < self.TO_RAISE:
            return None
        return Finding(True, self._now - self._faulty[0][0], cause)
