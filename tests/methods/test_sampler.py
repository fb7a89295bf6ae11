import numpy as np
import pytest
from scipy.spatial.distance import cdist
from signals import music

from musum_stream import Summarizer
from musum_stream.methods import sampler


@pytest.fixture(scope="module")
def summarizer():
    summarizer = Summarizer(22050)
    summarizer.update(music(60))
    return summarizer


@pytest.mark.parametrize("mean_shift", [True, False])
def test_picks_are_those_of_a_plain_mahalanobis_search(summarizer, mean_shift):
    snapshot = summarizer.snapshot()
    features = snapshot.frames.features.astype(float)
    covariance = np.cov(features.T, bias=True) + 1e-4 * np.eye(26)
    variances, axes = np.linalg.eigh(covariance)
    normal = np.random.default_rng(3).standard_normal((40, 26), np.float32)
    picks, diff = [], 0
    for sample in features.mean(axis=0) + normal @ (axes * np.sqrt(variances) @ axes.T):
        distances = cdist([sample - diff], features, "mahalanobis", VI=np.linalg.inv(covariance))[0]
        distances[picks] = np.inf
        picks.append(distances.argmin())
        diff = features[picks[-1]] - (sample - diff) if mean_shift else 0
    selection = sampler.select(snapshot, 40, np.random.default_rng(3), mean_shift)
    assert selection.indices.tolist() == sorted(picks)


def test_mean_shift_lowers_the_loss(summarizer):
    assert summarizer.summary(5, "gaussian").kl < summarizer.summary(5, "gaussian-no-shift").kl
