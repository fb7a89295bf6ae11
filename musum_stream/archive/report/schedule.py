"""Learning a recorder's schedule from its own recordings, to find the ones that are missing.

A schedule shows in two ways. Recordings follow each other at an even *interval*, and each comes
back in its *slot* on the next day, perhaps a few minutes later as sunrise moves. A recording is
missing if either pattern calls for it and it is not there. Only nearby recordings are compared, so
a schedule may change during a season.

A *step* is the time from one recording's start to the next one's. A *pause* is the time from its
end to the next start. For one minute in ten, the step is 600 s and the pause is 540 s.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from musum_stream.archive.novelty import DAY
from musum_stream.core.arrays import Flags, Floats, Indices

JITTER = 2.0  # seconds by which a recorder may be early or late
MAX_DRIFT = 600.0  # seconds a day; sunrise moves by less, even near the polar circles
MAX_SHIFT = 1800.0  # seconds by which a recording may miss its slot, and still fill it
NEIGHBOURS = 10  # the interval is estimated from this many steps on each side
# A recording is on a schedule if a pattern explains REGULAR_SHARE of the NEARBY steps on each side.
NEARBY = 250
REGULAR_SHARE = 0.8
MAX_MISSES = 3  # a slot that the recorder skips on more days in a row has left the schedule
RECENT = 14 * DAY  # how far to look for signs that a schedule keeps changing


class Slots(NamedTuple):
    """For each recording, what became of its slot on the following days."""

    steps: Floats  # seconds from one day's start to the next
    empty_days: Indices  # on how many of the following days its recording counts as missing
    comes_back: Flags
    has_ended: Flags  # it has left the schedule
    is_doubtful: Flags  # it is empty on the last day, which may be a loss or a change


class Schedule:
    """The schedule of three or more recordings.

    `starts` are in ascending order, and in seconds of local time: midnight is a multiple of DAY.
    """

    def __init__(self, starts: Floats, lengths: Floats) -> None:
        self._starts, self._steps = starts, np.diff(starts)
        self._days = np.unique(starts // DAY)
        self._cycle = DAY * _cycle_in_days(self._days)
        self._intervals = _usual_on_each_side(self._steps)
        interval = np.pad(self._intervals.min(axis=0), (0, 1), "edge")
        self._tolerance = np.minimum(0.49 * interval, MAX_SHIFT)

        # The drift is how far a slot moves in a day: 06:00 today and 06:02 tomorrow is 120 s.
        # Measure it against yesterday and against tomorrow, and take the smaller.
        targets = starts + self._cycle * np.array([[-1], [1]])
        others = _nearest(starts, targets)
        drifts = (starts[others] - targets) * [[-1], [1]]
        drifts[np.abs(drifts) > self._tolerance] = np.inf
        drift = drifts[np.abs(drifts).argmin(axis=0), np.arange(len(starts))]
        known = np.flatnonzero(np.isfinite(drift))
        self._drift = np.zeros(len(starts))
        if len(known):
            self._drift = np.interp(starts, starts[known], drift[known])
            self._drift[np.abs(self._drift) <= JITTER] = 0

        self._lengths = lengths
        self._due = _due_lengths(lengths, np.where(np.isfinite(drifts), lengths[others], np.nan))
        self._pauses = self._steps - self._due[:-1]
        self._is_regular, self._fits = self._find_regular(drift)

    @property
    def exists(self) -> bool:
        """Whether any of the recordings follow a schedule. A triggered recorder's do not."""
        return bool(self._is_regular.any())

    def shortfalls(self) -> Floats:
        """Return the spans by which recordings fall short of their usual length."""
        is_short = self._is_regular & (self._due > self._lengths)
        limits = np.append(self._starts[1:], np.inf)
        ends = np.minimum(self._starts + self._due, limits)
        spans = np.c_[self._starts + self._lengths, ends][is_short]
        return spans[spans[:, 1] > spans[:, 0]]

    def missing(self, end: float) -> Floats:
        """Return the span of each recording that was due before `end`, and is not there."""
        starts = self._starts
        by_interval = np.concatenate([np.empty((0, 2)), *self._missing_by_interval(end)])
        by_slot = self._missing_by_slot(end)
        # Ignore an empty slot within a step of the usual length, or within a step whose missing
        # recordings the interval has already given.
        is_settled = np.append((np.abs(self._steps - self._intervals) <= JITTER).all(axis=0), False)
        is_settled[self._step_of(by_interval)] = True
        spans = np.concatenate([by_interval, by_slot[~is_settled[self._step_of(by_slot)]]])

        step = self._step_of(spans)
        room = (starts + self._due)[step, None], np.append(starts[1:], end)[step, None]
        clipped = np.minimum(np.maximum(spans, room[0]), np.minimum(room[1], end))
        clipped = clipped[(np.diff(clipped) > np.minimum(JITTER, np.diff(spans) / 2)).ravel()]
        return clipped[np.argsort(clipped[:, 0])]

    def _step_of(self, spans: Floats) -> Indices:
        return np.maximum(np.searchsorted(self._starts, spans.mean(axis=1), "right") - 1, 0)

    def _find_regular(self, drift: Floats) -> tuple[Flags, Flags]:
        """Return two flags for each recording: its neighbours have a pattern, and it fits that."""
        steps, intervals = self._steps, self._intervals
        multiples = np.maximum(np.rint(steps / intervals), 1)
        slack = np.minimum(JITTER * multiples, np.maximum(intervals / 20, 0.01))
        is_even = (np.abs(steps - multiples * intervals) <= slack).any(axis=0)
        is_even |= np.abs(self._pauses) <= np.minimum(JITTER, steps / 10)
        # Where recordings are close together, one may lie near yesterday's time by chance. So the
        # drift must be small beside the step: up to 27 s for a step of 600 s.
        is_daily = np.abs(drift) <= np.minimum(np.pad(steps, (1, 0), "edge") / 20 - 3, MAX_DRIFT)
        # Short steps count for less, because a trigger that keeps firing makes even ones too.
        weights = np.minimum(steps, MAX_DRIFT)
        explained, total = (
            np.convolve(np.pad(each, NEARBY, "reflect"), np.ones(2 * NEARBY + 1), "valid")
            for each in (weights * (is_even | is_daily[1:]), weights)
        )
        fits = is_daily | np.pad(is_even, (0, 1)) | np.pad(is_even, (1, 0))
        return np.pad(explained >= REGULAR_SHARE * total, (0, 1), "edge"), fits

    def _missing_by_interval(self, end: float) -> Iterator[Floats]:
        """Yield the spans that are missing from each step that is longer than the interval."""
        starts, due = self._starts, self._due
        before, after = np.pad(self._intervals, [(0, 0), (0, 1)], "edge")
        pauses = np.append(self._pauses, end - starts[-1] - due[-1])
        usual_pauses = np.pad(_usual_on_each_side(self._pauses).max(axis=0), (0, 1), "edge")
        is_continuous = usual_pauses <= np.minimum(JITTER, before / 10)
        # If names have no seconds, files that are back to back seem to overlap or pause by up to
        # a minute. The largest overlap shows how long a pause this rounding can explain.
        rounding = np.clip(-self._pauses.min(), np.minimum(JITTER, before / 2), 60)
        is_long = (np.abs(before - after) <= JITTER) & (pauses + due > 1.5 * before)
        is_long = np.where(is_continuous, pauses > rounding, is_long)
        # Breaks of a day or more are found by their slots, and so is the time after the last
        # recording. But a recorder that stopped within its first day has no slots to go by.
        is_long[:-1] &= self._steps < DAY
        is_long[-1] = starts[-1] - starts[0] < DAY - self._tolerance[-1] - before[-1]

        for step in np.flatnonzero(is_long & self._is_regular).tolist():
            interval, length, is_last = before[step], due[step], step == len(starts) - 1
            if is_continuous[step]:
                times = starts[step] + length + np.arange(0, pauses[step], interval)
                length = interval
            elif is_last:
                times = np.arange(starts[step], end, interval)[1:]
            else:
                count = round(self._steps[step] / interval)
                times = np.linspace(starts[step], starts[step + 1], count + 1)[1:-1]
            # A long pause between short sessions is probably planned. So six recordings count as
            # missing only if at least six were made in as long a time before and after the pause.
            around = starts[step] + pauses[step] * np.array([-1, 2]) + np.array([0, length + 1])
            is_brief = len(times) <= np.ptp(np.searchsorted(starts, around))
            if (is_last or is_brief) and not self._is_daily_pause(
                times, interval, self._drift[step]
            ):
                stop = starts[step] + due[step] + pauses[step]
                yield np.c_[times, np.minimum(times + length, stop)]

    def _is_daily_pause(self, times: Floats, interval: float, drift: float) -> bool:
        """Whether other days also lack recordings at these times, so that none was due."""
        starts, reach = self._starts, min(interval / 2, MAX_SHIFT) + JITTER
        lags = np.array([[-2], [-1], [1], [2]])
        shifted = times + lags * (self._cycle + drift)
        is_known = (starts[0] - reach <= shifted) & (shifted <= starts[-1] + reach)
        is_known &= self._is_recording_day(shifted)
        is_absent = np.abs(starts[_nearest(starts, shifted)] - shifted) > reach
        lacks = (is_known & is_absent).any(axis=1)
        has = is_known.all(axis=1) & ~lacks
        return bool(lacks[:2].all() or lacks[2:].all() or (lacks.any() and not has.any()))

    def _missing_by_slot(self, end: float) -> Floats:
        """Return the spans in which a slot is empty, looking both forwards and backwards."""
        starts = self._starts
        later, earlier = self._follow(1, end), self._follow(-1, starts[0])
        # A test recording, made once at no particular time, is not expected again.
        is_slot = self._is_regular & (self._fits | later.comes_back | earlier.comes_back)
        spans = []
        for slots, edge in (later, starts[-1]), (earlier, starts[0]):
            is_counted, doubts = is_slot.copy(), slots.is_doubtful.sum()
            # A slot that is empty on the last (or first) day may be a loss or a change of schedule.
            # It is a change if about as many slots began or ended on another day in that fortnight.
            for each in later, earlier:
                recent = starts[each.has_ended & is_slot & (np.abs(starts - edge) < RECENT)]
                counts = np.unique(recent // DAY, return_counts=True)[1]
                if ((counts <= 2 * doubts) & (doubts <= 2 * counts)).any():
                    is_counted &= ~slots.is_doubtful
            empty_days = slots.empty_days * is_counted
            origins = np.arange(len(starts)).repeat(empty_days)
            lags = np.arange(len(origins)) - (np.cumsum(empty_days) - empty_days)[origins] + 1
            times = starts[origins] + lags * slots.steps[origins]
            spans.append(np.c_[times, times + self._due[origins]])
        return np.concatenate(spans)

    def _follow(self, direction: int, limit: float) -> Slots:
        """Follow each recording's slot from day to day, until it comes back or passes `limit`."""
        starts = self._starts
        steps = direction * (self._cycle + self._drift)
        # Count the days on which each slot is empty. `absent` counts those that have other
        # recordings, and `misses` those on which the recorder was running before and after it.
        empty_days, while_off, absent, misses = np.zeros((4, len(starts)), int)
        comes_back, is_open, is_taken = np.zeros((3, len(starts)), bool)
        waiting, lag = np.arange(len(starts)), 0
        while len(waiting):
            lag += 1
            times = starts[waiting] + lag * steps[waiting]
            nearest = _nearest(starts, times)
            errors = starts[nearest] - times
            is_back = (np.abs(errors) <= self._tolerance[waiting]) & ~is_taken[nearest]
            is_taken[nearest[is_back]] = comes_back[waiting[is_back]] = True
            steps[waiting[is_back]] += errors[is_back] / lag
            is_open[waiting] = ~is_back & (direction * (times - limit) >= 0)

            is_empty = ~is_back & ~is_open[waiting]
            waiting, times = waiting[is_empty], times[is_empty]
            is_off = ~self._is_recording_day(times) | (times > starts[-1])
            step = self._steps.take(np.searchsorted(starts, times) - 1, mode="clip")
            empty_days[waiting] = lag
            absent[waiting] += ~is_off
            misses[waiting] += ~is_off & (step <= self._cycle)
            is_off |= step >= 2 * self._cycle  # so also on the day of its return, until it is back
            while_off[waiting[is_off & (misses[waiting] <= 1)]] = lag
            waiting = waiting[misses[waiting] <= MAX_MISSES]

        # A slot may still be empty when the recordings end. That is a loss if it has been absent
        # for only a day or two. After longer, the slot has left the schedule.
        most_absent = 1 + (len(self._days) >= 10)
        has_ended = ~comes_back & ~(is_open & (absent <= most_absent))
        # A slot that leaves the schedule can still have lost recordings, in two ways:
        # - The recorder is off from Monday to Thursday, and has a new schedule on Friday. The old
        #   slots were due on those four days. `while_off` counts them.
        # - The 06:00 slot is empty on Monday, and three or more slots that were filled after it
        #   end too. The schedule changed only after those, so Monday's 06:00 was still due.
        ends = np.sort(direction * starts[has_ended])
        due = direction * (starts + steps)
        ending_later = np.searchsorted(ends, due + self._cycle) - np.searchsorted(ends, due)
        is_early = has_ended & (ending_later >= 3)
        # A slot that comes back is seen in both directions, so count it only going forwards.
        empty_days[comes_back] *= direction > 0
        empty_days[has_ended] = np.maximum(while_off * (direction > 0), is_early)[has_ended]
        is_doubtful = is_open & ~has_ended & (absent > 0) & (empty_days <= absent + 1)
        return Slots(steps, empty_days, comes_back, has_ended & ~is_early, is_doubtful)

    def _is_recording_day(self, times: Floats) -> Flags:
        return self._days[_nearest(self._days, times // DAY)] == times // DAY


def _nearest(ascending: Floats, values: Floats) -> Indices:
    after = np.searchsorted(ascending, values).clip(max=len(ascending) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(values - ascending[before] < ascending[after] - values, before, after)


def _usual_on_each_side(values: Floats) -> Floats:
    """Return what is usual before each value and after it, as a (2, n) array.

    This is the lower quartile and not the median, because a missing recording lengthens a step.
    """
    windows = sliding_window_view(np.pad(values, NEIGHBOURS, "reflect"), NEIGHBOURS)
    quartiles = np.partition(windows, NEIGHBOURS // 4)[:, NEIGHBOURS // 4]
    return np.stack([quartiles[: len(values)], quartiles[NEIGHBOURS + 1 :]])


def _cycle_in_days(days: Floats) -> int:
    """Return 1, or for example 2 for a recorder that runs every other day, or 7 for weekdays."""
    is_on = np.isin(np.arange(days[0], days[-1] + 1), days)
    best, least = 1, np.mean(is_on != np.roll(is_on, 1))
    for cycle in range(2, min((len(is_on) + 1) // 3, 7) + 1):
        error = np.mean(is_on[cycle:] != is_on[:-cycle])
        if error < least / 4 and least > 0.2:  # it must fit far better, to rule out chance
            best, least = cycle, error
    return best


def _due_lengths(lengths: Floats, in_slot: Floats) -> Floats:
    """Return how long each recording should be: lengths of 60, 20 and 60 become 60, 60 and 60.

    `in_slot` has the (2, n) lengths in the same slot on the day before and the day after, or NaN.
    """
    padded = np.pad(lengths, 1, "reflect")
    beside = np.where(np.isnan(in_slot).any(axis=0), [padded[:-2], padded[2:]], np.nan)
    least, most = (each.reduce(np.vstack([in_slot, beside])) for each in (np.fmin, np.fmax))
    is_short = (lengths < 0.9 * least - 0.5) & (most < 1.1 * least)
    # A file that cannot be opened has no length at all.
    return np.where(is_short, least, np.where(lengths > 0, lengths, np.median(lengths)))
