"""Was anything missed? Each window's condition, and the spells of trouble."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from musum_stream.core.arrays import Flags, Floats, Indices
from musum_stream.offline.archive_report.history import History

LEAST_MISSED = 1.0  # seconds; files are dated to the second, and clocks differ by less
CONFIRMATION = 10.0  # seconds that a recovery may take to be believed
SAME_LEVEL = 6.0  # dB


class Condition(IntEnum):
    """Where several meet in a square of the calendar, the last is shown."""

    HEARD = 1
    PARTLY_MISSED = 2
    DEAD_AIR = 3
    MISSED = 4


@dataclass(frozen=True)
class Outage:
    start: float
    end: float
    seconds: float  # of that time which were missed, or dead
    is_dead_air: bool = False
    cause: str | None = None


@dataclass(frozen=True, eq=False)
class Coverage:
    history: History
    heard: float
    missed: float
    schedule: float | None  # the seconds in a usual window, if most have far less than they could
    conditions: Indices
    spells: list[Outage]

    @property
    def trouble(self) -> float:
        return sum(spell.seconds for spell in self.spells)


def find_coverage(history: History) -> Coverage:
    heard, missed = history.column("heard"), history.column("missed")
    was_heard = heard > 0
    schedule, lost = None, np.where(missed >= LEAST_MISSED, missed, 0)
    # A recorder that sleeps for most of each hour has not failed in each hour.
    if was_heard.sum() > 3 and np.median(missed[was_heard]) > history.source.window / 10:
        schedule = float(np.median(heard[was_heard]))
        due = schedule * (heard + missed) / history.source.window
        lost = np.where(heard < 0.9 * due, missed, 0)
    conditions = np.where(lost > 0, Condition.PARTLY_MISSED, Condition.HEARD)
    dead_air = _dead_air(history, heard)
    for spell in dead_air:
        first = np.searchsorted(history.ends, spell.start + LEAST_MISSED / 2)
        last = np.searchsorted(history.starts, spell.end - LEAST_MISSED / 2)
        conditions[first:last] = Condition.DEAD_AIR
    conditions[~was_heard] = Condition.MISSED
    spells = sorted([*_breaks(history, lost), *dead_air], key=lambda spell: spell.start)
    return Coverage(history, heard.sum(), missed.sum(), schedule, conditions, spells)


def runs(flags: Floats | Flags) -> Iterator[slice]:
    """
    >>> [(run.start, run.stop) for run in runs(np.array([1, 1, 0, 1]))]
    [(0, 2), (3, 4)]
    """
    edges = np.flatnonzero(np.diff(flags.astype(bool), prepend=False, append=False)).tolist()
    return map(slice, edges[::2], edges[1::2])


def _breaks(history: History, lost: Floats) -> Iterator[Outage]:
    starts, ends = history.starts, history.ends
    told = np.array([gap["time"].timestamp() for gap in history.gaps])
    for run in runs(lost):
        start, end = starts[run.start], ends[run.stop - 1]
        causes = Counter[str]()
        for gap in history.gaps[slice(*np.searchsorted(told, [start, end + 2 * LEAST_MISSED]))]:
            causes[str(gap.get("reason", ""))] += gap.get("seconds") or 0
        cause = max(causes, key=causes.__getitem__, default=None)
        yield Outage(start, end, float(lost[run].sum()), cause=cause)
    for earlier in np.flatnonzero(starts[1:] - ends[:-1] > LEAST_MISSED):  # too long to have rows
        yield Outage(ends[earlier], starts[earlier + 1], starts[earlier + 1] - ends[earlier])


def _dead_air(history: History, heard: Floats) -> list[Outage]:
    """Join what was alerted to the windows that were nothing but silence."""
    starts, ends, levels = history.starts, history.ends, history.column("level")
    is_silent = (heard > 0) & np.isnan(history.curves[:, 0, 0])
    spans = [(starts[run.start], ends[run.stop - 1]) for run in runs(is_silent)]
    alerts = [alert for alert in history.alerts if alert.get("kind") in ("dead_air", "recovered")]
    for alert, following in zip(alerts, [*alerts[1:], None], strict=False):
        if alert["kind"] != "dead_air" or alert.get("cause"):  # with a cause, no audio came
            continue
        end = alert["time"].timestamp()
        start = end - (alert.get("seconds") or 0)
        if following and following["kind"] == "recovered":
            # Its seconds leave out a recorder's pauses. Its time is a little after the sound's.
            end, shortest = following["time"].timestamp(), start + (following.get("seconds") or 0)
            end = shortest if end - shortest < CONFIRMATION else end
        else:  # the run ended first, so the spell lasts while the level stays down
            window = int(np.searchsorted(starts, end))
            while window < len(starts) and levels[window] < alert["level"] + SAME_LEVEL:
                end, window = ends[window], window + 1
        spans.append((max(start, starts[0]), min(end, ends[-1])))
    joined: list[tuple[float, float]] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(joined.pop()[1], end)
        joined.append((start, end))
    spells = []
    for start, end in joined:
        within = slice(np.searchsorted(ends, start, "right"), np.searchsorted(starts, end))
        if seconds := min(end - start, float(heard[within].sum())):
            spells.append(Outage(start, end, seconds, is_dead_air=True))
    return spells
