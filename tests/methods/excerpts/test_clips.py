"""Clips: pieces of one exact length, and `Summary.clips`."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import music

import musum_stream as ms
from musum_stream.compose import make_summary
from musum_stream.errors import UsageError
from musum_stream.methods.excerpts.clips import by_embeddings

SR = 2000
each_method = pytest.mark.parametrize("method", ["excerpts", "crops", "random-crops"])


def noise(seconds, seed=0, sr=SR):
    return np.random.default_rng(seed).standard_normal(round(seconds * sr), np.float32) / 10


def summarizer_of(y, sr=SR, **options):
    summarizer = ms.Summarizer(sr, target_sr=sr, **options)
    summarizer.update(y)
    return summarizer


def assert_clips_of(y, summary, count, size):
    starts = [round(start * summary.sr) for start, _ in summary.spans]
    assert len(starts) == count
    assert np.diff(starts).min(initial=size) >= size
    expected = np.array([y[start : start + size] for start in starts])
    assert np.array_equal(summary.y, expected.ravel())
    assert np.array_equal(summary.clips, expected)


@cache
def song():
    return music(40)


@each_method
@pytest.mark.parametrize(("clip", "count", "size"), [(3, 3, 66150), (0.96, 10, 21168)])
def test_clips_are_the_sources_own_samples_and_the_length_is_rounded_down(
    method, clip, count, size
):
    summary = summarizer_of(song(), 22050, method=method, clip=clip).summary(10)
    assert (summary.method, summary.clip) == (method, clip)
    assert_clips_of(song(), summary, count, size)


@each_method
@pytest.mark.parametrize(("seconds", "count"), [(3, 1), (30, 10), (32.9, 10)])
def test_neighbours_stay_separate_up_to_the_last_sample(method, seconds, count):
    y = song()[: round(seconds * 22050)]  # no whole number of frames
    assert_clips_of(y, summarizer_of(y, 22050, method=method, clip=3).summary(60), count, 66150)


@pytest.mark.parametrize("lean", [False, True])
@pytest.mark.parametrize(("seconds", "clip"), [(60, 3), (60, 60), (99, 3)])
def test_the_last_clip_is_kept_however_much_follows_the_last_frame(folder, seconds, clip, lean):
    y = noise(seconds, sr=22050)
    direct = summarizer_of(y, 22050, clip=clip, lean=lean, max_duration=100)
    direct.save("a.musum")
    merged = ms.Summarizer.load("a.musum").merge(summarizer_of(y[:0], 22050, clip=clip))
    for summarizer in direct, ms.Summarizer.load("a.musum"), merged:
        rounding = 1e-5 if lean else 0  # to 16 bits
        np.testing.assert_allclose(summarizer.summary(seconds, "crops").y, y, 0, rounding)


@pytest.mark.parametrize("missed", [0, 0.001, 7])
def test_the_last_clip_is_kept_after_a_gap_but_never_spans_one(missed):
    def spans(*parts):
        summarizer = summarizer_of(noise(0), clip=1.04)  # 20.8 frames
        for seconds in parts:
            summarizer.skip(missed)
            summarizer.update(noise(seconds))
        return len(summarizer.summary(30).spans)

    assert spans(2.08) == 2
    assert spans(2.06, 0.02) == 1


def test_a_duration_that_is_whole_clips_loses_none_to_rounding():
    assert len(summarizer_of(noise(9), clip=0.1).summary(0.3).spans) == 3


@pytest.mark.parametrize(("seconds", "clip", "count"), [(56, 3, 4), (12, 5, 1), (200, 60, 1)])
def test_the_default_length_is_whole_clips_and_at_least_one(seconds, clip, count):
    summarizer = summarizer_of(noise(seconds), clip=clip, lean=True)
    assert summarizer.summary().duration == count * clip
    assert make_summary(summarizer.snapshot(), clip=clip).duration == count * clip


def test_crops_take_the_middle_clip_of_equal_parts():
    spans = summarizer_of(noise(45), method="crops", clip=3).summary(9).spans
    assert spans == ((6, 9), (21, 24), (36, 39))


@settings(max_examples=25)
@given(lengths=st.lists(st.floats(0.01, 5), max_size=5), missed=st.sampled_from([0, 0.01, 7]))
def test_no_clip_spans_a_gap(lengths, missed):
    summarizer = summarizer_of(noise(0), clip=1)
    for number, seconds in enumerate([1.5, *lengths]):
        summarizer.update(noise(seconds) + number * 2)  # the offset tells the stretches apart
        summarizer.skip(missed)
    for clip in summarizer.summary(30).clips:
        assert len(clip) == SR
        assert len(set(np.rint(clip / 2))) == 1


def test_a_clip_may_hold_silence_but_not_only_silence():
    y = np.zeros(60 * SR, np.float32)
    for second in 4, 25, 49:
        y[second * SR :][: SR // 2] = noise(0.5)
    summary = summarizer_of(y, clip=3).summary(30)
    assert summary.spans == ((3, 6), (24, 27), (48, 51))


@each_method
@pytest.mark.parametrize("clip", [0.5, 3, 25])
def test_a_long_stream_gives_clips_from_all_over_it(method, clip):
    y = noise(2400)
    summarizer = summarizer_of(y, method=method, clip=clip)
    summary = summarizer.summary(100)
    assert not summarizer.snapshot().is_whole
    assert_clips_of(y, summary, 100 // clip, round(clip * SR))
    if method == "crops":
        assert np.ptp(np.histogram(summary.times, 4, (0, 2400))[0]) <= 2 * clip / 0.05


def test_hundreds_of_short_clips_are_all_different():
    y = noise(300)
    assert_clips_of(y, summarizer_of(y, clip=0.1).summary(60), 600, 200)


def test_excerpts_give_each_kind_of_sound_its_share():
    kinds = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [20, 12, 8]))
    hiss = noise(40, sr=8000).reshape(40, -1)
    sounds = np.stack([hiss, np.cumsum(hiss, axis=1) / 30, hiss * (np.arange(8000) % 2000 < 300)])
    y = (sounds[kinds, np.arange(40)] + hiss / 100).ravel()
    for seed in range(3):
        spans = summarizer_of(y, 8000, clip=1).summary(10, seed=seed).spans
        assert np.bincount(kinds[[round(start) for start, _ in spans]]).tolist() == [5, 3, 2]


def test_the_choice_does_not_depend_on_the_level():
    quiet, loud = (summarizer_of(song() * gain, 22050, clip=2).summary(8) for gain in (1, 64))
    assert quiet.spans == loud.spans


def test_identical_clips_are_no_trouble():
    y = np.tile(noise(1), 20)
    assert_clips_of(y, summarizer_of(y, clip=1).summary(5), 5, SR)


def test_an_embedder_chooses_the_best_whole_clips():
    def quarters(windows):
        return windows.reshape(len(windows), 4, -1).std(axis=2)

    y = noise(24) * np.random.default_rng(1).uniform(0.1, 1, 48).repeat(SR // 2).astype(np.float32)
    points = quarters(y.reshape(12, -1))
    losses = [
        ((points[list(some)].mean(axis=0) - points.mean(axis=0)) ** 2).sum()
        for some in combinations(range(12), 3)
    ]
    summary = summarizer_of(y, embedder=ms.Embedder(quarters, SR, 2), clip=2).summary(7)
    assert_clips_of(y, summary, 3, 2 * SR)
    assert summary.embedding_loss == pytest.approx(min(losses), rel=1e-3)
    assert summary.embedding_loss < summary.embedding_loss_crops


@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_embeddings_of_any_size_give_different_clips(scale):
    rng = np.random.default_rng(0)
    assert len(set(by_embeddings(rng.normal(size=(20, 3)) * scale, 5, rng))) == 5


def test_a_state_remembers_its_clip_and_goes_on(folder):
    y = noise(2400)
    first = summarizer_of(y[: 1200 * SR], clip=20)
    first.save("a.musum")
    loaded = ms.Summarizer.load("a.musum")
    assert np.array_equal(loaded.summary(60).y, first.summary(60).y)
    loaded.update(y[1200 * SR :])
    assert_clips_of(y, loaded.summary(100, "crops"), 5, 20 * SR)
    assert loaded.summary(3, "random").clip is None


@pytest.mark.parametrize("clips", [(3, 3), (3, None), (None, 3), (3, 30)])
def test_merged_streams_give_clips_of_both_in_no_more_memory(clips):
    y = noise(6000)
    first, second = (
        summarizer_of(part, method="crops", clip=clip)
        for part, clip in zip(np.split(y, [600 * SR, 1200 * SR]), clips, strict=False)
    )
    merged = first.merge(second)
    summary = merged.summary(30, clip=3)
    assert_clips_of(y, summary, 10, 3 * SR)
    assert np.mean(summary.times < 600) == pytest.approx(0.5, abs=0.11)
    merged.update(y[1200 * SR :])
    usual = summarizer_of(y, method="crops").freeze().nbytes
    assert merged.freeze().nbytes <= usual * 1.02


def test_a_resumed_state_of_short_passages_does_not_grow_when_longer_ones_follow():
    resumed = summarizer_of(noise(0), method="crops").merge(summarizer_of(noise(900), clip=3))
    before = resumed.freeze().nbytes
    resumed.update(noise(3000))
    assert 0.9 * before < resumed.freeze().nbytes <= 1.02 * before


def test_clips_are_cut_from_a_stem_and_listed_in_the_tags():
    summary = summarizer_of(noise(30), clip=2).summary(7)
    stem = noise(30, seed=1, sr=3 * SR)
    expected = [stem[round(start * 3 * SR) :][: 6 * SR] for start, _ in summary.spans]
    assert np.array_equal(summary.apply(stem, 3 * SR), np.concatenate(expected))
    assert ms.load(summary.to_wav()).spans == summary.spans


@pytest.mark.parametrize("options", [{"method": "crops"}, {"whole_track": True}])
def test_a_clip_can_be_asked_for_after_the_audio_was_read(options):
    y = noise(40)
    assert_clips_of(y, summarizer_of(y, **options).summary(30, clip="12s"), 2, 12 * SR)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"clip": 3, "method": "refined"},
            "refined cannot make clips.*excerpts, highlights or crops",
        ),
        ({"clip": 3, "method": "beginning"}, "beginning cannot make clips"),
        ({"clip": 3, "embedder": ms.Embedder(np.abs, SR, 5)}, "windows of 5 s.*--clip 5"),
        ({"clip": 61}, "clip: it must be between 0.1 and 60"),
    ],
)
def test_options_that_do_not_suit_a_clip_are_refused_before_any_audio(options, message):
    with pytest.raises(UsageError, match=message):
        ms.Summarizer(SR, **options)


@pytest.mark.parametrize(
    ("seconds", "options", "duration", "clip", "message"),
    [
        (9, {}, 2, 3, "a summary of 2 s cannot hold a clip of 3 s"),
        (2.5, {}, 9, 3, r"longest unbroken stretch is 2.50 s. Use a shorter clip\."),
        (9000, {}, 30, 30, "read it again with --clip 30"),
        (9, {"frame": 0.5}, 3, 0.2, "shorter than a frame"),
    ],
)
def test_a_clip_that_does_not_fit_is_refused(seconds, options, duration, clip, message):
    with pytest.raises(UsageError, match=message):
        summarizer_of(noise(seconds), method="crops", **options).summary(duration, clip=clip)


@pytest.mark.parametrize("method", ["refined", "gaussian", "excerpts", "middle"])
def test_any_summary_gives_a_clip_for_each_span(method):
    summary = summarizer_of(song(), 22050, method=method).summary(6)
    assert np.array_equal(np.concatenate(summary.clips), summary.y)
    for clip, (start, end) in zip(summary.clips, summary.spans, strict=True):
        source = song()[round(start * 22050) : round(end * 22050)]
        assert np.array_equal(clip[400:-400], source[400:-400])  # clear of the fades
    stereo = replace(summary, y=np.stack([summary.y, -summary.y], axis=1))
    assert [clip.shape for clip in stereo.clips] == [(len(clip), 2) for clip in summary.clips]
