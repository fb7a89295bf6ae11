"""A card with no options: how its files are dated, and which source each goes to."""

import json
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path

import pytest
import soundfile
from cards import SR, archive
from paths import DATA
from programs import musum
from signals import music

import musum_stream as ms
from musum_stream.errors import MusumError, SourceError
from musum_stream.sources.files.dates import find_times
from musum_stream.sources.files.metadata import read_metadata

pytestmark = pytest.mark.usefixtures("folder")
SEEDS = count()


def write(name, guano=None, comment=None):
    (path := Path("card", name)).parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", SR, 1) as file:
        if comment:
            file.comment = comment
        file.write(music(0.3, seed=next(SEEDS)))
    if guano:
        text = f"GUANO|Version: 1.0\n{guano}\n".encode()
        data = path.read_bytes() + b"guan" + len(text).to_bytes(4, "little") + text
        path.write_bytes(data[:4] + (len(data) - 8).to_bytes(4, "little") + data[8:])
    return path


def run(**options):
    return archive("card", "archive", **{"time_from_name": None, "window": 3600} | options)


def starts():
    return [(row["name"], row["start"].isoformat()) for row in ms.Archive("archive").recordings()]


def said(events):
    return " ".join(event.message for event in events if event.event == "notice")


@pytest.mark.parametrize(
    ("name", "prefix", "time"),
    [
        ("20220103_183000.WAV", "", "2022-01-03T18:30"),
        ("SM3_0+1_20211001$120004.wav", "SM3_0+1", "2021-10-01T12:00:04"),
        ("A-B_20190102_044802_010.wav", "A-B", "2019-01-02T04:48:02.010"),
        ("20191026T000000+1000_REC.flac", "", "2019-10-26T00:00+10:00"),
        ("85_20210614T120000-0300_x [+44.72-062.80].wav", "85", "2021-06-14T12:00-03:00"),
        ("S20260503T053000.25+1000_E20260503T063000.25+1000.wav", "S", "2026-05-03T05:30:00.25+10"),
        ("2022-08-30_12-08-00.wav", "", "2022-08-30T12:08"),
        ("2024-05-03-birdnet-05:30:00.wav", "", "2024-05-03T05:30"),
        ("pond 2026-05-03 0530.wav", "pond", "2026-05-03T05:30"),
        ("2020_20260503053000Z.wav", "2020", "2026-05-03T05:30Z"),
    ],
)
def test_the_usual_names_need_no_pattern(name, prefix, time):
    [stamp], expected = find_times([name], None), datetime.fromisoformat(time)
    when = stamp.when.replace(tzinfo=stamp.offset, microsecond=round(stamp.fraction * 1e6))
    assert (stamp.prefix, when.isoformat()) == (prefix, expected.isoformat())


def test_other_numbers_are_no_times():
    names = [
        "1999-12-31 Live.mp3",
        "20261303_010000.wav",
        "03052026_0100.wav",
        "120260503_0100.wav",
    ]
    assert find_times(names, None) == [None] * 4


@pytest.mark.parametrize(
    ("tags", "time", "serial"),
    [
        ({"guano": "Timestamp: 2021-06-21 20:57:06-4:00\nSerial: S1"}, "20:57:06-04:00", "S1"),
        ({"guano": "Timestamp:2021-06-21T20:57:06.5"}, "20:57:06.500000", ""),
        ({"guano": "Timestamp: 2021-06-31T20:57:06\nSerial: S1"}, None, "S1"),
        (
            {"comment": "Recorded at 20:57:06 21/06/2021 (UTC+5:30) by AudioMoth 0FE081F80FE081F0"},
            "20:57:06+05:30",
            "0FE081F80FE081F0",
        ),
    ],
)
def test_metadata_gives_the_time_and_the_serial_number(tags, time, serial):
    when, found = read_metadata(str(write("a.wav", **tags)))
    assert (when and when.isoformat(), found) == (time and f"2021-06-21T{time}", serial)


def test_a_names_zone_is_its_own_or_the_given_or_the_stored_or_the_metadatas():
    write("A_20260503_010000.wav", "Timestamp: 2026-05-03T01:00:00+02:00")
    write("B_20260503_010000.wav"), write("B_20260503_030000+0100.wav")
    assert [event.zone_from for event in run()[-2:]] == ["the metadata", "the default"]
    write("A_20260503_030000.wav", "Timestamp: 2026-05-03T03:00:00+03:00")
    assert "--tz UTC+03:00" in said(events := run())
    assert events[-2].zone_from == "the archive"
    times = ["01:00:00+02:00", "03:00:00+02:00", "01:00:00+00:00", "02:00:00+00:00"]
    assert [start[11:] for _, start in starts()] == times


def test_a_time_from_metadata_keeps_its_offset_and_a_time_from_a_name_takes_tz():
    write("A_20260503_010000.wav", "Timestamp: 2026-05-03T01:00:00Z\nSerial: 7X")
    write("robin.wav", "Timestamp: 2026-05-03T02:00:00Z\nSerial: 7X")
    run(tz="UTC+2")
    assert starts() == [("A", "2026-05-03T01:00:00+02:00"), ("A", "2026-05-03T04:00:00+02:00")]


