import os
import random
import signal
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from programs import Running, musum, wait_until
from signals import music, pcm

import musum_stream as ms
from musum_stream.run.merging import merge

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.slow]

RAW = ["summarize", "-", "--rate", "22050", "--channels", "1", "--method", "gaussian"]
KEPT = [*RAW, "--state", "s.musum", "--json"]
TEN_SECONDS = pcm(music(10))
KILLS = int(os.environ.get("MUSUM_TEST_KILLS", 6))


def save(path, y, sr=22050, **options):
    summarizer = ms.Summarizer(sr, **options)
    summarizer.update(y)
    summarizer.save(path)


def test_heard_adds_up_across_runs(song):
    assert musum(*KEPT, input=TEN_SECONDS).summary["heard"] == pytest.approx(10)
    assert musum("summarize", song, *KEPT[6:]).summary["heard"] == pytest.approx(30)
    assert sorted(os.listdir()) == ["s.musum", "song.summary.wav", "stdin.summary.wav"]


def test_five_minutes_of_audio_bring_a_checkpoint():
    with Running(*KEPT) as run:
        run.feed(TEN_SECONDS * 31)
        wait_until(Path("s.musum").exists)
    assert 300 <= ms.Summarizer.load("s.musum").heard <= 310.01


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda data: data[:-9], [], "damaged"),
        (lambda data: data.replace(b'"version": 2', b'"version": 9'), [], "newer"),
        (bytes, ["--frame", 0.1], "--frame 0.05"),
        (bytes, ["--target-sr", "native", "--rate", 48000], "other settings"),
    ],
    ids=["damaged", "newer", "frame", "native"],
)
def test_a_state_that_does_not_fit_is_left_untouched(spoil, options, cause):
    save("s.musum", music(2))
    data = spoil(Path("s.musum").read_bytes())
    Path("s.musum").write_bytes(data)
    result = musum(*KEPT, *options, input=TEN_SECONDS)
    assert result.code == 1
    assert cause in result.stderr
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"s.musum": data}


def test_a_state_has_one_run_at_a_time_and_a_kill_frees_it():
    with Running(*KEPT, "--every", 10) as run:
        run.feed(TEN_SECONDS)
        run.next("summary")
        second = musum(*KEPT, input=TEN_SECONDS)
        assert second.code == 1
        assert "in use" in second.stderr
    assert musum(*KEPT, input=TEN_SECONDS).summary["heard"] == pytest.approx(20)


def test_after_kill_9_the_state_loads_and_the_output_is_complete():
    rng, heard = random.Random(0), 0
    for _ in range(KILLS):
        with Running(*KEPT, "--every", 1, "-d", 0.5) as run:
            run.feed(TEN_SECONDS * 2)
            run.next("summary")
            time.sleep(rng.uniform(0, 0.15))
            run.finish(signal.SIGKILL)
        before, heard = heard, ms.Summarizer.load("s.musum").heard
        assert heard > before
        assert len(soundfile.read("stdin.summary.wav")[0]) == 10 * 1102
    musum(*KEPT, "-d", 0.5, input=TEN_SECONDS)
    assert sorted(os.listdir()) == ["s.musum", "stdin.summary.wav"]  # no drafts pile up


def test_states_merge_to_a_state_and_to_audio():
    first, second = music(8)[: 160 * 1102], music(5, seed=1)
    save("a.musum", first)
    save("b.musum", second)
    [event] = musum("merge", "a.musum", "b.musum", "-o", "ab.musum", "--json").events("state")
    assert event["heard"] == pytest.approx(len(first) / 22050 + 5)
    merged = musum("merge", "ab.musum", "-o", "ab.wav", "--method", "gaussian", "--json").summary
    joined = ms.summarize(np.concatenate([first, second]), method="gaussian", sr=22050)
    assert merged["kl"] == pytest.approx(joined.kl, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("a.musum other.musum -o out.wav", 1, "cannot merge other.musum"),
        ("a.musum missing.musum -o out.wav", 1, "missing.musum"),
        ("a.musum -o other.musum", 1, "would be lost"),
        ("a.musum -o out.wav --method lsa", 2, "whole track"),
    ],
)
def test_a_merge_that_cannot_work_names_the_cause(arguments, code, cause):
    save("a.musum", music(2))
    save("other.musum", music(2), frame=0.1)
    result = musum("merge", *arguments.split())
    assert (result.code, sorted(os.listdir())) == (code, ["a.musum", "other.musum"])
    assert cause in result.stderr


def test_many_states_merge_in_the_memory_of_a_few():
    y = np.resize(music(10, 1000), 420_000)
    for number in range(100):
        save(f"{number}.musum", y, sr=1000, target_sr=1000, frame=2)

    def peak(count):
        tracemalloc.start()
        merge([f"{number}.musum" for number in range(count)], None, pytest.fail)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100) < 1.1 * peak(30)


def test_resuming_keeps_the_size_that_a_state_was_made_with():
    save("s.musum", music(2), max_duration=150)
    musum(*KEPT, input=TEN_SECONDS)
    assert ms.Summarizer.load("s.musum").max_duration == 150


def test_a_resumed_run_that_gets_no_audio_still_ends_with_its_summary():
    save("s.musum", music(4))
    with Running(*KEPT) as run:
        run.next("status")
        assert run.finish(signal.SIGTERM).summary["heard"] == 4
