"""Runs every detector on one stream, and turns their findings into alerts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np

from musum_stream.alerts.detectors.base import INTERVAL, Finding, Observation
from musum_stream.alerts.detectors.dead_air import STALE, DeadAirDetector
from musum_stream.alerts.detectors.level import FLOOR, STEP, LevelMeter
from musum_stream.alerts.kinds import DEAD_AIR, KINDS, Kind
from musum_stream.core.arrays import Audio
from musum_stream.core.mixing import POINTS, probe_stride
from musum_stream.core.statistics import Statistics
from musum_stream.events import AlertEvent, BugReporter, Event, Fault
from musum_stream.times import from_unix

CAUSES_KEPT = 5  # of one fault


class Place(NamedTuple):
    """Where the stream has got to."""

    position: float  # seconds into it
    time: float  # Unix time
    is_dated: bool  # the time is that of the audio, and not that of its arrival
    trouble: str | None  # why the source is down, while it is


class FaultTracker:
    """Keeps the faults in progress, across all of a stream's windows. It reads no clock."""

    def __init__(self, dead_air: float, dead_level: float, zone: tzinfo | None = None) -> None:
        self._dead_seconds, self._dead_level, self._zone = dead_air, dead_level, zone
        self._meter, self._bugs = LevelMeter(), BugReporter()
        self._probes: list[Audio] = []  # since the last check
        self._block_probe: Audio | None = None
        self._trouble: str | None = None  # the source's latest, until audio comes again
        self._checked_at = self._heard = self._last_position = 0.0
        self._earlier: Statistics | None = None  # of the windows that have closed
        self._window: Statistics | None = None
        self._stream: Statistics | None = None  # of those and this one
        self.resume([], now=0.0)

    def resume(self, faults: Sequence[Fault], now: float) -> None:
        """Begin inside the faults that an earlier session found."""
        self.faults = {fault.kind: fault for fault in faults}  # those in progress
        # When each began, on the clock of the dead-air detector.
        self._starts = {f.kind: f.since.timestamp() + f.unwatched - now for f in faults}
        is_dead = DEAD_AIR.name in self.faults
        self._dead_air = DeadAirDetector(self._dead_seconds, self._dead_level, is_dead)
        self._detectors = {
            kind: kind.detector(kind.name in self.faults)
            for kind in KINDS.values()
            if kind.detector
        }

    def add_probe(self, probe: Audio | None) -> None:
        """Take a sparse sample of the next block's channels. A mono block has none."""
        self._block_probe = probe

    def _take_probe(self, y: Audio, sr: int) -> None:
        """Keep the part of the block's probe that belongs to this piece of the block."""
        if self._block_probe is None:
            probe = y[np.newaxis, :: probe_stride(sr)].copy()
        else:
            count = len(y) // probe_stride(sr) + POINTS  # a probe is made in cells of POINTS
            probe, self._block_probe = self._block_probe[:, :count], self._block_probe[:, count:]
        if self._probes and len(probe) != len(self._probes[0]):
            self._probes.clear()
        self._probes.append(probe)

    def add(self, y: Audio, sr: int, window: Statistics, place: Place) -> Iterator[Event]:
        """Take the mono samples that end at `place`. A detector that fails stops no other."""
        self._trouble = None
        yield from self._bugs.guard("the detector of dead air", self._check_level(y, sr, place))
        self._take_probe(y, sr)
        self._heard += len(y) / sr
        observation = None
        if (seconds := self._heard - self._checked_at) >= INTERVAL - STEP / 2:
            probe = np.concatenate(self._probes, axis=1)
            self._probes, self._checked_at = [], self._heard
            has_sound = self._meter.level(seconds) >= self._dead_level
            observation = Observation(seconds, has_sound, probe, self._whole_stream(window))
        for kind, detector in self._detectors.items():
            try:
                detector.add(y, sr)
                if observation and (finding := detector.check(observation)):
                    yield from self._alerts(kind, finding, place)
            except Exception as error:
                yield from self._bugs.report(f"the detector of {kind.label}", error)

    def _check_level(self, y: Audio, sr: int, place: Place) -> Iterator[AlertEvent]:
        for finding in self._dead_air.add(self._meter.measure(y, sr)):
            yield from self._alerts(DEAD_AIR, finding, place)

    def wait(self, passed: float, awake: float, burst: float, place: Place) -> Iterator[AlertEvent]:
        """Let time pass with no audio. Dead air can begin only while the process is `awake`."""
        self._trouble = place.trouble or self._trouble
        for finding in self._dead_air.wait(passed if self._dead_air.is_dead else awake, burst):
            yield from self._alerts(DEAD_AIR, finding, place)

    def level(self, burst: float) -> float:
        return self._meter.level(burst) if self._dead_air.waited < burst + STALE else FLOOR

    def drift(self, window: Statistics | None) -> float | None:
        """Return the drift of the whole stream, given the statistics of its current window."""
        stream = self._whole_stream(window) if window else self._stream
        return stream.drift if stream else None

    def close_window(self, window: Statistics) -> None:
        self._earlier = self._whole_stream(window)

    def _whole_stream(self, window: Statistics) -> Statistics:
        if self._stream is None or window is not self._window:
            # Always a sum, since `window` may be a snapshot, whose audio must not be kept.
            earlier = self._earlier or Statistics.empty(window.settings)
            self._window, self._stream = window, earlier + window
        return self._stream

    def _alerts(self, kind: Kind, finding: Finding, place: Place) -> Iterator[AlertEvent]:
        """Yield an alert if the finding is news."""
        fault = self.faults.get(kind.name)
        if not finding.is_fault:
            if fault:
                yield self._end(kind, self.faults.pop(kind.name), finding, place)
            return
        if not kind.is_fault:
            yield self._alert(kind.name, finding, place, finding.ago)
            return
        decided = self._dead_air.clock - finding.ago
        if fault is None:
            self._starts[kind.name] = decided - finding.seconds
            fault = Fault(kind.name, _time(place, finding) - timedelta(seconds=finding.seconds))
        trouble = self._trouble if kind is DEAD_AIR else None
        cause = trouble or finding.cause or ""
        causes = (*(each for each in fault.causes if each != cause), cause)[-CAUSES_KEPT:]
        self.faults[kind.name] = replace(fault, causes=causes, is_announced=True)
        if not fault.is_announced:
            yield replace(
                self._alert(kind.name, finding, place, finding.ago),
                seconds=decided - self._starts[kind.name],
                # Programs rely on a `dead_air` alert having a cause only if the source is down.
                cause=trouble if kind is DEAD_AIR else cause,
                since=fault.since,
                unwatched=fault.unwatched,
            )

    def _end(self, kind: Kind, fault: Fault, finding: Finding, place: Place) -> AlertEvent:
        ago = finding.ago + finding.seconds
        return replace(
            self._alert(kind.end_name, finding, place, ago),
            seconds=max(self._dead_air.clock - ago - self._starts[kind.name], 0.0),
            cause=fault.cause,
            since=fault.since,
            fault=None if kind is DEAD_AIR else kind.name,
            unwatched=fault.unwatched,
        )

    def _alert(self, name: str, finding: Finding, place: Place, ago: float) -> AlertEvent:
        # A stall that no gap accounts for must not put the next alert before this one.
        position = place.position - ago + self._dead_air.waited
        self._last_position = max(self._last_position, position)
        level = self._meter.level(STEP) if finding.level is None else finding.level
        time = _time(place, finding)
        return AlertEvent(
            name, self._last_position, level, cause=finding.cause, zone=self._zone, time=time
        )


def _time(place: Place, finding: Finding) -> datetime:
    return from_unix(place.time - (finding.ago if place.is_dated else 0))
