"""What `--skim` reports, when it falls back to the whole file, and where it is refused."""

import csv
import io

import numpy as np
import pytest
import soundfile
from programs import musum

import musum_stream as ms
from musum_stream.errors import GapWarning, UsageError
from musum_stream.sources import FileSource

pytestmark = pytest.mark.usefixtures("folder")

SR, SECONDS = 4000, 900
OPTIONS = {"duration": 5, "target_sr": "native", "skim": True}


def noise(seconds=SECONDS):
    return np.random.default_rng(0).normal(0, 0.1, seconds * SR).astype(np.float32)


def written(name, y):
    soundfile.write(name, y, SR, "FLOAT")
    return name


@pytest.mark.parametrize("method", ["gaussian", "crops"])
def test_a_skimmed_summary_says_so_and_its_spans_are_true(method):
    y = noise()
    summary = ms.summarize(written("a.wav", y), method=method, **OPTIONS)
    assert (summary.skimmed, summary.length, summary.gaps) == (True, SECONDS, ())
    assert summary.heard < SECONDS / 3
    start, end = summary.spans[-1]
    assert start > SECONDS / 2
    middle = round((start + end) / 2 * SR)
    assert y[middle : middle + 4].tobytes() in summary.y.tobytes()
    summary.write("summary.wav")
    assert (ms.load("summary.wav").skimmed, ms.load("summary.wav").length) == (True, SECONDS)


def test_no_chosen_frame_borders_on_another_stretch():
    source = FileSource(written("a.wav", noise()))
    times = ms.summarize(source, method="random", **OPTIONS).times
    offsets = np.subtract.outer(times, source.stretches.starts)
    frames = np.where(offsets > -0.01, offsets, np.inf).min(axis=1) / 0.05
    assert set(np.round(frames)) == set(range(1, 9))


def test_no_more_is_decoded_of_a_longer_file():
    short, long = (
        ms.summarize(written("a.wav", noise(seconds)), method="gaussian", **OPTIONS)
        for seconds in (SECONDS, 3 * SECONDS)
    )
    assert long.heard == short.heard


def test_a_short_file_is_read_whole():
    summary = ms.summarize(written("a.wav", noise(60)), method="gaussian", **OPTIONS)
    assert (summary.skimmed, summary.length, summary.heard) == (False, None, 60)


def test_a_mostly_silent_file_is_read_whole_with_a_notice():
    y = np.zeros(SECONDS * SR, np.float32)
    y[100 * SR : 110 * SR] = noise(10)
    with open(written("a.wav", y), "rb") as file, pytest.warns(match="only . s of sound"):
        summary = ms.summarize(io.BytesIO(file.read()), method="gaussian", **OPTIONS)
    assert (summary.skimmed, summary.heard, summary.duration) == (False, SECONDS, 5)


def cut_off(name):
    with open(written(name, noise()), "r+b") as file:
        file.truncate(800 * SR * 4)
    return name


def test_a_file_that_is_cut_off_is_read_whole_and_its_gap_reported():
    with pytest.warns(match="could not be skimmed"), pytest.warns(GapWarning):
        summary = ms.summarize(cut_off("a.wav"), method="gaussian", **OPTIONS)
    assert summary.heard == pytest.approx(800, abs=0.1)
    assert [round(gap.seconds) for gap in summary.gaps] == [100]


def test_a_batch_records_which_files_were_skimmed(folder):
    (folder / "in").mkdir()
    written("in/a.wav", noise()), cut_off("in/b.wav")
    ms.batch("in", "out", method="excerpts", jobs=1, progress=False, **OPTIONS)
    with open("out/manifest.csv", encoding="utf-8-sig") as file:
        skimmed, whole = csv.DictReader(file)
    assert (skimmed["skimmed"], float(skimmed["length"]), skimmed["gaps"]) == ("True", SECONDS, "")
    assert (whole["skimmed"], whole["length"]) == ("False", "")
    assert "could not be skimmed" in whole["notices"]
    alone = ms.summarize("in/a.wav", method="excerpts", **OPTIONS)
    np.testing.assert_allclose(ms.load("out/a.wav").spans, alone.spans, atol=1e-5)


@pytest.mark.slow
def test_the_command_calls_the_kl_an_estimate():
    done = musum("summarize", written("a.wav", noise()), "-d", "5", "--skim", "--json")
    (event,) = done.events("summary")
    assert (event["skimmed"], event["length"]) == (True, SECONDS)
    assert "of 15:00 (skimmed). Estimated KL" in done.stderr


@pytest.mark.slow
def test_a_pipe_is_refused():
    with open(written("a.wav", noise(10)), "rb") as file:
        done = musum("summarize", "-", "--skim", input=file.read())
    assert done.code == 2
    assert "--skim needs a single local file" in done.stderr


@pytest.mark.parametrize("option", [{"state": "a.musum"}, {"window": 60}, {"archive": "a"}])
def test_states_windows_and_archives_are_refused(option):
    with pytest.raises(UsageError, match="--skim cannot be used with"):
        ms.Plan(skim=True, **option)