def test_a_few_files_with_no_time_are_left_out_and_many_make_the_card_undated():
    write("A_20260503_010000.wav"), write("A_20260503_020000.wav"), write("note.wav")
    with pytest.raises(SourceError, match="1 file or window"):
        run()
    assert "has no time" in ms.Archive("archive").recordings()[-1]["error"]
    shutil.rmtree("archive")
    write("second.wav"), write("third.wav")
    assert "only 2 of the 5 files" in said(run())
    assert [(each.name, each.kind) for each in ms.Archive("archive").sources()] == [
        ("card", "undated")
    ]


@pytest.mark.parametrize("name", [None, "mine"])
def test_an_undated_source_stays_so(name):
    write("A_20260503_010000.wav")
    run(time_from_name="none", name=name)
    write("A_20260503_020000.wav")
    assert "stays undated" in said(events := run(name=name))
    assert (events[-1].name, events[-1].added, events[-1].first) == (name or "card", 1, None)


def test_serial_numbers_tell_recorders_apart_and_an_empty_file_joins_its_neighbours():
    for folder, serial in ("north", "N1"), ("south", "S1"):
        write(f"{folder}/20260503_010000.wav", f"Serial: {serial}")
    Path("card/south/20260503_020000.wav").touch()
    with pytest.raises(SourceError):
        run()
    assert [name for name, _ in starts()] == ["N1", "S1", "S1"]


@pytest.mark.parametrize(
    ("prefixes", "names"),
    [("A1 A2 A3 A4 A5 A6", "A1 A2 A3 A4 A5 A6"), ("01 02 A", "A card"), ("01 01 02", "01 02")],
)
def test_only_numbers_that_never_repeat_are_a_counter(prefixes, names):
    for hour, prefix in enumerate(prefixes.split()):
        write(f"{prefix}_20260503_0{hour}0000.wav")
    assert ("counter" in said(run())) == ("card" in names)
    assert ms.Archive("archive").names == names.split()


@pytest.mark.parametrize("prefix", ["", "A{}_"])
def test_a_source_that_already_holds_such_files_goes_on(prefix):
    for hour in range(3):
        write(f"{prefix.format(hour)}20260503_0{hour}0000.wav", "Serial: N1")
        if hour:
            run(name="card" if hour == 1 else None)
    assert [name for name, _ in starts()] == ["card"] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tz": "UTC+2"}, "'B' with --tz UTC"),
        ({"frame": 0.1}, "'B' with --frame 0.05"),
        ({"target_sr": 16000}, "'B' with .* --target-sr 8000"),
        ({"target_sr": "native"}, "'B' with .* --target-sr 8000"),
        ({"max_disk": 1000, "duration": 0.1}, "no room"),
    ],
)
def test_options_that_do_not_suit_one_source_stop_them_all(options, message):
    write("B_20260503_010000.wav")
    run(target_sr=8000)
    write("A_20260503_010000.wav")
    with pytest.raises(MusumError, match=message):
        run(**{"target_sr": 8000} | options)
    assert ms.Archive("archive").names == ["B"]


@pytest.mark.slow
def test_a_run_ends_with_a_line_for_each_source_and_has_none_for_a_window():
    write("A_20260503_010000.wav"), write("A_20260503_020000.wav"), write("B_20260504_010000.wav")
    command = "summarize", "card", "--archive", "archive", "--method", "random"
    assert musum(*command, "--tz", "UTC+1").stderr.splitlines() == [
        "A: 2 files dated 2026-05-03 01:00 to 2026-05-03 02:00 in UTC+01:00 (from --tz): 2 added.",
        "B: 1 file dated 2026-05-04 01:00 in UTC+01:00 (from --tz): 1 added.",
    ]
    Path("card/B_20260505_010000.wav").touch()
    with pytest.raises(SourceError):
        run()
    write("A_20260502_010000.wav")
    done = musum(*command, "--keep", "1h", "--verbose", "--json")
    assert "a summary that was not kept" in done.stderr
    assert "(from the archive): 1 already archived, 1 left out (card" in done.stderr
    event = json.loads(done.stdout.splitlines()[-2])
    assert (event["event"], event["first"]) == ("archived", "2026-05-02T01:00:00.000+01:00")


@pytest.mark.skipif(not (DATA / "audiomoth").exists(), reason="needs the real recordings")
def test_real_recorders_need_no_options():
    Path("card").mkdir()
    shutil.copy(min((DATA / "audiomoth").glob("*.WAV")), "card/robin.wav")
    shutil.copy(min((DATA / "songmeter").glob("*.flac")), "card")
    run()
    assert starts() == [
        ("242A2604603691DD", "2025-05-03T03:13:00+00:00"),
        ("S4A03895", "2019-05-22T00:00:00+00:00"),
    ]
