"""A video's times are a player's, wherever its audio starts and ends."""

import shutil
import struct
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile
from batches import batch, manifest
from cards import BEGIN
from programs import ffmpeg, musum
from scipy.signal import correlate

import musum_stream as ms
from musum_stream.sources import Block, FileSource, Gap
from musum_stream.sources.decoding.stretches import Skim

SR, SECONDS, DELAY, LENGTH = 16000, 20, 8, 40  # the delay is longer than FFmpeg probes
TRACK = np.random.default_rng(0).uniform(-0.3, 0.3, SECONDS * SR).astype(np.float32)
ALIGNED = np.pad(TRACK, (DELAY * SR, 0))
RECIPES = {
    "a.mp4": "-c:a aac -aac_coder fast",
    "a.mov": "-c:a pcm_f32le",
    "a.mkv": "-c:a flac",
    "a.webm": "-c:v libvpx -c:a libopus -b:a 96k -compression_level 0",
    "a.ts": "-c:a mp2 -output_ts_offset 1000",
    "a.flv": "-c:a aac -aac_coder fast",
    "offset.mkv": "-c:a flac -output_ts_offset 100",
}
pytestmark = pytest.mark.filterwarnings("error::musum_stream.errors.GapWarning")


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    soundfile.write(track := folder / "track.wav", TRACK, SR, "FLOAT")
    picture = "-f", "lavfi", "-i", f"color=s=16x16:r=5:d={LENGTH}"
    outputs = [word for name, how in RECIPES.items() for word in (*how.split(), folder / name)]
    ffmpeg(*picture, "-itsoffset", DELAY, "-i", track, *outputs)
    return folder


