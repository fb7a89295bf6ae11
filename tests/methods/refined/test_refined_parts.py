"""The refined method's views, loss and estimatees, each against an independent answer."""

from functools import partial

import librosa
import numpy as np
import oracle
import pytest
import scipy.fft
from signals import music

from musum_stream.core.gaussian import Gaussian
from musum_stream.core.render import Selection, render
from musum_stream.methods.refined.analyser import Analyser
from musum_stream.methods.refined.chroma import chroma_filters
from musum_stream.methods.refined.loss import JointLoss, MeanLoss
from musum_stream.methods.refined.search import join_mismatch
from musum_stream.methods.refined.select import even_runs
from musum_stream.methods.refined.solution import Solution, best_swaps
from musum_stream.methods.refined.targets import Joint, Marginals, Power
from musum_stream.methods.refined.views import Samples, views_of
from musum_stream.summarizer import Summarizer

SR, FRAME, FADE, K = 22050, 1102, 660, 90
MODEL, DETAIL, TIMBRE, HARMONY, LEVEL = range(5)


@pytest.fixture(scope="module")
def y():
    return music(20)


@pytest.fixture(scope="module")
def snapshot(y):
    summarizer = Summarizer(SR)
    summarizer.update(y)
    return summarizer.snapshot()


@pytest.fixture(scope="module")
def analyser(snapshot):
    return Analyser(snapshot, views_of(snapshot, K), FADE)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def log_mel(window, bands):
    size = len(window)
    mel = librosa.feature.melspectrogram(y=window, n_fft=size, n_mels=bands, center=False)[:, 0]
    return np.log(mel + 1e-10 * mel.sum())


def by_librosa(view, window, y):
    relative = window / y.std()
    if view == MODEL:
        return log_mel(window - window.mean(), 26)
    if view == DETAIL:
        return log_mel(relative, 40)
    if view == TIMBRE:
        return scipy.fft.dct(log_mel(relative, 96), norm="ortho")[:24]
    if view == HARMONY:
        return librosa.feature.chroma_stft(y=window, tuning=0, norm=2, center=False)[:, 0]
    return librosa.feature.rms(y=window - y.mean(), frame_length=FRAME, center=False)[:, 0] ** 2


@pytest.mark.parametrize(
    ("view", "size"), [(MODEL, 1102), (DETAIL, 512), (TIMBRE, 2048), (HARMONY, 2048), (LEVEL, 1102)]
)
def test_each_view_finds_what_librosa_does(y, analyser, view, size):
    analysis = analyser.views[view].extractor
    assert analysis.framing.size == size
    windows = y[: 12 * size].reshape(12, size)
    expected = [by_librosa(view, window, y) for window in windows]
    np.testing.assert_allclose(
        analysis.features(Samples(windows)),
        expected,
        atol=1e-6 if view == LEVEL else 0.01,
        rtol=1e-3,
    )


@pytest.mark.parametrize(("sr", "size"), [(22050, 2048), (8000, 704), (48000, 4096)])
def test_chroma_filters_equal_librosas_above_0_hz(sr, size):
    expected = librosa.filters.chroma(sr=sr, n_fft=size).T
    np.testing.assert_allclose(chroma_filters(sr, size)[1:], expected[1:], atol=1e-5)


def loss_of(target, features):
    return target.loss(target.points(features)[:, None], weight=1)


def test_a_joint_targets_loss_is_the_kl(rng):
    mixing = rng.normal(size=(6, 6)) * [1, 1, 1, 1, 1, 0.001]  # the last is under the ridge
    stream, summary = rng.normal(size=(5000, 6)) @ mixing, rng.normal(0.2, 1.3, (300, 6)) @ mixing
    loss = loss_of(Joint(Gaussian.fit(stream)), summary)
    assert loss.value == pytest.approx(oracle.kl(stream, summary), rel=1e-3)


def test_a_marginal_targets_loss_is_that_of_means_and_variances_alone(rng):
    stream = rng.normal(size=(200_000, 2))
    target = Marginals(stream)

    def loss(summary):
        return loss_of(target, summary).value

    assert loss(stream + np.array([0.2, 0])) == pytest.approx(0.2**2 / 2, rel=0.1)
    assert loss(stream * [1, 1.1]) == pytest.approx((1.1**2 - 1) ** 2 / 4, rel=0.2)
    assert loss(stream[:, [0, 0]]) < 0.02  # a joint target would not bear this correlation


def test_a_power_targets_loss_is_the_kl_of_the_samples(rng):
    stream, summary = rng.normal(0, 2, (100_000, 1)), rng.normal(0, 2.04, (100_000, 1))
    powers = (summary.reshape(100, -1) ** 2).mean(axis=1, keepdims=True)
    loss = loss_of(Power(stream.var()), powers)
    assert loss.value == pytest.approx(oracle.kl(stream, summary, ridge=0), rel=0.1)


@pytest.fixture(params=["joint", "mean"])
def loss_from(request):
    if request.param == "joint":
        return partial(JointLoss.of, ridge=np.zeros((5, 5)), weight=2)
    return partial(MeanLoss.of, weight=2)


