import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from musum_stream import Summarizer
from musum_stream.errors import StateError, UsageError

SR, FRAME = 2000, 100


def noise(seconds, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * SR), np.float32)


def summarizer_of(y, method="excerpts", **options):
    summarizer = Summarizer(SR, target_sr=SR, method=method, **options)
    summarizer.update(y)
    return summarizer


def spans(summarizer):
    """The start and end of each take, in samples."""
    takes = summarizer.snapshot().takes()
    return [(round(take.start * SR), round(take.start * SR) + len(take)) for take in takes]


@pytest.mark.parametrize("options", [{}, {"method": None, "whole_track": True}])
def test_a_song_is_one_take_with_its_pauses(options):
    y = noise(100)
    y[5 * SR : 12 * SR] = 0
    snapshot = summarizer_of(y, **options).snapshot()
    [take] = snapshot.takes()
    assert take.start == 0
    assert np.array_equal(take.audio(), y)
    assert np.array_equal(take.audio(17000, 60000), y[17000:60000])
    assert np.array_equal(take.audio(-5, len(y) + 7), np.pad(y, (5, 7)))
    assert np.array_equal(np.flatnonzero(take.rows < 0), np.arange(100, 240))
    of_frames = summarizer_of(y, "refined").snapshot().frames
    assert np.array_equal(snapshot.frames.audio(slice(None)), of_frames.audio(slice(None)))
    features = snapshot.frames.features[take.rows[take.rows >= 0]]
    np.testing.assert_allclose(features, of_frames.features, atol=1e-5)


def test_a_long_stream_is_held_as_passages_from_all_over_it():
    y = noise(666 * 4.5)
    summarizer = summarizer_of(y, lean=True)
    takes = summarizer.snapshot().takes()
    assert sum(map(len, takes)) == 49 * 4.5 * SR
    assert np.histogram([take.start for take in takes], 3, (0, 3000))[0].min() >= 4
    for take, (start, end) in zip(takes, spans(summarizer), strict=True):
        np.testing.assert_allclose(take.audio(), y[start:end], atol=1e-4)


def test_silence_takes_no_place_in_the_reservoir():
    y = np.concatenate([noise(9), np.zeros(900 * SR), noise(9)])
    assert spans(summarizer_of(y, lean=True)) == [(0, 9 * SR), (909 * SR, 918 * SR)]


@settings(max_examples=40)
@given(
    cuts=st.sets(st.integers(1, 60_000 - 1) | st.integers(1, 599).map(FRAME.__mul__), max_size=6),
    missed=st.sampled_from([0, 0.001, 3]),
)
def test_takes_are_the_whole_frames_between_gaps(cuts, missed):
    y, cuts = noise(30), sorted(cuts)
    summarizer, expected = summarizer_of(y[:0]), []
    for gaps, (start, end) in enumerate(zip([0, *cuts], [*cuts, len(y)], strict=True)):
        summarizer.update(y[start:end])
        summarizer.skip(missed)
        start, end = start + -start % FRAME, end - end % FRAME
        if end - start > FRAME:
            expected.append((pytest.approx(start / SR + gaps * missed), y[start:end].tobytes()))
    takes = summarizer.snapshot().takes()
    assert [(take.start, take.audio().tobytes()) for take in takes] == expected


def test_no_take_spans_a_seam(folder):
    summarizer_of(noise(9)).merge(summarizer_of(noise(20, seed=1))).save("a.musum")
    resumed = Summarizer.load("a.musum")
    resumed.update(noise(4, seed=2))
    assert spans(resumed) == [(0, 9 * SR), (9 * SR, 29 * SR), (29 * SR, 33 * SR)]
    assert np.array_equal(resumed.snapshot().takes()[1].audio(), noise(20, seed=1))


def test_merged_streams_are_held_in_proportion_to_their_lengths():
    merged = summarizer_of(noise(300), lean=True).merge(
        summarizer_of(noise(1500, seed=1), lean=True)
    )
    snapshot = merged.snapshot()
    assert (len(snapshot.passages), snapshot.seen) == (49, 67 + 334)
    assert (snapshot.passages.times < 300).sum() == pytest.approx(49 * 67 / 401, abs=1.5)


def test_frames_give_no_excerpts_and_do_not_merge_with_passages():
    frames, passages = summarizer_of(noise(3), "refined"), summarizer_of(noise(3))
    with pytest.raises(UsageError, match="--method excerpts"):
        frames.snapshot().takes()
    for first, second in (frames, passages), (passages, frames):
        with pytest.raises(StateError, match="same --method"):
            first.merge(second)
        assert first.heard == 3


def test_an_empty_summarizer_takes_in_either_kind():
    assert spans(summarizer_of(noise(0), None).merge(summarizer_of(noise(3)))) == [(0, 3 * SR)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_whole_track_merges_with_either_kind(order):
    def merged(method):
        first, second = [
            summarizer_of(noise(3), None, whole_track=True),
            summarizer_of(noise(3), method),
        ][::order]
        return first.merge(second)

    assert spans(merged("excerpts")) == [(0, 3 * SR), (3 * SR, 6 * SR)]
    np.testing.assert_allclose(merged("refined").snapshot().frames.times, np.arange(120) * 0.05)
