"""Batches, with real worker processes."""

import csv
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
from programs import MUSUM, musum, wait_until
from signals import music

from musum_stream import Plan, summarize
from musum_stream.errors import OutputError
from musum_stream.offline.batch import run_batch
from musum_stream.offline.collection import BATCH_LEDGER
from musum_stream.offline.workers import Workers
from musum_stream.store.ledger import open_ledger

QUICK = ["-d", "3", "--method", "gaussian"]


@pytest.fixture
def tracks(folder):
    paths = [Path("music/a.wav"), Path("music/rock/b.flac"), Path("music/rock/c.wav")]
    paths[1].parent.mkdir(parents=True)
    for seed, path in enumerate(paths):
        soundfile.write(path, music(6, seed=seed), 22050)
    return paths


def batch(source="music", output="small", jobs=1, **options):
    plan = Plan(**{"duration": 3, "method": "gaussian"} | options)
    return run_batch(Path(source), Path(output), plan, Workers(jobs), lambda *_: None)


def manifest(output="small"):
    with open(f"{output}/manifest.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(output):
    files = [path for path in Path(output).rglob("*.*") if path.name != BATCH_LEDGER]
    return {path.relative_to(output): path.read_bytes() for path in files}


def test_each_file_gets_the_summary_that_summarize_gives(tracks):
    done = musum("batch", "music", "-o", "small", "-d", 3, "--seed", 4, "--jobs", 2)
    assert done.code == 0
    assert [row["output"] for row in manifest()] == ["a.wav", "rock/b.wav", "rock/c.wav"]
    for row in manifest():
        expected = summarize(Path("small", row["path"]), 3, seed=4)
        assert Path("small", row["output"]).read_bytes() == expected.to_wav()
        figures = [float(row[column]) for column in ("kl", "kl_random", "heard")]
        assert figures == pytest.approx([expected.kl, expected.kl_random, 6])


def test_results_do_not_depend_on_the_number_of_jobs(tracks):
    batch(output="one", jobs=1)
    batch(output="three", jobs=3)
    assert contents("one") == contents("three")


def test_broken_files_fail_alone_and_are_listed(tracks):
    Path("music/[red]\x1bjunk.mp3").write_text("not audio")
    soundfile.write("music/quiet.wav", np.zeros(22050), 22050)
    os.mkfifo("music/pipe.wav")
    os.symlink("nowhere", "music/link.wav")
    done = musum("batch", "music", "-o", "small", *QUICK)
    assert done.code == 1
    assert done.stderr.count("Failed:") == 4
    assert "[red]?junk.mp3: the file is not audio" in done.stderr
    errors = {Path(row["path"]).name: row["error"] for row in manifest() if row["status"] != "ok"}
    assert len(errors) == 4
    assert "silence" in errors["quiet.wav"]
    assert len(list(Path("small").rglob("*.wav"))) == 3


def test_a_cut_off_file_is_summarized_and_its_gap_reported(tracks):
    tracks[1].write_bytes(tracks[1].read_bytes()[:60_000])
    assert batch().with_gaps == 1
    assert [bool(row["gaps"]) for row in manifest()] == [False, True, False]


def test_only_what_has_changed_is_done_again(tracks):
    batch()
    before = manifest()
    again = batch()
    assert (again.written, again.skipped, manifest()) == (0, 3, before)

    soundfile.write(tracks[0], music(6, seed=9), 22050)
    Path("small/rock/b.wav").unlink()
    assert batch().written == 2
    assert [new == old for new, old in zip(manifest(), before, strict=True)] == [False, True, True]
    assert batch(seed=1).written == 3


def test_a_summary_outlives_its_source_and_is_current_again_when_that_is_back(tracks):
    Path("list.csv").write_text("path\nmusic/a.wav\n")
    batch("list.csv")
    before = contents("small")
    Path("music").rename("unplugged")
    assert len(batch("list.csv").failures) == 1
    assert [(row["status"], row["output"]) for row in manifest()] == [("failed", "")]
    Path("unplugged").rename("music")
    assert len(batch("list.csv", channel=2).failures) == 1
    assert batch("list.csv").skipped == 1
    assert contents("small") == before


def test_the_summary_of_another_file_is_replaced_only_if_that_has_gone(tracks):
    batch()
    Path("other").mkdir()
    shutil.copy(tracks[2], "other/a.wav")
    before = Path("small/a.wav").read_bytes()
    [reason] = batch("other").failures.values()
    assert f"the summary of {tracks[0].resolve()}" in reason
    assert Path("small/a.wav").read_bytes() == before
    tracks[0].unlink()
    assert batch("other").written == 1


def test_a_manifest_that_no_batch_wrote_is_never_replaced(tracks):
    Path("small").mkdir()
    Path("small/manifest.csv").write_text("precious")
    with pytest.raises(OutputError, match="in the way"):
        batch()
    assert contents("small") == {Path("manifest.csv"): b"precious"}


@pytest.mark.parametrize("command", ["batch URL", "batch list.csv", "merge URL", "evaluate URL"])
def test_a_url_in_place_of_a_file_keeps_its_secrets(folder, command):
    url = "http://user:sesame@127.0.0.1:9/a.mp3?token=sesame"
    Path("list.csv").write_text(f"path\n{url}\n")
    done = musum(*command.replace("URL", url).split(), "-o", "out")
    assert done.code in (1, 2)
    assert "sesame" not in done.stderr
    assert not Path("out/manifest.csv").exists()


def test_only_what_is_meant_to_be_hidden_is_passed_over(tracks):
    for name in "...And Justice.wav", ".38 Special.wav", "._a.wav":
        shutil.copy(tracks[0], Path("music", name))
    tally = batch()
    assert (tally.written, tally.ignored) == (5, {"hidden": 1})


def test_a_file_that_no_batch_wrote_is_never_replaced(tracks):
    Path("small").mkdir()
    Path("small/a.wav").write_text("precious")
    tally = batch()
    assert "in the way" in tally.failures[tracks[0].resolve()]
    assert (tally.written, Path("small/a.wav").read_text()) == (2, "precious")


def test_a_tables_columns_are_carried_along_as_text(tracks):
    Path("list.csv").write_text(
        "Title;Path;Status\n=1+1;music\\rock\\c.wav;new\nAgain;music/rock/c.wav;old\n"
    )
    assert batch("list.csv").written == 1
    found = [(row["output"], row["Title"], row["input_Status"]) for row in manifest()]
    assert found == [("music/rock/c.wav", "'=1+1", "new"), ("music/rock/c.wav", "Again", "old")]


def test_a_manifest_is_a_table_for_another_batch_but_is_not_its_own_output(tracks):
    batch()
    assert batch("small/manifest.csv", "second").written == 3
    with pytest.raises(OutputError, match="source"):
        batch("small/manifest.csv", "small")


def test_two_runs_cannot_share_an_output(tracks):
    batch()
    with open_ledger(Path("small", BATCH_LEDGER)), pytest.raises(OutputError, match="another run"):
        batch()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_workers_and_goes_on(tracks, how):
    for number in range(150):
        shutil.copy(tracks[0], f"music/{number}.wav")
    command = [*MUSUM, "batch", "music", "-o", "music/small", *QUICK, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        wait_until(lambda: len(list(Path("music/small").glob("*.wav"))) > 3)
        workers = psutil.Process(process.pid).children()
        # A terminal interrupts the whole group; kill -9 hits one process.
        (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
        stderr = process.communicate(timeout=60)[1].decode()  # it ends when the workers do
    assert workers
    assert process.returncode
    assert "Traceback" not in stderr
    if how == signal.SIGINT:
        assert {row["status"] for row in manifest("music/small")} == {"ok", "pending"}

    tally = batch(output="music/small")
    assert tally.skipped > 0
    assert tally.written > 0
    assert tally.skipped + tally.written == 153 == len(contents("music/small")) - 1


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["absent"], 1, "No such file"),
        (["empty"], 1, "no audio files"),
        (["music/a.wav"], 2, "use summarize"),
        (["music", "--jobs", "0"], 2, "--jobs"),
        (["music", "--method", "best"], 2, "no method"),
    ],
)
def test_a_bad_request_is_one_line_and_writes_nothing(tracks, arguments, code, message):
    Path("empty").mkdir()
    done = musum("batch", *arguments, "-o", "small")
    assert (done.code, done.stderr.count("\n")) == (code, 1)
    assert message in done.stderr
    assert not Path("small").exists()
