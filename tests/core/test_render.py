"""Joining frames, with cuts and with crossfades."""

import numpy as np
import pytest
from signals import music

from musum_stream import summarize
from musum_stream.core.render import Piece, Selection, fade_in, join, render
from musum_stream.summarizer import Summarizer

FRAME = 1102


def snapshot_of(y):
    summarizer = Summarizer(22050)
    summarizer.update(y)
    return summarizer.snapshot()


@pytest.fixture(scope="module")
def y():
    return music(3)


def frames_of(y, picks):
    return np.concatenate([y[pick * FRAME : (pick + 1) * FRAME] for pick in picks])


def test_cuts_give_the_frames_unchanged_in_the_order_asked_for(y):
    picks = np.array([9, 2, 30])
    np.testing.assert_array_equal(render(snapshot_of(y), Selection(picks)), frames_of(y, picks))


@pytest.mark.parametrize("picks", [[9, 2, 30, 17], [5]])
@pytest.mark.parametrize("fade", [2, 660, 946])
def test_fades_are_an_overlap_add_around_a_loop(y, picks, fade):
    angle = np.pi / 2 * np.sin(np.pi / 2 * (np.arange(fade) + 0.5) / fade) ** 2
    envelope = np.concatenate([np.sin(angle), np.ones(FRAME - fade), np.cos(angle)])
    reach = np.arange(-fade // 2, FRAME + fade // 2)
    expected = np.zeros(len(picks) * FRAME)
    for slot, pick in enumerate(picks):
        np.add.at(
            expected, (slot * FRAME + reach) % len(expected), y[pick * FRAME + reach] * envelope
        )
    excess = np.sin(angle) + np.cos(angle) - 1
    for slot in range(len(picks)):
        at = slot * FRAME + reach[:fade]
        expected[at] -= excess * np.average(
            expected[at] / (1 + excess), None, excess * (1 + excess)
        )
    rendered = render(snapshot_of(y), Selection(np.array(picks), fade))
    np.testing.assert_allclose(rendered, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["refined", "excerpts"])
def test_a_dc_offset_stays_level_through_the_joins(method):
    quiet = np.random.default_rng(0).normal(0, 1e-4, 8000 * 30).astype(np.float32)
    summary = summarize(quiet + 0.05, sr=8000, duration=8, target_sr=8000, method=method)
    assert any(piece.fade_in for piece in summary.pieces)
    stereo = summary.apply(np.c_[quiet + 0.05, quiet - 0.2], 8000)
    np.testing.assert_allclose(stereo[:, 0], summary.y, atol=1e-5)
    inside = stereo[200:-200]  # the source's first and last frames have zeros for a margin
    assert np.quantile(np.abs(inside - [0.05, -0.2]), 0.99) < 1e-3


def test_a_dc_offset_stays_level_where_a_fade_has_moved_inwards():
    pieces = [
        Piece(0, 500, 0, 0, 0, 100),
        Piece(1, 30, 20, 50, 100, 100),
        Piece(2, 500, 0, 0, 100, 0),
    ]
    y = join(pieces, lambda start, before, length: np.full(length, 0.3, np.float32))
    np.testing.assert_allclose(y, 0.3, atol=1e-6)


def test_neighbours_in_the_source_join_without_a_fade(y):
    rendered = render(snapshot_of(y), Selection(np.array([20, 4, 5, 6, 40]), 660))
    run = slice(FRAME + 330, 4 * FRAME - 330)
    np.testing.assert_array_equal(rendered[run], frames_of(y, [20, 4, 5, 6, 40])[run])


def test_frames_with_silence_between_them_are_not_neighbours(y):
    y = y.copy()
    y[5 * FRAME : 8 * FRAME] = 0
    rendered = render(snapshot_of(y), Selection(np.array([4, 5]), 660))
    gain = np.polyfit(y[8 * FRAME :][:10], rendered[FRAME:][:10], 1)[0]
    assert gain == pytest.approx(np.sqrt(0.5), rel=0.05)


def test_a_fade_keeps_the_power_of_unrelated_sounds():
    gains = fade_in(660)
    np.testing.assert_allclose(gains**2 + gains[::-1] ** 2, 1, atol=1e-6)


def test_rendering_leaves_the_reservoir_as_it_was(y):
    snapshot, picks = snapshot_of(y), np.array([7])
    render(snapshot, Selection(picks, 660))
    np.testing.assert_array_equal(render(snapshot, Selection(picks)), frames_of(y, picks))
