import gc
import io
import itertools
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import oracle
import pytest
import soundfile
from programs import wait_until
from signals import music

import musum_stream as ms
from musum_stream.errors import SilenceError, UsageError
from musum_stream.sources import Block, Source

Y = music(16)


def test_a_path_a_file_object_and_both_array_layouts_give_one_summary(song):
    y, sr = soundfile.read(song, dtype="int16")
    expected = ms.summarize(song, 3, "gaussian").y
    for source in str(song), io.BytesIO(song.read_bytes()):
        assert np.array_equal(ms.summarize(source, 3, "gaussian").y, expected)
    for array in y, y.T, y / 32768:
        assert np.array_equal(ms.summarize(array, 3, "gaussian", sr=sr).y, expected)


def test_a_file_object_is_read_from_where_it_stands_and_left_open(song):
    file = io.BytesIO(b"other data" + song.read_bytes())
    file.seek(10)
    assert ms.summarize(file, 3, "random").heard == pytest.approx(20)
    assert not file.closed


def test_one_channel_can_be_chosen():
    stereo = np.stack([np.zeros_like(Y), Y], axis=1)
    right = ms.summarize(stereo, 3, "random", sr=22050, channel=2)
    assert np.array_equal(right.y, ms.summarize(Y, 3, "random", sr=22050).y)


@pytest.mark.parametrize(("sound", "expected"), [(2, 2), (8, 3), (40, 10), (200, 30)])
def test_the_default_duration_is_a_quarter_of_the_sound_within_limits(sound, expected):
    y = np.concatenate([np.resize(Y, sound * 22050), np.zeros(50 * 22050)])
    assert ms.summarize(y, method="random", sr=22050).duration == pytest.approx(expected, abs=0.06)


def test_the_online_kl_follows_the_stream_away_from_the_latest_summary():
    summarizer = ms.Summarizer(22050)
    summarizer.update(Y)
    assert summarizer.kl is None
    summary = summarizer.summary(5, "gaussian")
    assert summarizer.kl == summary.kl == ms.kl_divergence(summarizer.model, summary.model)
    noise = np.random.default_rng(0).normal(0, 0.3, 10 * 22050)
    summarizer.update(noise)
    expected = oracle.kl(oracle.log_mel(np.concatenate([Y, noise])), oracle.log_mel(summary.y))
    assert summarizer.kl == pytest.approx(expected, rel=1e-3)


def test_kl_random_is_the_loss_of_the_random_method():
    summary, random = (
        ms.summarize(Y, 4, name, seed=5, sr=22050) for name in ("gaussian", "random")
    )
    assert summary.kl_random == random.kl


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (np.zeros((2, 1024)), "transpose"),
        (np.zeros((2, 64)), "transpose"),
        (np.zeros((4, 4, 4)), "shape"),
        (np.float32(1), "shape"),
        (np.zeros(9, np.int64), "int64"),
        (np.zeros(9, complex), "complex"),
    ],
)
def test_a_block_that_could_be_misread_is_refused(block, cause):
    with pytest.raises(UsageError, match=cause):
        ms.Summarizer(22050).update(block)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ms.summarize(Y), "sr="),
        (lambda: ms.summarize(Y, 0, sr=22050), "duration"),
        (lambda: ms.summarize(Y, 601, sr=22050), "duration"),
        (lambda: ms.summarize(Y, float("nan"), sr=22050), "duration"),
        (lambda: ms.summarize(Y, method="best", sr=22050), "no method 'best'"),
        (lambda: ms.summarize(Y, sr=22050, seed=1.5), "seed"),
        (lambda: ms.summarize(Y, sr=22050, target_sr="high"), "target_sr"),
        (lambda: ms.Summarizer(10**9), "sample rate"),
        (lambda: ms.Summarizer(22050, frame=0), "frame"),
        (lambda: ms.Summarizer(22050, max_duration=10).summary(11), "max_duration"),
    ],
)
def test_absurd_requests_are_refused_by_name(call, cause):
    with pytest.raises(UsageError, match=cause):
        call()


def test_a_summary_of_nothing_is_an_error():
    with pytest.raises(SilenceError):
        ms.Summarizer(22050).summary()


def test_a_summary_plays_in_a_notebook():
    assert "data:audio/wav;base64,UklGR" in ms.summarize(Y, 1, "random", sr=22050)._repr_html_()


def test_summarizing_a_file_imports_nothing_heavy(song):
    code = (
        f"import sys, musum_stream; musum_stream.summarize({str(song)!r}, 1); print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "av" in modules
    assert not modules & {"librosa", "matplotlib", "river", "scipy", "sklearn", "sounddevice"}
    packages = {name.split(".")[1] for name in modules if name.startswith("musum_stream.")}
    assert not packages & {"run", "alerts", "archive", "monitor"}


@pytest.mark.parametrize("method", ["refined", "excerpts"])
@pytest.mark.parametrize("options", [{}, {"start": 3, "stop_after": 25}])
def test_the_plain_pass_and_a_run_give_the_same_summary(folder, song, method, options):
    Path("all").mkdir()
    shutil.copy(song, "all/1.wav")
    soundfile.write("all/2.flac", Y, 22050)
    ours = ms.summarize("all", 6, method, **options)
    *_, event = ms.Run("all", ms.Plan(duration=6, method=method, **options))
    theirs = event.summary
    np.testing.assert_array_equal(ours.y, theirs.y)
    assert (ours.spans, ours.origin) == (theirs.spans, theirs.origin)
    assert len({each.file for each in ours.locations}) == 2
    for one, other in zip(ours.locations, theirs.locations, strict=True):
        assert one == pytest.approx(other)


def test_a_finished_run_frees_its_frames_without_the_cycle_collector(song):
    gc.disable()
    try:
        run = ms.Run(song, ms.Plan(duration=1))
        list(run)
        snippet = weakref.ref(run.summarizer.snapshot().frames.snippets[0])
        del run
        wait_until(lambda: snippet() is None)
    finally:
        gc.enable()


class Recorder(Source):
    """Fills one buffer again and again, as sound cards' libraries do."""

    name = stem = "recorder"

    def __iter__(self):
        buffer = np.empty(2205, np.float32)
        for part in itertools.cycle(Y.reshape(-1, 2205)):
            buffer[:] = part
            yield Block(buffer, 22050)


def test_a_source_may_reuse_its_buffer():
    summary = ms.summarize(Recorder(), 3, "gaussian", stop_after=16)
    assert np.array_equal(summary.y, ms.summarize(Y, 3, "gaussian", sr=22050).y)


@pytest.mark.slow
def test_an_exception_in_the_loop_loses_nothing_that_cannot_be_read_again(folder):
    source = Recorder()
    source.live = True
    run = ms.Run(source, ms.Plan(method="random", out="a.wav", state="a.musum"))

    def interrupted():
        for _ in run:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert soundfile.info("a.wav").duration > 1
    assert ms.Summarizer.load("a.musum").heard == pytest.approx(run.heard)


def test_a_source_that_was_read_says_so(song):
    source = ms.open_source(song)
    ms.summarize(source, 1, "random")
    with pytest.raises(UsageError, match="Open it again"):
        ms.summarize(source, 1, "random")


def test_a_gap_may_be_a_numpy_number(folder):
    summarizer = ms.Summarizer(22050)
    summarizer.update(Y)
    summarizer.skip(np.float32(1.5))
    summarizer.save("a.musum")
    assert ms.Summarizer.load("a.musum").snapshot().missed == 1.5