def random_swaps(loss_from, rng, frames):
    """Return a loss, the old and new points of eight swaps, and what some of them really change."""
    points = rng.normal(size=(frames, 3, 5)).astype(np.float32)
    new = rng.normal(size=(8, 3, 5)).astype(np.float32)

    def change(*swaps):
        swapped = points.copy()
        swapped[[*swaps]] = new[[*swaps]]
        return loss_from(swapped).value - loss_from(points).value

    return loss_from(points), points[:8], new, change


def test_the_effect_of_one_swap_is_exact(loss_from, rng):
    loss, old, new, change = random_swaps(loss_from, rng, frames=10)
    np.testing.assert_allclose(loss.effects(old, new)[0], [change(n) for n in range(8)], atol=1e-5)


def test_the_effect_of_two_swaps_is_right_to_second_order(loss_from, rng):
    loss, old, new, change = random_swaps(loss_from, rng, frames=3000)
    extra = [change(0, n) - change(0) - change(n) for n in range(1, 8)]
    _, together = loss.effects(old, new)
    np.testing.assert_allclose(together[0, 1:], extra, atol=0.1 * np.abs(extra).max())


def test_estimatees_are_right_where_joins_change_nothing(loss_from, rng):
    loss, old, new, change = random_swaps(loss_from, rng, frames=3000)
    estimatees = loss.removal_costs(old) + loss.insertion_costs(old, new).diagonal()
    expected = [change(n) for n in range(8)]
    np.testing.assert_allclose(estimatees, expected, atol=0.02 * np.abs(expected).max())


def test_the_best_matching_candidate_is_the_nearest_to_both_neighbours(snapshot):
    features, candidates = snapshot.frames.features, np.arange(100, 300)
    distances = ((features[candidates, None] - features[[3, 50]]) ** 2).sum(axis=(1, 2))
    assert join_mismatch(snapshot, np.array([[3, 50]]), candidates).argmin() == distances.argmin()


def test_a_candidate_that_continues_a_neighbour_gets_a_point_off(snapshot):
    candidates = np.array([4, 30, 49])
    in_order, reversed_ = join_mismatch(snapshot, np.array([[3, 50], [50, 3]]), candidates)
    assert reversed_ - in_order == pytest.approx([1, 0, 1], abs=1e-5)


@pytest.mark.parametrize(
    ("total", "k", "run"), [(9, 1, 1), (1000, 20, 1), (1000, 101, 2), (8192, 600, 4)]
)
def test_the_start_is_runs_that_are_spread_evenly(total, k, run, rng):
    rows = even_runs(total, k, rng)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    assert len(rows) == k
    assert all(len(each) == run for each in runs[:-1])
    firsts = np.array([each[0] for each in runs])
    assert np.diff(firsts) == pytest.approx(total / len(runs), abs=1.1)


def test_the_start_uses_no_row_twice_however_few_are_spare(rng):
    for total in 2, 5, 151, 403:
        for k in range(1, total):
            rows = even_runs(total, k, rng)
            assert len(set(rows) & set(range(total))) == k


def test_of_two_swaps_that_mend_the_same_fault_only_the_better_is_kept():
    together = np.array([[0, 3, 0, 0], [3, 0, -2, 0], [0, -2, 0, 0], [0, 0, 0, 0]], float)
    assert best_swaps(np.array([-1.0, -2, 1, 1]), together).tolist() == [1, 2]


def test_two_swaps_whose_faults_cancel_are_kept_together():
    together = np.array([[9, -3, 0], [-3, 9, 0], [0, 0, 9]], float)
    assert best_swaps(np.array([1.0, 1, 1]), together).tolist() == [0, 1]


def test_a_solution_analyses_the_windows_of_the_audio_as_rendered(snapshot, analyser, rng):
    picks = rng.permutation(len(snapshot.frames))[:K]
    audio = render(snapshot, Selection(picks, FADE))
    solution = Solution(analyser, picks)
    for view, target, points in zip(analyser.views, analyser.targets, solution.points, strict=True):
        size, per_frame = view.extractor.framing.size, view.extractor.framing.per_frame
        starts = np.floor((np.arange(K * per_frame) + 0.5) * FRAME / per_frame - size / 2)
        windows = audio.take(starts.astype(int)[:, None] + np.arange(size), mode="wrap")
        expected = target.points(view.extractor.features(Samples(windows)))
        np.testing.assert_allclose(points.reshape(expected.shape), expected, atol=1e-3)


def test_the_loss_kept_swap_by_swap_is_that_of_a_full_recomputation(y, snapshot, analyser, rng):
    start = rng.permutation(len(snapshot.frames))[:K]
    solution = Solution(analyser, start)
    for offset in range(12):
        unused = np.setdiff1d(np.arange(len(snapshot.frames)), solution.picks)
        solution.try_swaps((np.arange(0, K, 3) + offset) % K, rng.permutation(unused)[: K // 3])
    assert np.sum(solution.picks != start) > K / 3
    assert solution.loss < 0.7 * Solution(analyser, start).loss
    # Not to the last digit: windows that barely overlap a swap are not analysed again.
    for kept, fresh in zip(solution.losses, Solution(analyser, solution.picks).losses, strict=True):
        assert kept.value == pytest.approx(fresh.value, rel=0.07, abs=0.01)

    audio = render(snapshot, Selection(solution.picks, FADE))
    kl = oracle.kl(oracle.log_mel(y), oracle.log_mel(audio))
    assert solution.losses[MODEL].value / solution.losses[MODEL].weight == pytest.approx(
        kl, rel=0.01
    )
