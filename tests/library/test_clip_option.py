"""`--clip` through each interface: every piece is one window of the source, sample for sample."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from programs import musum
from signals import music

import musum_stream as ms
from musum_stream.errors import UsageError
from musum_stream.run import SilenceEvent, SummaryEvent

SR = 22050
pytestmark = pytest.mark.usefixtures("folder")


def write(name, seconds, seed=0):
    Path(name).parent.mkdir(exist_ok=True)
    soundfile.write(name, music(seconds, seed=seed), SR)
    return soundfile.read(name, dtype="float32")[0]


def assert_whole_clips(summary, y, count, seconds=3):
    clips = summary.y.reshape(count, seconds * SR)
    for clip, (start, _) in zip(clips, summary.spans, strict=True):
        np.testing.assert_array_equal(clip, y[round(start * SR) :][: len(clip)])


@pytest.mark.slow
def test_the_command_and_a_batch_round_down_to_whole_clips():
    y = write("in/a.wav", 30)
    assert musum("summarize", "in/a.wav", "-d", 10, "--clip", "3s", "-o", "s.wav").code == 0
    assert musum("batch", "in", "-d", 10, "--clip", 3, "--method", "crops", "-o", "out").code == 0
    for path, method in ("s.wav", "excerpts"), ("out/a.wav", "crops"):
        assert (ms.load(path).method, ms.load(path).clip) == (method, 3)
        assert_whole_clips(ms.load(path), y, 3)


@pytest.mark.slow
def test_a_skim_gives_whole_clips():
    y = np.resize(music(47), 900 * SR)
    soundfile.write("long.wav", y, SR, "FLOAT")
    summary = ms.summarize("long.wav", 10, clip=5, skim=True)
    assert summary.skimmed
    assert_whole_clips(summary, y, 2, seconds=5)


def test_a_duration_under_one_clip_is_refused_before_the_source_is_opened():
    with pytest.raises(UsageError, match="cannot hold a clip"):
        ms.summarize("missing.wav", 2, clip=3)


def test_a_last_window_that_is_shorter_than_a_clip_is_no_error():
    write("a.wav", 22)
    events = ms.Run("a.wav", ms.Plan(clip=3, window=10))
    assert [type(event) for event in events] == [SummaryEvent, SummaryEvent, SilenceEvent]


def test_a_late_file_leaves_an_archives_summary_in_whole_clips():
    plan = ms.Plan(archive="archive", name="a", time_from_name="%Y%m%d_%H%M%S", clip=3, duration=12)
    for seed, name in enumerate(["20260503_040000", "20260503_050000", "20260503_043000"]):
        write(f"card/{name}.wav", 13, seed)
        list(ms.Run("card", plan))
    archive = ms.Archive("archive")
    path = archive.windows()[0]["path"]
    segments = archive.segments(path)
    assert len({segment.file for segment in segments}) == 2
    for clip, segment in zip(ms.load(path).y.reshape(4, -1), segments, strict=True):
        y = soundfile.read(segment.file, dtype="float32")[0]
        np.testing.assert_array_equal(clip, y[round(segment.offset * SR) :][: 3 * SR])
