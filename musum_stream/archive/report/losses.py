"""Finding lost time: audio that was due, and is not in the archive."""

from typing import NamedTuple

import numpy as np

from musum_stream.alerts.kinds import DEAD_AIR
from musum_stream.archive.reader import Row
from musum_stream.archive.report.history import (
    History,
    in_date_range,
)
from musum_stream.archive.report.recordings import spans_of
from musum_stream.archive.report.schedule import Schedule
from musum_stream.archive.spans import gap_spans, overlap, union
from musum_stream.core.arrays import Floats

MIN_LOST = 1.0  # seconds. A live window can lack less than this just because clocks drift.
CHECKPOINT_LAG = 600.0  # seconds. A running station's newest checkpoint may be this old.


class Losses(NamedTuple):
    """The audio that a source has lost, over its whole history."""

    expected: Floats  # the seconds that were due in each window
    lost: Floats  # the seconds that each window has lost
    spans: Floats  # when they were lost, as far as that is known
    missing: Floats  # the spans of the recordings that are missing
    has_schedule: bool = False


def recorder_losses(history: History, date_ranges: Floats, now: float) -> Losses:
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


def stream_losses(history: History, date_ranges: Floats, now: float) -> Losses:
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
        known_causes(history)[1],
        np.c_[until, until + unwatched][unwatched > 0],
        history.watched[is_empty],
    )
    return Losses(until - since + unwatched, lost, spans, np.empty((0, 2)))


def _lost_gaps(history: History) -> list[Row]:
    return [gap for gap in history.gaps if gap.get("kind", "lost") == "lost"]


def known_causes(history: History) -> tuple[list[str], Floats]:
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
