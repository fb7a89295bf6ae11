"""What was heard: the report's sounds, its table for Raven, and the same choice as audio."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import SR, archive, calls, record, report
from click.testing import CliRunner

import musum_stream as ms
from musum_stream.cli.app import app
from musum_stream.errors import OutputError

HOUR, DAY = 3600, 86400
NAME = "=<b>site"
ODD = 2 * DAY + HOUR  # the one window with two rare sounds
RARE = [(2, 3000, 0.5), (5, 7000, 0.1)]
PLAYING = "[...document.querySelectorAll('audio')].filter(each => !each.paused)"
pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """Four files a night. The first always has a call at 500 Hz, which is loudest on day 0."""
    folder = tmp_path_factory.mktemp("week")
    for day in range(6):
        record(folder / "card", day * DAY, calls(4, (2, 500, 0.05 - day / 500), seed=day))
        for start in range(day * DAY + HOUR, day * DAY + 4 * HOUR, HOUR):
            record(folder / "card", start, calls(8, *RARE * (start == ODD), seed=start))
    archive(folder / "card", folder / "archive", window=HOUR, name=NAME, highlights=6)
    return folder / "archive"


def selections():
    with open("report.selections.txt", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def merge(*arguments):
    command = ["merge", *map(str, arguments), "-o", "heard.flac", "--method", "highlights"]
    return CliRunner().invoke(app, command)


def pitches(summary):
    edges = np.cumsum([round((end - start) * SR) for start, end in summary.spans])
    pieces = np.split(summary.y, edges[:-1])
    return [round(abs(np.fft.rfft(y)).argmax() * SR / len(y), -2) for y in pieces]


def test_ravens_table_has_every_highlight_in_its_file_and_in_the_sequence_of_files(week):
    report(week)
    files = sorted(week.with_name("card").iterdir())
    sequence = np.concatenate([soundfile.read(file)[0] for file in files])
    rows = selections()
    assert len(rows) == len(ms.Archive(week).highlights()) == 8
    for row in rows:
        first, last = (round(float(row[f"{key} Time (s)"]) * SR) for key in ("Begin", "End"))
        offset = round(float(row["File Offset (s)"]) * SR)
        y, _ = soundfile.read(row["Begin Path"], last - first, offset)
        np.testing.assert_array_equal(y, sequence[first:last])
        hz = abs(np.fft.rfft(y)).argmax() * SR / len(y)
        assert float(row["Low Freq (Hz)"]) < hz < float(row["High Freq (Hz)"])
    assert rows[0]["Annotation"] == f"'{NAME}, highlight 3"

    report(week, start="2026-05-08")
    assert [float(row["Begin Time (s)"]) for row in selections()] == [pytest.approx(1.8, abs=0.2)]


def test_a_table_that_somebody_has_annotated_is_not_replaced(week):
    report(week)
    table = Path("report.selections.txt")
    table.write_bytes(edited := table.read_bytes().replace(b"highlight 1", b"an owl"))
    with pytest.raises(OutputError, match="annotations"):
        report(week)
    assert table.read_bytes() == edited
    report(week, overwrite=True)
    assert table.read_bytes() != edited


def test_merge_joins_each_kind_once_in_time_order_and_the_best_if_room_is_short(week):
    assert merge(week).exit_code == 0
    summary = ms.load("heard.flac")
    assert pitches(summary) == [500, 3000, 7000]
    assert (summary.method, summary.spans[1][0]) == ("highlights", pytest.approx(ODD + 2, abs=0.4))
    assert merge(week, "-d", 2.5).exit_code == 0
    summary = ms.load("heard.flac")
    assert pitches(summary) == [3000, 7000]
    assert summary.duration == pytest.approx(2.5, abs=1e-4)
    assert "no audio of highlights" in str(merge(week, "--from", "2026-05-08T01:00").exception)


def test_a_kind_whose_best_audio_was_deleted_is_played_from_another_night(week, capfd):
    shutil.copytree(week, "copy")
    archive(week.with_name("card"), "copy", window=HOUR, name=NAME, keep="36h")
    assert merge("copy").exit_code == 0
    assert "left out 2 of the sounds" in capfd.readouterr().err
    assert ms.load("heard.flac").spans == (pytest.approx((4 * DAY + 1.8, 4 * DAY + 3.3), abs=0.2),)
    report("copy")
    assert Path("report.html").read_text("utf-8").count("no longer in the archive") == 2


def test_a_source_that_keeps_none_is_not_said_to_have_heard_nothing():
    record(Path("card"), 0, calls(8, *RARE))
    archive("card", "archive")
    report("archive")
    text = Path("report.html").read_text("utf-8")
    assert "are not being kept" in text
    assert "No sound stood out" not in text
    assert selections() == []


def test_the_server_gives_a_station_its_own_highlights_and_no_others(week):
    exceptions = pytest.importorskip("starlette.exceptions")
    from musum_stream.monitor.routes import _archived_file

    file = Path(ms.Archive(week).highlights()[0]["path"])
    path = file.relative_to(week).as_posix()
    assert _archived_file(ms.Plan(archive=week, name=NAME), path).path == file
    with pytest.raises(exceptions.HTTPException):
        _archived_file(ms.Plan(archive=week, name="other"), path)


@pytest.mark.slow
@pytest.mark.parametrize("is_mailed", [False, True])
def test_the_page_plays_the_sounds_and_each_windows_own(week, page, is_mailed):
    shutil.copytree(week, "copy")
    report("copy", dead_level=-90)  # or the steady noise would be a dead microphone's hiss
    if is_mailed:
        shutil.rmtree("copy")
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_default_timeout(15_000)
    page.goto(Path("report.html").absolute().as_uri())
    cards = page.locator("#heard article").all_inner_texts()
    assert len(cards) == 3
    assert "Tue 5 May 2026, 01:00:01" in cards[0]
    assert "SITE1_20260505_010000.WAV at 1." in cards[0]
    assert "5 more like it" in cards[2]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#sound-1 audio").evaluate("audio => audio.play()")

    page.locator("svg[data-squares]").focus()
    for key in "Down", "Down", "Right", "Right":
        page.keyboard.press(f"Arrow{key}")
    page.wait_for_function(f"() => {PLAYING}.map(each => Math.round(each.duration)) == '3'")
    for part in ".panel", "#unusual-1":
        buttons = page.locator(f"{part} .highlights button")
        assert buttons.all_inner_texts() == ["▸ 01:00:01", "▸ 01:00:04"]
        player = page.locator(f"{part} audio").first.element_handle()
        buttons.first.click()
        page.wait_for_function("audio => audio.paused && audio.currentTime > 1", arg=player)
        assert player.evaluate("audio => audio.currentTime") < 2.5  # it stopped before the end
        buttons.last.click()
        page.wait_for_function("audio => audio.played.length && !audio.paused", arg=player)
        assert player.evaluate("audio => audio.currentTime") >= 1.5
