"""The refined method's features, losses, swaps and order, each against an independent answer."""

import itertools

import librosa
import numpy as np
import oracle
import pytest
import scipy.fft
import scipy.ndimage
from signals import music

from musum_stream.core.gaussian import Gaussian
from musum_stream.core.render import Selection, render
from musum_stream.methods.refined import order, slow_deltas, swaps
from musum_stream.methods.refined.chroma import chroma_filters
from musum_stream.methods.refined.features import FLOOR, source_features, summary_features
from musum_stream.methods.refined.search import continuations, even_runs
from musum_stream.methods.refined.targets import Joint, Marginals, Variances
from musum_stream.methods.refined.views import View, model_view
from musum_stream.summarizer import Summarizer

SR, FRAME, MARGIN, FADE = 22050, 1102, 473, 660


@pytest.fixture(scope="module")
def y():
    return music(20)


@pytest.fixture(scope="module")
def snapshot(y):
    summarizer = Summarizer(SR)
    summarizer.update(y)
    return summarizer.snapshot()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cepstra(window, bands):
    size = len(window)
    mel = librosa.feature.melspectrogram(y=window, n_fft=size, n_mels=bands, center=False)[:, 0]
    return scipy.fft.dct(np.log(mel + FLOOR * 3 / 8 * size**2 / SR), norm="ortho")[:24]


def assert_as_librosa_finds(features, audio, frame, y):
    """Compare the features of one frame of the audio, which is taken as a loop."""
    snippet = audio.take(frame * FRAME - MARGIN + np.arange(2048), mode="wrap")
    relative = (snippet - y.mean()) / y.std()
    short = [cepstra(relative[start : start + 512], 40) for start in (33, 400, 768, 1135, 1502)]
    expected = {
        "model": oracle.log_mel(snippet[MARGIN:-MARGIN])[0],
        "short": short,
        "long": cepstra(relative, 128),
        "chroma": librosa.feature.chroma_stft(y=relative, tuning=0, norm=2, center=False)[:, 0],
        "power": np.mean(relative[MARGIN:-MARGIN] ** 2),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(features, name)[frame], values, atol=0.01, err_msg=name)


def test_the_sources_features_are_what_librosa_finds(y, snapshot):
    features = source_features(snapshot)
    for frame in 1, 64, 333:
        assert_as_librosa_finds(features, y, frame, y)


def test_a_summarys_features_are_those_of_its_audio_with_the_crossfades(y, snapshot, rng):
    selection = Selection(rng.permutation(len(snapshot.frames))[:90], FADE)
    features = summary_features(snapshot, selection)
    for frame in 0, 30, 63, 64, 89:  # the ends of the loop, and of a batch
        assert_as_librosa_finds(features, render(snapshot, selection), frame, y)


@pytest.mark.parametrize(("sr", "size"), [(22050, 2048), (8000, 704), (48000, 4096)])
def test_chroma_filters_equal_librosas_above_0_hz(sr, size):
    expected = librosa.filters.chroma(sr=sr, n_fft=size).T
    np.testing.assert_allclose(chroma_filters(sr, size)[1:], expected[1:], atol=1e-5)


def joint_case(rng, windows):
    mixing = rng.normal(size=(6, 6)) * [1, 1, 1, 1, 1, 0.001]  # the last is under the ridge
    features = rng.normal(size=(4000, windows, 6)) @ mixing
    stream = features.reshape(-1, 6)
    return Joint(Gaussian.fit(stream)), features, lambda some: oracle.kl(stream, np.vstack(some))


def marginals_case(rng):
    features = rng.normal(3, 2, size=(4000, 6))

    def loss(some):
        return sum(oracle.kl(features[:, [n]], some[:, [n]]) for n in range(6))

    return Marginals(features), features, loss


