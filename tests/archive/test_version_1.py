"""An archive and a state that release 0.2.0 wrote, with the files that they were made from."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import musum_stream as ms
from musum_stream.store.archive.database import Database

FIXTURE = Path(__file__).parents[1] / "fixtures" / "archive-0.2.0.tar.gz"
INDEX = Path("archive/archive.sqlite")


@pytest.fixture(autouse=True)
def unpacked(folder):
    with tarfile.open(FIXTURE) as tar:
        tar.extractall(filter="data")


def everything():
    archive = ms.Archive("archive")
    kinds = [(source.name, source.kind) for source in archive.sources()]
    return kinds, archive.windows(), archive.events(), archive.recordings(), archive.model().count


def version():
    with closing(sqlite3.connect(INDEX)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_it_is_read_without_being_changed_and_upgraded_without_loss():
    stored = INDEX.read_bytes()
    kinds, windows, events, recordings, frames = before = everything()
    assert kinds == [("card", "dated"), ("music", "undated")]
    assert [round(window["heard"], 2) for window in windows if window["path"]] == [1] * 4
    assert (len(events), recordings, frames) == (2, [], 80)
    assert INDEX.read_bytes() == stored

    Database.open(Path("archive")).close()
    assert version() == 2
    assert everything() == before
