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
    assert not gaps(play(Timeline(slack=2), np.arange(86400) * pace + jitter))


def test_a_delay_that_is_slowly_made_up_is_no_gap():
    arrivals = [max(second, 19 + (second - 10) * 0.7) for second in range(10, 80)]
    assert not gaps(play(Timeline(slack=2), [*range(10), *arrivals]))


def test_a_loss_that_nothing_announced_is_found():
    items = play(Timeline(slack=2), [*range(10), *range(17, 60)])
    assert gaps(items) == [pytest.approx(7, abs=0.05)]


def test_falling_behind_by_our_own_doing_is_no_gap():
    timeline, items = Timeline(slack=2), []
    for second in range(100):
        timeline.excuse()
        items += timeline.add(SECOND, 1.5 * second)
    assert not gaps(items)


def test_a_backlog_shortens_the_gap_and_follows_it():
    timeline = Timeline(slack=2)
    play(timeline, range(10))
    list(timeline.interrupt("down"))
    items = play(timeline, [109, 109, 109, 109, 110, 111, 112])
    assert items == [Gap(pytest.approx(96, abs=0.05), "down"), *[SECOND] * 7]


def test_an_outage_that_lasts_to_the_end_is_a_gap():
    timeline = Timeline(slack=2)
    play(timeline, range(10))
    list(timeline.interrupt("down"))
    assert list(timeline.finish(69)) == [Gap(60, "down")]


def test_a_wild_timestamp_is_no_gap():
    timeline = Timeline(slack=2)
    play(timeline, range(10))
    assert not gaps([*timeline.add(Gap(90_000, "a dropout"), 10), *play(timeline, range(10, 40))])


def test_a_gap_of_unknown_length_is_measured():
    timeline = Timeline(slack=2)
    play(timeline, range(10))
    items = [*timeline.add(Gap(None, "a bad link"), 10), *play(timeline, range(15, 40))]
    assert [item for item in items if item is not SECOND] == [
        Gap(pytest.approx(5, abs=0.05), "a bad link")
    ]


@pytest.mark.parametrize("slack", [0.5, 3])
def test_the_backlog_after_a_suspension_is_neither_a_gap_nor_a_flood(slack):
    timeline = Timeline(slack)
    backlog = [3600 + second / 200 for second in range(10, 3618)]
    assert not gaps(play(timeline, [*range(10), *backlog, *range(3618, 3700)]))
    assert timeline.surplus < 1


@pytest.mark.parametrize(("speed", "surplus"), [(48 / 44.1, 0), (2, 400)])
def test_only_audio_that_is_well_ahead_of_the_clock_piles_up(speed, surplus):
    timeline = Timeline(slack=2)
    play(timeline, np.arange(890) / speed)
    assert timeline.surplus == pytest.approx(surplus, abs=3)
