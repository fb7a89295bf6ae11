import os
import shutil
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import QUICK, SR, archive, archive_and_kill, at, figures, record
from signals import music, tone

import musum_stream as ms
from musum_stream.archive.writer import ArchiveWriter, Options
from musum_stream.errors import OutputError, StateError, UsageError

CARD, ARCHIVE = Path("card"), Path("archive")
pytestmark = pytest.mark.usefixtures("folder")


def model_of(*parts):
    summarizer = ms.Summarizer(SR)
    summarizer.update(np.concatenate(parts))
    return summarizer.model


def assert_same(model, expected):
    assert model.count == expected.count
    np.testing.assert_allclose(model.mean, expected.mean, atol=1e-6)
    np.testing.assert_allclose(model.covariance, expected.covariance, atol=1e-5)


def whole_frames(seconds, seed):
    return music(seconds, seed=seed)[: int(seconds * SR) // 1102 * 1102]


def kept(name=None):
    """Return the windows' summaries, which must be all the summaries that there are."""
    paths = [row["path"] for row in ms.Archive(ARCHIVE).windows()]
    assert sorted(filter(None, paths)) == sorted(map(str, ARCHIVE.absolute().rglob("*Z*.flac")))
    return [bool(row["path"]) for row in ms.Archive(ARCHIVE).windows(name)]


def test_every_window_has_a_row_whether_heard_silent_or_missed():
    record(CARD, 4, 8)
    record(CARD, 20, np.zeros(10 * SR))
    record(CARD, 63, tone(4))
    archive(CARD, ARCHIVE, dead_air=3)
    assert figures(ARCHIVE, "heard", "silent", "missed") == [
        (0, 6, 0, 0),
        (10, 2, 0, 8),
        (20, 10, 10, 0),
        *((start, 0, 0, 10) for start in (30, 40, 50)),
        (60, 4, 0, 3),
    ]
    assert kept("SITE1") == [True, True, False, False, False, False, True]
    levels = [row["level"] for row in ms.Archive(ARCHIVE).windows()]
    assert levels[2:] == [-120, None, None, None, pytest.approx(20 * np.log10(0.25 / 2**0.5), 0.01)]
    gaps = ms.Archive(ARCHIVE).events(event="gap")
    assert [(gap["time"], gap["seconds"]) for gap in gaps] == [(at(20), 8), (at(63), 33)]
    alerts = ms.Archive(ARCHIVE).events("SITE1", event="alert")
    assert [alert["kind"] for alert in alerts] == ["dead_air", "recovered"]
    assert ms.Archive(ARCHIVE).events(last=1) == alerts[-1:]
    assert ms.Archive(ARCHIVE).latest("SITE1")["start"] == at(10)  # the last is not finished


@pytest.mark.slow
@pytest.mark.parametrize("method", ["random", "excerpts"])
def test_windows_that_cut_through_frames_add_up_to_one_stream(method):
    soundfile.write("long.wav", music(25, 44100), 44100, "FLOAT")
    list(ms.Run("long.wav", ms.Plan(archive=ARCHIVE, window=3, method=method, duration=1)))
    assert_same(ms.Archive(ARCHIVE).model(), ms.summarize("long.wav", 1, "random").original)


def test_the_model_of_any_windows_is_that_of_their_audio():
    parts = [record(CARD, 10 * n, whole_frames(3, n)) for n in range(4)]
    archive(CARD, ARCHIVE)
    stored = ms.Archive(ARCHIVE)
    assert_same(stored.model("SITE1"), model_of(*parts))
    for start, end in (at(10), at(30)), ("2026-05-03T01:00:10+01:00", at(30).timestamp()):
        assert_same(stored.model("SITE1", start, end), model_of(*parts[1:3]))
    assert stored.model("SITE1", "2027-01-01").count == 0
    row = stored.windows("SITE1")[1]
    y, _ = soundfile.read(row["path"], dtype="float32")
    assert row["kl"] == pytest.approx(ms.kl_divergence(model_of(parts[1]), model_of(y)), 1e-3)
    with pytest.raises(UsageError, match=r"no source named 'site1'\. It has 'SITE1'"):
        stored.windows("site1")


def test_windows_of_whole_frames_add_up_to_one_unbroken_stream():
    summarizer = ms.Summarizer(SR, target_sr=16000)
    summarizer.update(record(CARD, 5, 30))
    archive(CARD, ARCHIVE, target_sr=16000)
    assert_same(ms.Archive(ARCHIVE).model(), summarizer.model)


def test_a_second_run_adds_only_what_is_new():
    parts = [record(CARD, start, whole_frames(2, start)) for start in (0, 11)]
    archive(CARD, ARCHIVE)
    before = ms.Archive(ARCHIVE).windows()
    archive(CARD, ARCHIVE)
    assert ms.Archive(ARCHIVE).windows() == before

    parts += [record(CARD, start, whole_frames(2, start)) for start in (16, 45)]
    archive(CARD, ARCHIVE)
    archive(CARD, "unbroken")
    keys = "heard", "silent", "missed"
    assert figures(ARCHIVE, *keys) == figures("unbroken", *keys)
    assert_same(ms.Archive(ARCHIVE).model(), model_of(*parts))
    assert kept() == [True, True, False, False, True]


@pytest.mark.slow
def test_a_file_that_turns_up_late_joins_its_window_and_its_summary():
    # Not excerpts: 2 s of them is one or two pieces, too few to split evenly between files.
    low, high = tone(3, hz=500) + music(3) / 50, tone(3, hz=4000) + music(3) / 50
    for start, y in (5, low), (30, 2), (44, 2):
        record(CARD, start, y)
    archive(CARD, ARCHIVE, method="refined", duration=2)
    for start, y in (-25, 1), (1, high), (21, 1), (41, 1):
        record(CARD, start, y)
    archive(CARD, ARCHIVE, method="refined", duration=2)
    archive(CARD, "unbroken")
    keys = "heard", "missed", "level"
    assert figures(ARCHIVE, *keys) == figures("unbroken", *keys)
    assert kept() == [True, False, False, True, False, True, True, True]
    [row] = ms.Archive(ARCHIVE).windows("SITE1", at(0), at(10))
    y, _ = soundfile.read(row["path"])
    power = np.abs(np.fft.rfft(y)) ** 2
    assert len(y) / SR == pytest.approx(2, abs=0.01)
    assert power[len(power) // 5 :].sum() / power.sum() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("change", ["damaged", "another kind of method"])
def test_a_checkpoint_that_cannot_be_resumed_costs_no_figure(change):
    parts = [record(CARD, 0, whole_frames(3, 0))]
    archive(CARD, ARCHIVE)
    if change == "damaged":
        next(ARCHIVE.rglob("*.musum")).write_bytes(b"MUSUM\n")
    parts.append(record(CARD, 5, whole_frames(3, 1)))
    events = archive(CARD, ARCHIVE, method="random" if change == "damaged" else "excerpts")
    assert "error" not in [event.event for event in events]
    if change == "damaged":
        [damaged] = ARCHIVE.rglob("*.damaged")
        assert any(damaged.name in event.message for event in events if event.event == "notice")
    assert_same(ms.Archive(ARCHIVE).model(), model_of(*parts))
    assert kept() == [True]


def test_undated_files_follow_each_other_under_their_folders_name():
    for start in 0, 1:
        record(CARD, start, 7)
        archive(CARD, ARCHIVE, time_from_name="none")
    assert [row[1:] for row in figures(ARCHIVE, "heard", "missed", name="card")] == [
        (10, 0),
        (4, 0),
    ]


@pytest.mark.parametrize(
    ("options", "earlier"),
    [
        ({"window": 20}, "--window 10"),
        ({"frame": 0.1}, "--frame 0.05 --target-sr 22050"),
        ({"target_sr": 16000}, "--frame 0.05 --target-sr 22050"),
        ({"tz": "Asia/Tokyo"}, "--tz UTC"),
    ],
)
def test_options_that_would_not_add_up_are_refused_by_name(options, earlier):
    record(CARD, 0, 1)
    archive(CARD, ARCHIVE)
    with pytest.raises(StateError, match=f"'SITE1' with {earlier}. Give the same"):
        archive(CARD, ARCHIVE, **options)
    archive(CARD, ARCHIVE, name="other", **options)
    assert ms.Archive(ARCHIVE).names == ["SITE1", "other"]


def test_names_are_text_and_never_paths():
    record(CARD, 0, 1)
    names = ["../../up", "/root", "A", "a", "CON", "'; DROP TABLE windows; --", "東京", "x" * 200]
    for name in names:
        archive(CARD, ARCHIVE, name=name)
    assert ms.Archive(ARCHIVE).names == sorted(names)
    assert kept() == [True] * len(names)
    assert sorted(os.listdir()) == ["archive", "card"]
    for name in " ", "two\nlines":
        with pytest.raises(UsageError, match="name"):
            archive(CARD, ARCHIVE, name=name)


def test_keep_counts_back_from_the_sources_newest_window():
    for start in range(0, 50, 10):
        record(CARD, start, 1)
    archive(CARD, ARCHIVE, name="all")
    archive(CARD, ARCHIVE, name="SITE1", keep=20)
    assert kept("all") == [True] * 5
    assert kept("SITE1") == [False, False, False, True, True]
    assert figures(ARCHIVE, "heard", "kl", name="SITE1") == figures(
        ARCHIVE, "heard", "kl", name="all"
    )


@pytest.mark.slow
def test_sources_with_one_limit_share_it_and_others_are_left_alone():
    for start in range(0, 40, 10):
        record(CARD, start, music(1) * (1 + start / 1000))
    archive(CARD, ARCHIVE, name="all")
    size = os.path.getsize(ms.Archive(ARCHIVE).windows()[0]["path"])
    for name in "one", "two":
        archive(CARD, ARCHIVE, name=name, max_disk=int(4.5 * size))
    assert kept("all") == [True] * 4
    assert kept("one") == kept("two") == [False, False, True, True]


def test_only_files_that_the_archive_wrote_are_deleted():
    for start in range(0, 40, 10):
        record(CARD, start, 1)
    archive(CARD, ARCHIVE)
    first, second, *_ = (Path(row["path"]) for row in ms.Archive(ARCHIVE).windows())
    beside = Path(shutil.copy(first, first.with_name("favourite.flac")))
    outside = Path(shutil.copy(second, "outside.flac"))
    first.write_bytes(b"edited")
    with closing(sqlite3.connect(ARCHIVE / "archive.sqlite")) as db, db:
        db.execute(
            "UPDATE windows SET path = '../outside.flac' WHERE start = ?", [at(10).timestamp()]
        )
    archive(CARD, ARCHIVE, keep=10)
    assert not any(row["path"] for row in ms.Archive(ARCHIVE).windows()[:-1])
    assert all(path.exists() for path in (beside, first, outside))


@pytest.mark.slow
def test_runs_share_an_archive_but_not_a_name():
    record(CARD, 0, 25)
    runs = [
        threading.Thread(target=archive, args=(CARD, ARCHIVE), kwargs={"name": name})
        for name in "abc"
    ]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert figures(ARCHIVE, "heard") == [(0, 10), (10, 10), (20, 5)] * 3
    with closing(iter(ms.Run(CARD, ms.Plan(archive=ARCHIVE, name="SITE1", **QUICK)))) as first:
        next(first)
        with pytest.raises(StateError, match="another run is writing 'SITE1'"):
            archive(CARD, ARCHIVE)
    archive(CARD, ARCHIVE, name="SITE1")
    assert figures(ARCHIVE, "heard", name="SITE1") == [(0, 10), (10, 10), (20, 5)]


def test_a_slow_reader_holds_up_no_writer():
    record(CARD, 0, 12)
    archive(CARD, ARCHIVE)
    reading = ms.Archive(ARCHIVE).models()
    next(reading)
    record(CARD, 20, 1)
    archive(CARD, ARCHIVE)
    assert len(list(reading)) == 1
    assert len(ms.Archive(ARCHIVE).windows()) == 3


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 4", "newer"), ("PRAGMA application_id = 0", "another program's")],
)
def test_a_database_that_is_not_understood_is_left_as_it_is(statement, message):
    record(CARD, 0, 1)
    ArchiveWriter(ARCHIVE, "jazz", Options(10)).release()
    with closing(sqlite3.connect(ARCHIVE / "archive.sqlite")) as db:
        db.execute(statement)
    before = (ARCHIVE / "archive.sqlite").read_bytes()
    for attempt in lambda: ms.Archive(ARCHIVE), lambda: archive(CARD, ARCHIVE):
        with pytest.raises(StateError, match=message):
            attempt()
    assert (ARCHIVE / "archive.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        "windows SET start = 1e300",
        "windows SET heard = 'x'",
        "windows SET model = x'00'",
        "windows SET frames = 0",
        "events SET details = '{'",
    ],
)
def test_impossible_values_are_named_as_damage(damage):
    for start in 0, 5:
        record(CARD, start, 1)
    archive(CARD, ARCHIVE)
    with closing(sqlite3.connect(ARCHIVE / "archive.sqlite")) as db, db:
        db.execute(f"UPDATE {damage}")
    stored = ms.Archive(ARCHIVE)
    with pytest.raises(StateError, match="damaged"):
        stored.model(), stored.events()


