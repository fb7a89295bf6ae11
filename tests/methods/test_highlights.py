"""The method `highlights`, on noise with sounds planted at known times."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import soundfile
import soxr

import musum_stream as ms
from musum_stream.core.highlights import DESCRIPTOR_SIZE, most_distinct
from musum_stream.errors import StateError, UsageError
from musum_stream.formats import state
from musum_stream.methods.highlights import select_only

SR = 22050
CALLS = {31.3: 500, 72.9: 6000, 104.2: 2000}  # when each begins, and its pitch


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, round(seconds * SR)).astype(np.float32)


def with_calls(y, calls, seconds=0.5, level=0.1):
    t = np.arange(round(seconds * SR)) / SR
    envelope = level * np.minimum(np.minimum(t, t[::-1]) / 0.02, 1)
    for time, hz in calls.items():
        y[round(time * SR) :][: len(t)] += envelope * np.sin(2 * np.pi * hz * t)
    return y


@cache
def scene():
    return with_calls(noise(130), CALLS)


def heard(y, sr=SR, **options):
    summarizer = ms.Summarizer(sr, **{"method": "highlights"} | options)
    summarizer.update(y)
    return summarizer


def starts(summary):
    return [highlight.start for highlight in summary.highlights]


def near(times):
    return pytest.approx(list(times), abs=0.12)


def test_each_rare_sound_has_a_piece_that_begins_just_before_it():
    summary = ms.summarize(scene(), 12, "highlights", sr=SR)
    assert starts(summary) == near(CALLS)
    assert len(summary.y) == 240 * 1102
    assert np.all(np.diff(np.ravel(summary.spans)) > 0)
    for highlight, (time, hz) in zip(summary.highlights, CALLS.items(), strict=True):
        start, end = summary.spans[highlight.piece]
        assert time - 0.5 < start < time - 0.1
        assert end > time + 0.5
        assert highlight.low_hz < hz < highlight.high_hz
        assert highlight.high_hz - highlight.low_hz < 500 + hz / 2  # two or three mel bands
        source = scene()[round(start * SR) : round(end * SR)]
        assert np.array_equal(summary.clips[highlight.piece][450:-450], source[450:-450])


def test_a_sound_that_recurs_appears_once():
    y = with_calls(noise(130), dict.fromkeys(range(5, 125, 13), 1000), level=0.3)
    summary = heard(with_calls(y, {63: 4000}, level=0.05)).summary(20)
    assert sorted(each.low_hz < 1000 < each.high_hz for each in summary.highlights) == [False, True]
    assert sum(np.abs(piece).max() > 0.2 for piece in summary.clips) == 1


def test_a_sound_that_lasts_for_minutes_is_kept_as_it_begins():
    y = with_calls(noise(240), {101: 3000}, seconds=120)
    assert starts(heard(y).summary(6)) == pytest.approx([101], abs=0.6)


@pytest.mark.parametrize("sr", [8000, SR])
def test_steady_noise_has_no_highlights(sr):
    summary = ms.summarize(noise(120), 9, "highlights", sr=sr)
    assert not summary.highlights
    assert summary.duration == pytest.approx(9, abs=0.03)


@pytest.mark.parametrize("size", [997, 50_000])
def test_block_size_and_earlier_summaries_do_not_matter(size):
    summarizer = ms.Summarizer(SR, method="highlights")
    for start in range(0, len(scene()), size):
        summarizer.update(scene()[start : start + size])
        if start % 1_000_000 < size < start:
            summarizer.summary(3)
    assert np.array_equal(summarizer.summary(12).y, heard(scene()).summary(12).y)


@pytest.mark.parametrize("gain", [0.01, 1e4])
def test_level_does_not_matter(gain):
    ours, usual = (heard(scene() * each).summary(12) for each in (gain, 1))
    assert ours.spans == usual.spans
    scores = [[each.score for each in summary.highlights] for summary in (ours, usual)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-3)


@pytest.mark.parametrize(
    ("sr", "options"),
    [(16000, {}), (48000, {"lean": True}), (SR, {"frame": 0.02}), (SR, {"whole_track": True})],
)
def test_other_rates_frames_and_reservoirs_give_the_same_sounds(sr, options):
    assert starts(heard(soxr.resample(scene(), SR, sr), sr, **options).summary(12)) == near(CALLS)


@pytest.mark.parametrize("cut", ["gap", "unknown gap", "edge", "silence", "rate"])
def test_a_break_is_no_event(cut):
    summarizer, rng = ms.Summarizer(SR, method="highlights"), np.random.default_rng(1)
    for number in range(8):
        y = noise(rng.uniform(8, 25), number) * rng.choice([1, 30]) + rng.choice([0, 0.3])
        y[:20] = 1  # a recorder's click
        summarizer.update(y, SR + 1000 * (number % 2) * (cut == "rate"))
        if "gap" in cut:
            summarizer.skip(890 * (cut == "gap"))
        elif cut == "edge":
            summarizer.mark_edge()
        elif cut == "silence":
            summarizer.update(np.zeros(SR, np.float32))
    assert summarizer.summary(9).highlights == ()


def test_the_edge_of_an_undated_file_is_no_event_and_changes_no_other_method(tmp_path):
    parts = [noise(40), 20 * noise(4, 1), with_calls(noise(30, 2), {12: 900})]
    paths = [tmp_path / f"{name}.wav" for name in "abc"]
    for path, y in zip(paths, parts, strict=True):
        soundfile.write(path, y, SR, "FLOAT")
    summary = ms.summarize(paths, 6, "highlights")
    assert starts(summary) == near([56])
    run = ms.Run(paths, ms.Plan(method="highlights", duration=6))
    [event] = [event for event in run if event.event == "summary"]
    assert event.summary.highlights == summary.highlights
    whole = np.concatenate(parts)
    assert len(ms.summarize(whole, 6, "highlights", sr=SR).highlights) == 2
    assert np.array_equal(
        ms.summarize(paths, 6, "crops").y, ms.summarize(whole, 6, "crops", sr=SR).y
    )


def test_a_recorders_short_files_are_each_their_own_background():
    summarizer = ms.Summarizer(SR, highlights=True)
    for number, gain in enumerate([30, 1, 10, 30]):
        calls = {3: 1500} if number == 1 else {}
        summarizer.update(gain * with_calls(noise(10, number), calls, seconds=4))
        summarizer.skip(890)
    assert starts(select_only(summarizer.snapshot(), 6)) == pytest.approx([903], abs=0.3)


@pytest.mark.parametrize(("clip", "duration"), [(0.5, 3), (3, 15), (10, 40), (10, 130)])
def test_clips_have_one_length_and_hold_the_sounds(clip, duration):
    summary = ms.summarize(scene(), duration, "highlights", sr=SR, clip=clip)
    assert starts(summary) == near(CALLS)
    assert len(summary.clips) == duration // clip
    assert np.all(np.diff(np.ravel(summary.spans)) > -1e-9)
    for piece, (start, _) in zip(summary.clips, summary.spans, strict=True):
        assert np.array_equal(piece, scene()[round(start * SR) :][: round(clip * SR)])


def test_highlights_beside_another_method_leave_it_unchanged():
    both, plain = (heard(scene(), method="gaussian", highlights=each) for each in (True, False))
    assert np.array_equal(both.summary(5).y, plain.summary(5).y)
    only = select_only(both.snapshot(), 2)
    assert [each.piece for each in only.highlights] == [0, 1]
    assert len(only.cuts) == 2
    assert not select_only(heard(noise(20)).snapshot(), 2).cuts


def test_a_window_that_follows_another_knows_its_background():
    calls = with_calls(noise(70), dict.fromkeys(np.arange(0.2, 69, 2), 1000))
    alone, following = (ms.Summarizer(SR, method="highlights") for _ in range(2))
    following.follow(heard(calls[: 66 * SR]))
    for summarizer in alone, following:
        summarizer.update(calls[66 * SR :])
    [first], later = alone.summary(3).highlights, following.summary(3).highlights
    assert all(each.score < first.score / 2 for each in later)


def test_states_keep_highlights_through_merges(tmp_path):
    for name, y in ("a", scene()[: 60 * SR]), ("b", scene()[60 * SR :]):
        heard(y, lean=name == "b").save(tmp_path / name)
    merged = ms.Summarizer.load(tmp_path / "a").merge(ms.Summarizer.load(tmp_path / "b"))
    merged.update(with_calls(noise(20), {9: 3500}))
    summary = merged.summary(12)
    assert (summary.method, starts(summary)) == ("highlights", near([*CALLS, 139]))
    assert state.read_header(tmp_path / "a").version == 3
    heard(noise(3), method="excerpts").save(tmp_path / "c")
    assert state.read_header(tmp_path / "c").version == 2


def test_a_sample_that_was_read_for_another_method_is_refused():
    other = heard(np.tile(scene(), 2), method="excerpts", lean=True)
    with pytest.raises(UsageError, match="--method highlights"):
        other.summary(5, "highlights")
    with pytest.raises(StateError, match="same --method"):
        heard(scene()).merge(other)


def test_a_clip_that_is_longer_than_the_audio_that_was_kept_is_refused():
    with pytest.raises(UsageError, match="--clip 5"):
        heard(noise(20)).summary(10, clip=5)


def test_long_sounds_get_long_pieces_while_there_is_room():
    summary = heard(with_calls(noise(130), CALLS, seconds=2.5)).summary(12)
    assert all(each.end - each.start > 2.4 for each in summary.highlights)
    assert len(summary.highlights) == 3


def test_skimming_is_refused():
    with pytest.raises(UsageError, match="--skim"):
        ms.summarize("night.wav", 30, "highlights", skim=True)


@pytest.mark.slow
def test_memory_does_not_grow():
    summarizer, rng = ms.Summarizer(SR, method="highlights", lean=True), np.random.default_rng(0)
    tracemalloc.start()
    sizes = []
    for _ in range(40):
        calls = {time: rng.uniform(200, 9000) for time in range(2, 58, 7)}
        summarizer.update(with_calls(noise(60), calls, rng.uniform(0.1, 2)))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[20:]) < 1.1 * max(sizes[:20]) < 22e6


def test_a_common_kind_ranks_under_a_rare_one_that_is_a_little_weaker():
    assert most_distinct([10, 9, 9, 9, 8], [[1, 0]] * 4 + [[0, 1]], 5).tolist() == [4, 0]


def test_a_sound_that_fills_half_of_a_single_short_file_is_found():
    summary = heard(with_calls(noise(10), {2: 1500}, seconds=5)).summary(3)
    assert starts(summary) == pytest.approx([2], abs=0.3)


def test_a_years_highlights_give_each_kind_once():
    rng = np.random.default_rng(0)
    kinds = np.append(rng.integers(5, size=49_995), range(5, 10))
    descriptors = np.eye(DESCRIPTOR_SIZE)[kinds] + rng.normal(0, 0.02, (50_000, DESCRIPTOR_SIZE))
    scores = np.where(kinds < 5, 50, 15) + rng.random(50_000)
    assert sorted(kinds[most_distinct(scores, descriptors, 20)]) == list(range(10))
    assert not len(most_distinct([], [], 3))
