"""The statistical tests of an evaluation."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from musum_stream.core.arrays import Floats, Indices

MAX_EXACT = 9  # values: these have 362,880 orders
SHUFFLES = 19_999


def signed_rank_p(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return the two-sided p of Wilcoxon's test, which is 1 if no pair differs."""
    differences = first.astype(float) - second
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


def sign_p(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """Return the p of the exact sign test, for two sets of right and wrong answers."""
    differing = int((first != second).sum())
    return float(stats.binomtest((first & ~second).sum(), differing).pvalue) if differing else 1.0


def above_chance_p(right: NDArray[np.bool_], chance: float, groups: Indices) -> float:
    """Return the binomial probability of getting at least this many right by chance."""
    count = independent_count(right, groups)
    successes = right.mean() * count
    return float(stats.beta.cdf(chance, successes, count - successes + 1)) if successes else 1.0


def correlated_p(predicted: Floats, labels: Floats, groups: Indices) -> float:
    """Return the probability of at least this correlation by chance."""
    x, y = predicted - predicted.mean(), labels - labels.mean()
    freedom = independent_count(x * y, groups) - 2
    if freedom <= 0 or not (scale := np.linalg.norm(x) * np.linalg.norm(y)):
        return 1.0
    return float(stats.beta.sf((x @ y / scale + 1) / 2, freedom / 2, freedom / 2))


def independent_count(values: NDArray[Any], groups: Indices) -> float:
    """Return the effective sample size, given that values within a group are correlated."""
    centred = values - values.mean()
    alone, together = np.sum(centred**2), np.sum(np.bincount(groups, centred) ** 2)
    return len(values) * (alone / together if together > alone else 1)


def spearman(x: Sequence[float], y: Sequence[float]) -> tuple[float, float]:
    """Return Spearman's ρ and its two-sided p by permutation, which is exact for few values."""
    a, b = (stats.rankdata(values) - (len(values) + 1) / 2 for values in (x, y))
    as_strong = np.abs(b[_permutations(len(b))] @ a) >= abs(a @ b) - 1e-9
    return float(a @ b / math.sqrt((a @ a) * (b @ b))), float(as_strong.mean())


@lru_cache(maxsize=1)
def _permutations(count: int) -> NDArray[np.int16]:
    """Return permutations. The first is the observed order, so that p is never zero."""
    if count <= MAX_EXACT:
        return np.fromiter(permutations(range(count)), np.dtype((np.int16, count)))
    orders = np.tile(np.arange(count, dtype=np.int16), (SHUFFLES + 1, 1))
    np.random.default_rng(0).permuted(orders[1:], axis=1, out=orders[1:])
    return orders
