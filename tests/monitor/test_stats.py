import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from musum_stream.errors import StateError
from musum_stream.monitor.stats import POINTS, RunStats
from musum_stream.run import AlertEvent, GapEvent, StatusEvent, TitleEvent

START = datetime(2026, 5, 3, tzinfo=UTC)


def status(second, heard=None, trouble=None):
    heard = second if heard is None else heard
    return StatusEvent(heard, None, 2.0, -20.0, trouble, time=START + timedelta(seconds=second))


def test_days_of_events_leave_a_small_stats_with_the_latest_of_each_span():
    tracemalloc.start()
    stats = RunStats()
    for second in range(0, 2 * 86400, 100):
        for event in status(second), GapEvent(0.5, "lost"), TitleEvent(f"Song {second}"):
            stats.record(event)
        stats.record(AlertEvent("change", second, -20))
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < 300_000
    assert (stats.counts["gap"], stats.missed, stats.title) == (1728, 864, "Song 172700")
    ages = second - (stats.series("short")[:, 0] - START.timestamp())
    assert ages.tolist() == list(range(700, -1, -100))
    assert len(stats.series("long")) == POINTS


def test_a_clock_that_steps_back_leaves_no_points_in_the_future():
    stats = RunStats()
    for second in [*range(100), *range(40, 50)]:
        stats.record(status(second))
    assert np.array_equal(stats.series("short")[:, 0] - START.timestamp(), range(50))


def test_an_outage_dates_from_the_last_audio_even_across_a_change_of_window():
    stats = RunStats()
    for event in status(1), status(2), status(3, 2), status(13, 3, "stalled"), status(14, 0):
        stats.record(event)
    assert stats.last_audio == START + timedelta(seconds=2)


@pytest.mark.parametrize("damage", [{"since": "noon"}, {"level": None}, {"unwatched": []}])
def test_an_archived_alert_is_read_back_intact_or_refused(damage):
    alert = AlertEvent("cleared", 5, -20, 3, "a cause", fault="stuck", unwatched=7, time=START)
    row = alert.to_dict() | {"name": "jazz", "time": START}
    assert AlertEvent.from_row(row) == alert
    with pytest.raises(StateError, match="damaged"):
        AlertEvent.from_row(row | damage)
