"""A source's coverage: how much audio was due in each window, and how much is lost or dead."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from musum_stream.alerts.kinds import DEAD_AIR, Incident
from musum_stream.archive.reader import Row
from musum_stream.archive.report.dead_air import find_dead_air, learn_dead_level
from musum_stream.archive.report.hiss import hiss_windows, with_neighbours
from musum_stream.archive.report.history import (
    LONGEST_BREAK,
    History,
    WindowModels,
    with_novelty,
)
from musum_stream.archive.report.losses import (
    CHECKPOINT_LAG,
    MIN_LOST,
    known_causes,
    recorder_losses,
    stream_losses,
)
from musum_stream.archive.spans import overlap, seconds_before, union
from musum_stream.core.arrays import Flags, Floats, Indices
from musum_stream.core.difference import AUDIBLE, runs
from musum_stream.core.features import DEAD_LEVEL

MAX_DEAD_SHARE = 1e-3  # of a window's audio. More dead air than this distorts its model.
NOT_WATCHED = "this time was not watched, or not saved"


class Condition(IntEnum):
    """What colours a window's square. A square for several windows shows the highest value."""

    IDLE = 1
    HEARD = 2
    FAULT = 3
    PARTLY_LOST = 4
    DEAD_AIR = 5
    LOST = 6


@dataclass(frozen=True)
class Outage:
    """A stretch of time in which audio was lost, or was dead air."""

    condition: Condition
    start: float
    end: float
    seconds: float  # of audio, which was lost or dead
    elapsed: float  # seconds by the clock, with any pauses of the recorder
    causes: tuple[str, ...] = ()
    missing: int = 0  # the number of recordings that are missing
    due: int = 0  # the number that were due


