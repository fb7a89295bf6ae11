"""The pipeline's eight promises, as docs/architecture.md lists them."""

import gc
import os
import sys
import threading
import tracemalloc

import numpy as np
import oracle
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import TIMEOUT, musum, symlink, wait_until
from signals import music

import musum_stream as ms
from musum_stream.errors import GapWarning, OutputError, SilenceError
from musum_stream.methods.baselines import uniform
from musum_stream.methods.table import Method
from musum_stream.sources import Block, Gap, Source

Y = music(16)
either_reservoir = pytest.mark.parametrize("method", ["gaussian", "excerpts"])


def summarizer_of(y, sr=22050, **options):
    summarizer = ms.Summarizer(sr, **options)
    summarizer.update(y)
    return summarizer


@pytest.mark.slow
@either_reservoir
@pytest.mark.parametrize(("block", "sr"), [(2000, 2000), (150_000, 3000)])
def test_1_memory_does_not_grow_with_the_stream(method, block, sr):
    y = np.resize(Y, block)
    summarizer = ms.Summarizer(sr, target_sr=2000, frame=0.2, method=method)
    reservoir = summarizer._analysis.reservoir
    reservoir.capacity = 4

    def memory_after(seconds):
        for _ in range(seconds * sr // block):
            summarizer.update(y)
            summarizer.skip(0.01)
        assert summarizer.snapshot().seen > len(reservoir.held) == 4
        sys._clear_type_cache()  # it holds on to the names that getattr was given
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = memory_after(150), memory_after(900)
    finally:
        tracemalloc.stop()
    assert late - early < 20_000  # a number kept for each frame would be more


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [("excerpts", {}), ("gaussian", {"window": 600, "archive": "archive", "name": "a"})],
)
def test_1_memory_does_not_grow_during_a_run(folder, method, options):
    """With frames of 2 s at 1 kHz, an hour fills the reservoir."""
    y, sizes = np.resize(Y, 50_000), []

    class Endless(Source):
        name = stem = "endless"
        live = True

        def __iter__(self):
            for number in range(1, 201):
                yield Block(y, 1000)
                yield Gap(0.01, "a dropout")
                if number % 100 == 0:
                    wait_until(lambda n=number: run.heard >= 50 * n - 1 and is_idle(run.session))
                    gc.collect()
                    sizes.append(tracemalloc.get_traced_memory()[0])

    def is_idle(session):
        return not session.writer.has_work and session.writer._current is None

    plan = ms.Plan(duration=4, method=method, target_sr=1000, frame=2, lean=True, **options)
    tracemalloc.start()
    try:
        run = ms.Run(Endless(), plan)
        for _ in run:
            pass
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 1_000_000  # the second half of the audio is 20 MB


@either_reservoir
@settings(max_examples=10)
@given(
    sr=st.sampled_from([8000, 11025, 16000]),
    cuts=st.lists(st.floats(0, 1), max_size=30),
    looks=st.sets(st.integers(0, 30), max_size=3),
)
def test_2_the_summary_is_the_same_for_any_blocks_and_summaries_on_the_way(method, sr, cuts, looks):
    y = np.resize(Y, (40 * sr, 2))
    y[20 * sr :, 1] = -y[20 * sr :, 0]  # the mixer holds audio back while it makes sure of this
    whole, cut = (ms.Summarizer(sr, target_sr=8000, method=method) for _ in range(2))
    for summarizer in whole, cut:
        summarizer._analysis.reservoir.capacity = 2 if method == "excerpts" else 100  # overflows
    whole.update(y)
    for number, block in enumerate(np.split(y, sorted(int(at * len(y)) for at in cuts))):
        cut.update(block)
        if number in looks and cut.model.count:
            cut.summary(1)
    expected, got = (summarizer.summary(3, seed=7) for summarizer in (whole, cut))
    assert np.array_equal(got.y, expected.y)
    assert np.array_equal(cut.model.scatter, whole.model.scatter)


def test_2_tiny_blocks_and_summarize_give_the_same_default_summary():
    summarizer = ms.Summarizer(22050)
    for start in range(0, len(Y), 61):
        summarizer.update(Y[start : start + 61])
    assert np.array_equal(summarizer.summary(3).y, ms.summarize(Y, 3, sr=22050).y)


@pytest.mark.slow
@pytest.mark.parametrize(("out", "method"), [("out.wav", "excerpts"), ("out.flac", "refined")])
def test_3_the_reported_kl_is_that_of_the_file(song, folder, out, method):
    # So quiet that FLAC's 24 bits change the features.
    soundfile.write("quiet.wav", soundfile.read(song)[0] / 2000, 44100, "FLOAT")
    reported = musum("summarize", "quiet.wav", "-o", out, "--method", method, "--json").summary[
        "kl"
    ]
    [compared] = musum("compare", "quiet.wav", out, "--json").events("comparison")
    assert compared["kl"] == pytest.approx(reported, rel=1e-6)
    assert oracle.kl_of_files("quiet.wav", out) == pytest.approx(reported, rel=1e-3)


