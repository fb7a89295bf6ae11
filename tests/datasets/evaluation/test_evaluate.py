"""Evaluations from end to end, on a small made-up collection."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from batches import reads_failing_after
from paths import EXAMPLES
from programs import musum, need, symlink
from signals import music
from sklearn.dummy import DummyClassifier

from musum_stream import summarize
from musum_stream.datasets.evaluation.features import mfcc_statistics
from musum_stream.datasets.evaluation.labels import Labels
from musum_stream.datasets.evaluation.measuring import Measurer
from musum_stream.datasets.evaluation.run import evaluate
from musum_stream.datasets.evaluation.setups import FULL, SetUp, make_grid
from musum_stream.datasets.tables.collection import open_collection
from musum_stream.datasets.tables.table import TableError
from musum_stream.errors import MusumError, UsageError
from musum_stream.methods.embedder import Embedder
from musum_stream.sources import FileSource

MARKUP = "<img src=x>$genre$"
NOTEBOOK = EXAMPLES / "evaluate.ipynb"


def hiss(order=1):
    """An embedder that tells the made-up genres apart."""
    return Embedder(
        lambda y: np.log(np.diff(y, order).std(1) / y.std(1))[:, None], sr=22050, window=1
    )


def labels_of(text, classify="genre", group=None, split=None):
    Path("labels.csv").write_text(text)
    with open_collection("labels.csv") as collection:
        labels = Labels(collection, classify, [], group, split)
        return labels, lambda: labels.tasks(np.ones(len(labels.rows), bool), 0)[0]


@pytest.fixture(scope="module")
def report(labelled, tmp_path_factory):
    """A run with a broken track, a missing label, and markup in a column's name."""
    folder = shutil.copytree(labelled.parent, tmp_path_factory.mktemp("report") / "set")
    text = labelled.read_text().replace("genre", MARKUP).replace("5,1.22", "5,")
    (folder / "labels.csv").write_text(text + "<b>.wav,clean,other,1\n")
    options = "--regress power --group artist --methods gaussian,middle --durations 3,4 --jobs 1"
    done = musum(
        "evaluate", "labels.csv", "-o", "out", "--classify", MARKUP, *options.split(), cwd=folder
    )
    return done, folder / "out"


@pytest.mark.slow
def test_results_hold_a_row_for_each_setup_and_one_for_full_clips(report, labelled):
    with open(report[1] / "results.csv") as file:
        full, *rows = csv.DictReader(file)
    assert [(row["method"], float(row["duration"])) for row in rows] == [
        (method, duration) for method in ("gaussian", "middle") for duration in (3, 4)
    ]
    assert full["method"] == "full"
    assert [float(full[name]) for name in ("tracks", "kl", "accuracy", "chance")] == [12, 0, 1, 0.5]
    summaries = [summarize(path, 3, "gaussian") for path in labelled.parent.glob("*.wav")]
    for loss in "kl", "kl_raw":
        values = [getattr(summary, loss) for summary in summaries]
        assert float(rows[0][loss]) == pytest.approx(np.mean(values))
        assert float(rows[0][f"{loss}_geometric"]) == pytest.approx(np.prod(values) ** (1 / 12))


@pytest.mark.slow
def test_broken_tracks_and_missing_labels_are_reported(report):
    done, _ = report
    assert done.code == 1
    assert "<b>.wav: cannot read the file" in done.stderr
    assert "power is missing in row 13" in done.stderr
    assert f"{MARKUP}: the shortest summary that kept the task is 3 s" in done.stderr


