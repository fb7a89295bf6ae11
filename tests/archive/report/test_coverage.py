"""The report's lost time and dead air, from archives of known cards."""

import csv
import os
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import BEGIN, SR, archive, at, record, report
from paths import DATA
from signals import music

from musum_stream.archive.windows import WindowStats, put_stats
from musum_stream.core.gaussian import Gaussian

HOUR, DAY = 3600, 86400
CARD = Path("card")
SONG_METER = DATA / "songmeter"
needs_song_meter = pytest.mark.skipif(
    not SONG_METER.is_dir(), reason="needs the Song Meter's day in ../shared"
)


def noise(seconds, dbfs=-30, seed=0):
    return np.random.default_rng(abs(int(seed))).normal(0, 10 ** (dbfs / 20), round(seconds * SR))


def reported(column, **options):
    """Return a column's nonzero values, by the source and the hours since BEGIN."""
    report(Path("archive"), **options)
    with open("report.csv", newline="", encoding="utf-8") as file:
        return {
            (
                row["name"],
                (datetime.fromisoformat(row["start"]) - BEGIN).total_seconds() / HOUR,
            ): value
            for row in csv.DictReader(file)
            if (value := round(float(row[column] or 0), 1))
        }


def page():
    return " ".join(Path("report.html").read_text("utf-8").split())


def text():
    return re.sub("<[^>]*>", "", page())


