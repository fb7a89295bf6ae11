import numpy as np
import pytest

from musum_stream import Gaussian, kl_divergence
from musum_stream.archive.novelty import novelty

HOUR = 3600
BANDS = np.arange(26)
BIRDS = np.exp(-((BANDS - 17) ** 2) / 18)
MIXING = np.exp(-np.abs(BANDS[:, None] - BANDS) / 2) / 2


def features(rng, frames=400, birds=0.1):
    """A field: bands that move with their neighbours, a level that drifts, and some song."""
    song = rng.exponential(birds, (frames, 1)) * BIRDS
    return rng.normal(size=(frames, 26)) @ MIXING + song + rng.normal(0, 0.2)


def scores(windows, step=HOUR):
    models = [Gaussian.fit(rows) for rows in windows]
    return novelty(
        np.array([model.count for model in models], float),
        np.array([model.mean for model in models]),
        np.array([model.covariance for model in models]),
        step * np.arange(len(models), dtype=float),
    ).scores


def first(values, count):
    return sorted(np.argsort(-values)[:count].tolist())


def test_the_square_of_novelty_goes_as_the_kl_both_ways():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 26))
    windows = [rows] * 10 + [rows + 2 * BIRDS, rows * (1 + 3 * BIRDS)]
    usual, *odd = (Gaussian.fit(each) for each in windows[-3:])
    losses = [kl_divergence(usual, model) + kl_divergence(model, usual) for model in odd]
    shifted, widened = scores(windows)[-2:] ** 2
    assert shifted / widened == pytest.approx(losses[0] / losses[1], rel=0.02)


@pytest.mark.parametrize("frames", [1, 10, 30, 100])
def test_a_short_window_is_not_novel_for_being_short(frames):
    rng = np.random.default_rng(frames)
    windows = [features(rng) for _ in range(15)] + [features(rng, frames)]
    assert scores(windows, 30)[-1] < 1.5


def test_odd_windows_hide_neither_each_other_nor_a_milder_one():
    rng = np.random.default_rng(0)
    windows = [features(rng) for _ in range(16)]
    for number in range(6):
        windows[number][:, 14:] -= 12
    windows[9][:, 0] += 3
    found = scores(windows, 30)
    assert first(found, 7) == [0, 1, 2, 3, 4, 5, 9]
    assert found[9] > 2.5 > np.sort(found)[-8]


def test_a_dawn_chorus_is_unusual_only_at_noon_or_by_its_absence():
    rng = np.random.default_rng(0)
    birds = np.tile(np.where(np.isin(np.arange(24), [5, 6]), 4, 0.1), 7) * rng.uniform(
        0.8, 1.2, 168
    )
    birds[[24 + 12, 96 + 5]] = 4, 0.1
    found = scores([features(rng, birds=each) for each in birds])
    assert np.flatnonzero(found > 2.5).tolist() == [24 + 12, 96 + 5]


def test_what_is_usual_follows_the_seasons():
    rng = np.random.default_rng(0)
    spring = 4 * np.exp(-(((np.arange(365) - 120) / 45) ** 2))
    spring[300] = 4
    found = scores([features(rng, 200, 0.1 + each) for each in spring], 24 * HOUR)
    assert np.flatnonzero(found > 2.5).tolist() == [300]


def test_a_source_that_never_changes_has_nothing_unusual():
    assert scores([np.ones((100, 26))] * 8).max() < 0.01


@pytest.mark.parametrize(
    ("hours", "is_too_soon"),
    [
        (range(4 * 24), True),
        (range(12, 12 + 4 * 24 + 1), True),  # five dates, but four nights
        (range(5 * 24), False),
        (range(6, 5 * 24, 24), False),
        ([1, *range(6, 9 * 24, 24)], False),
    ],
)
def test_it_is_too_soon_until_each_time_of_day_has_five_days(hours, is_too_soon):
    count = len(hours)
    models = np.full(count, 400.0), np.zeros((count, 26)), np.tile(np.eye(26), (count, 1, 1))
    assert novelty(*models, HOUR * np.array(hours, float)).is_too_soon == is_too_soon
