"""Evaluations from end to end, on a small made-up collection."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import sync_playwright
from programs import musum, need
from signals import music

from musum_stream import summarize
from musum_stream.offline import listening
from musum_stream.offline.evaluation import run_evaluation
from musum_stream.offline.labels import read_labels
from musum_stream.offline.measuring import Job, measure_track
from musum_stream.offline.setups import FULL, SetUp, make_grid
from musum_stream.offline.table import TableError
from musum_stream.offline.workers import Workers
from musum_stream.sources import FileSource

MARKUP = "<img src=x>$genre$"


class InThisProcess(Workers):
    """Notes what it is asked to measure."""

    def run(self, work, tasks):
        for task in tasks:
            self.asked.append((task.source.name, len(task.setups)))
            yield task, work(task)


@pytest.fixture(scope="module")
def report(labelled, tmp_path_factory):
    """A run with a broken track, a missing label, and markup in a column's name."""
    folder = shutil.copytree(labelled.parent, tmp_path_factory.mktemp("report") / "set")
    text = labelled.read_text().replace("genre", MARKUP).replace("5,1.22", "5,")
    (folder / "labels.csv").write_text(text + "<b>.wav,clean,other,1\n")
    options = (
        "--regress power --group artist --methods gaussian,middle,lsa --durations 3,4 --jobs 1"
    )
    done = musum(
        "evaluate", "labels.csv", "-o", "out", "--classify", MARKUP, *options.split(), cwd=folder
    )
    return done, folder / "out"


def test_results_hold_a_row_for_each_setup_and_one_for_full_clips(report, labelled):
    with open(report[1] / "results.csv") as file:
        full, *rows = csv.DictReader(file)
    assert [(row["method"], float(row["duration"])) for row in rows] == [
        (method, duration) for method in ("gaussian", "middle", "lsa") for duration in (3, 4)
    ]
    assert full["method"] == "full"
    assert [float(full[name]) for name in ("tracks", "kl", "accuracy", "agreement")] == [
        12,
        0,
        1,
        1,
    ]
    summaries = [summarize(path, 3, "gaussian") for path in labelled.parent.glob("*.wav")]
    for loss in "kl", "kl_raw":
        values = [getattr(summary, loss) for summary in summaries]
        assert float(rows[0][loss]) == pytest.approx(np.mean(values))
        assert float(rows[0][f"{loss}_geometric"]) == pytest.approx(np.prod(values) ** (1 / 12))


def test_broken_tracks_and_missing_labels_are_reported(report):
    done, _ = report
    assert done.code == 1
    assert "<b>.wav: cannot read the file" in done.stderr
    assert "power is missing in row 13" in done.stderr
    assert f"{MARKUP}: the shortest summary that kept the task is 3 s" in done.stderr


def test_the_page_stands_alone_and_shows_text_as_text(report):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=need("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((report[1] / "report.html").as_uri())
        assert page.inner_text("#verdict").startswith(MARKUP)
        assert "<b>.wav" in page.inner_text("#notes")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        assert len(requests) == 1


def test_a_run_measures_only_what_the_cache_lacks(labelled, folder):
    shutil.copytree(labelled.parent, "set")
    labels = read_labels(Path("set/labels.csv"), None, [], None)

    def asked(methods, seed=0):
        InThisProcess.asked = []
        grid = make_grid(methods, [3], [0.05], [0.1])
        run_evaluation(labels, Path("out"), grid, seed, InThisProcess(), lambda *_: None)
        return dict(InThisProcess.asked)

    everything = [f"{number}.wav" for number in range(12)]
    assert asked(["end"]) == dict.fromkeys(everything, 2)
    assert asked(["end", "random"]) == dict.fromkeys(everything, 1)
    soundfile.write("set/3.wav", music(5), 22050)
    assert asked(["random"]) == {"3.wav": 2}
    assert asked(["random"], seed=1) == dict.fromkeys(everything, 2)


def test_a_track_is_decoded_once_and_all_frames_are_judged_alike(song, monkeypatch):
    readings = []
    read = FileSource.__iter__
    monkeypatch.setattr(FileSource, "__iter__", lambda self: readings.append(self) or read(self))
    setups = [FULL, *make_grid(["beginning", "random"], [4], [0.05, 0.5], [])]
    _, short, long, *_ = measure_track(Job(song, setups, 0))
    assert len(readings) == 1
    assert short["kl"] == pytest.approx(long["kl"])  # the same four seconds


def test_long_tracks_are_sampled_as_summarize_samples_them(folder):
    soundfile.write("long.wav", np.tile(music(10), 43), 22050)
    setup = SetUp("random", 3)
    snapshots, _ = listening.listen(Path("long.wav"), [setup])
    assert len(snapshots[setup].frames) == 8192 < len(snapshots[FULL].frames)


def test_a_lone_class_and_a_missing_group_are_pointed_out(folder):
    Path("labels.csv").write_text("path,genre,artist\na,pop,x\nb,pop,\nc,pop.,y\n")
    lone, missing = read_labels(Path("labels.csv"), "genre", [], "artist").notes
    assert "genre of row 4" in lone
    assert "artist is missing in row 3" in missing


@pytest.mark.parametrize("again", ["./a.wav", "link.wav"])
def test_a_file_listed_twice_is_refused(folder, again):
    Path("link.wav").symlink_to("a.wav")
    Path("labels.csv").write_text(f"path,genre\na.wav,x\n{again},y\n")
    with pytest.raises(TableError, match=r"row 3: .* row 2"):
        read_labels(Path("labels.csv"), "genre", [], None)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--classify mood", 1, "no column 'mood'"),
        ("--durations 5,soon", 2, "'soon' is not a time"),
        ("--durations 0", 2, "duration"),
        ("--methods ,", 2, "--methods"),
        ("--vocabulary 7", 2, "vocabulary"),
    ],
)
def test_a_bad_request_is_one_line_and_writes_nothing(labelled, folder, options, code, message):
    done = musum("evaluate", labelled, "-o", "out", *options.split())
    assert (done.code, done.stderr.count("\n")) == (code, 1)
    assert message in done.stderr
    assert not Path("out").exists()
