"""Batches. Those that do not use the fixture `asked` have real worker processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import soundfile
from batches import batch, contents, copy_release, made, manifest, write_tracks
from programs import MUSUM, ffmpeg, mkfifo, musum, symlink, wait_until
from signals import music

from musum_stream import Index, summarize
from musum_stream.datasets.tables.track import Track
from musum_stream.datasets.track_reading import decode_groups
from musum_stream.errors import MusumError, OutputError, UsageError
from musum_stream.formats.result_cache import BATCH_CACHE, open_cache
from musum_stream.formats.tags import load
from musum_stream.methods.embedder import Embedder
from musum_stream.sources import FileSource, Gap

QUICK = ["-d", "3", "--method", "gaussian"]


@pytest.fixture
def tracks(folder):
    return write_tracks()


def test_each_file_gets_the_summary_that_summarize_gives(tracks):
    done = musum("batch", "music", "-o", "small", "-d", 3, "--seed", 4, "--jobs", 2)
    assert done.code == 0
    before, after = (
        sum(p.stat().st_size for p in ps) for ps in (tracks, Path("small").rglob("*.wav"))
    )
    assert f"{before / after:.1f} times smaller" in done.stderr
    assert [row["output"] for row in manifest()] == ["a.wav", "rock/b.wav", "rock/c.wav"]
    for row in manifest():
        expected = summarize(Path("small", row["path"]), 3, seed=4)
        data, expected = expected.encode()
        assert Path("small", row["output"]).read_bytes() == data
        figures = [float(row[column]) for column in ("kl", "kl_random", "heard")]
        assert figures == pytest.approx([expected.kl, expected.kl_random, 6])


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_jobs(tracks):
    batch(output="one", jobs=1)
    batch(output="two", jobs=2)
    assert contents("one") == contents("two")


@pytest.mark.slow
def test_broken_files_do_not_stop_the_others_and_are_listed(tracks):
    Path("music/[red]\x1bjunk.mp3").write_text("not audio")
    soundfile.write("music/quiet.wav", np.zeros(22050), 22050)
    mkfifo("music/pipe.wav")
    symlink("nowhere", "music/link.wav")
    done = musum("batch", "music", "-o", "small", *QUICK)
    assert done.code == 1
    assert done.stderr.count("Failed:") == 4
    assert "[red]?junk.mp3: the file is not audio" in done.stderr
    errors = {Path(row["path"]).name: row["error"] for row in manifest() if row["status"] != "ok"}
    assert len(errors) == 4
    assert "silence" in errors["quiet.wav"]
    assert len(list(Path("small").rglob("*.wav"))) == 3


def test_a_cut_off_file_is_summarized_and_its_gap_reported(tracks, asked, capsys):
    tracks[1].write_bytes(tracks[1].read_bytes()[:60_000])
    assert [bool(row["gaps"]) for row in batch()] == [False, True, False]
    assert "1 of the tracks could be read only in part" in capsys.readouterr().err


def test_thousands_of_gaps_leave_a_manifest_that_can_be_read(tracks, asked, monkeypatch):
    read = FileSource.mono_blocks

    def damaged(self, channel=None):
        yield from read(self, channel)
        yield from (Gap(0, f"a packet was damaged at {n} s", "zeroed") for n in range(12_000))

    monkeypatch.setattr(FileSource, "mono_blocks", damaged)
    batch()
    assert manifest()[0]["gaps"].endswith("at 4 s; and 11,995 more")


def test_the_user_is_told_of_channels_that_cancel(tracks, asked, capsys):
    soundfile.write(tracks[0], np.outer(music(6), [1, -1]), 22050)
    notice, *others = (row["notices"] for row in batch())
    assert "cancel" in notice
    assert not any(others)
    assert f"a.wav: {notice}" in capsys.readouterr().err


def test_rows_are_the_manifests_and_a_dataframe_keeps_its_types(tracks, asked):
    rows = batch(pd.DataFrame({"path": [*tracks, "absent.wav"], "year": [1, 2, 3, 4]}))
    written = pd.read_csv("small/manifest.csv")
    returned = pd.DataFrame(rows)
    assert list(returned) == list(written)
    for column in "path", "status", "year":
        assert list(returned[column]) == list(written[column])
    assert list(returned.kl[:3]) == pytest.approx(list(written.kl[:3]))
    assert list(returned.status) == ["ok", "ok", "ok", "failed"]


@pytest.mark.parametrize(("encoding", "name"), [("flac16", "a.flac"), ("opus", "a.opus")])
def test_an_encoding_gives_smaller_files_whose_tags_agree(tracks, asked, capsys, encoding, name):
    row = batch(encoding=encoding)[0]
    summary = load(Path("small", name))
    assert (row["output"], summary.encoding, summary.origin.name) == (name, encoding, "a.wav")
    assert summary.kl == pytest.approx(row["kl"], rel=1e-4)
    assert "times smaller" in capsys.readouterr().err


def test_only_what_has_changed_is_done_again(tracks, asked):
    before = batch()
    assert len(made(asked)) == 3
    assert (batch(), made(asked)) == (before, [])

    soundfile.write(tracks[0], music(6, seed=9), 22050)
    Path("small/rock/b.wav").unlink()
    assert [new == old for new, old in zip(batch(), before, strict=True)] == [False, True, True]
    assert made(asked) == ["a.wav", "rock/b.wav"]
    assert not batch(seed=1).failed
    assert len(made(asked)) == 3


def copy_with_times(source, copy, new_time):
    shutil.copytree(source, copy)
    for path in Path(copy).rglob("*"):
        os.utime(path, (0, new_time(path.stat().st_mtime)))


@pytest.mark.parametrize("new_time", [lambda time: time // 2 * 2 + 2, lambda time: time + 3600])
@pytest.mark.parametrize("version", [None, "0.2.0", "0.3.0"])
def test_a_copy_with_other_times_is_not_made_again(folder, asked, monkeypatch, version, new_time):
    source, options = "music", {"encoding": "flac16"}
    if not version:
        write_tracks()
    elif version == "0.2.0":
        source, options = "labels.csv", options | copy_release(version)
    else:
        options = copy_release(version) | {"target_sr": None, "method": None}
    before = batch(source, **options)
    copy_with_times(".", "disk", new_time)
    monkeypatch.chdir("disk")
    asked.clear()
    assert (batch(source, **options), asked) == (before, [])


@pytest.mark.parametrize(("seconds", "is_large"), [(1, False), (1, True), (60, True)])
def test_a_copied_source_is_kept_only_if_it_is_known_to_be_the_same(
    tracks, asked, monkeypatch, seconds, is_large
):
    batch()
    copy_with_times("music", "copy", lambda time: time + seconds)
    edited = Path("copy/a.wav")
    edited.write_bytes(edited.read_bytes()[:-100] + bytes(100))
    os.utime(edited, (0, tracks[0].stat().st_mtime + seconds))
    if is_large:
        monkeypatch.setattr("musum_stream.datasets.batch.earlier.HASHED_WHOLE", 1000)
    asked.clear()
    rows = batch("copy", overwrite=True)
    assert len(made(asked)) == (1 if seconds == 1 else 3)
    assert all(row["path"].startswith("../copy/") for row in rows)


def test_another_embedder_of_the_same_name_makes_the_summaries_again(tracks, asked):
    def run(power):
        embedder = Embedder(lambda y: np.mean(np.abs(y) ** power, 1, keepdims=True), 8000, 1)
        assert not batch(method=None, embedder=embedder).failed
        return len(made(asked))

    assert [run(1), run(1), run(2)] == [3, 0, 3]
    assert load("small/a.wav").method == "excerpts"


@pytest.mark.parametrize(
    ("version", "source", "encoding"), [("0.1.0", "music", None), ("0.2.0", "labels.csv", "flac16")]
)
def test_a_released_folder_keeps_its_summaries_and_gains_their_models(
    folder, asked, version, source, encoding
):
    options = copy_release(version) | {"encoding": encoding}
    before, files = manifest(), contents("small")
    with pytest.raises(MusumError, match="batch command again"):
        Index("small")
    assert not batch(source, **options).failed
    assert made(asked) == []
    for old, new in zip(before, manifest(), strict=True):
        assert old.items() <= new.items()
        assert Path("small", old["output"]).read_bytes() == files[Path(old["output"])]
    batch(source, **options)
    assert not asked
    batch(source, "fresh", **options)
    assert np.array_equal(Index("small").vectors, Index("fresh").vectors)


def test_a_folder_of_0_3_0_keeps_its_rate_and_its_encoding_for_new_tracks_too(folder, asked):
    options = copy_release("0.3.0") | {"target_sr": None, "method": None}
    before = Path("small/a.wav").read_bytes()
    soundfile.write("music/b.flac", music(2, 16000), 16000)
    assert not batch(**options).failed
    assert len(asked) == 1
    assert Path("small/a.wav").read_bytes() == before
    assert (load("small/b.wav").sr, load("small/b.wav").encoding) == (22050, "wav")
    assert len(Index("small")) == 2


def test_its_untagged_summaries_are_known_by_its_record(folder, asked):
    released = copy_release("0.1.0")
    os.utime("small/rock/b.wav")  # as a copy would have it
    soundfile.write("small/a.wav", music(1), 22050, "FLOAT")
    first, second = batch(**released, seed=1)
    assert "in the way" in first["error"]
    assert (second["status"], load("small/rock/b.wav").seed) == ("ok", 1)


def test_the_summary_of_another_file_is_replaced_only_on_request(tracks, asked):
    batch()
    Path("music").rename("moved")
    assert not batch("moved", seed=1).failed
    Path("other").mkdir()
    soundfile.write("other/a.wav", music(4, seed=7), 22050)
    shutil.rmtree("moved")
    before = Path("small/a.wav").read_bytes()
    assert "the summary of other audio" in batch("other")[0]["error"]
    assert Path("small/a.wav").read_bytes() == before
    assert batch("other", overwrite=True)[0]["heard"] == 4


def test_a_recording_is_never_replaced_even_in_a_summarys_place(tracks, asked):
    batch()
    shutil.copy(tracks[2], "small/a.wav")
    assert "in the way" in batch()[0]["error"]
    assert Path("small/a.wav").read_bytes() == tracks[2].read_bytes()
    Path("small/a.wav").unlink()
    symlink(tracks[0].resolve(), "small/a.wav")
    assert "it is the source" in batch(overwrite=True)[0]["error"]


def test_tables_that_no_batch_wrote_are_never_replaced(tracks, asked):
    Path("small").mkdir()
    Path("small/manifest.csv").write_text("precious")
    with pytest.raises(OutputError, match="in the way"):
        batch()
    assert contents("small") == {Path("manifest.csv"): b"precious"}
    Path("small/manifest.csv").rename("small/metadata.jsonl")
    assert "no batch wrote metadata.jsonl" in batch().notes[0]
    assert Path("small/metadata.jsonl").read_text() == "precious"


@pytest.mark.parametrize(
    ("source", "output"),
    [("music", "music"), ("music", "."), ("music", "music/rock"), ("list.csv", "music")],
)
def test_an_output_folder_that_holds_the_sources_is_refused(tracks, source, output):
    Path("list.csv").write_text("path\nmusic/a.wav\n")
    with pytest.raises(UsageError, match="new folder"):
        batch(source, output, overwrite=True)


def test_each_stretch_gets_the_summary_of_its_own_samples_in_one_decode(folder, asked):
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=30:r=44100:seed=1", "long.flac")
    y, sr = soundfile.read("long.flac", dtype="float32")
    times = [(20, 24.5), (1.25, 6), (4, 12), (5, 5.5), (4, 12), (26, None)]
    table = pd.DataFrame([("long.flac", *each) for each in times], columns=["path", "start", "end"])
    rows = batch(table, duration=1, method="middle", encoding="wav")
    assert len(asked) == 1
    assert [row["output"] for row in rows[:2]] == ["long_20-24.5.wav", "long_1.25-6.wav"]
    for row, (start, end) in zip(rows, times, strict=True):
        expected = summarize(y[round(start * sr) : end and round(end * sr)], 1, "middle", sr=sr)
        written = load(Path("small", row["output"]))
        assert np.array_equal(written.y, expected.y)
        assert np.ravel(written.spans) == pytest.approx(np.ravel(expected.spans) + start, abs=1e-3)
        assert not row["gaps"]


def test_keeping_the_channels_makes_each_stretch_again_with_the_same_cuts(folder, asked):
    soundfile.write("a.flac", np.c_[music(12, 44100), music(12, 44100, 1)] / 2, 44100)
    Path("rows.csv").write_text("path,start,end\na.flac,0,6\na.flac,5.5,12\n")

    def summaries(**more):
        options = {"method": "crops", "target_sr": "native", "encoding": "wav", **more}
        rows = batch("rows.csv", duration=2, **options)
        return np.array([load(Path("small", row["output"])).y for row in rows])

    mono, kept = summaries(), summaries(keep_channels=True)
    assert kept.shape == (2, 88200, 2)
    np.testing.assert_allclose(kept.mean(axis=2), mono, atol=1e-6)


def test_groups_of_stretches_stay_small_and_hold_little_for_the_next_stretch():
    short = [Track(n, "a", n, n + 2) for n in range(10_000)]
    sizes = [
        len(group) for group in decode_groups([*short, Track(0, "b", 0, 500), Track(0, "b", 9, 10)])
    ]
    assert (sum(sizes), max(sizes), sizes[-2:]) == (10_002, 512, [1, 1])
    assert len(sizes) < 30


def test_a_stretch_that_is_silent_or_past_the_end_fails_alone(folder, asked):
    soundfile.write("a.wav", np.r_[np.zeros(44100), music(4)], 22050)
    Path("t.csv").write_text("path,start,end\na.wav,0,1\na.wav,3,9\na.wav,7,8\n")
    silent, cut, late = batch("t.csv", times="start,end")
    assert "silence" in silent["error"]
    assert (cut["heard"], cut["gaps"]) == (3, "the file ends at 6.0 s, before this row does")
    assert "ends before" in late["error"]


@pytest.fixture
def load_audiofolder(monkeypatch):
    import datasets

    # For a path it does just this, but first imports torchcodec, whose wheels need CUDA.
    monkeypatch.setattr(
        datasets.Audio, "encode_example", lambda _, path: {"bytes": None, "path": path}
    )

    def load(**options):
        found = datasets.load_dataset("audiofolder", data_dir="small", cache_dir="cache", **options)
        return found.cast_column("audio", datasets.Audio(decode=False))

    return load


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "options", "splits"),
    [
        ("a/1 a/2 b/3", {}, {"train": 3}),
        ("x/dev-clean/1 x/train/a/2 x/train/b/3", {}, {"validation": 1, "train": 2}),
        ("dog/1 dog/2 train/3", {"data_files": "**"}, {"train": 3}),
        ("test_1 a b", {"data_files": "**"}, {"train": 3}),
    ],
)
def test_hugging_face_loads_the_summaries_with_their_labels(
    tracks, asked, load_audiofolder, names, options, splits
):
    lines = ["path;genre;id;year;power;audio"]
    for name, rest in zip(
        names.split(), ["NA;007;1;;x", "=pop;8;2;0,5;y", ";9;3;1;z"], strict=True
    ):
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tracks[0], f"set/{name}.wav")
        lines.append(f"{name}.wav;{rest}")
    Path("set/t.csv").write_text(
        "\n".join([*lines, "absent.wav"]).replace("absent.wav", "gone.wav;a")
    )
    notes = batch("set/t.csv", encoding="flac16").notes
    assert any("data_files" in note for note in notes) == bool(options)

    undecoded = load_audiofolder(**options)
    assert {str(split): len(rows) for split, rows in undecoded.items()} == splits
    rows = sorted((row for rows in undecoded.values() for row in rows), key=lambda row: row["year"])
    assert [(row["genre"], row["id"]) for row in rows] == [("NA", "007"), ("=pop", "8"), ("", "9")]
    # A split whose numbers are all missing would have no type, so then they are text.
    assert [row["power"] for row in rows] == (
        ["", "0,5", "1"] if len(splits) > 1 else [None, 0.5, 1]
    )
    assert [soundfile.info(row["audio"]["path"]).frames for row in rows] == [60 * 1102] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (",2024-05-02,2024-05-03", [None, datetime(2024, 5, 2), datetime(2024, 5, 3)]),
        ("2024-05-01,2024-05-02,", ["2024-05-01", "2024-05-02", ""]),
        ("unknown,2024-05-02,2024-05-03", ["unknown", "2024-05-02", "2024-05-03"]),
    ],
)
def test_hugging_face_loads_dates_of_which_some_are_missing(
    tracks, asked, load_audiofolder, dates, expected
):
    for name in "train/1.wav", "train/2.wav", "test/3.wav":
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tracks[0], Path("set", name))
    paths = ["set/train/1.wav", "set/train/2.wav", "set/test/3.wav"]
    batch(pd.DataFrame({"path": paths, "day": dates.split(",")}))
    loaded = load_audiofolder()
    found = [*loaded["train"]["day"], *loaded["test"]["day"]]
    assert [day.strip() if isinstance(day, str) else day for day in found] == expected


@pytest.mark.parametrize("encoding", ["wav", "flac16", "opus"])
def test_the_advice_never_names_an_encoding_that_would_be_no_smaller(
    folder, asked, capsys, encoding
):
    Path("music").mkdir()
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=3", "-b:a", "8k", "music/a.opus")
    batch(encoding=encoding)
    advice = capsys.readouterr().err.partition("Try a shorter -d")[2]
    assert advice == (", or --encoding flac16.\n" if encoding == "wav" else ".\n")


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_may_pass_a_lambda(tracks):
    Path("script.py").write_text(
        "import musum_stream as ms\n"
        "print('started')\n"
        "loudness = ms.Embedder(lambda y: y.std(axis=1, keepdims=True), sr=8000, window=1)\n"
        "print([row['status'] for row in ms.batch('music', 'small', 2, embedder=loudness, jobs=1)])"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout == "started\n['ok', 'ok', 'ok']\n", done.stderr
    assert "3 of 3" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", ["batch URL", "batch list.csv", "merge URL", "evaluate URL"])
def test_a_url_in_place_of_a_file_keeps_its_secrets(folder, command):
    url = "http://user:sesame@127.0.0.1:9/a.mp3?token=sesame"
    Path("list.csv").write_text(f"path\n{url}\n")
    done = musum(*command.replace("URL", url).split(), "-o", "out")
    assert done.code in (1, 2)
    assert "sesame" not in done.stderr
    assert not Path("out/manifest.csv").exists()


def test_a_tables_columns_are_carried_along_as_text(tracks, asked):
    Path("list.csv").write_text(
        "Title;Path;Status\n=1+1;music\\rock\\c.wav;new\nAgain;music/rock/c.wav;old\n"
    )
    batch("list.csv")
    assert len(made(asked)) == 1
    found = [(row["output"], row["Title"], row["input_Status"]) for row in manifest()]
    assert found == [("music/rock/c.wav", "'=1+1", "new"), ("music/rock/c.wav", "Again", "old")]


def test_the_metadata_has_numbers_wherever_they_are_clear(tracks, asked):
    clear = {"−0,5": -0.5, "1.200,5": 1200.5, "1,200.5": 1200.5, "1\xa0200": 1200, "７": 7}
    cells = [*clear, "1,200", "100 200", "007"]
    titles = ";".join(f"c{number}" for number in range(len(cells)))
    Path("t.csv").write_text(f"path;{titles}\nmusic/a.wav;{';'.join(cells)}\n", "utf-8")
    batch("t.csv")
    _, *values = json.loads(Path("small/metadata.jsonl").read_bytes()).values()
    assert values == [clear.get(cell, cell) for cell in cells]


@pytest.mark.parametrize(
    ("title", "text", "duration", "is_named"),
    [
        ("sentence", "It rained all day.", 3, True),
        ("normalized_text", "今天下雨了", 3, True),
        ("Raw Transcription", "IT RAINED", 3, True),
        ("sentence", "It rained all day.", 10, False),  # the clip is kept whole
        ("sentence_domain", "Nature and environment", 3, False),
        ("utterance", "p225_001", 3, False),
        ("title", "It rained all day", 3, False),
    ],
)
def test_the_user_is_told_of_transcripts(tracks, asked, title, text, duration, is_named):
    notes = batch(pd.DataFrame({"path": tracks[:1], title: text}), duration=duration).notes
    assert any(repr(title) in note for note in notes) == is_named


def test_a_manifest_is_a_table_for_another_batch_but_is_not_its_own_output(tracks, asked):
    batch()
    assert [row["status"] for row in batch("small/manifest.csv", "second")] == ["ok"] * 3
    with pytest.raises(OutputError, match="source"):
        batch("small/manifest.csv", "small")


def test_two_runs_cannot_share_an_output(tracks, asked):
    batch()
    with open_cache(Path("small", BATCH_CACHE)), pytest.raises(OutputError, match="another run"):
        batch()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_leaves_no_workers_and_resumes(tracks, asked, how):
    for number in range(100):
        shutil.copy(tracks[0], f"music/{number}.wav")
    command = [*MUSUM, "batch", "music", "-o", "music/small", *QUICK, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        wait_until(lambda: len(list(Path("music/small").glob("*.wav"))) > 3)
        workers = psutil.Process(process.pid).children()
        # A terminal interrupts the whole group; kill -9 hits one process.
        (os.killpg if how == "SIGINT" else os.kill)(process.pid, signal.Signals[how])
        stderr = process.communicate(timeout=60)[1].decode()  # it ends when the workers do
    assert workers
    assert process.returncode
    assert "Traceback" not in stderr
    if how == "SIGINT":
        assert {row["status"] for row in manifest("music/small")} == {"ok", "pending"}

    # So many tracks were needed only to keep the run going until it was stopped.
    pending = [n for n in range(100) if not Path(f"music/small/{n}.wav").exists()]
    for number in pending[3:]:
        Path(f"music/{number}.wav").unlink()
    assert not batch(output="music/small", duration=3).failed
    assert 0 < len(made(asked)) < 103 - len(pending[3:]) == len(contents("music/small")) - 3


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("absent", {}, "No such file"),
        ("empty", {}, "no audio files"),
        ("music/a.wav", {}, "use summarize"),
        (["music/a.wav"], {}, "not a list"),
        ("music", {"jobs": 0}, "--jobs"),
        ("music", {"method": "best"}, "no method"),
        ("music", {"encoding": "mp3"}, "encoding"),
        ("music", {"path": "{label}"}, "--path is for a table"),
        ("music", {"where": {"label": "pop"}}, "no rows"),
    ],
)
def test_a_bad_request_writes_nothing(tracks, source, options, message):
    Path("empty").mkdir()
    with pytest.raises(MusumError, match=message):
        batch(source, **options)
    assert not Path("small").exists()
