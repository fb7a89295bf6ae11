"""`musum remove`."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from cards import QUICK, archive, archive_and_kill, figures, record, remove
from click.testing import CliRunner

import musum_stream as ms
from musum_stream.cli.app import app
from musum_stream.errors import StateError, UsageError

CARD, ARCHIVE = Path("card"), Path("archive")


@pytest.fixture(autouse=True)
def two_sources(folder):
    for start in 0, 10, 20:
        record(CARD, start, 1)
    archive(CARD, ARCHIVE, name="kept")


def everything(folder=ARCHIVE):
    """Return the index's rows, and the paths of all files and folders."""
    with closing(sqlite3.connect(folder / "archive.sqlite")) as db:
        rows = list(db.iterdump())
    return rows, sorted(path.relative_to(folder) for path in folder.rglob("*"))


def test_it_says_what_it_will_delete_asks_and_leaves_no_trace():
    before = everything()
    archive(CARD, ARCHIVE, name="wrong")
    command = ["remove", "archive", "--name", "wrong"]
    for answer in "n\n", "":
        refused = CliRunner().invoke(app, command, input=answer)
        assert (refused.exit_code, ms.Archive(ARCHIVE).names) == (1, ["kept", "wrong"])
        assert "3 windows from 2026-05-03 00:00" in refused.output
    assert CliRunner().invoke(app, command, input="y\n").exit_code == 0
    assert everything() == before
    archive(CARD, ARCHIVE, name="wrong", tz="UTC+1")
    assert figures(ARCHIVE, "heard", name="wrong") == [(-3600, 1), (-3590, 1), (-3580, 1)]


def test_it_covers_a_new_table_and_spares_the_users_files():
    favourite = Path(ms.Archive(ARCHIVE).windows()[0]["path"]).with_name("favourite.flac")
    favourite.write_bytes(b"mine")
    with closing(sqlite3.connect(ARCHIVE / "archive.sqlite")) as db:
        db.executescript("CREATE TABLE more (name); INSERT INTO more VALUES ('kept'), ('other')")
        remove(CARD, ARCHIVE, "kept")
        assert db.execute("SELECT * FROM more").fetchall() == [("other",)]
    assert list(ARCHIVE.rglob("*.flac")) == [favourite.relative_to(Path.cwd())]


def test_it_refuses_an_unknown_name_and_one_that_is_being_written():
    with pytest.raises(UsageError, match="It has 'kept'"):
        remove(CARD, ARCHIVE, "other")
    run = ms.Run(CARD, ms.Plan(archive=ARCHIVE, name="kept", **QUICK))
    with pytest.raises(StateError, match="another run is writing"):
        remove(CARD, ARCHIVE, "kept")
    list(run)
    assert len(ms.Archive(ARCHIVE).windows()) == 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_killed_at_any_moment_it_leaves_all_of_the_source_or_nothing():
    rows, paths = everything()
    archive(CARD, ARCHIVE, name="wrong")
    killed = archive_and_kill(1, ("COMMIT", "UPDATE"), "archive", {"name": "wrong"}, "remove")
    assert len(killed) > 6
    for folder in killed:
        stored = ms.Archive(folder)
        assert [bool(row["path"]) for row in stored.windows()] in ([True] * 3, [True] * 6)
        if "wrong" in stored.names:
            remove(CARD, folder, "wrong")
        rows_now, paths_now = everything(folder)
        assert rows_now == rows
        kinds = ".flac", ".musum"
        assert [p for p in paths_now if p.suffix in kinds] == [
            p for p in paths if p.suffix in kinds
        ]
