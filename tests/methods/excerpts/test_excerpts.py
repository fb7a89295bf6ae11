"""Excerpts: where they come from, how they are joined, and what they keep."""

from functools import cache
from itertools import combinations, pairwise

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from signals import music, tone

from musum_stream import Embedder, Summarizer
from musum_stream.compose import make_summary
from musum_stream.errors import UsageError
from musum_stream.methods.excerpts.rhythm import tempo_of
from musum_stream.methods.excerpts.search import anneal
from musum_stream.methods.table import METHODS

SR = 22050
FRAME = 1102
FADE = 662


def summarizer_of(*pieces, **settings):
    """Feed arrays to a summarizer. A number is a gap of that many seconds."""
    summarizer = Summarizer(SR, method="excerpts", **settings)
    for piece in pieces:
        summarizer.skip(piece) if np.isscalar(piece) else summarizer.update(piece)
    return summarizer


def clicks(seconds, bpm, hiss=0.0):
    y = np.random.default_rng(0).normal(0, hiss, seconds * SR).astype(np.float32)
    click = np.sin(np.arange(600) * 0.3) * np.exp(-np.arange(600) / 100)
    for start in np.arange(0.2 * SR, len(y) - 600, 60 / bpm * SR).astype(int):
        y[start : start + 600] += click
    return y


def attacks(y):
    loud = np.flatnonzero(np.abs(y) > 0.5)
    return loud[np.diff(loud, prepend=-SR) > 1000] / SR


@cache
def song():
    """Three parts of 12 s that sound unlike each other."""
    bright, dull, rough = music(36).reshape(3, -1)
    dull = np.convolve(dull, np.hanning(30) / 15, "same")
    y = np.concatenate([bright, dull, np.tanh(20 * rough) / 4]).astype(np.float32)
    return y, summarizer_of(y).summary(9)


def assert_is_cut_from(summary, y, shift=0.0):
    """The audio is that of the spans, one after another, but for the fades."""
    spans = np.rint((np.array(summary.spans) - shift) * SR).astype(int)
    assert (np.diff(spans.ravel()) >= 0).all()
    assert np.diff(spans).sum() == len(summary.y)
    pieces = np.split(summary.y, np.cumsum(np.diff(spans))[:-1])
    for piece, (start, stop) in zip(pieces, spans, strict=True):
        assert np.array_equal(piece[FADE:-FADE], y[start:stop][FADE:-FADE])


def test_a_few_excerpts_of_the_source_come_in_time_order():
    y, summary = song()
    assert_is_cut_from(summary, y)
    assert len(summary.y) == 180 * FRAME
    assert all(1.2 < end - start < 5 for start, end in summary.spans)


