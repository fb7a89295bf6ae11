"""What every method in the table must do."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from signals import music, tone

from musum_stream import Summarizer
from musum_stream.compose import make_summary
from musum_stream.core.frames import Frames
from musum_stream.errors import UsageError
from musum_stream.methods.table import METHODS

FRAME = 1102
SR = 22050
FADE = 450  # samples beside a join that a crossfade may touch
SILENT = range(100, 140)  # frames

every_method = pytest.mark.parametrize("name", METHODS)
frame_methods = pytest.mark.parametrize("name", [n for n, m in METHODS.items() if not m.passages])
whole_track = pytest.mark.parametrize("name", [n for n, m in METHODS.items() if m.whole_track])


def snapshot_of(y, **settings):
    summarizer = Summarizer(SR, whole_track=True, method="excerpts", **settings)
    summarizer.update(y)
    return summarizer.snapshot()


@cache
def song():
    y = music(23)
    y[SILENT.start * FRAME : SILENT.stop * FRAME] = 0
    return y, snapshot_of(y)


@cache
def summary_by(name):
    return make_summary(song()[1], 7, name, seed=1)


@every_method
def test_gives_the_length_asked_for(name):
    assert len(summary_by(name).y) == 140 * FRAME


@every_method
def test_spans_say_where_each_unbroken_stretch_is_from(name):
    summary = summary_by(name)
    spans = np.rint(np.array(summary.spans) * SR).astype(int)
    pieces = np.split(summary.y, np.cumsum(np.diff(spans)))
    assert not len(pieces.pop())
    assert (spans[1:, 0] != spans[:-1, 1]).all()
    for piece, (start, stop) in zip(pieces, spans, strict=True):
        assert np.array_equal(piece[FADE:-FADE], song()[0][start + FADE : stop - FADE])


@frame_methods
def test_uses_the_sources_own_sounding_frames_once_each(name):
    summary = summary_by(name)
    numbers = np.rint(summary.times * SR / FRAME).astype(int)
    assert len(set(numbers)) == len(numbers)
    assert not set(numbers) & set(SILENT)
    centre = np.arange(400, 700)  # clear of any crossfade
    source = song()[0][numbers[:, None] * FRAME + centre]
    assert np.array_equal(summary.y.reshape(-1, FRAME)[:, centre], source)


@every_method
def test_the_same_seed_gives_the_same_summary(name):
    assert np.array_equal(make_summary(song()[1], 7, name, seed=1).y, summary_by(name).y)


@every_method
@pytest.mark.parametrize("frames", [1, 2, 101])
def test_a_track_shorter_than_the_summary_is_kept_whole(name, frames):
    y = song()[0][-frames * FRAME :]
    assert np.allclose(
        np.sort(make_summary(snapshot_of(y), 30, name).times) * SR / FRAME, range(frames)
    )


@every_method
def test_a_summary_can_be_one_frame(name):
    assert len(make_summary(song()[1], 0.01, name).y) == FRAME


@every_method
@pytest.mark.filterwarnings("error")
def test_identical_frames_are_no_obstacle(name):
    summary = make_summary(snapshot_of(np.tile(tone(1)[:FRAME], 420)), 6, name)
    assert len(set(summary.times)) == 120
    assert np.isfinite(summary.kl)


@every_method
def test_works_with_other_frames_and_rates(name):
    summary = make_summary(snapshot_of(song()[0], frame=1, target_sr=8000), 12, name)
    assert len(summary.y) == 12 * 8000


@whole_track
def test_level_does_not_change_a_baselines_picks(name):
    louder = make_summary(snapshot_of(64 * song()[0]), 7, name, seed=1)
    assert np.array_equal(louder.times, summary_by(name).times)


@whole_track
def test_a_sample_of_the_track_is_refused(name):
    snapshot = song()[1]
    with pytest.raises(UsageError, match="whole track"):
        make_summary(replace(snapshot, frames=snapshot.frames[:200]), 5, name)


@whole_track
def test_a_long_track_needs_no_matrix_of_all_frames(name):
    summary_by(name)  # so that imports are not counted
    snapshot = song()[1]
    long = Frames.join(*[snapshot.frames] * 36)  # 15,000 frames: the matrix would be 900 MB
    rng = np.random.default_rng(0)
    long = replace(long, features=long.features + rng.normal(size=long.features.shape))
    tracemalloc.start()
    chosen = METHODS[name].select(replace(snapshot, frames=long), 600, rng)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(chosen.indices)) == 600
    assert peak < 100e6
