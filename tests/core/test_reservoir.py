import numpy as np
import pytest
from scipy import stats

import musum_stream as ms
from musum_stream import Plan
from musum_stream.core.capacity import Capacity, check_whole_track, passage_frames
from musum_stream.core.frames import Frames
from musum_stream.core.reservoir import RUN_FRAMES, Reservoir, survivors
from musum_stream.core.settings import Settings
from musum_stream.errors import UsageError
from musum_stream.run import SummaryEvent
from musum_stream.sources import ArraySource

TRIALS = 200
RUNS = 40  # that the small reservoirs of these tests hold
SR = 2000


def numbered(start, stop, seed):
    """The frames of runs `start` to `stop`. The whole part of a frame's time is its run."""
    frames = Frames.blank((stop - start) * RUN_FRAMES)
    frames.features[:] = np.random.default_rng([seed, start]).normal(size=frames.features.shape)
    frames.times[:] = start + np.arange(len(frames)) / RUN_FRAMES
    frames.snippets[:] = [np.zeros(1)] * len(frames)
    return frames


def offer(reservoir, frames, block=1000):
    for first in range(0, len(frames), block):
        some = frames[first : first + block]
        reservoir.offer(len(some), some.__getitem__)
    return reservoir


def filled(start, stop, seed, runs=RUNS):
    return offer(Reservoir(Frames, runs * RUN_FRAMES), numbered(start, stop, seed))


def merged(first, *others):
    for other in others:
        sample, ranking = other.in_time_order()
        first.merge(sample, other.seen, ranking)
    return first


def runs_held(reservoir):
    runs, frames = np.unique(reservoir.held.times.astype(int), return_counts=True)
    assert frames.tolist() == [RUN_FRAMES] * RUNS
    return runs


def assert_fair_and_even(reservoirs, population):
    held = np.array([np.bincount(runs_held(each), minlength=population) for each in reservoirs])
    assert stats.chisquare(held.sum(axis=0)).pvalue > 0.001
    fifths = held.reshape(len(held), 5, -1).sum(axis=2)
    assert stats.ttest_1samp(fifths, RUNS / 5).pvalue.min() > 0.001
    of_random_sample = stats.hypergeom(population, population // 5, RUNS).var()
    assert fifths.var() < of_random_sample / 5


def test_every_run_is_as_likely_to_be_held_and_they_are_evenly_spread():
    assert_fair_and_even([filled(0, 300, seed) for seed in range(TRIALS)], 300)


@pytest.mark.parametrize("length", [41, 100, 257, 1000, 5000])
def test_no_gap_is_four_times_the_mean(length):
    for seed in range(10):
        assert np.diff([-1, *runs_held(filled(0, length, seed)), length]).max() < 4 * length / RUNS


@pytest.mark.parametrize("block", [1, 7, 100])
def test_the_frames_held_do_not_depend_on_the_blocks_even_if_a_run_only_partly_fits(block):
    frames = numbered(0, 100, 0)
    held, _ = offer(Reservoir(Frames, 85), frames, block).in_time_order()
    assert np.array_equal(held.times, frames.times[survivors(frames, 85)])
    assert sorted(np.unique(held.times // 1, return_counts=True)[1]) == [5] + [RUN_FRAMES] * 10


def test_audio_of_any_period_is_sampled_about_as_well_as_at_random_or_better():
    held = np.array([runs_held(filled(0, 400, seed)) for seed in range(TRIALS)])
    waves = np.exp(2j * np.pi * np.outer(np.arange(1, 400), np.arange(400)) / 400)
    errors = [np.mean(np.abs(wave[held].mean(axis=1)) ** 2) for wave in waves]
    assert max(errors) < 2 * (1 - RUNS / 400) / RUNS  # a fixed spacing would reach 1


@pytest.mark.slow
@pytest.mark.parametrize("split", [1, 10, 60, 150, 290])
def test_a_merge_is_fair_and_even_for_any_lengths(split):
    def going_on(seed):
        both = merged(filled(0, split, seed), filled(split, 300, seed))
        return offer(both, numbered(300, 400, seed))

    assert_fair_and_even(map(going_on, range(TRIALS)), 400)


@pytest.mark.slow
def test_a_merge_of_more_streams_than_places_is_fair_and_even():
    def of_many(seed):
        return merged(*(filled(start, start + 3, seed) for start in range(0, 300, 3)))

    assert_fair_and_even(map(of_many, range(TRIALS // 4)), 300)


def test_a_merge_shrinks_to_the_smaller_reservoir_to_stay_fair():
    both = (merged(filled(0, 100, seed, runs=80), filled(100, 300, seed)) for seed in range(TRIALS))
    assert_fair_and_even(both, 300)


@pytest.mark.parametrize("method", ["random", "crops"])
def test_a_state_that_is_resumed_many_times_holds_what_one_stream_would(folder, method):
    y = noise(1350, 0)
    whole, resumed = (ms.Summarizer(SR, target_sr=SR, method=method) for _ in range(2))
    whole.update(y)
    for part in np.split(y, 6):
        resumed.update(part)
        resumed.save("a.musum")
        resumed = ms.Summarizer.load("a.musum")
    assert not whole.snapshot().is_whole
    np.testing.assert_allclose(resumed.snapshot().frames.times, whole.snapshot().frames.times)


@pytest.mark.parametrize("method", ["random", "crops"])
def test_a_whole_track_can_be_sampled_as_a_reservoir_would(method):
    whole, bounded = (ms.Summarizer(SR, target_sr=SR, method=each) for each in ("even", method))
    for summarizer in whole, bounded:
        summarizer.update(noise(1000, 0))
    sampled = whole.snapshot().sampled(bounded._analysis.capacity)
    np.testing.assert_allclose(sampled.frames.times, bounded.snapshot().frames.times)


def noise(seconds, seed):
    return np.random.default_rng(seed).standard_normal(seconds * SR, np.float32) / 10


def held_times(y, method, after=0):
    """The positions of 100 s of a summary, in units that a passage fills."""
    summary = ms.summarize(y, 100, method, sr=SR, target_sr=SR)
    times = summary.times[summary.times >= after]
    return set(times if method == "random" else times // 9)


@pytest.mark.parametrize("method", ["random", "crops"])
@pytest.mark.parametrize("opening", [noise(0, 9), np.zeros(900 * SR, np.float32), noise(900, 9)])
def test_two_streams_keep_different_positions_even_if_they_begin_alike(method, opening):
    streams = (np.append(opening, noise(2700, n)) for n in (0, 1))
    # The seed changes whenever the stream has doubled, so the two may agree for that long.
    first, second = (held_times(y, method, after=1800) for y in streams)
    assert len(first & second) < len(first) / 2


@pytest.mark.parametrize("method", ["random", "crops"])
def test_the_positions_kept_do_not_depend_on_the_level(method):
    y = noise(1800, 0)
    assert held_times(y * np.float32(0.013), method) == held_times(y, method)


def test_the_windows_of_a_run_keep_different_positions():
    plan = Plan(method="gaussian", duration=100, window=1800, target_sr=SR)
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