def variances_case(rng):
    squares = rng.normal(0, 2, size=(4000, 6)) ** 2

    def loss(some):
        ratios = squares.mean(axis=0) / some.mean(axis=0)
        return (ratios - np.log(ratios) - 1).sum() / 2

    return Variances(squares.mean(axis=0)), squares, loss


@pytest.mark.parametrize(
    "case",
    [
        lambda rng: joint_case(rng, 1),
        lambda rng: joint_case(rng, 3),
        marginals_case,
        variances_case,
    ],
    ids=["joint", "joint over windows", "marginals", "variances"],
)
def test_a_loss_predicts_how_swaps_change_the_kl(case, rng):
    target, features, kl = case(rng)
    view, rows = View(target, features, weight=2), np.arange(2000)
    loss, signs = view.loss(rows), np.repeat([-1, 1], 100)
    predicted, real = [], []
    for _ in range(20):
        old, new = rng.permutation(2000)[:100], 2000 + rng.permutation(2000)[:100]
        points = view.points[..., np.r_[old, new]]
        (slopes, sizes), overlaps = loss.slopes_and_sizes(points), loss.overlaps(points)
        np.testing.assert_allclose(sizes, overlaps.diagonal(), rtol=1e-4)
        predicted.append(signs @ slopes + signs @ overlaps @ signs)
        real.append(2 * (kl(features[np.r_[np.delete(rows, old), new]]) - kl(features[rows])))
    assert np.linalg.norm(np.subtract(predicted, real)) < 0.2 * np.linalg.norm(real)


def test_only_a_frame_that_nothing_else_resembles_is_costly_to_remove(rng):
    features = rng.normal(size=(100, 4)) * [1, 1, 1, 0.1]
    features[7, 3] = 10
    view = View(Joint(Gaussian.fit(features)), features, weight=1)
    penalties = view.loss(np.arange(100)).removal_penalties(view.points)
    assert np.flatnonzero(penalties).tolist() == [7]
    assert penalties[7] > 10 < oracle.kl(features, np.delete(features, 7, axis=0))


def test_a_corrected_view_asks_for_frames_that_make_up_for_the_joins(rng):
    squares = rng.exponential(size=(600, 1))
    view, rows = View(Variances(np.ones(1)), squares, weight=1), np.arange(100)
    view.correct(rows, squares[rows] + 0.3, share=1)
    for _ in range(4):
        rows = swaps.swap_frames([view], rows, np.zeros(600, bool))
    assert squares[rows].mean() == pytest.approx(0.7, abs=0.01)


def test_a_cost_for_each_join_makes_the_runs_longer(snapshot, rng, monkeypatch):
    start = even_runs(len(snapshot.frames), 100, 1, rng)

    def runs(join_cost):
        monkeypatch.setattr(swaps, "JOIN_COST", join_cost)
        rows = start
        for _ in range(5):
            rows = swaps.swap_frames([model_view(snapshot)], rows, continuations(snapshot))
        assert len(set(rows)) == 100
        return 1 + np.sum(np.diff(rows) > 1)

    assert runs(1) < 0.7 * runs(0)


def test_swaps_go_on_until_no_single_one_helps(rng):
    vectors, residual = rng.normal(size=(30, 8)), rng.normal(0, 5, 8)

    def loss(subset):
        return np.sum((residual + vectors[subset].sum(axis=0) - vectors[:10].sum(axis=0)) ** 2)

    best = swaps.best_subset(2 * vectors @ residual, vectors @ vectors.T, 10)
    assert loss(best) < loss(np.arange(10)) / 4
    for place, new in itertools.product(range(10), np.delete(np.arange(30), best)):
        assert loss(np.r_[np.delete(best, place), new]) >= loss(best)


def length(tour, costs):
    return costs[tour, np.roll(tour, -1)].sum()


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_a_tour_is_nearly_the_shortest_of_all(count, rng):
    found = shortest = 0
    for costs in rng.random((10, count, count)):
        greedy = order.greedy_tour(costs)
        tour = order.shortened(greedy, costs)
        assert sorted(tour) == list(range(count))
        assert length(tour, costs) <= length(greedy, costs) + 1e-9
        found += length(tour, costs)
        shortest += min(length([0, *t], costs) for t in itertools.permutations(range(1, count)))
    assert found < 1.1 * shortest