def test_a_full_disk_leaves_the_archive_intact():
    resource = pytest.importorskip("resource")
    for start in range(0, 60, 10):
        record(CARD, start, 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in 20_000, 300_000, 450_000, 500_000:  # the log meets each, in another transaction
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OutputError, match="cannot write"):
                archive(CARD, ARCHIVE)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert all(row["path"] for row in ms.Archive(ARCHIVE).windows())
    archive(CARD, ARCHIVE)
    assert figures(ARCHIVE, "heard") == [(start, 1) for start in range(0, 60, 10)]
    assert kept() == [True] * 6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_run_that_is_killed_at_any_moment_comes_to_the_same():
    record(CARD, 7, 4)
    record(CARD, 31, 1)
    archive(CARD, "unbroken", keep=20)
    expected = figures("unbroken", "heard", "missed")
    folders = archive_and_kill(3, ("COMMIT",), None, {"keep": 20})
    assert len(folders) > 10
    for folder in folders:
        if ms.Archive(folder).names:
            with closing(sqlite3.connect(folder / "archive.sqlite")) as db:
                paths = db.execute("SELECT path FROM windows WHERE path NOT NULL").fetchall()
            assert all((folder / path).is_file() for (path,) in paths)
        archive(CARD, folder, keep=20)
        assert figures(folder, "heard", "missed") == expected
        assert sorted(path.suffix for path in folder.rglob("*.*")) == [".flac", ".musum", ".sqlite"]
        assert len(ms.Archive(folder).events()) == 1
