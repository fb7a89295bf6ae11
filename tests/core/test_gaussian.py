from functools import reduce
from operator import add

import numpy as np
import oracle
import pytest
from programs import river

from musum_stream import Gaussian, kl_divergence
from musum_stream.errors import SilenceError

rng = np.random.default_rng(0)
ROWS = rng.normal(size=(500, 4)) @ rng.normal(size=(4, 4)) + [1, -2, 3, 0]


def test_batches_add_up_to_rivers_running_covariance():
    running = river("covariance").EmpiricalCovariance(ddof=0)
    for row in ROWS:
        running.update(dict(enumerate(row)))
    model = reduce(add, map(Gaussian.fit, np.split(ROWS, [0, 1, 1, 8, 300])))
    assert model.count == 500
    np.testing.assert_allclose(model.mean, ROWS.mean(axis=0))
    expected = [[running[i, j].get() for j in range(4)] for i in range(4)]
    np.testing.assert_allclose(model.covariance, expected)


def test_a_large_offset_costs_no_precision():
    model = reduce(add, map(Gaussian.fit, np.split(ROWS + 1e8, 100)))
    np.testing.assert_allclose(model.covariance, np.cov(ROWS.T, bias=True), atol=1e-6)


def test_kl_matches_the_textbook_formula_and_is_not_symmetric():
    p, q = ROWS[:400], 2 * ROWS[400:]
    assert kl_divergence(Gaussian.fit(p), Gaussian.fit(q)) == pytest.approx(oracle.kl(p, q))
    assert kl_divergence(Gaussian.fit(q), Gaussian.fit(p)) == pytest.approx(oracle.kl(q, p))


def test_kl_of_a_model_with_itself_is_zero_and_never_below():
    for count in range(1, 30):
        model = Gaussian.fit(ROWS[:count])
        assert 0 <= kl_divergence(model, model) < 1e-9


def test_an_empty_model_is_an_error_not_a_zero():
    with pytest.raises(SilenceError):
        kl_divergence(Gaussian.empty(4), Gaussian.fit(ROWS))