def time_of(y, sr=SR):
    """Find where in the film some samples are from."""
    return correlate(ALIGNED, y[:: sr // SR][: SR // 2], "valid").argmax() / SR


def timed_blocks(source, time=0):
    blocks = []
    for item in source:
        if isinstance(item, Block):
            blocks.append((time, time_of(item.samples[:, 0], item.sr)))
        else:
            assert item.kind == "skipped"
        time += item.seconds
    return np.array(blocks), time


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("start", [0, 5, 8.5, 15])
def test_audio_lies_at_the_films_time(films, name, start):
    blocks, end = timed_blocks(FileSource(films / name, start=start), start)
    assert blocks[0, 0] == pytest.approx(max(start, DELAY), abs=0.1)  # less the codec's delay
    assert blocks[0, 0] == pytest.approx(blocks[0, 1], abs=0.002)
    assert end == pytest.approx(LENGTH, abs=0.25)


@pytest.mark.parametrize("name", RECIPES)
def test_a_skim_keeps_within_the_audio(films, name):
    (source := FileSource(films / name)).skim(Skim(6, 0.5, 0))
    blocks, _ = timed_blocks(source)
    assert source.skimmed_length == pytest.approx(LENGTH, abs=0.25)
    assert len(blocks) == 6
    np.testing.assert_allclose(*blocks.T, atol=0.002)


@pytest.mark.parametrize("name", ["a.mka", "a.ts", "a.m4a", "cover.m4a"])
def test_the_first_timestamp_of_audio_alone_is_no_delay(films, folder, name):
    cover = "-f lavfi -i color=s=16x16:d=0.04 -c:v mjpeg -disposition:v attached_pic".split()  # noqa: SIM905
    more = cover * name.startswith("cover")
    ffmpeg("-itsoffset", 3, "-t", 2, "-i", films / "track.wav", *more, name)
    assert not [item for item in FileSource(name) if isinstance(item, Gap)]


def test_an_avi_states_its_delay_in_the_header_of_its_audio(films, folder):
    picture = "-f", "lavfi", "-i", f"color=s=16x16:r=5:d={LENGTH}"
    ffmpeg(*picture, "-i", films / "track.wav", "-c:a", "pcm_f32le", "a.avi")
    data = bytearray(Path("a.avi").read_bytes())
    struct.pack_into("<I", data, data.index(b"auds") + 28, DELAY * SR)  # FFmpeg leaves it at 0
    Path("a.avi").write_bytes(data)
    blocks, _ = timed_blocks(FileSource("a.avi"))
    assert blocks[0] == pytest.approx([DELAY, DELAY], abs=0.002)


def test_a_film_that_is_cut_off_by_less_than_its_delay_has_a_gap(films, folder):
    ffmpeg("-i", films / "a.mov", "-c", "copy", "-movflags", "faststart", "a.mov")
    Path("a.mov").write_bytes(Path("a.mov").read_bytes()[: -4 * 4 * SR])
    with pytest.warns(ms.errors.GapWarning):
        gaps = ms.summarize("a.mov", 2, "random").gaps
    assert sum(gap.missed for gap in gaps) == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize("start", [0, 5, 12])
def test_a_summary_has_the_films_times(films, start):
    summary = ms.summarize(films / "a.mov", 3, "excerpts", start=start, keep_channels=True)
    np.testing.assert_allclose(summary.apply(ALIGNED, SR), summary.y[:, 0], atol=1e-6)
    np.testing.assert_allclose([each[1:] for each in summary.locations], summary.spans)
    [run] = summaries(films / "a.mov", duration=3, method="excerpts", start=start)
    np.testing.assert_allclose(run.spans, summary.spans)
    np.testing.assert_allclose([each[1:] for each in run.locations], summary.spans)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_a_piped_film_has_its_own_times(films, folder, name):
    options = "-d", 2, "--method", "crops", "--clip", 1, "-o", "s.wav"
    assert musum("summarize", "-", *options, input=(films / name).read_bytes()).code == 0
    summary = ms.load("s.wav")
    assert summary.spans[0][0] == pytest.approx(time_of(summary.y), abs=0.002)


def test_a_tables_rows_have_the_films_times(films, folder):
    shutil.copy(films / "a.mkv", ".")
    Path("rows.csv").write_text("path,start,end\na.mkv,6,10\na.mkv,12,14\na.mkv,26,32\n")
    batch("rows.csv", duration=2, method="excerpts")
    for row, start in zip(manifest(), (8, 12, 26), strict=True):
        summary = ms.load(Path("small", row["output"]))
        assert (row["gaps"], summary.heard) == ("", pytest.approx(2, abs=0.01))
        assert summary.spans[0][0] == pytest.approx(start, abs=0.1)
        assert time_of(summary.y) == pytest.approx(summary.spans[0][0], abs=0.002)


def summaries(source, **options):
    events = ms.Run(source, ms.Plan(target_sr=SR, **options))
    return [event.summary for event in events if event.event == "summary"]


@pytest.mark.parametrize("first", [{}, {"stop_after": 7}, {"start": 15}, {"start": 3}])
def test_an_archive_counts_a_films_audio_once(films, folder, first):
    plan = {"archive": "archive", "name": "film", "window": 60, "duration": 2, "start_time": BEGIN}
    summaries(films / "a.mov", **plan, **first)
    for copy in "a.mov", "track.wav":
        summaries(films / copy, **plan)
        assert sum(row["heard"] for row in ms.Archive("archive").windows()) == pytest.approx(20)


def test_an_archive_places_a_films_audio_by_its_clock(films, folder):
    plan = {"archive": "archive", "window": 10, "duration": 2, "start_time": BEGIN}
    for summary in summaries(films / "a.mov", **plan):
        assert summary.locations[0][1] == pytest.approx(time_of(summary.y, summary.sr), abs=0.002)
    rows = ms.Archive("archive").windows()
    assert [row["heard"] for row in rows] == pytest.approx([2, 10, 8])
    assert rows[-1]["start"] == BEGIN + timedelta(seconds=20)


def test_a_state_takes_a_film_in_parts_by_its_own_times(films, folder):
    plan = {"state": "a.state", "duration": 2, "method": "excerpts"}
    [first] = summaries(films / "a.mov", stop_after=7, **plan)
    assert first.spans[0][0] == pytest.approx(time_of(first.y), abs=0.002)
    with pytest.raises(ms.errors.StateError, match=r"from 8\.0 s to 15\.0 s"):
        summaries(films / "a.mov", start=14, **plan)
    assert summaries(films / "a.mov", start=15, **plan)[-1].heard == pytest.approx(20)
