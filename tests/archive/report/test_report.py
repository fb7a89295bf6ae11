import base64
import csv
import io
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import SR, archive, at, record, report
from programs import allowed, musum
from scipy import signal
from signals import music

import musum_stream as ms
from musum_stream.archive.report.players import embedded_audio
from musum_stream.errors import MusumError, OutputError, StateError, UsageError

HOUR = 3600
NAME = '=<img src=x onerror="alert(1)"> $title'
HUM, STATIC, TELEPHONE, MUFFLED, MUSIC = ODD_HOURS = [38, 77, 130, 221, 238]
SILENT_HOUR, MISSED_HOURS = 50, range(100, 108)


def filtered(y, kind, hz, order):
    return signal.sosfilt(signal.butter(order, hz, kind, fs=SR, output="sos"), y)


def field(hour, rng):
    """Two seconds of wind and hiss, with a chorus at dawn."""
    y = filtered(rng.normal(0, 0.03, 2 * SR), "low", 400, 1) + rng.normal(0, 0.001, 2 * SR)
    time = np.arange(SR // 5) / SR
    for _ in range(rng.poisson(25 * np.exp(-((hour % 24 - 5.5) ** 2) / 2))):
        start = rng.integers(len(y) - len(time))
        chirp = signal.chirp(time, rng.uniform(2000, 6000), 0.2, rng.uniform(2000, 6000))
        y[start : start + len(time)] += 0.03 * np.hanning(len(time)) * chirp
    return y * rng.uniform(0.8, 1.25)


@pytest.fixture(scope="module")
def ten_days(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("ten_days"), np.random.default_rng(0)
    changes = {
        HUM: lambda y: y + 0.05 * signal.sawtooth(2 * np.pi * 100 * np.arange(len(y)) / SR, 0.5),
        STATIC: lambda y: y + rng.normal(0, 0.006, len(y)),
        TELEPHONE: lambda y: filtered(y, "band", [300, 3400], 4),
        MUFFLED: lambda y: filtered(y, "low", 1000, 2),
        MUSIC: lambda y: music(2) / 10,
        SILENT_HOUR: np.zeros_like,
    }
    for hour in set(range(10 * 24)) - set(MISSED_HOURS):
        y = field(hour, rng)[: SR // 10 if hour == 200 else None]
        record(folder / "card", hour * HOUR, changes.get(hour, np.asarray)(y))
    archive(folder / "card", folder / "archive", window=HOUR, name=NAME, tz="UTC+2")
    return folder / "archive"


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_planted_anomalies_are_the_most_novel_of_ten_days(ten_days, folder):
    assert musum("report", ten_days, "-o", "week.html").code == 0
    rows = table("week.csv")
    assert ",".join(rows[0]).startswith(
        "name,start,end,heard,silent,missed,level,novelty,path,expected,lost,dead,db_123,db_246,"
    )
    assert {row["name"] for row in rows} == {f"'{NAME}"}
    assert (rows[0]["start"], len(rows)) == ("2026-05-03T00:00:00+02:00", 10 * 24)
    ranked = sorted(range(len(rows)), key=lambda hour: -float(rows[hour]["novelty"] or 0))
    assert sorted(ranked[:5]) == ODD_HOURS
    unheard = [hour for hour, row in enumerate(rows) if not row["novelty"]]
    assert unheard == [SILENT_HOUR, *MISSED_HOURS]
    assert all(Path(row["path"]).is_file() for row in rows if row["novelty"])

    report(ten_days, Path("week.html"), start="2026-05-04", end="2026-05-05", tz="utc")
    narrowed = table("week.csv")
    assert narrowed[0]["start"] == "2026-05-04T00:00:00+00:00"
    assert [row["novelty"] for row in narrowed] == [row["novelty"] for row in rows[26:74]]


@pytest.mark.slow
def test_the_page_stands_alone_and_answers_its_questions(ten_days, folder, page):
    report(ten_days)
    page.set_viewport_size({"width": 360, "height": 700})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path("report.html").absolute().as_uri())
    assert [url for url in requests[1:] if not url.startswith("data:")] == []
    assert page.inner_text("h1") == NAME
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    missed = page.inner_text("#missed")
    assert "Thu 7 May 2026, 04:00 to 11:00:02 (8 recordings missing)" in missed
    assert "2 s of dead air\nTue 5 May 2026, 02:00 to 02:00:02" in missed
    cards = page.locator(".card.odd").all_inner_texts()
    for when, why in [
        ("Mon 4 May 2026, 14:00", "dB louder below"),
        ("Fri 8 May 2026, 10:00", "dB quieter above"),
    ]:
        assert any(when in card and why in card for card in cards), cards
    page.wait_for_function(
        "() => [...document.querySelectorAll('.card audio')].every(a => a.duration > 0.9)"
    )
    assert page.locator(".card audio").count() == 6
    assert page.evaluate("[...document.images].map(i => i.naturalWidth)") == [240, 240, 24]

    def choose(day, hour):
        calendar = page.locator(".calendar svg")
        box = calendar.bounding_box()
        x, y = (day + 0.5) / 10 * box["width"], (hour + 0.5) / 24 * box["height"]
        calendar.click(position={"x": x, "y": y})
        return page.inner_text(".panel")

    assert "1 of 1 recording missing" in choose(4, 5)
    assert "Mon 11 May 2026, 17:00 to 18:00" in choose(8, 17)
    page.wait_for_function("() => document.querySelector('.panel audio').currentTime > 0")
    page.keyboard.press("ArrowRight")
    assert "Tue 12 May 2026, 17:00 to 18:00" in page.inner_text(".panel")

    Path("far/away").mkdir(parents=True)
    page.goto(Path(shutil.move("report.html", "far/away")).absolute().as_uri())
    assert "Mon 11 May 2026, 17:00 to 18:00" in choose(8, 17)
    page.get_by_text("There is no player").wait_for()

    assert page.locator(".calendar .dot").get_attribute("d").count("M") == len(ODD_HOURS)
    assert "Mon 4 May 2026, 14:00 to 15:00" in choose(1, 14)
    page.wait_for_function("() => document.querySelector('.panel audio').currentTime > 0")
    assert not page.get_by_text("There is no player").is_visible()

    playing = page.evaluate(
        """async () => {
            const players = [...document.querySelectorAll("audio")];
            for (const player of players.slice(0, 3)) {
                player.loop = true;
                await player.play();
            }
            return players.map(player => !player.paused);
        }"""
    )
    assert np.flatnonzero(playing).tolist() == [2]


@pytest.mark.slow
def test_one_anomaly_among_sixteen_short_windows_comes_first(folder):
    y = music(16 * 4)
    y[28 * SR : 32 * SR] = filtered(y[28 * SR : 32 * SR], "band", [300, 3400], 2)
    record(Path("card"), 0, y[: -SR * 37 // 10])
    archive("card", "archive", window=4, keep=8)
    report(Path("archive"))
    rows = table("report.csv")
    assert max(rows, key=lambda row: float(row["novelty"]))["start"] == at(28).isoformat()
    assert [bool(row["path"]) for row in rows] == [False] * 14 + [True] * 2
    assert "1 window stands out" in Path("report.html").read_text("utf-8")


def test_dead_air_is_shown_for_as_long_as_it_lasted(folder):
    y = music(30)
    y[8 * SR : 19 * SR] /= 10_000
    record(Path("card"), 0, y)
    archive("card", "archive", dead_air=3, dead_level=-50)
    report(Path("archive"))
    page = Path("report.html").read_text("utf-8")
    assert "11 s of dead air</b><span>Sun 3 May 2026, 00:00:08 to 00:00:19" in page


def test_an_embedded_player_has_no_dc_offset(folder):
    soundfile.write("summary.flac", 0.03 + music(1) / 100, SR, "PCM_24")
    mp3 = base64.b64decode(embedded_audio("summary.flac").partition(",")[2])
    y, _ = soundfile.read(io.BytesIO(mp3))
    assert abs(y.mean()) < 0.005 < 0.05 < y.std()


def test_a_long_list_can_be_opened(folder):
    record(Path("card"), 0, 1)
    for number in range(1, 12):
        Path(f"card/SITE1_20260503_00{number:02}00.WAV").write_text(f"not audio {number}")
    with suppress(MusumError):
        archive("card", "archive")
    report(Path("archive"))
    _, _, hidden = Path("report.html").read_text("utf-8").rpartition("<summary>and 3 more")
    assert "SITE1_20260503_001100.WAV" in hidden.partition("</details>")[0]


def test_a_report_says_what_is_wrong_and_replaces_only_reports(folder):
    record(Path("card"), 0, np.zeros(SR))
    archive("card", "archive")
    for arguments, error, message in [
        ({"archive": Path("card")}, StateError, "not an archive"),
        ({"start": "2027-01-01"}, UsageError, "from 2026-05-03 to 2026-05-03"),
        ({"end": "03/05/2026"}, UsageError, "not a date"),
        ({"out": Path("week.csv")}, UsageError, "named .html"),
    ]:
        with pytest.raises(error, match=message):
            report(**{"archive": Path("archive")} | arguments)
    Path("report.csv").write_text("my,labels")
    with pytest.raises(OutputError, match="not a report"):
        report(Path("archive"))
    assert Path("report.csv").read_text() == "my,labels"
    report(Path("archive"), overwrite=True)
    report(Path(shutil.move("archive", allowed("moved ?#%"))))
    assert "Too soon to say" in Path("report.html").read_text("utf-8")
    assert len(ms.Archive(allowed("moved ?#%")).windows()) == 1


@pytest.mark.slow
def test_a_mailed_copy_plays_an_unusual_window_that_has_no_card(folder, page):
    rng = np.random.default_rng(0)
    for hour in range(10):
        y = field(12, rng)
        record(Path("card"), hour * HOUR, y + rng.normal(0, 0.02 * (hour in (4, 5)), len(y)))
    archive("card", "archive", window=HOUR)
    report(Path("archive"))
    shutil.rmtree("archive")
    page.goto(Path("report.html").absolute().as_uri())
    assert page.locator(".card.odd").count() == 1
    for hour in 4, 5:
        strip = page.locator(".strip svg")
        strip.click(position={"x": (hour + 0.5) / 10 * strip.bounding_box()["width"], "y": 9})
        assert f"0{hour}:00 to" in page.inner_text(".panel")
        page.wait_for_function(
            """() => {
                const player = document.querySelector(".panel audio");
                return player.src.startsWith("data:") && player.currentTime > 0;
            }"""
        )
