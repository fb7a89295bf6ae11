"""Each window's highlights, which an archive keeps and deletes together with its summary."""

import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import SR, archive_and_kill, assert_highlights_are_whole, at, calls, record, remove
from cards import archive as archive_card
from paths import FIXTURES

import musum_stream as ms
from musum_stream.archive.summaries import free_space
from musum_stream.archive.writer import ArchiveWriter, Options
from musum_stream.errors import MusumError, StateError, UsageError

CARD, ARCHIVE = Path("card"), Path("archive")
INDEX = ARCHIVE / "archive.sqlite"
OPTIONS = {"window": 60, "method": None}
pytestmark = pytest.mark.usefixtures("folder")


def archive(folder=ARCHIVE, **options):
    return archive_card(CARD, folder, **OPTIONS | options)


def whistle(start, hz=1000, amplitude=0.3):
    """Write a file of 6 s with a whistle after 3 s."""
    record(CARD, start, calls(6, (3, hz, amplitude), seed=start))


def heard(folder=ARCHIVE):
    """Return the nearest whole second to each highlight's start, and whether it has audio."""
    rows = ms.Archive(folder).highlights()
    return {round((row["time"] - at(0)).total_seconds()): bool(row["path"]) for row in rows}


def test_a_row_leads_to_the_sound_in_the_original_and_in_the_archive():
    record(CARD, 50, calls(30, (4, 500, 0.3), (15, 3000, 0.1), (24, 1200, 0.2)))
    archive(tz="UTC")
    stored = ms.Archive(ARCHIVE)
    rows = stored.highlights("SITE1")
    assert " ".join(rows[0]) == "name time length score low_hz high_hz file offset path position"
    for row, second, hz in zip(rows, [4, 15, 24], [500, 3000, 1200], strict=True):
        assert second - 0.5 < row["offset"] < second < second + 0.3 < row["offset"] + row["length"]
        assert (row["time"] - at(50)).total_seconds() == pytest.approx(row["offset"], abs=1e-5)
        assert row["low_hz"] < hz < row["high_hz"]
    assert_highlights_are_whole(ARCHIVE)
    assert stored.highlights("SITE1", at(65), at(70)) == rows[1:2]

    CARD.rename("moved")
    archive_card("moved", ARCHIVE, **OPTIONS)
    assert {Path(row["file"]).parent.name for row in stored.highlights()} == {"moved"}


def test_load_gives_locations_from_the_index_and_the_tags_name_no_file():
    whistle(0), whistle(20, 3000)
    archive()
    stored = ms.Archive(ARCHIVE)
    for path in stored.windows()[0]["path"], stored.highlights()[0]["path"]:
        summary = ms.load(path)
        file, start, end = summary.locations[0]
        original, _ = soundfile.read(file, start=round(start * SR), stop=round(end * SR))
        middle = slice(SR // 10, len(original) - SR // 10)  # without the crossfades
        np.testing.assert_allclose(summary.y[middle], original[middle], atol=2**-15)
        assert ms.load(shutil.copy(path, "copy.flac")).locations == ()
    INDEX.write_bytes(b"damaged" * 100)
    assert ms.load(path).locations == ()


def test_a_summary_of_highlights_gives_their_times_in_its_window():
    whistle(80)
    archive(method="highlights", duration=3)
    summary = ms.load(ms.Archive(ARCHIVE).windows()[0]["path"])
    [highlight] = summary.highlights
    start, end = summary.spans[highlight.piece]
    assert start < highlight.start == pytest.approx(23, abs=0.2)
    assert highlight.end <= end


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([{}], 6),
        ([{"kind": "undated"}], 6),
        ([{"method": "refined"}], 0),
        ([{"kind": "live"}], 0),
        ([{"kind": "live", "highlights": 2}, {"kind": "live"}], 2),
        ([{"highlights": 0}, {}], 0),
        ([{"highlights": 3}, {}], 3),
        ([{"method": "refined"}, {"method": "excerpts"}], 0),
        ([{"kind": "undated"}, {"kind": "live"}], 0),
    ],
)
def test_only_a_new_source_of_files_with_excerpts_keeps_them_unasked(runs, expected):
    for options in runs:
        writer = ArchiveWriter(ARCHIVE, "site", Options(60, **options))
        writer.configure()
        writer.release()
    assert ms.Archive(ARCHIVE).sources()[0].highlights == expected


def test_they_need_an_archive():
    with pytest.raises(UsageError, match="--highlights is for an archive"):
        ms.Plan(highlights=3)