def change(*statements):
    with closing(sqlite3.connect("archive/archive.sqlite")) as db, db:
        for statement in statements:
            db.execute(statement)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_lost_is_what_was_removed_in_any_order_of_arrival(seed, folder):
    rng = np.random.default_rng(seed)
    day, drift = np.arange(6)[:, None], rng.choice([0, 60, -120])
    block = rng.integers(3, 20) * HOUR + np.arange(6) * rng.choice([600, 900])
    starts = (day * (DAY + drift) + block).ravel().tolist()
    removed = [*rng.choice(starts[1:12], 2, replace=False), *starts[18 : 18 + rng.integers(1, 9)]]
    cut = starts[-3]
    for arrivals in np.array_split(rng.permutation(starts), 2):
        for start in set(arrivals.tolist()) - set(removed):
            record(CARD, start, noise(1, seed=start))
            if start == cut:
                [file] = CARD.glob(f"*{at(cut):%d_%H%M%S}*")
                os.truncate(file, file.stat().st_size - 2 * SR)  # half a second of floats
        archive(CARD, "archive", window=HOUR)
    wanted = {}
    for start, seconds in [*((start, 1) for start in removed), (cut, 0.5)]:
        wanted["SITE1", start // HOUR] = wanted.get(("SITE1", start // HOUR), 0) + seconds
    assert reported("lost") == wanted
    assert sum(reported("expected").values()) == len(starts)
    hour = removed[-1] // HOUR
    narrowed = reported("lost", start=str(at(hour * HOUR)), end=str(at((hour + 1) * HOUR)))
    assert narrowed == {("SITE1", hour): wanted["SITE1", hour]}


@pytest.mark.slow
def test_a_version_1_archive_has_its_recordings_between_its_gaps(folder):
    for start in set(range(0, 3 * HOUR, 900)) - {4500}:
        record(CARD, start, noise(1, seed=start))
    archive(CARD, "archive", window=HOUR)
    change("DELETE FROM recordings")
    assert reported("lost") == {("SITE1", 1): 1}
    assert "1 of 4 recordings missing" in page()


@pytest.mark.slow
def test_a_source_that_stops_comes_first_and_loses_time_until_the_report_ends(folder):
    record(Path("A"), -26 * 365 * DAY, noise(1, seed=99), "A")  # its clock had been reset
    for site, days in ("A", 4), ("B", 3):
        for day in range(days):
            record(Path(site), day * DAY + 6 * HOUR, noise(1, seed=day + 10 * days), site)
        archive(site, "archive", window=HOUR)
    assert reported("lost") == {("B", 78): 1}
    assert page().index("Nothing since Tue 5 May 2026, 06:00:01") < page().index("<bdi>A</bdi>")
    assert "B has recorded nothing for 1 day, since Tue 5 May" in text()
    assert reported("lost", name=["B"]) == {("B", 78): 1}
    assert set(reported("lost", end="2026-05-07")) == {("A", 102), ("B", 78), ("B", 102)}
    assert set(reported("heard", name=["A", "B"], start="25h")) == {("A", 54), ("A", 78), ("B", 54)}


def test_time_after_the_present_is_not_lost(folder):
    yesterday = (datetime.now(UTC) - BEGIN).total_seconds() // HOUR * HOUR - DAY
    for hour in range(3):
        record(CARD, yesterday + hour * HOUR, noise(1, seed=hour))
    archive(CARD, "archive", window=HOUR)
    assert len(reported("lost", end="2199-01-01")) in (22, 23)  # an hour may have begun meanwhile


@pytest.mark.slow
def test_a_dead_microphone_is_dead_air_and_a_quiet_night_is_not(folder):
    for day in range(4):
        for hour, level in (2, -70), (12, -35):
            is_dead = day >= 2
            record(CARD, day * DAY + hour * HOUR, noise(2, -85 if is_dead else level, day + hour))
    events = archive(CARD, "archive", window=HOUR, dead_air=1)
    assert [event for event in events if event.event == "alert"] == []
    dead = {("SITE1", hour): 2 for hour in (50, 60, 74, 84)}
    assert reported("dead") == dead
    assert len(reported("dead", dead_level="-60")) == 6
    change("DELETE FROM recordings")  # version 1 has each window's level
    assert reported("dead") == dead


@pytest.mark.slow
def test_a_microphone_that_dies_on_the_first_day_is_dead_air(folder):
    for start in range(0, 3 * DAY, 12 * HOUR):
        record(CARD, start, noise(1, -85 if start else -50, start))
    archive(CARD, "archive", window=HOUR)
    assert len(reported("dead")) == 5


@pytest.mark.slow
def test_silence_in_a_logged_file_has_exact_times(folder):
    y = music(70)
    y[25 * SR : 50 * SR] = noise(25, -65)
    record(CARD, 0, y)
    archive(CARD, "archive", window=HOUR)
    assert reported("dead") == {("SITE1", 0): 25}
    assert "25 s of dead air</b><span>Sun 3 May 2026, 00:00:25 to 00:00:50" in page()


@pytest.mark.parametrize("heard", [-1, 0.001])
def test_a_window_with_impossible_figures_does_not_stop_the_report(heard, folder):
    record(CARD, 0, noise(1))
    archive(CARD, "archive")
    change("DELETE FROM recordings", f"UPDATE windows SET heard = {heard}, level = NULL")
    assert reported("dead") == {}


def test_undated_files_have_their_alerts_at_the_archives_times(folder):
    record(CARD, 0, np.r_[noise(8), noise(3, -70), noise(4, seed=1)])
    archive(CARD, "archive", time_from_name="none", window=HOUR, dead_air=2)
    assert list(reported("dead").values()) == [3]


def test_a_station_loses_the_time_that_nobody_watched_and_shows_every_alert(folder):
    record(CARD, 0, noise(1))
    archive(CARD, "archive", window=HOUR)
    change("DELETE FROM recordings", "DELETE FROM windows", "UPDATE sources SET kind = 'live'")
    zero = BEGIN.timestamp()
    alerts = [
        (20, '{"kind": "dead_air", "level": -90, "seconds": 20}'),
        (100, '{"kind": "change", "level": -20, "cause": "<b>9 dB louder"}'),
        (2 * HOUR + 63, '{"kind": "recovered", "level": -20, "seconds": 3660, "unwatched": 3600}'),
        (2 * HOUR + 200, '{"kind": "stuck", "level": -20, "seconds": 80}'),
    ]
    with closing(sqlite3.connect("archive/archive.sqlite")) as db, db:
        db.row_factory = sqlite3.Row
        for start in zero, zero + 2 * HOUR:
            model = Gaussian.fit(noise(1)[: 26 * 99].reshape(-1, 26))
            span = start, start + HOUR
            put_stats(db, "SITE1", WindowStats(*span, *span, HOUR, 0, 0, -20, model), HOUR)
        for time, details in alerts:
            db.execute(
                "INSERT INTO events VALUES ('SITE1', ?, 'alert', '', ?)", (zero + time, details)
            )
    assert reported("expected") == {("SITE1", hour): HOUR for hour in range(3)}
    assert reported("lost") == {("SITE1", 1): HOUR}
    assert reported("dead") == {("SITE1", 0): HOUR, ("SITE1", 2): 60}
    assert "SITE1 recorded nothing for 1 h from Sun 3 May 2026, 01:00." in text()
    for words in (
        "not watched, or not saved",
        "Sound changed",
        "&lt;b&gt;9 dB louder",
        "Stuck audio",
    ):
        assert words in page()


@pytest.mark.slow
@needs_song_meter
def test_a_real_day_has_lost_nothing_and_has_no_dead_air(folder):
    archive(SONG_METER, "archive", window=HOUR)
    assert (reported("lost"), reported("dead")) == ({}, {})
    assert list(reported("expected").values()) == [40] * 24


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hours", "off", "words"),
    [
        (range(0, 24, 6), range(30, 126), "4 days from Mon 4 May 2026, 06:00. It lost 16 s"),
        ([5, 6], range(48, 120), "3 days from Tue 5 May 2026, 05:00. It lost 6 s"),
        ([5, 6, 7], range(53, 55), "2 h from Tue 5 May 2026, 05:00. It lost 2 s"),
    ],
)
def test_a_break_has_its_recorders_name_and_its_length_by_the_clock(hours, off, words, folder):
    for hour in range(7 * 24):
        if hour % 24 in hours and hour not in off:
            record(CARD, hour * HOUR, noise(1, seed=hour))
    archive(CARD, "archive", window=DAY)
    report(Path("archive"))
    assert f"SITE1 recorded nothing for {words}" in text()


