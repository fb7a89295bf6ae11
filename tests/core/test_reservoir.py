import numpy as np
import pytest
from scipy import stats

import musum_stream as ms
from musum_stream import Plan
from musum_stream.core.capacity import Capacity, check_whole_track, passage_frames
from musum_stream.core.frames import Frames
from musum_stream.core.reservoir import Reservoir
from musum_stream.core.settings import Settings
from musum_stream.errors import UsageError
from musum_stream.run import SummaryEvent
from musum_stream.sources import ArraySource

TRIALS = 200
SR = 2000


def offer(reservoir, start, stop, seed):
    reservoir.offer(stop - start, numbered(start, stop, seed).__getitem__)


def numbered(start, stop, seed):
    frames = Frames.blank(stop - start)
    frames.features[:] = np.random.default_rng(seed).normal(size=frames.features.shape)
    frames.times[:] = np.arange(start, stop)
    frames.snippets[:] = [np.zeros(1)] * len(frames)
    return frames


def filled(start, stop, seed, capacity=20):
    reservoir = Reservoir(Frames, capacity)
    for first in range(start, stop, 30):
        offer(reservoir, first, min(first + 30, stop), seed)
    return reservoir


def assert_uniform(samples, population):
    assert all(len(set(sample)) == len(sample) == 20 for sample in samples)
    held = np.array([np.bincount(sample.astype(int), minlength=population) for sample in samples])
    assert stats.chisquare(held.sum(axis=0)).pvalue > 0.001
    # Not chi-squared: equal audio makes one trial's fifths vary together.
    fifths = held.reshape(len(held), 5, -1).sum(axis=2)
    assert stats.ttest_1samp(fifths, 20 / 5).pvalue.min() > 0.001


def test_every_frame_is_as_likely_to_be_held():
    assert_uniform([filled(0, 200, seed).held.times for seed in range(TRIALS)], 200)


@pytest.mark.slow
@pytest.mark.parametrize("split", [10, 40, 100, 190])
def test_a_merge_is_uniform_for_any_lengths_and_equal_audio(split):
    samples = []
    for seed in range(TRIALS):
        first, second = filled(0, split, seed), filled(split, 200, seed)
        first.merge(second.held, second.seen)
        offer(first, 200, 250, seed)
        samples.append(first.held.times)
    assert_uniform(samples, 250)


def test_a_merge_shrinks_to_the_smaller_reservoir_to_stay_uniform():
    samples = []
    for seed in range(TRIALS):
        large, small = filled(0, 50, seed, capacity=80), filled(50, 200, seed)
        large.merge(small.held, small.seen)
        samples.append(large.held.times)
    assert_uniform(samples, 200)


def noise(seconds, seed):
    return np.random.default_rng(seed).standard_normal(seconds * SR, np.float32) / 10


def held_times(y, method):
    """The positions of 100 s of a summary, in units that a passage fills."""
    summary = ms.summarize(y, 100, method, sr=SR, target_sr=SR)
    return set(summary.times if method == "random" else summary.times // 9)


@pytest.mark.parametrize("method", ["random", "crops"])
@pytest.mark.parametrize("opening", [noise(0, 9), np.zeros(900 * SR, np.float32), noise(900, 9)])
def test_two_streams_keep_different_positions_even_if_they_begin_alike(method, opening):
    first, second = (held_times(np.append(opening, noise(1800, n)), method) for n in (0, 1))
    assert len(first & second) < len(first) / 2


@pytest.mark.parametrize("method", ["random", "crops"])
def test_the_positions_kept_do_not_depend_on_the_level(method):
    y = noise(1800, 0)
    assert held_times(y * np.float32(0.013), method) == held_times(y, method)


def test_the_windows_of_a_run_keep_different_positions():
    plan = Plan(method="random", duration=100, window=1800, target_sr=SR)
    events = ms.Run(ArraySource(noise(3600, 0), SR), plan)
    summaries = [event.summary for event in events if isinstance(event, SummaryEvent)]
    first, second = (set(np.rint(summary.times % 1800 * SR)) for summary in summaries)
    assert len(first & second) < len(first) / 10


@pytest.mark.parametrize("rate", [8000, 22050, 96000, 384000])
@pytest.mark.parametrize("frame", [0.01, 0.05, 1])
@pytest.mark.parametrize("passage", [False, True])
def test_the_reservoir_holds_the_summary_and_at_most_twice_that_over_its_budget(
    rate, frame, passage
):
    settings = Settings(rate, frame)
    each = passage_frames(settings) if passage else 0
    size = 4 * (max(each, 1) * settings.frame_length + 2 * settings.margin)
    for duration in 1, 30, 600:
        places = Capacity(duration, each).places(settings)
        assert places * max(each, 1) * frame > duration
        assert (places - 1) * size < 2**26 + 2 * 4 * rate * duration


def test_a_whole_track_is_refused_by_its_size():
    check_whole_track(3 * 3600, Settings())
    with pytest.raises(UsageError, match="13 minutes at 384000 Hz"):
        check_whole_track(14 * 60, Settings(384000))


def test_the_reservoir_has_8192_places_and_more_for_a_long_summary():
    assert Capacity(5).places(Settings()) == Capacity(100).places(Settings()) == 8192
    assert Capacity(120).places(Settings()) == 4 * 2401
    assert Capacity(600).places(Settings()) == 8192 + 12005


def test_at_a_high_rate_a_run_holds_only_what_its_summary_needs():
    def longest(sr, **options):
        return Plan(duration=3, target_sr="native", **options).new_summarizer(sr).max_duration

    assert (longest(48000), longest(384000), longest(384000, state="a.musum")) == (100, 3, 30)
