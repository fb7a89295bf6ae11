"""The proxy tasks: predict a label from MFCC statistics, with folds that keep groups together."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.stats import wilcoxon
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import confusion_matrix, mean_squared_error, r2_score
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from musum_stream.core.arrays import Floats
from musum_stream.offline.table import TableError

FOLDS = 5


class Task(ABC):
    """One column to predict. Features come as a row for each track of the collection."""

    splitter: ClassVar[Any]

    def __init__(
        self, name: str, labels: Mapping[int, Any], groups: Mapping[int, object], seed: int
    ) -> None:
        """`labels` and `groups` are by track number. A track needs both to take part."""
        self.name = name
        self.tracks = [track for track in labels if track in groups]
        self.labels = np.array([labels[track] for track in self.tracks])
        self.folds = self._split([groups[track] for track in self.tracks], seed)

    @abstractmethod
    def model(self) -> Any:
        """Return an unfitted estimator. It does its own scaling, so that sees no test fold."""

    @abstractmethod
    def score(self, features: Floats) -> dict[str, float]:
        """Return the scores of one set-up, by their columns in the results."""

    def learn_full(self, features: Floats) -> None:
        """Train and test on the full clips, which every summary is then compared with."""
        self._full_models = self._fit(features)
        self.on_full = self._predict(self._full_models, features)

    def predictions(self, features: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
        """Predict held-out summaries: by models of summaries, and by models of full clips."""
        own = self._predict(self._fit(features), features)
        return own, self._predict(self._full_models, features)

    def _fit(self, features: Floats) -> list[Any]:
        rows = features[self.tracks]
        return [self.model().fit(rows[train], self.labels[train]) for train, _ in self.folds]

    def _predict(self, models: list[Any], features: Floats) -> NDArray[Any]:
        predicted = np.empty_like(self.labels)
        for model, (_, test) in zip(models, self.folds, strict=True):
            predicted[test] = model.predict(features[self.tracks][test])
        return predicted

    def _split(self, groups: list[object], seed: int) -> list[Any]:
        count = min(FOLDS, len(set(groups)))
        if len(set(self.labels)) < 2 or count < 2:
            raise TableError(
                f"{self.name} has {len(set(self.labels))} distinct values in {len(set(groups))} "
                "groups of tracks. Cross-validation needs two or more of each."
            )
        count = self._most_folds(count)
        splitter = self.splitter(count, shuffle=True, random_state=seed % 2**32)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # that a rare class misses some folds
            folds = [fold for fold in splitter.split(groups, self.labels, groups) if len(fold[1])]
        if any(len(set(self.labels[train])) < 2 for train, _ in folds):
            raise TableError(
                f"a fold would have only one value of {self.name} to learn from. "
                "Each needs tracks in two or more groups."
            )
        return folds

    def _most_folds(self, count: int) -> int:
        return count


class Classification(Task):
    splitter = StratifiedGroupKFold

    def model(self) -> Any:
        return make_pipeline(StandardScaler(), SVC())

    @property
    def chance(self) -> float:
        """The accuracy of always naming the commonest class."""
        return self._commonest / len(self.labels)

    def score(self, features: Floats) -> dict[str, float]:
        own, by_full = self.predictions(features)
        right, right_on_full = own == self.labels, self.on_full == self.labels
        confusions = [confusion_matrix(self.labels, each).ravel() for each in (own, self.on_full)]
        return {
            "accuracy": right.mean(),
            "accuracy_full_trained": (by_full == self.labels).mean(),
            "agreement": (by_full == self.on_full).mean(),
            "wilcoxon_p": signed_rank_p(*confusions),
            "wilcoxon_p_tracks": signed_rank_p(right, right_on_full),
        }

    @property
    def _commonest(self) -> int:
        return int(np.unique(self.labels, return_counts=True)[1].max())

    def _most_folds(self, count: int) -> int:
        if self._commonest < 2:
            raise TableError(f"no two tracks share a {self.name}, so it holds no classes.")
        return min(count, self._commonest)


class Regression(Task):
    splitter = GroupKFold

    def model(self) -> Any:
        # SVR's margin and penalty are in the target's units, so that is standardised too.
        regressor = make_pipeline(StandardScaler(), SVR())
        return TransformedTargetRegressor(
            regressor, transformer=StandardScaler(), check_inverse=False
        )

    def score(self, features: Floats) -> dict[str, float]:
        own, by_full = self.predictions(features)
        errors = [(each - self.labels) ** 2 for each in (own, self.on_full)]
        scores = {
            "mse": mean_squared_error(self.labels, own),
            "r2": r2_score(self.labels, own),
            "mse_full_trained": mean_squared_error(self.labels, by_full),
            "r2_full_trained": r2_score(self.labels, by_full),
            "wilcoxon_p_tracks": signed_rank_p(*errors),
        }
        return {self.column(score): value for score, value in scores.items()}

    def column(self, score: str) -> str:
        return f"{score}:{self.name}"


def signed_rank_p(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return the two-sided p of Wilcoxon's test, which is 1 if no pair differs."""
    differences = first.astype(float) - second
    return float(wilcoxon(differences).pvalue) if differences.any() else 1.0
