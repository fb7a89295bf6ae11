"""Lost time, worked out from made-up times of arrival."""

import numpy as np
import pytest

from musum_stream.sources import Block, Gap
from musum_stream.sources.timeline import Timeline

SECOND = Block(np.zeros(8), 8)


def play(timeline, arrivals):
    return [item for arrival in arrivals for item in timeline.add(SECOND, arrival)]


def gaps(items):
    return [item.seconds for item in items if isinstance(item, Gap)]


@pytest.mark.parametrize("pace", [0.9997, 1.0003])
def test_a_day_of_clock_drift_and_jitter_is_no_gap(pace):
    jitter = np.random.default_rng(0).uniform(0, 2.2, 86400)
    assert not gaps(play(Timeline(burst=2), np.arange(86400) * pace + jitter))


def test_a_delay_that_is_slowly_made_up_is_no_gap():
    arrivals = [max(second, 19 + (second - 10) * 0.7) for second in range(10, 80)]
    assert not gaps(play(Timeline(burst=2), [*range(10), *arrivals]))


def test_a_loss_that_nothing_announced_is_found():
    items = play(Timeline(burst=2), [*range(10), *range(17, 60)])
    assert gaps(items) == [pytest.approx(7, abs=0.05)]


def test_falling_behind_because_we_read_slowly_is_no_gap():
    timeline, items = Timeline(burst=2), []
    for second in range(100):
        timeline.ignore_lag()
        items += timeline.add(SECOND, 1.5 * second)
    assert not gaps(items)


def test_a_backlog_shortens_the_gap_and_follows_it():
    timeline = Timeline(burst=2)
    play(timeline, range(10))
    list(timeline.interrupt("down"))
    items = play(timeline, [109, 109, 109, 109, 110, 111, 112])
    assert items == [Gap(pytest.approx(96, abs=0.05), "down"), *[SECOND] * 7]


def test_an_outage_that_lasts_to_the_end_is_a_gap():
    timeline = Timeline(burst=2)
    play(timeline, range(10))
    list(timeline.interrupt("down"))
    assert list(timeline.finish(69)) == [Gap(60, "down")]


def test_a_wrong_timestamp_is_no_gap():
    timeline = Timeline(burst=2)
    play(timeline, range(10))
    assert not gaps([*timeline.add(Gap(90_000, "a dropout"), 10), *play(timeline, range(10, 40))])


def test_a_gap_of_unknown_length_is_measured():
    timeline = Timeline(burst=2)
    play(timeline, range(10))
    items = [*timeline.add(Gap(None, "a bad link"), 10), *play(timeline, range(15, 40))]
    assert [item for item in items if item is not SECOND] == [
        Gap(pytest.approx(5, abs=0.05), "a bad link")
    ]


@pytest.mark.parametrize("burst", [0.5, 3])
def test_the_backlog_after_a_suspension_is_no_gap(burst):
    timeline = Timeline(burst)
    backlog = [3600 + second / 200 for second in range(10, 3618)]
    assert not gaps(play(timeline, [*range(10), *backlog, *range(3618, 3700)]))


def test_an_outage_before_any_audio_counts_from_the_start():
    timeline = Timeline(burst=2)
    list(timeline.interrupt("down", began=100))
    assert gaps(play(timeline, range(131, 140))) == [pytest.approx(30, abs=0.05)]
