"""Split the tracks into training and test sets."""

import warnings
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

from musum_stream.core.arrays import Indices
from musum_stream.datasets.tables.table import TableError

Folds: TypeAlias = Indices  # the fold in which each track is tested; it trains in the others

FOLDS = 5
TRAINING_ONLY = -1


def make_folds(
    name: str, labels: NDArray[Any], groups: Indices, seed: int, stratify: bool
) -> Folds:
    """Split the tracks so that each group stays together."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    group_count = len(np.unique(groups))
    if len(sizes) < 2 or group_count < 2:
        raise TableError(
            f"{name} has {len(sizes)} distinct values in {group_count} groups of tracks. "
            "Cross-validation needs two or more of each."
        )
    if stratify and sizes.max() < 2:
        raise TableError(f"no two tracks share a {name}, so it is not a column of classes.")
    count = min(FOLDS, group_count, sizes.max() if stratify else FOLDS)
    # The stratified splitter for groups takes them one by one, which is slow for a million.
    stratified = StratifiedKFold if group_count == len(groups) else StratifiedGroupKFold
    splitter = (stratified if stratify else GroupKFold)(
        count, shuffle=True, random_state=seed % 2**32
    )
    folds = np.empty(len(labels), np.intp)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it warns of rare classes
        for number, (_, test) in enumerate(splitter.split(codes, codes, groups)):
            folds[test] = number
    return folds


def tests_of(name: str, labels: NDArray[Any], folds: Folds) -> list[NDArray[np.bool_]]:
    """Return a mask of each fold's test tracks, and check that the others can train a model."""
    tests = [folds == number for number in np.unique(folds) if number != TRAINING_ONLY]
    if sum(test.sum() for test in tests) < 2:
        raise TableError(f"fewer than two tracks with a {name} are left to test on.")
    if any(len(set(labels[~test])) < 2 for test in tests):
        raise TableError(
            f"a fold would have only one value of {name} to learn from. "
            "Each needs tracks in two or more groups."
        )
    return tests
