"""An archive and a state that release 0.2.0 wrote, with the files that they were made from."""

import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from itertools import product
from pathlib import Path

import pytest
import soundfile
from cards import PATTERN, SR, archive_and_kill, remove
from cards import archive as archive_card
from paths import FIXTURES
from signals import music

import musum_stream as ms
from musum_stream.archive.database import Database
from musum_stream.errors import MusumError, SourceError

FIXTURE = FIXTURES / "archive-0.2.0.tar.gz"
INDEX = Path("archive/archive.sqlite")


@pytest.fixture(autouse=True)
def unpacked(folder):
    with tarfile.open(FIXTURE) as tar:
        tar.extractall(filter="data")


def everything():
    archive = ms.Archive("archive")
    kinds = [(source.name, source.kind) for source in archive.sources()]
    return kinds, archive.windows(), archive.events(), archive.recordings(), archive.model().count


def version(index=INDEX):
    with closing(sqlite3.connect(index)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_it_is_read_without_being_changed_and_upgraded_without_loss():
    stored = INDEX.read_bytes()
    kinds, windows, events, recordings, frames = before = everything()
    assert kinds == [("card", "dated"), ("music", "undated")]
    assert [round(window["heard"], 2) for window in windows if window["path"]] == [1] * 4
    assert (len(events), recordings, frames) == (2, [], 80)
    assert INDEX.read_bytes() == stored

    database = Database.open(Path("archive"))
    with closing(database), database.transaction() as db:
        database.upgrade(db)
    assert version() == 3
    assert everything() == before


def run(folder, **options):
    plan = ms.Plan(archive="archive", window=10, duration=0.5, target_sr=8000, **options)
    list(run := ms.Run(folder, plan))
    return run.heard


def test_running_again_on_its_files_counts_nothing_twice():
    before = everything()
    assert run("card", time_from_name=PATTERN) == run("music") == 0
    assert everything() == before
    list(again := ms.Run("music/a.wav", ms.Plan(state="music.musum", target_sr=8000)))
    assert again.heard == 0


def test_its_card_is_recognised_with_no_pattern_and_no_zone():
    with closing(sqlite3.connect(INDEX)) as db, db:
        db.execute("UPDATE sources SET tz = 'UTC+01:00'")
    for path in list(Path("card").iterdir()):
        path.rename(path.with_name(path.name.replace("_00", "_01")))
    assert run("card") == run("music") == 0


@pytest.mark.parametrize("options", [{"tz": "UTC+2"}, {"frame": 0.1}, {"max_disk": 100}])
def test_a_run_that_is_refused_does_not_upgrade_it(options):
    stored = INDEX.read_bytes()
    with pytest.raises(MusumError):
        run("card", name="card", **options)
    assert INDEX.read_bytes() == stored


@pytest.mark.parametrize("prefixes", [["SITE9"], ["SITE8", "SITE9"]])
def test_another_recorder_is_not_taken_for_its_own(prefixes):
    paths = sorted(Path("card").iterdir())
    info = soundfile.info(paths[0])
    for seed, (path, prefix) in enumerate(product(paths, prefixes)):
        path.unlink(missing_ok=True)
        other = path.with_name(f"{prefix}_{path.name[-19:]}")
        soundfile.write(other, music(1, info.samplerate, seed=seed), info.samplerate, info.subtype)
    assert run("card") == pytest.approx(len(paths) * len(prefixes))
    for seconds in 0.5, 2:
        soundfile.write(path := paths[0].name[-19:], music(seconds, seed=9), SR)
        with pytest.raises(SourceError, match="could not be archived"):
            run(path, name="card")


def test_another_recorder_with_the_same_names_and_sizes_is_refused_until_it_is_named():
    shutil.copytree("card", "own/card")
    for seed, path in enumerate(sorted(Path("card").iterdir())):
        y, sr = soundfile.read(path)
        other = music(1, sr, seed=seed + 20)
        soundfile.write(path, other * 1.1 * y.std() / other.std(), sr, "PCM_U8")
        assert path.stat().st_size == Path("own", path).stat().st_size
    with pytest.raises(SourceError, match="3 files or windows could not be archived"):
        run("card")
    assert run("own/card") == 0
    assert run("card", name="second") == pytest.approx(3)


def test_its_card_is_still_recognised_when_newer_files_share_its_windows():
    for second in 5, 15, 27:
        soundfile.write(f"card/A_20260503_0000{second:02}.wav", music(1, 8000, seed=second), 8000)
    assert run("card", name="card") == pytest.approx(3)
    assert run("card", name="card") == 0
    with pytest.raises(SourceError, match="could not be archived"):  # no window is whole in it
        run("card/A_20260503_000000.wav", name="card")
    assert run("card", name="card") == 0
    assert not any(row["error"] for row in ms.Archive("archive").recordings())


def test_removing_a_source_does_not_upgrade_it():
    remove(None, "archive", "card")
    assert (version(), ms.Archive("archive").names) == (1, ["music"])
    assert len(list(Path("archive").rglob("*.flac"))) == len(ms.Archive("archive").windows())


def test_its_sources_keep_their_methods():
    soundfile.write("A_20260503_000100.wav", music(1), SR)
    run("A_20260503_000100.wav", name="card", time_from_name=PATTERN)
    run("A_20260503_000100.wav", name="music")
    archive = ms.Archive("archive")
    newest = [archive.windows(name)[-1]["path"] for name in archive.names]
    assert [ms.load(path).method for path in newest] == ["gaussian", "refined"]


def test_keep_does_not_count_back_from_a_row_in_the_future():
    with closing(sqlite3.connect(INDEX)) as db, db:
        moved = ", ".join(f"{key} = {key} + 3e9" for key in ("start", "end", "since", "until"))
        db.execute(f"UPDATE windows SET {moved} WHERE path LIKE '%000020Z.flac'")
    run("card", name="card", time_from_name=PATTERN, keep="90d")
    assert all(window["path"] for window in ms.Archive("archive").windows("card"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_run_that_is_killed_while_it_upgrades_and_deletes_loses_nothing():
    kinds, windows, events, _, frames = everything()
    options = {"name": "card", "keep": 10, "duration": 0.5, "target_sr": 8000, "method": None}
    killed = archive_and_kill(1, ("ALTER", "CREATE", "PRAGMA user", "COMMIT"), "archive", options)
    assert {version(folder / INDEX.name) for folder in killed} == {1, 3}
    for folder in killed:
        archive = ms.Archive(folder)
        assert [(each.name, each.kind) for each in archive.sources()] == kinds
        assert (archive.events(), archive.model().count) == (events, frames)
        assert [row["heard"] for row in archive.windows()] == [row["heard"] for row in windows]
        assert all(row["path"] for row in archive.windows()[2:])
    for folder in killed[::4]:
        archive_card("card", folder, **options)
        assert len(list(folder.rglob("*.flac"))) == 2
