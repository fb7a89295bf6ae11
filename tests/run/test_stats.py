import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np

from musum_stream.run import AlertEvent, GapEvent, StatusEvent, TitleEvent
from musum_stream.run.stats import POINTS, RunStats

START = datetime(2026, 5, 3, tzinfo=UTC)


def status(second, heard=None, trouble=None):
    heard = second if heard is None else heard
    return StatusEvent(heard, None, 2.0, -20.0, trouble, time=START + timedelta(seconds=second))


def test_days_of_events_leave_a_small_tally_with_the_latest_of_each_span():
    tracemalloc.start()
    tally = RunStats()
    for second in range(0, 2 * 86400, 100):
        for event in status(second), GapEvent(0.5, "lost"), TitleEvent(f"Song {second}"):
            tally.record(event)
        tally.record(AlertEvent("change", second, -20))
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < 300_000
    assert (tally.counts["gap"], tally.missed, tally.title) == (1728, 864, "Song 172700")
    ages = second - (tally.series("short")[:, 0] - START.timestamp())
    assert ages.tolist() == list(range(700, -1, -100))
    assert len(tally.series("long")) == POINTS


def test_a_clock_that_steps_back_leaves_no_points_in_the_future():
    tally = RunStats()
    for second in [*range(100), *range(40, 50)]:
        tally.record(status(second))
    assert np.array_equal(tally.series("short")[:, 0] - START.timestamp(), range(50))


def test_an_outage_dates_from_the_last_audio_even_across_a_change_of_window():
    tally = RunStats()
    for event in status(1), status(2), status(3, 2), status(14, 0, "timed out"):
        tally.record(event)
    assert tally.last_audio == START + timedelta(seconds=2)
