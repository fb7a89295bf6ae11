"""The recordings that are found missing are those that were removed."""

import numpy as np
import pytest

from musum_stream.archive.report.schedule import Schedule

HOUR, DAY = 3600, 86400


def all_day(rng, days):
    interval = rng.choice([300, 600, 900, 1800, 3600])
    return np.arange(0, days * DAY, interval)


def free_running(rng, days):
    """The interval does not divide a day."""
    return np.arange(0, days * DAY, rng.choice([420, 660, 1010, 3000]))


def nights(rng, days):
    starts = all_day(rng, days)
    return starts[(starts % DAY < rng.integers(3, 7) * HOUR) | (starts % DAY >= 21 * HOUR)]


def dawn_and_dusk(rng, days, most_drift=150):
    """Both drift with the sun, and are rounded to the minute."""
    day, drift = np.arange(days)[:, None], rng.uniform(-most_drift, most_drift)
    block = np.arange(rng.integers(1, 9)) * rng.choice([600, 900, 1200])
    sun = [np.rint((5 * HOUR + drift * day) / 60), np.rint((19 * HOUR - drift * day) / 60)]
    return np.sort(np.concatenate([day * DAY + 60 * each + block for each in sun], axis=None))


def changed(rng, days):
    first, second = (kind(rng, days) for kind in rng.choice([all_day, nights, dawn_and_dusk], 2))
    change = days // 2 * DAY
    return np.concatenate([first[first < change], second[second >= change]])


def every_other_day(rng, days):
    starts = dawn_and_dusk(rng, 2 * days - 1, most_drift=75)
    return starts[starts // DAY % 2 == 0]


def missing(starts, lengths, end=None):
    lengths = np.broadcast_to(lengths, starts.shape).astype(float)
    schedule = Schedule(starts.astype(float), lengths)
    return schedule.missing(starts[-1] + lengths[-1] if end is None else end)


KINDS = [all_day, free_running, nights, dawn_and_dusk, changed, every_other_day]


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_missing_from_a_whole_schedule(kind):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        starts = kind(rng, rng.integers(6, 30))
        assert len(missing(starts + rng.integers(2, size=len(starts)), 60)) == 0, seed


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_missing_is_what_was_removed(kind):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        days = rng.integers(14, 30)
        starts = kind(rng, days)
        day = np.unique(starts // DAY, return_inverse=True)[1]
        # Single losses are four days apart. A slot that is empty day after day has been dropped.
        is_removed = (rng.random(len(starts)) < 0.2) & (day % 4 == 1) & (day < days - 4)
        outage = rng.choice(np.flatnonzero(day == 2))
        is_removed[outage : outage + rng.integers(1, 2 * np.sum(day == 2))] = True
        is_removed[len(starts) - rng.integers(3 * np.sum(day == days - 1)) :] = True  # flat battery
        is_removed[0] = False
        if kind is changed:  # beside the change, nobody could say which schedule held
            is_removed[np.abs(day - days // 2 + 0.5) < 2] = False
        found = missing(starts[~is_removed], 60, starts[-1] + 300)
        assert len(found) == is_removed.sum(), seed
        assert np.diff(found) == pytest.approx(60), seed
        assert found[:, 0] == pytest.approx(starts[is_removed], abs=180), seed


@pytest.mark.parametrize("days", [0.3, 1, 2, 3])
def test_with_few_days_the_interval_shows_what_is_missing(days):
    starts = np.arange(0, days * DAY, 900)
    removed = [3, 10, 11, 12, len(starts) - 2]
    assert missing(np.delete(starts, removed), 10)[:, 0].tolist() == starts[removed].tolist()


@pytest.mark.parametrize("days", [1, 2, 3])
@pytest.mark.parametrize("kind", [nights, dawn_and_dusk])
def test_with_few_days_a_long_pause_is_not_a_loss(kind, days):
    for seed in range(20):
        starts = kind(np.random.default_rng(seed), days)
        assert len(starts) < 3 or len(missing(starts, 60)) == 0, seed


@pytest.mark.parametrize("drift", [-170, -50, 90])
def test_a_fixed_grid_that_sunrise_switches_on_loses_nothing(drift):
    for days in range(12, 30):
        starts = np.arange(0, days * DAY, 600)
        since_sunrise = starts % DAY - 5 * HOUR - drift * (starts // DAY)
        assert len(missing(starts[np.abs(since_sunrise) < HOUR], 60)) == 0, days


def test_a_loss_on_the_first_day_of_a_new_schedule_is_found():
    days, block = np.arange(6)[:, None] * DAY, np.arange(0, HOUR, 600)
    starts = np.r_[days + 5 * HOUR + block, days + 6 * DAY + 20 * HOUR + block].ravel()
    assert missing(np.delete(starts, 41), 60)[:, 0].tolist() == [starts[41]]


def test_a_logger_that_restarts_loses_the_time_between_its_files():
    starts = np.r_[0 : 30 * HOUR : HOUR, 30 * HOUR + 420 : 72 * HOUR : HOUR]
    assert missing(starts, HOUR).tolist() == [[30 * HOUR, 30 * HOUR + 420]]


def test_a_recording_that_is_shorter_than_its_neighbours_falls_short():
    starts, lengths = np.arange(0.0, 3 * DAY, 600), np.full(432, 60.0)
    lengths[[5, 200]] = 0, 20
    assert Schedule(starts, lengths).shortfalls().tolist() == [[3000, 3060], [120020, 120060]]


@pytest.mark.parametrize("per_day", [3, 30, 300, 3000])
@pytest.mark.parametrize("burst", [1, 6])
def test_a_triggered_recorder_has_no_schedule(per_day, burst):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        pauses = rng.exponential(DAY / per_day, 8 * per_day).round() + 5
        pauses[rng.random(len(pauses)) > 1 / burst] = 5
        starts = np.cumsum(pauses)
        assert len(missing(starts, 5)) == 0, seed
        assert burst > 1 or not Schedule(starts, np.full(len(starts), 5.0)).exists