def test_a_long_break_lasts_until_the_next_recording_though_the_schedule_has_changed(folder):
    for hour in [*range(0, 78, 6), *range(189, 264, 6)]:  # back on a Sunday evening, 3 h later
        record(CARD, hour * HOUR, noise(1, seed=hour))
    archive(CARD, "archive", window=DAY)
    report(Path("archive"))
    assert "SITE1 recorded nothing for 4 days 15 h from Wed 6 May 2026, 06:00." in text()


def song_meter_days(days, hours, change):
    """Archive days that are made from the real one, with two recordings in each of some hours."""
    rng, files = np.random.default_rng(0), sorted(SONG_METER.glob("*.flac"))
    for day, hour, half in product(range(days), hours, range(2)):
        y = soundfile.read(files[4 * hour + 2 * half])[0]
        y = np.roll(y - y.mean(), rng.integers(len(y))) * rng.uniform(0.9, 1.1)
        y = change(y + rng.normal(0, 2e-4, len(y)), 24 * day + hour + half / 2)
        record(CARD, day * DAY + hour * HOUR + half * 1800, y)
    archive(CARD, "archive", window=HOUR)


@pytest.mark.slow
@needs_song_meter
@pytest.mark.parametrize("level", [-58, -64, -84])  # the nights lie at -50 to -56 dBFS
def test_hiss_is_dead_air_and_is_neither_unusual_nor_usual(level, folder):
    song_meter_days(7, [1, 2, 3], lambda y, hour: y if hour < 72 else noise(10, level, 2 * hour))
    dead = {("SITE1", 24 * day + hour): 20 for day in range(3, 7) for hour in (1, 2, 3)}
    for kind in "dated", "format 1", "live":
        if kind == "format 1":
            change("DELETE FROM recordings")
        if kind == "live":
            change("UPDATE sources SET kind = 'live'", "DELETE FROM events")
        assert reported("dead").keys() == dead.keys()
        novelty = reported("novelty")
        assert len(novelty) == 9
        assert max(novelty.values()) < 2.5
    assert reported("dead", dead_level="-90") == {}


@pytest.mark.slow
@needs_song_meter
def test_hiss_that_fills_no_window_is_found_by_its_level(folder):
    song_meter_days(
        2, [1, 2, 3], lambda y, hour: noise(10, -64, 2 * hour) if 25 < hour < 26.5 else y
    )
    assert reported("dead") == {("SITE1", 25): 10, ("SITE1", 26): 10}
    assert "SITE1 had dead air for 1 h from Mon 4 May 2026, 01:30" in text()
    assert len(reported("novelty")) == 4


@pytest.mark.slow
@needs_song_meter
def test_calm_nights_are_not_hiss(folder):
    song_meter_days(3, [1, 3, 12], lambda y, hour: y * 0.4 if 24 < hour < 30 else y)
    assert reported("dead") == {}


@pytest.mark.slow
@needs_song_meter
def test_a_recorder_that_hears_only_itself_every_night_is_not_dead(folder):
    song_meter_days(
        3, [1, 2, 8, 9], lambda y, hour: noise(10, -64, 2 * hour) if hour % 24 < 4 else y
    )
    assert reported("dead") == {}


@pytest.mark.slow
@needs_song_meter
def test_a_loud_night_stands_out_in_three_days_and_its_absence_is_not_promised(folder):
    def rumble(y, hour):
        return y + np.convolve(noise(10, -50), np.hanning(40), "same")[: len(y)] * (hour // 1 == 26)

    song_meter_days(3, [0, 1, 2, 3, 10, 11, 12, 13, 14], rumble)
    assert [key for key, value in reported("novelty").items() if value >= 2.5] == [("SITE1", 26)]
    assert "1 window stands out" in text()
    report(Path("archive"), end="2026-05-03")
    assert "Too soon to say." in text()
    assert "None stands out" not in text()
