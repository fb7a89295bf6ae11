"""The tasks: predict a label from each track's features, and judge whether summaries kept that."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import confusion_matrix, mean_squared_error, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from musum_stream.core.arrays import Floats, Indices
from musum_stream.datasets.evaluation.folds import Folds, make_folds, tests_of
from musum_stream.datasets.evaluation.significance import (
    above_chance_p,
    correlated_p,
    sign_p,
    signed_rank_p,
)
from musum_stream.datasets.tables.table import Row
from musum_stream.errors import UsageError

SIGNIFICANT = 0.05
BEATS_CHANCE = 0.01  # stricter, because folds share training tracks and are not independent
# With few tracks a test finds no difference, so each rule also sets a fixed margin.
MIN_AGREEMENT = 0.9
MAX_R2_LOST = 0.05


@dataclass(frozen=True)
class Score:
    key: str
    title: str

    @property
    def name(self) -> str:
        """The title as it is written inside a sentence."""
        return self.title if self.title.isupper() else self.title[0].lower() + self.title[1:]


@dataclass(eq=False)
class Task(ABC):
    """One column to predict. Features have one row for each measured track."""

    has_classes: ClassVar[bool]
    default_model: ClassVar[str]
    rule: ClassVar[str]
    main: ClassVar[Score]  # the score of a model trained on summaries
    transfer: ClassVar[Score]  # the score on summaries of a model trained on full clips
    others: ClassVar[Sequence[Score]]

    name: str
    tracks: Indices  # the rows of the features that this task uses
    labels: NDArray[Any]
    groups: Indices
    seed: int
    folds: Folds | None = None  # by default they are made from the groups and the seed
    estimator: Any = None

    def __post_init__(self) -> None:
        if self.folds is None:
            self.folds = make_folds(
                self.name, self.labels, self.groups, self.seed, self.has_classes
            )
        self.tests = tests_of(self.name, self.labels, self.folds)
        self.tested = np.any(self.tests, axis=0)
        self.truth = self.labels[self.tested]

    def learn_full(self, features: Floats) -> None:
        """Train and test on the full clips, which every summary is then compared with."""
        self._full_models = self._fit(features)
        self.on_full = self._predict(self._full_models, features)
        self.full = self._scores(self.on_full, self.on_full)

    def score(self, features: Floats) -> Row:
        """Return the scores of one set-up, by their columns in the results."""
        own = self._predict(self._fit(features), features)
        scores = self._scores(own, self._predict(self._full_models, features))
        return {self.column(key): value for key, value in scores.items()}

    def column(self, key: str) -> str:
        return key

    @property
    def beats_chance(self) -> bool:
        return self.full[self.main.key] > self.chance and self.full["chance_p"] < BEATS_CHANCE

    @property
    @abstractmethod
    def chance(self) -> float:
        """The main score of the best constant guess."""

    def direction(self, row: Row) -> int:
        """Is a set-up significantly better than full clips (1), worse (-1), or neither (0)?"""
        change = row[self.column(self.main.key)] - self.full[self.main.key]
        return int(np.sign(change)) if row[self.column("wilcoxon_p_tracks")] < SIGNIFICANT else 0

    @property
    @abstractmethod
    def pass_marks(self) -> dict[Score, float]:
        """The lowest value with which a set-up passes, for each score that has one."""

    def failed_tests(self, row: Row) -> list[str]:
        marks = self.pass_marks.items()
        return [score.name for score, mark in marks if row[self.column(score.key)] < mark]

    @abstractmethod
    def _default(self) -> Any:
        """Return an unfitted estimator. It includes the scaler, which thus sees no test data."""

    @abstractmethod
    def _scores(self, own: NDArray[Any], by_full: NDArray[Any]) -> Row: ...

    def _fit(self, features: Floats) -> list[Any]:
        rows = features[self.tracks]
        model = self._default() if self.estimator is None else self.estimator
        return [clone(model).fit(rows[~test], self.labels[~test]) for test in self.tests]

    def _predict(self, models: list[Any], features: Floats) -> NDArray[Any]:
        predicted, rows = np.empty_like(self.labels), features[self.tracks]
        for model, test in zip(models, self.tests, strict=True):
            predicted[test] = np.ravel(model.predict(rows[test]))
        return predicted[self.tested]


class Classification(Task):
    has_classes = True
    default_model = "SVC() on standardised features"
    rule = (
        f"A set-up passes if agreement is at least {MIN_AGREEMENT}, and accuracy is not "
        "significantly lower than on full clips."
    )
    main = Score("accuracy", "Accuracy")
    transfer = Score("agreement", "Agreement")
    others = (Score("accuracy_full_trained", "Full-trained accuracy"),)

    @property
    def chance(self) -> float:
        return float(np.unique(self.truth, return_counts=True)[1].max() / len(self.truth))

    @property
    def pass_marks(self) -> dict[Score, float]:
        return {self.transfer: MIN_AGREEMENT}

    def failed_tests(self, row: Row) -> list[str]:
        return super().failed_tests(row) + ([self.main.name] if self.direction(row) < 0 else [])

    def _default(self) -> Any:
        return make_pipeline(StandardScaler(), SVC())

    def _scores(self, own: NDArray[Any], by_full: NDArray[Any]) -> Row:
        right, classes = own == self.truth, np.unique(self.labels)
        confusions = [
            confusion_matrix(self.truth, each, labels=classes) for each in (own, self.on_full)
        ]
        return {
            "accuracy": float(right.mean()),
            "accuracy_full_trained": float((by_full == self.truth).mean()),
            "agreement": float((by_full == self.on_full).mean()),
            "wilcoxon_p_tracks": sign_p(right, self.on_full == self.truth),
            "wilcoxon_p": signed_rank_p(*map(np.ravel, confusions)),
            "chance": self.chance,
            "chance_p": above_chance_p(right, self.chance, self.groups[self.tested]),
        }


class Regression(Task):
    has_classes = False
    default_model = "SVR() on standardised features and targets"
    rule = f"A set-up passes if neither R² is more than {MAX_R2_LOST} below that of full clips."
    main = Score("r2", "R²")
    transfer = Score("r2_full_trained", "Full-trained R²")
    others = (Score("mse", "MSE"), Score("mse_full_trained", "Full-trained MSE"))

    def column(self, key: str) -> str:
        return f"{key}:{self.name}"

    @property
    def chance(self) -> float:
        return 0.0

    @property
    def pass_marks(self) -> dict[Score, float]:
        return dict.fromkeys([self.main, self.transfer], self.full["r2"] - MAX_R2_LOST)

    def _default(self) -> Any:
        # SVR's margin and penalty are in the target's units, so that is standardised too.
        regressor = make_pipeline(StandardScaler(), SVR())
        return TransformedTargetRegressor(
            regressor, transformer=StandardScaler(), check_inverse=False
        )

    def _scores(self, own: NDArray[Any], by_full: NDArray[Any]) -> Row:
        errors = [(each - self.truth) ** 2 for each in (own, self.on_full)]
        return {
            "mse": float(mean_squared_error(self.truth, own)),
            "r2": float(r2_score(self.truth, own)),
            "mse_full_trained": float(mean_squared_error(self.truth, by_full)),
            "r2_full_trained": float(r2_score(self.truth, by_full)),
            "wilcoxon_p_tracks": signed_rank_p(*errors),
            "chance_p": correlated_p(own, self.truth, self.groups[self.tested]),
        }


def choose_estimators(kinds: Sequence[type[Task]], estimator: Any, seed: int) -> list[Any]:
    """Give the user's estimator to the tasks of its kind, and None to the others."""
    if estimator is None:
        return [None] * len(kinds)
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("fit", "predict", "get_params")
    ):
        raise UsageError(
            "the estimator must be one of scikit-learn's, such as LogisticRegression()."
        )
    # Otherwise its own randomness would count against the summaries.
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    seeded = clone(estimator).set_params(**dict.fromkeys(unseeded, seed % 2**32))
    unfit = (
        Regression if is_classifier(seeded) else Classification if is_regressor(seeded) else None
    )
    if all(kind is unfit for kind in kinds):
        wanted = "regress" if unfit is Classification else "classify"
        raise UsageError(f"{type(estimator).__name__} has no task. Name a column with {wanted}=.")
    return [None if kind is unfit else seeded for kind in kinds]
