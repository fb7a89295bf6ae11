"""The tasks, the rows of results and the verdict, on made-up features."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from musum_stream.datasets.evaluation import figure
from musum_stream.datasets.evaluation.results import Results, score_setup
from musum_stream.datasets.evaluation.setups import FULL, SetUp, make_grid
from musum_stream.datasets.evaluation.significance import above_chance_p, correlated_p, spearman
from musum_stream.datasets.evaluation.tasks import Classification, Regression, choose_estimators
from musum_stream.datasets.tables.table import TableError
from musum_stream.errors import UsageError

RNG = np.random.default_rng(0)
CLASSES = np.arange(120) % 3
FEATURES = 3 * np.eye(3)[CLASSES] + RNG.normal(size=(120, 3))
NOISE = RNG.normal(size=(120, 3))
ARTISTS = np.arange(120) // 6
ALONE = np.arange(120)


def task_of(kind, labels, groups=ARTISTS, features=FEATURES, **options):
    task = kind(
        "label", np.arange(len(labels)), np.array([*labels]), np.array(groups), 0, **options
    )
    task.learn_full(features)
    return task


@pytest.mark.parametrize("kind", [Classification, Regression])
def test_each_track_is_tested_once_and_never_beside_its_group(kind):
    tests = task_of(kind, CLASSES).tests
    assert set(np.sum(tests, axis=0)) == {1}
    assert not any(set(ARTISTS[~test]) & set(ARTISTS[test]) for test in tests)


def test_knowing_the_artist_helps_only_without_groups():
    rng = np.random.default_rng(1)
    features = rng.normal(size=(20, 30))[ARTISTS] + 0.01 * rng.normal(size=(120, 30))
    assert task_of(Classification, ARTISTS % 2, ARTISTS, features).full["accuracy"] < 0.7
    assert task_of(Classification, ARTISTS % 2, ALONE, features).full["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_training_on_summaries_matches_scikit_learns_own_cross_validation(estimator):
    task = task_of(Classification, CLASSES, estimator=estimator)
    summaries = (FEATURES + NOISE) * [1, 10, 0.01]
    model = estimator or make_pipeline(StandardScaler(), SVC())
    folds = PredefinedSplit(np.argmax(task.tests, axis=0))
    expected = cross_val_predict(model, summaries, CLASSES, cv=folds)
    assert task.score(summaries)["accuracy"] == np.mean(expected == CLASSES)


def test_a_given_split_scores_its_test_tracks_alone():
    is_test = ALONE >= 90
    task = task_of(Regression, NOISE[:, 0], folds=is_test - 1, estimator=Ridge())
    model = Ridge().fit(FEATURES[:90], NOISE[:90, 0])
    assert task.full["r2"] == pytest.approx(model.score(FEATURES[90:], NOISE[90:, 0]))


def test_an_estimator_serves_the_tasks_of_its_kind_and_is_seeded():
    forest = make_pipeline(ExtraTreesClassifier())
    seeded, other = choose_estimators([Classification, Regression], forest, 7)
    assert (seeded[0].random_state, forest[0].random_state, other) == (7, None, None)
    for unfit in Ridge(), LogisticRegression, "svm":
        with pytest.raises(UsageError):
            choose_estimators([Classification], unfit, 0)


def test_summaries_that_swap_the_classes_fool_only_models_of_full_clips():
    scores = task_of(Classification, CLASSES).score(np.roll(FEATURES, 1, axis=1))
    assert scores["accuracy"] > 0.9
    assert max(scores["agreement"], scores["accuracy_full_trained"]) < 0.1


def test_regression_is_the_same_in_any_unit():
    target = FEATURES[:, 0]
    small, large = (task_of(Regression, target * unit).full for unit in (0.01, 100))
    assert small["r2"] == pytest.approx(large["r2"], abs=1e-3)
    assert small["r2"] > 0.9
    assert large["mse"] == pytest.approx((1 - large["r2"]) * np.var(target * 100))


@pytest.mark.parametrize(
    ("labels", "groups", "message"),
    [
        ("aaaa", [0, 1, 2, 3], "two or more"),
        ("abab", [0, 0, 0, 0], "two or more"),
        ("aabb", [0, 0, 1, 1], "only one value"),
        ("abcd", [0, 1, 2, 3], "no two tracks"),
    ],
)
def test_labels_that_cannot_be_split_are_refused(labels, groups, message):
    with pytest.raises(TableError, match=message):
        task_of(Classification, labels, groups)


def test_the_tests_against_chance_are_scipys_for_independent_tracks():
    right = ALONE < 50
    expected = stats.binomtest(50, 120, 1 / 3, alternative="greater").pvalue
    assert above_chance_p(right, 1 / 3, ALONE) == pytest.approx(expected)
    expected = stats.pearsonr(NOISE[:, 0], NOISE[:, 1], alternative="greater").pvalue
    assert correlated_p(NOISE[:, 0], NOISE[:, 1], ALONE) == pytest.approx(expected)


def test_tracks_that_are_right_or_wrong_together_count_as_one():
    expected = stats.binomtest(13, 20, 0.5, alternative="greater").pvalue
    assert above_chance_p(ARTISTS < 13, 0.5, ARTISTS) == pytest.approx(expected)


def test_shuffled_labels_get_no_verdict():
    rng = np.random.default_rng(2)
    tasks = [task_of(Classification, rng.permutation(CLASSES)) for _ in range(10)]
    assert any(task.full["accuracy"] > task.chance for task in tasks)
    assert not any(task.beats_chance for task in tasks)


def track(features, seconds, loss, whole=False):
    return {
        "features": features,
        "seconds": seconds,
        "kl": loss,
        "kl_raw": loss % 3,
        "whole": whole,
    }


def results_of(noise_by_duration, classes=CLASSES, target=FEATURES[:, 0]):
    tasks = [task_of(Classification, classes), task_of(Regression, target)]

    def row(setup, noise):
        tracks = [track(each, setup.duration or 60, noise) for each in FEATURES + noise * NOISE]
        return score_setup(setup, tracks, tasks)

    rows = [row(SetUp("end", seconds), noise) for seconds, noise in noise_by_duration.items()]
    return Results(row(FULL, 0), rows, tasks)


def test_the_verdict_names_the_shortest_summary_and_each_row_its_failed_tests():
    results = results_of({30: 0.01, 6: 0.05, 2: 4})
    assert all("is 6 s by end, 10% of the audio" in results.verdict(t) for t in results.tasks)
    assert [(row["verdict"], row["verdict:label"]) for row in results.summaries[1:]] == [
        ("passed", "passed"),
        ("failed: agreement and accuracy", "failed: R² and full-trained R²"),
    ]
    assert [results.tasks[0].direction(row) for row in results.summaries] == [0, 0, -1]


def test_a_last_verdict_names_the_shortest_summary_that_passes_every_task():
    results = results_of({30: 0.01, 15: 0.01, 6: 0.05, 2: 0.05})
    _, middle, six, two = results.summaries
    two["verdict"] = six["verdict:label"] = "failed"  # so each task's own choice fails the other
    assert [results.best(task)["duration"] for task in results.tasks] == [6, 2]
    assert results.verdicts()[2] == (
        "All tasks: the shortest summary that kept every task is 15 s by end, 25% of the audio."
    )
    results.summaries[0]["verdict"] = middle["verdict"] = "failed"
    assert results.verdicts()[2] == "All tasks: no one summary kept every task."
    assert "(all but label) is 6 s" in results_of({6: 0.05}, target=np.sin(ALONE)).verdicts()[2]
    assert len(Results(results.full, results.summaries, results.tasks[:1]).verdicts()) == 1


def test_the_verdict_says_when_nothing_kept_the_task_or_there_was_none_to_keep():
    results = results_of({2: 4})
    assert "no summary kept the task: of 1 set-ups, 1 failed on" in results.verdict(
        results.tasks[0]
    )
    results = results_of({2: 0.01}, ALONE % 7 == 0, np.sin(ALONE))
    assert all("do not clearly beat chance" in results.verdict(task) for task in results.tasks)
    assert results.summaries[0]["verdict"] == "no verdict"


@pytest.mark.slow
def test_the_figures_show_the_pass_line_and_the_chosen_setup():
    results = results_of({30: 0.01, 6: 0.05, 2: 4})
    for task, mark in zip(results.tasks, [0.9, results.full["r2:label"] - 0.05], strict=True):
        panel, axes = figure.task_panels(task, results)[0], figure.Figure().add_subplot()
        figure.draw_panel(axes, panel, figure.lines_of(results))
        drawn = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
        assert drawn["pass line"][0][1] == mark
        assert drawn["chosen set-up"] == [[6, results.summaries[1][panel.column]]]


def test_clips_that_are_kept_whole_are_counted_and_leave_the_losses_alone():
    tracks = [track([0], 15, 2), track([0], 15, 8), track([0], 10, 0, whole=True)]
    row = score_setup(SetUp("end", 15), tracks, [])
    assert (row["kept_whole"], row["kl"], row["kl_geometric"]) == pytest.approx((1, 5, 4))


def test_correlations_are_of_ranks_and_leave_out_the_full_clips():
    results = results_of({1: 8, 2: 4, 3: 1.5, 4: 0.5})
    found = {(row["score"], row["loss"]): row for row in results.correlations}
    expected = stats.spearmanr([[row["r2"], row["kl_raw"]] for row in results.summaries])
    assert found["r2", "kl_raw"]["rho"] == pytest.approx(expected.statistic)
    assert [found["accuracy", "kl"][key] for key in ("rho", "p", "setups")] == pytest.approx(
        [-1, 2 / 24, 4]
    )


def test_spearmans_p_is_exact_for_few_values_and_never_zero():
    assert spearman([1, 2, 3], [4, 5, 9]) == pytest.approx((1, 1 / 3))
    x, y = [1, 2, 3, 4, 5], [1, 3, 3, 2, 7]
    exact = stats.permutation_test(
        [x],
        lambda x: abs(stats.spearmanr(x, y).statistic),
        permutation_type="pairings",
        alternative="greater",
    )
    assert spearman(x, y)[1] == pytest.approx(exact.pvalue)
    assert spearman(range(30), range(30))[1] == 1 / 20_000
    assert spearman(*NOISE[:40, :2].T)[1] == pytest.approx(
        stats.spearmanr(NOISE[:40, :2]).pvalue, abs=0.02
    )


def test_only_rankers_take_each_vocabulary_and_only_excerpts_the_embedder():
    grid = make_grid("MMR,excerpts,mmr", 5, "50ms", [0.1, 0.2], has_embedder=True)
    assert [(each.method, each.vocabulary) for each in grid] == [
        ("mmr", 0.1),
        ("mmr", 0.2),
        ("excerpts", None),
        ("excerpts+embedder", None),
    ]