class Coverage:
    """The lost time and dead air of the windows between `start` and `end`.

    They are worked out from the whole history, so a window has the same figures in every report.
    """

    def __init__(
        self,
        whole: History,
        models: WindowModels,
        start: float,
        end: float,
        date_ranges: Floats,
        now: float,
        dead_level: float | None,
    ) -> None:
        self._whole, self.end = whole, min(end, date_ranges[-1, 1], now)
        is_dated, rows = whole.source.kind == "dated", whole.touching(start, end)
        self.losses = (recorder_losses if is_dated else stream_losses)(whole, date_ranges, now)
        self.expected, self.lost = self.losses.expected[rows], self.losses.lost[rows]

        self.dead_level = dead_level
        if dead_level is None and whole.source.kind != "live":
            self.dead_level = learn_dead_level(whole) if is_dated else DEAD_LEVEL
        self._dead_spans = find_dead_air(whole, self.dead_level, self.losses.lost)
        is_hiss = np.zeros(len(whole.starts), bool)
        if dead_level is None:  # a level that the user gave is the only rule
            is_hiss = hiss_windows(whole, _is_dead(whole, self._dead_seconds()))
            self._dead_spans = union(self._dead_spans, whole.spans[is_hiss], bridge=1e-3)
        self.has_hiss = bool(is_hiss[rows].any())
        dead = self._dead_seconds()
        self.dead = dead[rows]

        scored = with_novelty(whole, models, _is_dead(whole, dead))
        # These windows were judged as a whole, so where the dead air began and ended is not known.
        is_all_dead = is_hiss | (dead > 0) & ~whole.has_levels & (whole.source.kind != "live")
        self.history = history = _without_edges(scored, is_all_dead).narrowed(start, end)
        self.total_heard, self.total_lost, self.total_dead = (
            float(seconds.sum()) for seconds in (history.heard, self.lost, self.dead)
        )

    @cached_property
    def conditions(self) -> Indices:
        history = self.history
        conditions = np.where(history.heard > 0, Condition.HEARD, Condition.IDLE)
        for alert in self.faults:
            start, end = alert.start.timestamp(), (alert.end or alert.last.time).timestamp()
            conditions[history.touching(start, end)] = Condition.FAULT
        conditions[self.lost > 0] = Condition.PARTLY_LOST
        conditions[self.dead > 0] = Condition.DEAD_AIR
        conditions[(self.lost > 0) & (history.heard == 0)] = Condition.LOST
        return conditions

    @cached_property
    def counts(self) -> Indices:
        """(n, 2): for each window, how many recordings are missing, and how many were due."""
        missing, present = (
            np.diff(np.searchsorted(spans[:, 0] + 0.5, self.history.spans)).ravel()
            for spans in (self.losses.missing, self.history.recordings.spans)
        )
        missing *= self.lost > 0
        return np.c_[missing, missing + present]

    @cached_property
    def outages(self) -> list[Outage]:
        return sorted([*self._lost_outages(), *self._dead_outages()], key=lambda each: each.start)

    @cached_property
    def alerts(self) -> list[Incident]:
        """The alerts, except those for dead air, which `outages` has."""
        first, last = self.history.starts[0], self.history.ends[-1]
        return [
            alert
            for alert in self.history.incidents
            if alert.kind is not DEAD_AIR
            and alert.start.timestamp() < last
            and alert.last.time.timestamp() >= first
        ]

    @property
    def faults(self) -> list[Incident]:
        return [alert for alert in self.alerts if alert.kind.is_fault]

    @cached_property
    def failures(self) -> list[Row]:
        """The files with an error. A file whose time is unknown is shown in every report."""
        first, last = self.history.starts[0], self.history.ends[-1]
        return [
            row
            for row in self.history.recordings.failures
            if not row["start"] or first - (row["length"] or 0) <= row["start"].timestamp() < last
        ]

    @cached_property
    def stopped(self) -> float | None:
        """When the source's last audio ended, or None if no more was due by the report's end."""
        whole = self._whole
        if whole.source.kind == "undated" or not whole.heard.any():
            return None
        index = np.flatnonzero(whole.heard)[-1]
        since, until = whole.watched[index]
        if len(spans := whole.recordings.spans[whole.recordings.spans[:, 0] < until]):
            last = max(since + whole.heard[index], spans[-1, 1])
            pauses = spans[1:, 0] - spans[:-1, 1]
            longest_pause = pauses[pauses < LONGEST_BREAK].max(initial=whole.source.window)
        else:
            starts, ends = self.losses.spans.T
            last = starts[ends > until - MIN_LOST].min(initial=until)
            longest_pause = min(whole.source.window, CHECKPOINT_LAG)
        is_overdue = (
            (last < self.losses.missing[:, 1]) & (self.losses.missing[:, 0] < self.end)
        ).any()
        return last if is_overdue or self.end - last > longest_pause + MIN_LOST else None

    @cached_property
    def breaks(self) -> list[tuple[float, float]]:
        """The start and the elapsed seconds of each stretch with no audio, although some was due.

        The time since the source `stopped` is not among them.
        """
        history, spans = self.history, self.losses.spans
        if history.source.kind == "undated":
            return []
        if history.source.kind == "dated":
            missing = self.losses.missing
            # Join the missing recordings that have no real one between them.
            following = np.searchsorted(history.recordings.spans[:, 0], missing[:, 0])
            groups = np.split(missing, np.flatnonzero(np.diff(following)) + 1)
            spans = np.reshape([(each.min(), each.max()) for each in groups if len(each)], (-1, 2))
        spans = spans.clip(history.starts[0], history.ends[-1])
        spans = spans[spans[:, 0] < (self.stopped or np.inf) - MIN_LOST]
        spans = spans[overlap(history.spans[self.lost > 0], spans) > 0]
        return [(start, self._elapsed(start, end)) for start, end in spans.tolist()]

    @cached_property
    def _due_recordings(self) -> Floats:
        spans = np.concatenate([self._whole.recordings.spans, self.losses.missing])
        return spans[np.argsort(spans[:, 0])]

    def _elapsed(self, start: float, end: float) -> float:
        """Return an outage's length by the clock, with the pause after its last recording.

        A recorder that makes a minute in ten is off for an hour if it misses six recordings, though
        the sixth would have ended after 51 minutes.
        """
        due = self._due_recordings
        first, stop = np.searchsorted(due[:, 0], [start - MIN_LOST, end - 1e-3])
        if stop - first < 2 or end < due[stop - 1, 1] - MIN_LOST:
            return end - start
        # The pause counts for no more than the others, since the next session may be hours away.
        resumed = due[stop - 1, 0] + np.diff(due[first:stop, 0]).max()
        limit = due[stop, 0] if stop < len(due) else self.history.ends[-1]
        return max(end, min(resumed, limit)) - start

    def _dead_seconds(self) -> Floats:
        """Return the dead air in each window of the whole history."""
        dead = overlap(self._audio_before(self._dead_spans), self._audio_before(self._whole.spans))
        return np.minimum(dead, self._whole.heard).clip(0).round(3)

    def _audio_before(self, times: Floats) -> Floats:
        """Return how many seconds of audio had arrived by each of the times."""
        if self._whole.source.kind == "dated":
            return seconds_before(union(self._whole.recordings.spans), times)
        return times - seconds_before(self.losses.spans, times)

    def _lost_outages(self) -> Iterator[Outage]:
        """Yield the stretches of lost time. Each ends at the next window that has all its audio."""
        history, spans = self.history, self.losses.spans
        causes, cause_spans = known_causes(self._whole)
        due = np.flatnonzero(self.expected > 0)
        for run in runs(self.lost[due]):
            rows = due[run]
            start, end = history.starts[rows[0]], history.ends[rows[-1]]
            seconds = self.lost[rows].sum()
            near = np.flatnonzero((cause_spans[:, 1] >= start) & (cause_spans[:, 0] < end))
            found = [causes[index] for index in near]
            known = spans[
                np.searchsorted(spans[:, 1], start, "right") : np.searchsorted(spans[:, 0], end)
            ]
            if len(known) and np.diff(known.clip(start, end)).sum() > 0.9 * seconds:
                # A live gap's times are approximate, so they must agree with the windows' figures.
                # If 10:00 to 11:00 lost 20 minutes, the outage began no later than 10:40.
                first, last = rows[[0, -1]]
                start = np.clip(known[0, 0], start, history.ends[first] - self.lost[first])
                end = np.clip(known[-1, 1], history.starts[last] + self.lost[last], end)
            # While musum runs, it stores a cause for each gap. So if lost time has no cause,
            # musum was not running, or was killed before it could save.
            explained = overlap(cause_spans[near], np.array([[start, end]])).item()
            if history.source.kind == "live" and seconds - explained > seconds / 10 + MIN_LOST:
                found.append(NOT_WATCHED)
            condition = Condition.PARTLY_LOST if history.heard[rows].all() else Condition.LOST
            missing, total = self.counts[rows].sum(axis=0).tolist()
            lengths = seconds, self._elapsed(start, end)
            yield Outage(
                condition, start, end, *lengths, tuple(dict.fromkeys(found)), missing, total
            )

    def _dead_outages(self) -> Iterator[Outage]:
        history = self.history
        spans = self._dead_spans.clip(history.starts[0], history.ends[-1])
        amounts = np.diff(self._audio_before(spans)).ravel()
        for (start, end), seconds in zip(spans.tolist(), amounts.tolist(), strict=True):
            if seconds := min(seconds, self.dead[history.touching(start, end)].sum()):
                yield Outage(Condition.DEAD_AIR, start, end, seconds, self._elapsed(start, end))


def _is_dead(history: History, dead: Floats) -> Flags:
    """Return which windows' models hold dead air. Digital silence never enters a model."""
    return dead - history.column("silent") > MAX_DEAD_SHARE * history.heard


def _without_edges(history: History, is_dead: Flags) -> History:
    """Take away the novelty of a window beside a dead one, if it is quieter than usual.

    The microphone probably died, or came back, during that window.
    """
    heard = np.flatnonzero(history.heard > 0)
    beside = heard[with_neighbours(is_dead[heard])]
    is_quieter = (history.usual - history.curves)[beside, 0].max(axis=1) > AUDIBLE
    scores = history.scores.copy()
    scores[beside[is_quieter]] = np.nan
    return replace(history, scores=scores)