@pytest.mark.parametrize(("method", "middle"), [("gaussian", 1102), ("refined", 1)])
def test_4_frames_are_the_sources_own_each_used_once(method, middle):
    y = np.concatenate([np.zeros(30000, np.float32), Y])
    summary = summarizer_of(y).summary(4, method)
    starts = np.round(summary.times * 22050).astype(int)
    assert len(set(starts)) == len(starts) == 80
    kept = slice(551 - middle // 2, 551 - middle // 2 + middle)  # clear of any crossfade
    for start, frame in zip(starts, summary.y.reshape(-1, 1102), strict=True):
        assert np.array_equal(frame[kept], y[start : start + 1102][kept])


def test_4_excerpts_are_the_sources_own_in_order_and_none_twice():
    y = np.concatenate([np.zeros(30000, np.float32), music(40)])
    summary = summarizer_of(y, method="excerpts").summary(12)
    spans = np.round(np.array(summary.spans) * 22050).astype(int)
    assert len(spans) > 1
    assert (np.diff(spans.ravel()) > 0).all()
    excerpts = np.split(summary.y, np.cumsum(np.diff(spans))[:-1])
    for (start, end), excerpt in zip(spans, excerpts, strict=True):
        assert np.array_equal(excerpt[2205:-2205], y[start:end][2205:-2205])  # clear of the fades


@either_reservoir
@pytest.mark.parametrize("gain", [2**-7, 2**30])
def test_5_level_does_not_matter(method, gain):
    plain, scaled = (summarizer_of(Y * np.float32(g), method=method).summary(3) for g in (1, gain))
    assert np.array_equal(scaled.times, plain.times)
    assert scaled.kl == pytest.approx(plain.kl, rel=1e-3)


def test_5_silence_is_counted_and_left_out():
    y = Y[: 300 * 1102]
    padded = summarizer_of(np.concatenate([np.zeros(100 * 1102), y, np.full(60 * 1102, 0.3)]))
    assert padded.summary(3, "random").silent == pytest.approx(160 * 1102 / 22050)
    np.testing.assert_allclose(
        padded.model.scatter, summarizer_of(y).model.scatter, rtol=1e-4, atol=0.01
    )


@pytest.mark.parametrize("sr", [8000, 44100, 48000])
def test_5_a_constant_offset_is_silence_though_a_resampler_would_ring(sr):
    with pytest.raises(SilenceError, match="silence"):
        summarizer_of(np.full(11 * sr, 0.5), sr).summary()


def test_5_nans_and_infinities_are_zeroed_and_reported():
    broken, zeroed = Y.copy(), Y.copy()
    broken[[5, 70000, 70001, 200000]] = np.nan, np.inf, -np.inf, 1e30
    zeroed[[5, 70000, 70001, 200000]] = 0
    summarizer = summarizer_of(broken, 44100)
    assert summarizer.invalid == 4
    assert np.array_equal(summarizer.model.scatter, summarizer_of(zeroed, 44100).model.scatter)
    with pytest.warns(GapWarning, match="NaN"):
        summary = ms.summarize(broken, 3, "random", sr=44100)
    assert sum(gap.seconds for gap in summary.gaps) == pytest.approx(4 / 44100)


def test_6_what_was_missed_is_a_gap_and_times_allow_for_it():
    class Interrupted(Source):
        name = stem = "interrupted"

        def __iter__(self):
            yield from [Block(Y[:110200], 22050), Gap(100, "a storm"), Block(Y[:110200], 22050)]

    with pytest.warns(GapWarning, match="a storm"):
        summary = ms.summarize(Interrupted(), 20, "random")
    assert summary.gaps == (Gap(100, "a storm"),)
    assert summary.heard == pytest.approx(220400 / 22050)
    expected = np.arange(200) * 1102 / 22050 + np.repeat([0, 100], 100)
    np.testing.assert_allclose(summary.times, expected)


def test_6_no_excerpt_spans_a_gap_or_a_seam():
    summarizer = summarizer_of(Y[:100_000], method="excerpts")
    summarizer.skip(0)
    summarizer.update(Y[100_000:200_000])
    summary = summarizer.merge(summarizer_of(Y[200_000:], method="excerpts")).summary(14)
    assert summary.duration == pytest.approx(14, abs=0.05)
    for seam in 100_000 / 22050, 200_000 / 22050:
        assert not any(start + 1e-6 < seam < end - 1e-6 for start, end in summary.spans)


def test_7_a_failed_write_leaves_the_old_file_and_nothing_else(folder, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (folder / "out.wav").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OutputError, match="No space left"):
        summarizer_of(Y).summary(3, "random").write("out.wav")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"out.wav": b"old"}


@pytest.mark.parametrize("link", [os.link, symlink])
def test_7_a_summary_never_replaces_its_source(folder, link):
    soundfile.write("song.wav", Y, 22050)
    link("song.wav", "alias.wav")
    with pytest.raises(OutputError, match="it is the source"):
        ms.summarize("song.wav", 3, "random").write("alias.wav")
    assert soundfile.info("song.wav").frames == len(Y)


@either_reservoir
@pytest.mark.parametrize("size", [256, 100_000])
def test_8_update_copies_what_it_keeps(method, size):
    summarizer, buffer = ms.Summarizer(22050, method=method), np.empty(size, np.float32)
    blocks = Y[: len(Y) // size * size].reshape(-1, size)
    for buffer[:] in blocks:
        summarizer.update(buffer)
    buffer[:] = 0
    expected = summarizer_of(blocks.ravel(), method=method).summary(20)
    assert np.array_equal(summarizer.summary(20).y, expected.y)


@either_reservoir
def test_8_update_goes_on_while_another_thread_selects_from_a_snapshot(method):
    summarizer = summarizer_of(Y, method=method, lean=True)
    expected = summarizer.summary(3, "random")

    def select_while_audio_comes(snapshot, k, rng):
        callback = threading.Thread(
            target=summarizer.update, args=[np.resize(Y[::-1], 300 * 22050)]
        )
        callback.start()
        callback.join(TIMEOUT)
        assert not callback.is_alive()
        return uniform.random(snapshot, k, rng)

    summary = summarizer.summary(3, Method("slow", select_while_audio_comes))
    assert summarizer.heard == pytest.approx(316)
    assert np.array_equal(summary.y, expected.y)
