"""A batch's folder after its sources have been deleted, unplugged, moved or misread."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from batches import batch, contents, copy_release, made, manifest, reads_failing_after, write_tracks
from programs import musum
from signals import music

from musum_stream import Embedder, Index, __version__, summarize
from musum_stream.datasets.batch.worker import Worker
from musum_stream.errors import MusumError, OutputError
from musum_stream.formats.result_cache import BATCH_CACHE, ResultCache

TABLE = "path,genre\nmusic/a.wav,pop\nmusic/rock/b.flac,rock\nmusic/rock/c.wav,metal\n"
STRETCHES = "path,start,end,genre\nmusic/a.wav,0,4,pop\nmusic/a.wav,2,,rock\n"


@pytest.fixture
def tracks(folder):
    return write_tracks()


def all_but_the_manifest():
    return {name: data for name, data in contents("small").items() if name.name != "manifest.csv"}


def listed(output="small"):
    return [(row["output"], row.get("label", row.get("genre"))) for row in manifest(output)]


def interrupt(*_):
    raise KeyboardInterrupt


def without_notices(rows):
    return [row | {"notices": ""} for row in rows]


@pytest.mark.parametrize(
    ("table", "gone", "count"),
    [
        (None, ["music"], 3),
        (None, ["music/a.wav", "music/rock"], 3),
        (None, ["music/rock/b.flac"], 1),
        (TABLE, ["music"], 3),
        (TABLE.replace("music/", "D:\\data\\music\\"), ["music"], 3),
        (STRETCHES, ["music"], 1),
        ("a DataFrame", ["music/rock"], 2),
    ],
)
def test_summaries_outlive_their_sources_and_are_current_when_those_are_back(
    tracks, asked, table, gone, count
):
    Path("t.csv").write_text(table or "")
    source = "t.csv" if table else "music"
    if table == "a DataFrame":
        source = pd.DataFrame({"path": tracks, "year": [1, 2, 3]})
    before, files = batch(source), all_but_the_manifest()
    asked.clear()
    for number, path in enumerate(gone):
        os.rename(path, f"unplugged{number}")
    rows = batch(source)
    assert not rows.failed
    assert rows.notes == [
        f"{count} of the sources are missing. Their summaries and labels are kept."
    ]
    assert (without_notices(rows), all_but_the_manifest()) == (before, files)
    for row in Index("small").rows:
        assert row["notices"] == "the source is missing" * (not Path("small", row["path"]).exists())
    for number, path in enumerate(gone):
        os.rename(f"unplugged{number}", path)
    assert (batch(source), asked) == (before, [])


@pytest.mark.slow
def test_the_command_exits_with_0_but_a_mistyped_folder_is_refused(tracks, asked):
    batch()
    shutil.rmtree("music")
    done = musum("batch", "music", "-o", "small", "-d", 3, "--method", "gaussian")
    assert (done.code, "3 of the sources are missing" in done.stderr) == (0, True)
    with pytest.raises(MusumError, match="No such file"):
        batch("musci")


def test_a_row_is_dropped_with_its_summary_or_when_it_leaves_the_table(tracks, asked):
    Path("t.csv").write_text(TABLE)
    batch("t.csv")
    shutil.rmtree("music")
    Path("t.csv").write_text(TABLE.replace("music/a.wav,pop\n", "").replace("metal", "punk"))
    Path("small/music/rock/b.wav").unlink()
    assert batch("t.csv").failed == 1
    assert listed() == [("", "rock"), ("music/rock/c.wav", "punk")]
    assert len(Index("small")) == 1


def test_a_folder_cannot_replace_the_table_that_went_with_the_audio(tracks, asked):
    Path("music/t.csv").write_text(TABLE.replace("music/", ""))
    batch("music/t.csv")
    before = contents("small")
    shutil.rmtree("music")
    for source, message in ("music", r"cannot give \(genre\)"), ("music/t.csv", "No such file"):
        with pytest.raises(MusumError, match=message):
            batch(source)
    assert contents("small") == before


@pytest.mark.parametrize("source", ["music", "t.csv"])
def test_a_copy_of_the_output_goes_on_elsewhere(tracks, asked, source):
    Path("t.csv").write_text(TABLE)
    batch(source)
    shutil.copytree("small", "disk/deep/small", copy_function=shutil.copy)  # with new times
    shutil.rmtree("music")
    assert not batch(source, "disk/deep/small").failed
    assert listed("disk/deep/small") == listed()
    assert np.array_equal(Index("disk/deep/small").vectors, Index("small").vectors)


def test_names_stay_when_a_namesake_goes_or_comes(tracks, asked):
    shutil.copy(tracks[1], "music/a.flac")
    batch()
    asked.clear()
    for path in tracks[:2]:
        path.unlink()
    shutil.copy(tracks[2], "music/rock/b.wav")
    assert not batch().failed
    assert made(asked) == ["rock/b.wav.wav"]
    names = ["a.flac.wav", "a.wav.wav", "rock/b.wav", "rock/b.wav.wav", "rock/c.wav"]
    assert [name for name, _ in listed()] == names


def test_a_new_row_never_takes_the_name_of_a_missing_rows_summary(tracks, asked):
    Path("music/t.csv").write_text("path\na.wav\n")
    batch("music/t.csv")
    before = Path("small/a.wav").read_bytes()
    tracks[0].unlink()
    tracks[2].rename("a.wav")  # names now start one folder higher, so this would be a.wav too
    Path("music/t.csv").write_text("path\na.wav\n../a.wav\n")
    old, new = batch("music/t.csv", overwrite=True)
    assert (old["output"], Path("small/a.wav").read_bytes()) == ("a.wav", before)
    assert "the summary of a missing file" in new["error"]


def test_a_summary_that_must_be_analysed_and_is_damaged_fails_alone(tracks, asked):
    batch()
    tracks[0].unlink()
    status = os.stat("small/a.wav")
    Path("small/a.wav").write_bytes(bytes(status.st_size))
    os.utime("small/a.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [row["status"] for row in batch(frame=0.1)] == ["failed", "ok", "ok"]
    assert len(Index("small")) == 2


def test_a_moved_file_is_not_missing_but_one_of_the_same_size_and_time_is(tracks, asked):
    for path in tracks:
        os.utime(path, (1e9, 1e9))
    batch()
    Path("music/pop").mkdir()
    tracks[2].rename("music/pop/c.wav")
    soundfile.write("music/pop/a.wav", music(6, seed=9), 22050)
    os.utime("music/pop/a.wav", (1e9, 1e9))
    tracks[0].unlink()
    expected = [("a.wav", ""), ("pop/a.wav", "pop"), ("pop/c.wav", "pop"), ("rock/b.wav", "rock")]
    batch()
    assert listed() == expected
    shutil.rmtree("music")
    batch()
    assert listed() == expected


@pytest.mark.parametrize(
    ("options", "same_models"),
    [
        ({"duration": 1, "encoding": "flac16"}, True),
        ({"frame": 0.1}, False),
        ({"target_sr": 16000, "channel": 1}, False),
        ({"method": None, "embedder": Embedder(lambda y: y.std(1, keepdims=True), 8000, 1)}, False),
    ],
)
def test_other_options_leave_one_searchable_set_and_lose_nothing(
    tracks, asked, options, same_models
):
    batch()
    summary, vectors = Path("small/a.wav").read_bytes(), Index("small").vectors
    tracks[0].unlink()
    first, *others = batch(**options)
    assert (first["output"], [row["status"] for row in others]) == ("a.wav", ["ok", "ok"])
    assert "other options" in first["notices"]
    assert ("model is that of the summary" not in first["notices"]) == same_models
    query = "small/a.wav"
    [found] = Index("small").similar(query, 1, embedder=options.get("embedder"))
    assert found["output"] == "a.wav"
    assert same_models or found["distance"] < 1e-3
    batch()
    assert Path("small/a.wav").read_bytes() == summary
    assert np.array_equal(Index("small").vectors, vectors)


@pytest.mark.parametrize(
    ("version", "source", "options"),
    [
        ("0.1.0", "music", {}),
        ("0.2.0", "labels.csv", {"encoding": "flac16"}),
        ("0.3.0", "music", {"target_sr": None, "method": None}),
    ],
)
def test_a_released_folder_goes_on_without_its_sources(folder, asked, version, source, options):
    options = copy_release(version) | options
    before, files = manifest(), contents("small")
    os.rename("music", "unplugged")
    assert not batch(source, **options).failed
    for old, new in zip(without_notices(before), Index("small").rows, strict=True):
        assert (new["output"], new.get("genre")) == (old["output"], old.get("genre"))
        assert (new["musum_version"], "other options" in new["notices"]) == (version, False)
    os.rename("unplugged", "music")
    batch(source, **options)
    assert made(asked) == []
    assert all(
        files[Path(row["output"])] == Path("small", row["output"]).read_bytes() for row in before
    )
    batch(source, "fresh", **options)
    assert Index("small").vectors == pytest.approx(Index("fresh").vectors, abs=1e-4)


def test_a_folder_that_mixes_releases_says_so(folder, asked):
    options = copy_release("0.1.0")
    soundfile.write("music/new.wav", music(2), 22050)
    [note] = batch(**options).notes
    assert f"2 by 0.1.0, 1 by {__version__}" in note
    assert [row["musum_version"] for row in manifest()] == ["0.1.0", __version__, "0.1.0"]


def test_ctrl_c_leaves_the_missing_listed_and_the_next_run_restores_the_models(
    tracks, asked, monkeypatch
):
    batch()
    vectors = Index("small").vectors
    tracks[2].unlink()
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "__call__", interrupt)
        with pytest.raises(KeyboardInterrupt):
            batch(seed=1)
    assert [row["status"] for row in manifest()] == ["pending", "pending", "ok"]
    Path("small/manifest.csv").unlink()  # as kill -9 would have left it
    shutil.rmtree("music")
    assert not batch(seed=1).failed
    assert listed() == [("a.wav", ""), ("rock/b.wav", "rock"), ("rock/c.wav", "rock")]
    assert np.array_equal(Index("small").vectors, vectors)


def test_a_summary_that_a_killed_run_replaced_never_gets_the_old_model(tracks, asked, monkeypatch):
    batch()
    soundfile.write(tracks[0], music(8, seed=9), 22050)
    with monkeypatch.context() as patch:
        patch.setattr(ResultCache, "put", interrupt)
        with pytest.raises(KeyboardInterrupt):
            batch()
    tracks[0].unlink()
    assert batch()[0]["heard"] == 8
    assert Index("small").similar("small/a.wav", 1)[0]["distance"] < 1e-3


def test_nor_does_it_if_both_summaries_have_the_same_size_and_loss(folder, asked, monkeypatch):
    Path("music").mkdir()
    soundfile.write("music/a.wav", music(2), 22050)
    batch(encoding="wav", method="beginning")
    soundfile.write("music/a.wav", music(2, seed=9), 22050)
    os.utime("music/a.wav", (1e9, 1e9))
    with monkeypatch.context() as patch:
        patch.setattr(ResultCache, "put", interrupt)
        with pytest.raises(KeyboardInterrupt):
            batch(encoding="wav", method="beginning")
    os.utime("small/a.wav", (1e9, 1e9))
    batch(encoding="wav", method="beginning")
    expected = summarize("music/a.wav", 1, "beginning").original.mean
    assert np.array_equal(np.load("small/models.npz")["mean"][0], expected)


def test_a_source_that_goes_during_the_run_keeps_its_summary(tracks, asked, monkeypatch):
    batch()
    work = Worker.__call__
    monkeypatch.setattr(
        Worker, "__call__", lambda *given: (shutil.rmtree("music", True), work(*given))[1]
    )
    assert [row["status"] for row in batch(seed=1)] == ["ok"] * 3


def test_without_its_cache_a_folder_gets_new_models_or_is_refused(tracks, asked):
    batch()
    Path("small", BATCH_CACHE).unlink()
    soundfile.write(tracks[0], music(6, seed=9), 22050)
    assert not batch(overwrite=True).notes
    expected = summarize(tracks[0], 1, "gaussian").original.mean
    assert np.array_equal(np.load("small/models.npz")["mean"][0], expected)

    Path("small", BATCH_CACHE).unlink()
    tracks[0].unlink()
    with pytest.raises(OutputError, match="would lose its labels"):
        batch(overwrite=True)
    assert not Path("small", BATCH_CACHE).exists()


@pytest.mark.parametrize("how", ["whole", "stretch", "as 0.3.0 recorded it"])
def test_a_read_error_is_tried_again_but_damage_is_not(folder, asked, how):
    soundfile.write("a.wav", music(30), 22050)
    Path("cut.wav").write_bytes(Path("a.wav").read_bytes()[:200_001])
    table = pd.DataFrame({"path": ["a.wav", "cut.wav"]})
    if how == "stretch":
        table = table.assign(start=[1, 0], end=[29, 4])
    with reads_failing_after(600_000):
        rows = batch(table)
    assert rows[0]["heard"] < 20
    assert any("1 of those met a read error" in note for note in rows.notes)
    if "0.3.0" in how:
        with closing(sqlite3.connect(f"small/{BATCH_CACHE}")) as cache, cache:
            cache.execute("UPDATE work SET value = json_remove(value, '$.read_error')")
    asked.clear()
    row, _ = batch(table)
    assert (made(asked), row["gaps"]) == ([row["output"]], "")
    assert row["heard"] >= 28


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
def test_summaries_of_names_that_are_not_utf8_have_names_that_open(tracks, asked):
    for name in b"music/caf\xe9.wav", b"music/caf%E9.wav", b"music/\xe8/1.wav":
        os.makedirs(os.path.dirname(name), exist_ok=True)
        shutil.copy(tracks[0], os.fsdecode(name))
    assert "2 of the sources have names that are not UTF-8" in batch().notes[0]
    lines = [*map(json.loads, Path("small/metadata.jsonl").read_text().splitlines())]
    assert [line["file_name"] for line in lines] == [name for name, _ in listed()]
    assert lines[-1] == {"file_name": "%E8/1.wav", "label": "%E8"}
    assert len({Path("small", name).stat().st_ino for name, _ in listed()}) == 6
    for row in Index("small").rows:
        assert Path("small", row["path"]).exists() != ("not UTF-8" in row["notices"])

    old = os.fsdecode(b"\xe8/1.wav")  # as earlier releases named it
    os.renames("small/%E8/1.wav", f"small/{old}")
    with closing(sqlite3.connect(f"small/{BATCH_CACHE}")) as cache, cache:
        cache.execute("UPDATE work SET key = ? WHERE key = ?", [json.dumps(old), '"%E8/1.wav"'])
    asked.clear()
    assert (batch()[-1]["output"], asked) == ("%E8/1.wav", [])
    assert Path("small/%E8/1.wav").exists()
