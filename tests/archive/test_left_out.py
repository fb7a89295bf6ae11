"""Mishaps with a card. Each file is either archived or named, and the run fails if it is named."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import PATTERN, QUICK, SR, archive, mishap, record
from programs import ffmpeg, mkfifo, symlink
from signals import music

import musum_stream as ms
from musum_stream.errors import SourceError
from musum_stream.run.catalog import spool
from musum_stream.sources.files.audiomoth import expanded_seconds

CARD, ARCHIVE = Path("card"), Path("archive")
FIRST = CARD / "SITE1_20260503_000000.WAV"
pytestmark = pytest.mark.usefixtures("folder")


def heard():
    return round(sum(row["heard"] for row in ms.Archive(ARCHIVE).windows()), 2)


def failure(**options):
    """Return the errors of a run that must fail, and the names of the files that it left out."""
    events = []
    with pytest.raises(SourceError, match="Everything else was archived") as raised:
        events.extend(ms.Run(CARD, ms.Plan(archive=ARCHIVE, **QUICK | options)))
    errors = [event.message for event in events if event.event == "error"]
    return " ".join([*errors, str(raised.value)]), [Path(name).name for name in events[-1].left_out]


@pytest.mark.parametrize("reading", [1, 2])
@pytest.mark.parametrize("kind", ["error", "cut", "zeros", "finish"])
def test_a_file_that_fails_or_changes_is_completed_by_the_next_run(monkeypatch, kind, reading):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1)  # so that each file is read twice
    record(CARD, 0, 4), record(CARD, 10, 1)
    with mishap(FIRST, kind, reading, 0.6):
        assert failure()[1] == [FIRST.name]
    assert (3.3 if kind == "error" else 1) <= heard() < 3.5
    archive(CARD, ARCHIVE)
    stored = ms.Archive(ARCHIVE)
    assert (heard(), stored.model().count) == (5, pytest.approx(100, abs=1))
    assert [(row["heard"], row["error"]) for row in stored.recordings()] == [(4, None), (1, None)]


def test_a_whole_copy_completes_a_cut_off_one_in_the_same_run():
    record(CARD, 0, 4)
    whole = FIRST.read_bytes()
    FIRST.write_bytes(whole[: len(whole) // 2])
    FIRST.with_stem(f"{FIRST.stem} copy").write_bytes(whole)
    archive(CARD, ARCHIVE)
    assert heard() == 4


@pytest.mark.parametrize("format", ["flac", "mp3"])
def test_a_read_error_in_a_compressed_file_costs_nothing(format):
    record(Path("original"), 0, 6), CARD.mkdir()
    ffmpeg("-i", Path("original", FIRST.name), "-f", format, FIRST)
    with mishap(FIRST, "error", 1, 0.5):
        assert os.strerror(errno.EIO) in failure()[0]
    archive(CARD, ARCHIVE)
    assert heard() == 6


@pytest.mark.parametrize("format", ["wav", "mp3", "ogg", "ipod"])
def test_reading_from_the_middle_of_a_file_is_no_mishap(format):
    record(Path("original"), 0, 6), CARD.mkdir()
    ffmpeg("-i", Path("original", FIRST.name), "-f", format, FIRST)
    assert archive(FIRST, ARCHIVE, start=3.3)[-1].added == 1
    assert heard() == pytest.approx(2.7, abs=0.06)


def test_files_like_the_recordings_are_named_and_their_companions_are_not():
    record(CARD, 0, 1)
    for ending in "000000.txt", "000000.pkf", "000010.w4v", "000020.zc", "000030.csv":
        (CARD / f"SITE1_20260503_{ending}").write_bytes(b"not audio")
    (CARD / "firmware.bin").write_bytes(b"not audio")
    errors, left_out = failure()
    assert left_out == ["SITE1_20260503_000010.w4v", "SITE1_20260503_000020.zc"]
    assert "Convert it" in errors
    soundfile.write(CARD / "SITE1_20260503_000010_000.wav", music(1, seed=1), SR)
    record(CARD, 20, 1)
    assert archive(CARD, ARCHIVE)[-1].left_out == ()
    assert [row["error"] for row in ms.Archive(ARCHIVE).recordings()] == [None] * 3


def test_a_named_pipe_and_a_broken_link_are_left_out():
    record(CARD, 0, 1)
    mkfifo(CARD / "SITE1_20260503_000010.WAV")
    symlink("gone", CARD / "SITE1_20260503_000020.WAV")
    assert (len(failure()[1]), heard()) == (2, 1)


def test_a_folder_that_cannot_be_listed_is_named_and_the_rest_is_done(monkeypatch):
    def scandir(folder, scandir=os.scandir):
        if str(folder).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(folder)

    record(CARD, 0, 1), record(CARD / "locked", 10, 1)
    monkeypatch.setattr(os, "scandir", scandir)
    assert "locked: Permission denied" in failure()[0]
    assert heard() == 1
    with pytest.raises(SourceError, match="locked"):
        list(ms.Run(CARD, ms.Plan(out="all.wav", method="random")))
    assert ms.load("all.wav").heard == 1
    with pytest.warns(match="locked"):
        ms.summarize(CARD, 1, "random")
    rows = ms.batch(CARD, "small", 1, method="random", jobs=1, progress=False)
    assert (len(rows), [Path(name).name for name in rows.failures]) == (1, ["locked"])


def triggered():
    """Write two calls of 0.5 s, with a pause of 2,000 blocks between them."""
    calls = np.int16(np.random.default_rng(0).normal(0, 3000, (2, SR // 2)))
    pause = np.int16([*(1 if 2000 >> bit & 1 else -1 for bit in range(32)), *[0] * 224])
    CARD.mkdir()
    soundfile.write(path := CARD / "20260503_000000T.WAV", np.r_[calls[0], pause, calls[1]], SR)
    return path, calls


def test_a_triggered_file_is_refused_wherever_times_matter():
    path, _ = triggered()
    assert expanded_seconds(str(path)) == pytest.approx(1 + 2000 * 256 / SR, abs=0.01)
    for options in {"window": 10}, {"time_from_name": PATTERN}, {"start_time": "2026-05-03"}:
        with pytest.raises(SourceError, match="one file for each event"):
            ms.Run(path, ms.Plan(**options))
    assert list(ms.Run(path, ms.Plan(method="random")))[-1].event == "summary"


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_triggered_files_events_take_its_place(is_kept):
    path, calls = triggered()
    assert "one file for each event" in failure(time_from_name=None)[0]
    for name, call in zip(["000023_100", "000023_700"], calls, strict=True):
        soundfile.write(CARD / f"20260503_{name}.WAV", call, SR)
    if not is_kept:
        path.unlink()
    assert archive(CARD, ARCHIVE, time_from_name=None)[-1].left_out == ()
    rows = ms.Archive(ARCHIVE).recordings()
    assert [(row["heard"], row["error"]) for row in rows] == [(0.5, None)] * 2


@pytest.mark.parametrize("pattern", [PATTERN, "none"])
def test_a_recording_that_has_moved_is_found_at_its_new_path(pattern):
    def files():
        stored = ms.Archive(ARCHIVE)
        segments = stored.segments(stored.windows()[0]["path"])
        assert min(segments).file == stored.recordings()[0]["file"]
        return [os.path.relpath(row["file"]).split(os.sep)[0] for row in stored.recordings()]

    record(CARD, 0, 1), record(CARD, 10, np.zeros(SR))
    archive(CARD, ARCHIVE, time_from_name=pattern, name="a")
    CARD.rename("moved")
    shutil.copytree("moved", "spare")
    archive([Path("moved"), Path("spare")], ARCHIVE, time_from_name=pattern, name="a")
    assert files()[:2] == ["moved", "moved"]
    Path("tagged").mkdir()
    ffmpeg(
        "-i",
        Path("moved", FIRST.name),
        "-c",
        "copy",
        "-metadata",
        "title=b",
        Path("tagged", FIRST.name),
    )
    archive("tagged", ARCHIVE, time_from_name=pattern, name="a")
    assert files()[:2] == ["tagged", "moved"]
