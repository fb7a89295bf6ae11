"""The proxy tasks, the rows of results and the verdict, on made-up features."""

import numpy as np
import pytest
from scipy.stats import binomtest, rankdata
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from musum_stream.offline.results import Results, score_setup
from musum_stream.offline.setups import FULL, SetUp, make_grid
from musum_stream.offline.table import TableError
from musum_stream.offline.tasks import Classification, Regression, signed_rank_p
from musum_stream.offline.verdict import verdicts

RNG = np.random.default_rng(0)
CLASSES = np.arange(120) % 3
FEATURES = 3 * np.eye(3)[CLASSES] + RNG.normal(size=(120, 3))
NOISE = RNG.normal(size=(120, 3))
ARTISTS = np.arange(120) // 6


def task_of(kind, labels, groups=ARTISTS, features=FEATURES):
    task = kind("label", dict(enumerate(labels)), dict(enumerate(groups)), seed=0)
    task.learn_full(features)
    return task


@pytest.mark.parametrize("kind", [Classification, Regression])
def test_each_track_is_tested_once_and_never_beside_its_group(kind):
    folds = task_of(kind, CLASSES).folds
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(120))
    assert not any(set(ARTISTS[train]) & set(ARTISTS[test]) for train, test in folds)


def test_knowing_the_artist_helps_only_without_groups():
    rng = np.random.default_rng(1)
    features = rng.normal(size=(20, 30))[ARTISTS] + 0.01 * rng.normal(size=(120, 30))
    grouped = task_of(Classification, ARTISTS % 2, ARTISTS, features)
    leaking = task_of(Classification, ARTISTS % 2, range(120), features)
    assert grouped.score(features)["accuracy"] < 0.7
    assert leaking.score(features)["accuracy"] == 1


def test_training_on_summaries_matches_scikit_learns_own_cross_validation():
    task, summaries = task_of(Classification, CLASSES), (FEATURES + NOISE) * [1, 100, 0.01]
    model = make_pipeline(StandardScaler(), SVC())
    expected = cross_val_predict(model, summaries, CLASSES, cv=task.folds)
    assert task.score(summaries)["accuracy"] == np.mean(expected == CLASSES)


def test_summaries_that_swap_the_classes_fool_only_models_of_full_clips():
    scores = task_of(Classification, CLASSES).score(np.roll(FEATURES, 1, axis=1))
    assert scores["accuracy"] > 0.9
    assert max(scores["agreement"], scores["accuracy_full_trained"]) < 0.1


def test_regression_is_the_same_in_any_unit():
    target = FEATURES[:, 0]
    small, large = (task_of(Regression, target * unit).score(FEATURES) for unit in (0.01, 100))
    assert small["r2:label"] == pytest.approx(large["r2:label"], abs=1e-3)
    assert small["r2:label"] > 0.9
    assert large["mse:label"] == pytest.approx((1 - large["r2:label"]) * np.var(target * 100))


def test_wilcoxon_on_right_and_wrong_is_the_sign_test():
    first = np.array([True] * 7 + [False] * 3)
    second = np.array([False] * 7 + [True] + [False] * 2)
    assert signed_rank_p(first, second) == pytest.approx(binomtest(7, 8).pvalue)
    assert signed_rank_p(first, first) == 1


@pytest.mark.parametrize(
    ("labels", "groups", "message"),
    [
        ("aaaa", "wxyz", "two or more"),
        ("abab", "xxxx", "two or more"),
        ("aabb", "xxyy", "only one value"),
        ("abcd", "wxyz", "no two tracks"),
    ],
)
def test_labels_that_cannot_be_split_are_refused(labels, groups, message):
    with pytest.raises(TableError, match=message):
        task_of(Classification, labels, groups)


def results_of(noise_by_duration, classes=CLASSES):
    tasks = [task_of(Classification, classes), task_of(Regression, FEATURES[:, 0])]

    def row(setup, noise):
        common = {"seconds": setup.duration or 60, "kl": noise, "kl_raw": noise % 3}
        tracks = [{"features": features, **common} for features in FEATURES + noise * NOISE]
        return score_setup(setup, tracks, tasks)

    rows = [row(SetUp("end", seconds), noise) for seconds, noise in noise_by_duration.items()]
    return Results(row(FULL, 0), rows, tasks, [], {})


def test_the_verdict_names_the_shortest_summary_that_kept_the_task():
    for verdict in verdicts(results_of({30: 0.01, 6: 0.05, 2: 4})):
        assert "is 6 s by end, 10% of the audio" in verdict


def test_the_verdict_says_when_nothing_kept_the_task_or_there_was_none_to_keep():
    assert all("no summary kept" in verdict for verdict in verdicts(results_of({2: 4})))
    unrelated = (np.arange(120) % 7 == 0).astype(int)
    assert "no better than guessing" in verdicts(results_of({2: 0.01}, unrelated))[0]


def test_correlations_are_of_ranks_and_leave_out_the_full_clips():
    results = results_of({1: 8, 2: 4, 3: 1.5, 4: 0.5})
    rho = {(row["score"], row["loss"]): row["rho"] for row in results.correlations()}
    ranks = rankdata([[row["r2"], row["kl_raw"]] for row in results.summaries], axis=0)
    assert rho["r2", "kl_raw"] == pytest.approx(np.corrcoef(ranks.T)[0, 1])
    assert [rho["accuracy", "kl"], rho["mse", "kl"]] == pytest.approx([-1, 1])


def test_only_phrase_rankers_are_run_with_each_vocabulary():
    grid = make_grid(["MMR", "end", "mmr"], [5], [0.05], [0.1, 0.2])
    assert [(each.method, each.vocabulary) for each in grid] == [
        ("mmr", 0.1),
        ("mmr", 0.2),
        ("end", None),
    ]