def test_runs_stay_whole_and_each_follows_the_one_that_leads_to_it():
    # Three runs whose level goes from 0 to 1, from 2 to 0, and from 1 to 2.
    rows, continues = np.array([0, 1, 2, 3, 5, 6]), np.arange(7) != 2
    heads, tails = np.array([[0, 9, 2, 9, 9, 1, 9], [9, 1, 9, 0, 9, 9, 2]], float)[..., None]
    played = order.in_smooth_order(rows, continues, heads, tails)
    assert np.roll(played, -played.argmin()).tolist() == [0, 1, 5, 6, 2, 3]


def test_very_many_runs_are_ordered_in_parts(rng, monkeypatch):
    monkeypatch.setattr(order, "MOST_RUNS", 40)
    levels = rng.normal(size=(100, 1))
    played = order.in_smooth_order(np.arange(100), np.zeros(100, bool), levels, levels)
    assert sorted(played) == list(range(100))
    assert np.diff(levels[played, 0]).var() < np.diff(levels[:, 0]).var() / 4


def test_the_costs_at_the_cuts_predict_the_slow_deltas_in_any_order_of_the_pieces(rng):
    frames, weights = rng.normal(size=(40, 3)), rng.normal(size=3)
    cuts = slow_deltas.spaced(np.r_[0, rng.permutation(40)], 40)
    around = frames.take(cuts[:, None] + np.arange(-4, 4), axis=0, mode="wrap")
    costs = np.roll(slow_deltas.delta_costs(around, weights), -1, axis=0)
    pieces = np.split(frames, cuts[1:])

    def unexplained(tour):
        loop = np.vstack([pieces[piece] for piece in tour])
        found = scipy.ndimage.correlate1d(loop, slow_deltas.FILTER, 0, mode="wrap")
        return np.sum(found**2 * weights) - length(tour, costs)

    within_pieces = [unexplained(rng.permutation(len(cuts))) for _ in range(5)]
    assert np.ptp(within_pieces) < 1e-6


@pytest.mark.parametrize("most_frames", [1000, 60])
def test_matching_the_slow_deltas_keeps_every_frame_and_run(most_frames, rng, monkeypatch):
    monkeypatch.setattr(slow_deltas, "MOST_FRAMES", most_frames)
    walk = rng.normal(size=(600, 3)).cumsum(axis=0)
    runs = rng.permutation(200)[:60, None] * 3 + np.arange(2)
    rows, continues = runs.ravel(), np.ones(600, bool)
    played = slow_deltas.match_slow_deltas(rows, walk, continues, (0 * walk, 0 * walk), rng)
    assert sorted(played.reshape(-1, 2).tolist()) == sorted(runs.tolist())
    before, after = (librosa.feature.delta(walk[r].T, width=5).std() for r in (rows, played))
    assert after < 0.8 * before


@pytest.mark.parametrize(("total", "k", "run"), [(9, 1, 1), (1000, 20, 1), (8192, 600, 3)])
def test_the_start_has_one_run_in_each_equal_part_of_the_stream(total, k, run, rng):
    runs = even_runs(total, k, run, rng).reshape(-1, run)
    assert (np.diff(runs) == 1).all()
    edges = np.linspace(0, total, len(runs) + 1)
    assert (runs[:, 0] > edges[:-1] - 1).all()
    assert (runs[:, -1] < edges[1:]).all()


def test_the_start_uses_no_row_twice_however_few_are_spare(rng):
    for total in 2, 5, 151, 403:
        for k in range(1, total + 1):
            rows = even_runs(total, k, 3, rng)
            assert len(set(rows) & set(range(total))) == k