@pytest.mark.slow
def test_the_page_stands_alone_says_what_was_run_and_fits_a_phone(report, folder):
    from playwright.sync_api import sync_playwright

    moved = Path(shutil.copy(report[1] / "report.html", folder / "moved.html"))
    results = pd.read_csv(report[1] / "results.csv")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(moved.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [moved.as_uri()]
        assert page.inner_text("#verdict").startswith(MARKUP)
        assert "<b>.wav" in page.inner_text("#notes")
        assert page.locator("h2").all_inner_texts() == [MARKUP, "power", "Loss", "Notes"]
        assert {"labels.csv", "artist", "12, in 6 groups"} <= {
            *page.locator("dd").all_inner_texts()
        }

        assert page.locator("h3").count() == 1  # the first task's scores never vary
        power, loss = (page.locator("section").nth(n).locator("table").first for n in (1, 2))
        assert all(f"{r2:.3f}" in power.inner_text() for r2 in results["r2:power"])
        assert all(f"{kl:.3g}" in loss.inner_text() for kl in results["kl_geometric"][1:])

        assert page.evaluate("document.documentElement.scrollWidth") == 390
        for section, title in (0, "Agreement"), (1, "Full-trained R²"), (1, "R²"):
            part = page.locator("section").nth(section)
            cell = part.get_by_role("columnheader", name=title, exact=True).bounding_box()
            table = part.locator(".wide").first.bounding_box()
            assert cell["x"] + cell["width"] <= table["x"] + table["width"]
        scales = page.evaluate(
            "[...document.images].map(image => image.width / image.naturalWidth)"
        )
        assert len(scales) == 6
        assert min(scales) >= 1
        page.evaluate("document.querySelector('.wide').scrollLeft = 1000")
        assert page.locator("tbody th").first.bounding_box()["x"] >= 0


@pytest.mark.slow
def test_the_notebook_goes_from_a_dataframe_to_a_verdict(folder):
    import nbformat
    from nbclient import NotebookClient

    notebook = NotebookClient(nbformat.read(NOTEBOOK, 4), timeout=600).execute()
    text = str([cell.get("outputs") for cell in notebook.cells])
    assert "Measuring tracks [" in text
    assert "the shortest summary that kept the task" in text


def test_the_users_model_is_scored_with_no_output_folder(labelled, folder, asked):
    table = pd.read_csv(labelled)
    table["path"] = [labelled.parent / name for name in table.path]
    options = {"classify": "genre", "embedder": hiss(), "methods": ["excerpts"], "durations": [3]}
    rows = evaluate(table, **options)
    assert list(pd.DataFrame(rows).method) == ["full", "excerpts", "excerpts+embedder"]
    assert rows[1]["kl"] != rows[2]["kl"]
    losses = [summarize(path, 3, "excerpts").kl for path in table.path]
    assert rows[1]["kl"] == pytest.approx(np.mean(losses))
    assert "kept the task is 3 s by excerpts" in rows.verdicts[0]
    assert not any(folder.iterdir())
    guessed = evaluate(table, **options | {"methods": "middle"}, estimator=DummyClassifier())
    assert "no verdict" in guessed.verdicts[0]


@pytest.mark.slow
def test_a_folder_of_class_folders_needs_no_table(labelled, folder, asked):
    for number in range(12):
        place = Path("set", "train" if number < 8 else "test", ["clean", "noisy"][number % 2])
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(labelled.parent / f"{number}.wav", place)
    full, whole = rows = evaluate("set", "out", embedder=hiss(), methods="middle", durations=9)
    assert (full["accuracy"], whole["kept_whole"], whole["kl_geometric"]) == (1, 12, 0)
    assert list(pd.read_csv("out/results.csv")) == list(pd.DataFrame(rows))
    page = Path("out/report.html").read_text()
    assert "8 to train on, 4 to test" in page
    assert "Notes" not in page


def test_a_run_measures_only_what_the_cache_lacks(labelled, folder, asked, monkeypatch):
    monkeypatch.setattr("musum_stream.datasets.evaluation.report.write_report", lambda *_: None)
    Path("set").mkdir()
    for name in "0.wav", "1.wav":
        shutil.copy(labelled.parent / name, "set")

    def measured(methods, order=1, **options):
        asked.clear()
        evaluate("set", "out", methods=methods, durations=3, embedder=hiss(order), **options)
        return [len(setups) for group in asked for setups in group.values()]

    assert measured(["end"]) == [2, 2]
    assert measured(["end", "random"]) == [1, 1]
    soundfile.write("set/1.wav", music(5), 22050)
    assert measured(["random"]) == [2]
    assert measured(["random"], seed=1) == [2, 2]
    assert measured(["random"], order=2) == [2, 2]
    with reads_failing_after(300_000):  # only the first file is so long
        assert measured(["middle"]) == [1, 1]
    assert measured(["middle"]) == [1]


def test_full_clips_are_all_the_sound_and_all_frames_are_judged_alike(song):
    setups = [FULL, *make_grid(["beginning", "random"], [4], [0.05, 0.5], 0.1)]
    full, short, long, *_ = Measurer(embedder=hiss()).measure(FileSource(song), setups)
    assert full["features"] == pytest.approx(hiss().mean(summarize(song, 60, "beginning").y, 22050))
    assert short["kl"] == pytest.approx(long["kl"])  # the same four seconds


@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.parametrize(("method", "seconds"), [("random", 430), ("excerpts", 830)])
def test_long_tracks_are_sampled_as_summarize_samples_them(folder, method, seconds):
    soundfile.write("long.wav", np.resize(music(10), seconds * 22050), 22050)
    [found] = Measurer(embedder=hiss()).measure(FileSource("long.wav"), [SetUp(method, 3)])
    assert found["kl"] == pytest.approx(summarize("long.wav", 3, method).kl)


@pytest.mark.slow
@pytest.mark.parametrize("samples", [3000, 2**17 - 1, 2**17, 2**17 + 700])
def test_mfccs_taken_in_pieces_are_librosas(samples):
    import librosa

    y = np.resize(music(3), samples) * np.geomspace(1, 1e-5, samples, dtype=np.float32)
    mfcc = librosa.feature.mfcc(y=y, sr=22050)
    found = mfcc_statistics(lambda start, stop: y[start:stop], len(y), 22050)
    deltas = librosa.feature.delta(mfcc, mode="nearest")
    assert found == pytest.approx([*mfcc.mean(1), *mfcc.std(1), *deltas.std(1)], abs=1e-3)


@pytest.mark.slow
def test_mfccs_of_a_low_rate_are_those_of_the_audio_as_librosa_loads_it():
    import librosa

    y = music(14, 16000)
    loaded = librosa.resample(y, orig_sr=16000, target_sr=22050)
    expected = mfcc_statistics(lambda start, stop: loaded[start:stop], len(loaded), 22050)
    found = mfcc_statistics(lambda start, stop: y[start:stop], len(y), 16000)
    assert found == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
def test_the_users_own_features_decide_the_scores_and_the_cache(labelled, folder, asked):
    def accuracy(features):
        options = {"methods": "middle", "durations": 3, "progress": False}
        return evaluate(labelled, "out", classify="genre", features=features, **options)[0]

    assert accuracy(lambda y, sr: [np.diff(y, 4).std() / y.std()])["accuracy"] == 1
    assert accuracy(lambda y, sr: [sr])["accuracy"] <= 0.5
    assert len(asked) == 24


def test_features_may_suit_one_rate_alone_but_must_have_one_size(folder, asked):
    def for_speech(y, sr):
        assert sr == 16000
        return [y.std()]

    Path("set").mkdir()
    soundfile.write("set/0.wav", music(2, 16000), 16000)
    assert not evaluate("set", features=for_speech, methods="middle", durations=1).failed
    soundfile.write("set/1.wav", music(2, 8000), 8000)
    with pytest.raises(UsageError, match="8 numbers for one clip and 16 for another"):
        evaluate("set", features=lambda y, sr: y[: sr // 1000], methods="middle", durations=1)


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (lambda y, sr: y[:100].reshape(4, 25), "one vector for a clip"),
        (lambda y, sr: y[::100], "one size"),
        (lambda y, sr: [np.nan], "NaN"),
        (lambda y: y, "TypeError"),
    ],
)
def test_features_that_cannot_work_are_refused_before_any_track_is_read(
    labelled, asked, features, cause
):
    with pytest.raises(UsageError, match=cause):
        evaluate(labelled, classify="genre", features=features, progress=False)
    assert not asked


def test_a_lone_class_and_a_missing_group_are_pointed_out(folder):
    labels, _ = labels_of("path,genre,artist\na,pop,x\nb,pop,\nc,pop.,y\n", group="artist")
    lone, missing = labels.notes
    assert "genre of row 4" in lone
    assert "artist is missing in row 3" in missing


@pytest.mark.parametrize("group", [None, "speaker"])
def test_stretches_of_one_file_stay_in_one_fold(folder, group):
    rows = [f"{n // 4}.wav,{n},{n + 1},{n % 2},{n}" for n in range(24)]
    _, task = labels_of("\n".join(["path,start,end,genre,speaker", *rows]), group=group)
    folds = np.argmax(task().tests, axis=0).reshape(6, 4)
    assert (folds == folds[:, :1]).all()
    assert folds.max() > 1


@pytest.mark.parametrize(
    ("parts", "tests", "left_out"),
    [
        ("Training training validation test test", ["0011"], True),
        ("train train train dev dev", ["00011"], False),
        ("1 1 2 2 2.0", ["11000", "00111"], False),
    ],
)
def test_a_split_column_names_parts_or_folds(folder, parts, tests, left_out):
    rows = [f"{n}.wav,{n % 2},{part}" for n, part in enumerate(parts.split())]
    labels, task = labels_of("\n".join(["path,genre,part", *rows]), split="part")
    assert ["".join(str(int(each)) for each in test) for test in task().tests] == tests
    assert bool(labels.notes) == left_out


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.wav,,x,train\n./a.wav,,y,test", "row 3: it lists the audio of row 2"),
        ("a.wav,,x,train\nlink.wav,,y,test", "row 3: it lists the audio of row 2"),
        ("a.wav,1,x,train\na.wav,2,y,test", "row 3: an earlier stretch of its file"),
        ("a.wav,,x,train\nb.wav,,y,tset", "must say train and test.*'tset'"),
    ],
)
def test_what_would_be_tested_on_itself_is_refused(folder, rows, message):
    Path("a.wav").touch()
    if "link.wav" in rows:
        symlink("a.wav", "link.wav")
    with pytest.raises(TableError, match=message):
        labels_of(f"path,end,genre,part\n{rows}", split="part")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classify": "mood"}, "no column 'mood'"),
        ({"durations": "5,soon"}, "'soon' is not a time"),
        ({"durations": [0]}, "duration"),
        ({"methods": ","}, "--methods"),
        ({"vocabulary": 7}, "vocabulary"),
        ({"embedder": Embedder(lambda y: 1 / 0, 8000, 1, "mine")}, "mine failed"),
    ],
)
def test_a_bad_request_writes_nothing(labelled, folder, options, message):
    with pytest.raises(MusumError, match=message):
        evaluate(labelled, "out", **options)
    assert not Path("out").exists()