@pytest.mark.parametrize("is_closed", [False, True])
def test_later_files_compete_with_what_the_window_has(is_closed):
    whistle(0, 500, 0.5), whistle(10, 1500, 0.02)
    if is_closed:
        record(CARD, 60, calls(1))
    archive(highlights=2, method="refined")
    assert heard() == {3: True, 13: True}
    whistle(20, 4000, 0.5), whistle(30, 500, 0.1)  # a new kind, and a weaker one of a known kind
    archive()
    assert heard() == {3: True, 23: True}
    whistle(40, 8000, 0.9)
    archive(highlights=0)
    assert heard() == {3: True, 23: True}
    assert_highlights_are_whole(ARCHIVE)


def test_limits_delete_the_audio_with_the_summary_and_keep_the_rows():
    for start in 0, 60, 120, 180:
        whistle(start)
    archive(keep=180)
    assert heard() == {3: False, 63: True, 123: True, 183: True}
    assert ms.Archive(ARCHIVE).highlights()[0]["position"] is None
    sizes = [path.stat().st_size for path in ARCHIVE.rglob("*T000300Z.flac")]
    with pytest.raises(UsageError, match="no room"):
        archive(max_disk=max(sizes) + 1)
    archive(max_disk=int(2.5 * sum(sizes)))
    assert heard() == {3: False, 63: False, 123: True, 183: True}
    assert_highlights_are_whole(ARCHIVE)

    assert free_space(ARCHIVE, "SITE1", int(1.9 * sum(sizes)))  # as on a full disk
    assert sorted(path.stat().st_size for path in ARCHIVE.rglob("*.flac")) == sorted(sizes)
    whistle(10, 4000)
    archive(max_disk=int(1.9 * sum(sizes)))
    assert heard() == {3: False, 13: False, 63: False, 123: False, 183: True}
    assert_highlights_are_whole(ARCHIVE)


def test_removing_a_source_deletes_its_highlights_and_no_others():
    whistle(0)
    archive(name="one"), archive(name="two")
    remove(None, ARCHIVE, "one")
    assert [row["name"] for row in ms.Archive(ARCHIVE).highlights()] == ["two"]
    assert [path.name for path in ARCHIVE.glob("highlights/*")] == ["two-2"]
    assert_highlights_are_whole(ARCHIVE)


@pytest.mark.parametrize("damage", ["time = 'x'", "descriptor = x'00'", "position = 1e300"])
def test_a_damaged_row_is_an_error(damage):
    whistle(0)
    archive()
    with closing(sqlite3.connect(INDEX)) as db, db:
        db.execute(f"UPDATE highlights SET {damage}")
    with pytest.raises(StateError, match="damaged"):
        ms.Archive(ARCHIVE).highlights()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_run_that_is_killed_at_any_moment_keeps_the_same_highlights():
    whistle(0, 500), whistle(60, 500)
    archive(method="random", highlights=6)
    whistle(10, 3000), whistle(70, 3000)  # one is late, and one resumes its window
    killed = archive_and_kill(3, ("COMMIT",), str(ARCHIVE), OPTIONS)
    assert len(killed) > 8
    for folder in killed:
        assert {3, 63} <= heard(folder).keys()
        assert all(heard(folder).values())
        archive(folder)
        assert heard(folder) == dict.fromkeys([3, 13, 63, 73], True)
        assert_highlights_are_whole(folder)


def test_format_2_is_read_unchanged_and_upgraded_by_a_run_that_is_accepted():
    """Release 0.3.0 wrote the fixture from two files of 1 s, and left the second window open."""

    def everything():
        stored = ms.Archive(ARCHIVE)
        segments = [stored.segments(row["path"]) for row in stored.windows()]
        return stored.windows(), stored.recordings(), stored.events(), segments, stored.highlights()

    with tarfile.open(FIXTURES / "archive-0.3.0.tar.gz") as tar:
        tar.extractall(filter="data")
    index, before = INDEX.read_bytes(), everything()
    assert [len(each) for each in before] == [2, 2, 1, 2, 0]
    assert all(before[3])
    options = {"window": 10, "target_sr": 8000}
    with pytest.raises(MusumError):
        archive(**options, highlights=6, tz="UTC+2")
    assert INDEX.read_bytes() == index

    archive(**options)
    with closing(sqlite3.connect(INDEX)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)
    assert everything()[::2] == before[::2]
    whistle(30)
    archive(**options)
    assert heard() == {}
    whistle(40)
    archive(**options, highlights=1)
    assert heard() == {43: True}