def test_every_part_of_a_song_is_represented():
    _, summary = song()
    shares = np.bincount((summary.times // 12).astype(int)) / len(summary.times)
    assert shares == pytest.approx([1 / 3] * 3, abs=0.15)


def test_the_loss_is_under_that_of_even_and_of_random_excerpts():
    y, summary = song()
    snapshot = summarizer_of(y).snapshot()
    even = [make_summary(snapshot, 9, METHODS["excerpts"].sketch, seed) for seed in range(9)]
    assert summary.kl < even[0].kl < np.median([each.kl_random for each in even])


def test_level_does_not_matter():
    y, summary = song()
    assert summarizer_of(y * 2.0**12).summary(9).spans == summary.spans


@pytest.mark.parametrize(("bpm", "hiss"), [(97, 0), (141, 0.01)])
def test_the_beat_goes_on_across_joins_and_no_fade_touches_it(bpm, hiss):
    y = clicks(30, bpm, hiss)
    summary = summarizer_of(y).summary(9)
    assert len(summary.spans) > 1
    assert np.diff(attacks(summary.y)) == pytest.approx(60 / bpm, abs=0.002)
    for start, _ in summary.spans:
        assert FADE / 2 / SR < (attacks(y)[attacks(y) > start][0] - start) < 0.1


@pytest.mark.parametrize("bpm", [83, 120, 152])
def test_the_tempo_is_found(bpm):
    assert tempo_of(summarizer_of(clicks(12, bpm, 0.01)).snapshot()) == pytest.approx(bpm, rel=0.03)


def test_a_held_tone_is_joined_in_phase():
    y = summarizer_of(tone(20, hz=441)).summary(6).y
    assert np.abs(y[: len(y) // 50 * 50]).reshape(-1, 50).max(axis=1).min() > 0.24


def test_no_excerpt_spans_a_gap_or_the_seam_of_a_merge():
    y, _ = song()
    first, second, third = y.reshape(3, -1)
    summarizer = summarizer_of(first, 5.0, second).merge(summarizer_of(third))
    spans = summarizer.summary(30).spans
    for start, end in spans:
        assert any(a - 1e-6 <= start and end <= b + 1e-6 for a, b in [(0, 12), (17, 29), (29, 41)])


def test_a_long_stream_gives_whole_excerpts_from_all_over_it():
    y, _ = song()
    summarizer = Summarizer(8000, target_sr=8000, method="excerpts", lean=True)
    for _ in range(12):
        summarizer.update(y)
    assert not summarizer.snapshot().is_whole
    summary = summarizer.summary(24)
    assert min(end - start for start, end in summary.spans) > 1.2
    assert np.ptp(summary.times) > summarizer.heard / 2


def test_calls_between_long_silences_are_strung_together():
    call = tone(0.4, hz=3000) * np.hanning(int(0.4 * SR)).astype(np.float32)
    y = np.tile(np.append(call, np.zeros(3 * SR, np.float32)), 20)
    summary = summarizer_of(y).summary(4)
    assert len(summary.y) == 80 * FRAME
    assert summary.model.count > 75
    assert len(summary.spans) >= 8


@pytest.mark.parametrize("method", ["excerpts", "crops", "random-crops"])
@pytest.mark.parametrize("duration", [0.05, 0.1, 0.3, 1])
def test_a_summary_shorter_than_the_silences_between_calls_holds_sound(method, duration):
    call = np.random.default_rng(0).normal(0, 0.1, int(0.4 * SR))
    summarizer = summarizer_of(np.tile(np.append(call, np.zeros(int(1.4 * SR))), 6))
    for seed in range(4):
        summary = summarizer.summary(duration, method, seed)
        assert summary.model.count
        assert np.isfinite([summary.kl, summary.kl_random]).all()


def test_a_source_shorter_than_the_summary_is_kept_whole_and_unfaded():
    y = music(4)[: 80 * FRAME]
    summary = summarizer_of(y).summary(15)
    assert np.array_equal(summary.y, y)
    assert summary.spans == ((0, pytest.approx(80 * FRAME / SR)),)


def test_a_short_source_that_is_mostly_a_silence_is_kept_whole():
    y = music(2)[: 40 * FRAME]
    y[8 * FRAME : 32 * FRAME] = 0
    summary = summarizer_of(y).summary(15)
    assert np.array_equal(summary.y, y)
    assert summary.kl_random == summary.kl


def test_a_summary_shorter_than_an_excerpt_is_one_piece():
    y, _ = song()
    summary = summarizer_of(y[: 8 * SR]).summary(0.7)
    assert len(summary.spans) == 1
    assert_is_cut_from(summary, y)


def test_a_reservoir_of_frames_is_refused_with_the_remedy():
    summarizer = Summarizer(SR)
    summarizer.update(music(2))
    with pytest.raises(UsageError, match='method="excerpts"'):
        summarizer.summary(1, "excerpts")


@hypothesis.settings(max_examples=15)
@hypothesis.given(st.lists(st.floats(0.01, 6), min_size=1, max_size=5), st.floats(0.01, 1.1))
@pytest.mark.filterwarnings("error")
def test_any_length_can_be_cut_from_any_broken_stream(lengths, share):
    y, _ = song()
    edges = (np.cumsum([0, 0.2, *lengths]) * SR).astype(int)
    parts = [part for a, b in pairwise(edges) for part in (y[a:b], 1.0)]
    source = np.concatenate([np.zeros(SR) if np.isscalar(part) else part for part in parts])
    snapshot = summarizer_of(*parts).snapshot()
    seconds = share * snapshot.heard
    summary = make_summary(snapshot, seconds)
    held = sum(map(len, snapshot.takes()))
    assert len(summary.y) == min(snapshot.settings.frames_in(seconds) * FRAME, held)
    assert np.isfinite([summary.kl, summary.kl_random]).all()
    assert_is_cut_from(summary, source)


def test_annealing_finds_the_best_of_all_choices():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(24, 6)).astype(np.float32)
    joins = np.where(np.tri(24, k=1), np.inf, rng.random((24, 24), np.float32))

    def loss(choice):
        choice = list(choice)
        return (points[choice].sum(axis=0) ** 2).sum() + joins[choice[:-1], choice[1:]].sum()

    found = anneal(points @ points.T, np.zeros(24), joins, 3, 64, rng)
    assert min(map(loss, found)) == min(map(loss, combinations(range(24), 3)))


@cache
def speech():
    """Words of noise, some with a short gap inside, and quiet pauses between them."""
    rng, parts = np.random.default_rng(0), []
    for _ in range(50):
        word = np.convolve(rng.normal(size=rng.integers(SR // 2, 2 * SR)), rng.normal(size=4))
        word[3000:4000] *= 0.01
        parts += [word / word.std() / 10, rng.normal(0, 0.001, rng.integers(SR // 6, SR // 2))]
    is_pause = np.repeat(np.arange(len(parts)) % 2, [len(part) for part in parts])
    return summarizer_of(np.concatenate(parts)).snapshot(), is_pause


def share_in_pauses(summary):
    return speech()[1][(np.ravel(summary.spans) * SR).astype(int)].mean()


def test_speech_is_cut_in_its_pauses():
    assert share_in_pauses(make_summary(speech()[0], 15)) == 1
    assert share_in_pauses(make_summary(speech()[0], 15, "crops")) < 0.5


@pytest.mark.parametrize("overlap_under", [0, 380])
def test_a_networks_windows_are_whole_and_have_their_edges_in_pauses(monkeypatch, overlap_under):
    monkeypatch.setattr("musum_stream.methods.excerpts.windows.OVERLAP_UNDER", overlap_under)
    spectrum = Embedder(lambda y: np.abs(np.fft.rfft(y.reshape(len(y), -1, 30))).mean(1), SR, 3)
    summary = make_summary(speech()[0], 15, embedder=spectrum)
    assert np.diff(summary.spans).round(6) % 3 == pytest.approx(0)
    assert share_in_pauses(summary) >= 0.7


def test_a_join_at_the_edge_of_a_take_fades_and_does_not_click():
    level = np.linspace(0.5, 0.6, 20 * FRAME, dtype=np.float32)
    y = summarizer_of(level, 1.0, -level).summary(9).y
    assert len(y) > 36 * FRAME
    assert np.abs(np.diff(y)).max() < 0.01
