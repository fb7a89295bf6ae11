"""A source's coverage: how much audio was due in each window, and how much is lost or dead."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from musum_stream.alerts.kinds import DEAD_AIR, Incident
from musum_stream.archive.reader import Row
from musum_stream.archive.report.dead_air import find_dead_air, learn_dead_level
from musum_stream.archive.report.history import LONGEST_BREAK, History, in_date_range
from musum_stream.archive.report.recordings import spans_of
from musum_stream.archive.report.schedule import Schedule
from musum_stream.archive.spans import gap_spans, overlap, seconds_before, union
from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.difference import runs
from musum_stream.core.features import DEAD_LEVEL

MIN_LOST = 1.0  # seconds. A live window can lack less than this just because clocks drift.
CHECKPOINT_LAG = 600.0  # seconds. A running station's newest checkpoint may be this old.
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
    seconds: float  # lost or dead. If a recorder pauses, this is less than `end - start`.
    causes: tuple[str, ...] = ()
    missing: int = 0  # the number of recordings that are missing
    due: int = 0  # the number that were due


class Losses(NamedTuple):
    """The audio that a source has lost, over its whole history."""

    expected: Floats  # the seconds that were due in each window
    lost: Floats  # the seconds that each window has lost
    spans: Floats  # when they were lost, as far as that is known
    missing: Floats  # the spans of the recordings that are missing
    has_schedule: bool = False


class Coverage:
    """The lost time and dead air of the windows between `start` and `end`.

    They are worked out from the whole history, so a window has the same figures in every report.
    """

    def __init__(
        self,
        whole: History,
        start: float,
        end: float,
        date_ranges: Floats,
        now: float,
        dead_level: float | None,
    ) -> None:
        self.history = history = whole.narrowed(start, end)
        self._whole, self._end = whole, min(end, date_ranges[-1, 1], now)
        is_dated, rows = whole.source.kind == "dated", whole.touching(start, end)
        self.losses = (_recorder_losses if is_dated else _stream_losses)(whole, date_ranges, now)
        self.expected, self.lost = self.losses.expected[rows], self.losses.lost[rows]

        if dead_level is None and whole.source.kind != "live":
            dead_level = learn_dead_level(whole) if is_dated else DEAD_LEVEL
        self.dead_level = dead_level
        self._dead_spans = find_dead_air(whole, dead_level, self.losses.lost)
        dead = overlap(self._audio_before(self._dead_spans), self._audio_before(history.spans))
        self.dead = np.minimum(dead, history.heard).clip(0).round(3)
        self.total_heard, self.total_lost, self.total_dead = (
            float(seconds.sum()) for seconds in (history.heard, self.lost, self.dead)
        )

    @cached_property
    def conditions(self) -> Indices:
        history = self.history
        conditions = np.where(history.heard > 0, Condition.HEARD, Condition.IDLE)
        for alert in self.alerts:
            if alert.kind.is_fault:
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
            (last < self.losses.missing[:, 1]) & (self.losses.missing[:, 0] < self._end)
        ).any()
        return last if is_overdue or self._end - last > longest_pause + MIN_LOST else None

    def _audio_before(self, times: Floats) -> Floats:
        """Return how many seconds of audio had arrived by each of the times."""
        if self._whole.source.kind == "dated":
            return seconds_before(union(self._whole.recordings.spans), times)
        return times - seconds_before(self.losses.spans, times)

    def _lost_outages(self) -> Iterator[Outage]:
        """Yield the stretches of lost time. Each ends at the next window that has all its audio."""
        history, spans = self.history, self.losses.spans
        causes, cause_spans = _causes(self._whole)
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
            # musum was not running.
            explained = overlap(cause_spans[near], np.array([[start, end]])).item()
            if history.source.kind == "live" and seconds - explained > seconds / 10 + MIN_LOST:
                found.append(NOT_WATCHED)
            condition = Condition.PARTLY_LOST if history.heard[rows].all() else Condition.LOST
            missing, total = self.counts[rows].sum(axis=0).tolist()
            yield Outage(
                condition, start, end, seconds, tuple(dict.fromkeys(found)), missing, total
            )

    def _dead_outages(self) -> Iterator[Outage]:
        history = self.history
        spans = self._dead_spans.clip(history.starts[0], history.ends[-1])
        amounts = np.diff(self._audio_before(spans)).ravel()
        for (start, end), seconds in zip(spans.tolist(), amounts.tolist(), strict=True):
            if seconds := min(seconds, self.dead[history.touching(start, end)].sum()):
                yield Outage(Condition.DEAD_AIR, start, end, seconds)


def _recorder_losses(history: History, date_ranges: Floats, now: float) -> Losses:
    """Find what dated files have lost: missing recordings, short ones, and damaged parts."""
    recordings, missing, short, has_schedule = history.recordings.spans, [], [], False
    for start, end in date_ranges:
        spans = recordings[in_date_range(recordings[:, 0], start, end)]
        spans = spans[np.unique(spans[:, 0], return_index=True)[1]]
        if len(spans) >= 3:
            offset = history.source.zone.utcoffset(history.local(start).replace(tzinfo=None))
            shift = offset.total_seconds() if offset else 0
            schedule = Schedule(spans[:, 0] + shift, np.diff(spans).ravel())
            has_schedule |= schedule.exists
            missing += list(schedule.missing(min(end, now) + shift) - shift)
            short += list(schedule.shortfalls() - shift)
    damaged = spans_of(history.recordings.failures), gap_spans(_lost_gaps(history))
    spans = union(missing, short, *damaged).clip(max=now)
    # The spans are only an upper limit. A window's `heard` says how much of a damaged file was
    # read, and it includes any file that was added later to an archive of format 1.
    due = overlap(union(recordings, spans), history.spans)
    lost = np.clip(due - history.heard, 0, overlap(spans, history.spans)).round(3)
    lost[lost < 0.05] = 0
    return Losses(history.heard + lost, lost, spans, np.reshape(missing, (-1, 2)), has_schedule)


def _stream_losses(history: History, date_ranges: Floats, now: float) -> Losses:
    """Find what was lost of a live source, which is always due, or within undated files."""
    since, until = history.watched.T
    missed = np.where(until > since, history.column("missed"), 0)
    unwatched = np.zeros(len(since))
    end = np.minimum(
        date_ranges[np.searchsorted(date_ranges[:, 0], history.ends).clip(1) - 1, 1], now
    )
    if history.source.kind == "live":
        # Stations save their checkpoints at different moments. So one that is only a little behind
        # the newest has not stopped, and has lost nothing.
        is_late = end - history.watched_until > min(history.source.window, CHECKPOINT_LAG)
        is_due = is_late | (history.ends <= history.watched_until)
        unwatched = np.maximum(np.minimum(history.ends, end) - until, 0) * is_due
    lost = np.where(missed + unwatched >= MIN_LOST, missed + unwatched, 0).round(3)
    is_empty = (history.heard == 0) & (lost > 0)
    spans = union(
        _causes(history)[1],
        np.c_[until, until + unwatched][unwatched > 0],
        history.watched[is_empty],
    )
    return Losses(until - since + unwatched, lost, spans, np.empty((0, 2)))


def _lost_gaps(history: History) -> list[Row]:
    return [gap for gap in history.gaps if gap.get("kind", "lost") == "lost"]


def _causes(history: History) -> tuple[list[str], Floats]:
    """Return each known cause of lost time, and the span that it applies to."""
    failed = [row for row in history.recordings.failures if row["start"] and row["error"]]
    gaps = _lost_gaps(history)
    causes = [row["error"] for row in failed] + [str(gap.get("reason", "")) for gap in gaps]
    spans = [*spans_of(failed), *gap_spans(gaps)]
    # A gap is stored when it ends. Until then, only its alert gives the cause.
    for alert in [each for each in history.incidents if each.kind is DEAD_AIR][-1:]:
        if alert.first.cause and alert.end is None:
            causes.append(alert.first.cause)
            spans.append([alert.start.timestamp(), history.watched_until])
    return causes, np.reshape(spans, (-1, 2))
