import dataclasses
import os
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import EXAMPLES

from musum_stream.errors import UsageError
from musum_stream.monitor.station_list import KEYS, read_stations
from musum_stream.redaction import public_stem
from musum_stream.run import Plan
from musum_stream.sources import RawFormat, station_name

JAZZ = '[stations.jazz]\nsource = "https://radio.example/jazz.mp3"\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "se/s@me#1")
    (folder := tmp_path / "100%d").mkdir()

    def read(text, encoding="utf-8"):
        (folder / "list.toml").write_bytes(text.encode(encoding))
        return read_stations(folder / "list.toml")

    read.folder = folder
    return read


def test_the_example_gives_each_station_the_top_keys_unless_it_has_its_own(monkeypatch):
    pytest.importorskip("apprise")
    monkeypatch.setenv("NTFY_TOPIC", "alerts")
    monkeypatch.setenv("CAMERA_PASSWORD", "p@ss/w#rd")
    examples = EXAMPLES
    stations = read_stations(examples / "stations.toml")
    assert list(stations) == ["jazz", "Radio 3", "garden"]
    jazz, three, garden = (entry.plan for entry in stations.values())
    assert (jazz.name, jazz.window, jazz.keep, jazz.dead_air) == ("jazz", 3600, 90 * 86400, 30)
    assert Path(jazz.archive) == examples / "archive"
    assert (three.dead_air, three.notify) == (20, ("ntfys://ntfy.example/alerts",))
    assert (garden.method, garden.dead_level, garden.notify) == ("excerpts", -80, ())
    assert stations["garden"].source == "rtsp://viewer:p%40ss%2Fw%23rd@camera.example/1"
    assert "w%23rd" not in repr(stations)
    assert "alerts" not in repr(stations)


@pytest.mark.parametrize(
    ("source", "value", "shown"),
    [
        ("https://radio.example/hls/${V}.m3u8", "sesame", "https://radio.example/…"),
        ("https://radio.example/jazz-${V}.mp3", "sesame", "https://radio.example/…"),
        ("https://radio.example/${V}/jazz.mp3", "sesame", "https://radio.example/…/jazz.mp3"),
        ("https://al:${V}@radio.example/jazz.mp3", "sesame", "https://radio.example/jazz.mp3"),
        ("https://radio.example${V}", "/sesame.mp3", "https://…"),
        ("https://${V}.radio.example/jazz.mp3", "sesame", "https://…"),
        ("rtsp://camera.example:${V}/1", "8554", "rtsp://…"),
        ("${V}/jazz.mp3", "https://sesame.example", "…"),
        ("${V}", "https://sesame.example/sesame.mp3", "…"),
    ],
)
def test_no_part_of_a_source_that_came_from_a_variable_is_in_its_name(
    read, monkeypatch, source, value, shown
):
    monkeypatch.setenv("V", value)
    url = read(f'[stations.jazz]\nsource = "{source}"')["jazz"].source
    assert url == source.replace("${V}", value)
    assert station_name(url) == shown
    assert "sesame" not in public_stem(url)


def test_every_option_of_a_plan_is_a_key():
    set_by_watch, for_files = {"name", "lean"}, {"skim", "keep_channels"}
    assert {field.name for field in dataclasses.fields(Plan)} - set(
        KEYS
    ) == set_by_watch | for_files


@pytest.mark.parametrize("window", ["5400", "5400.0", "5_400", '"1,5 H"', "01:30:00", '"${T}"'])
def test_a_value_is_the_same_however_it_is_spelt(read, monkeypatch, window):
    monkeypatch.setenv("T", "90m")
    assert read(f"window = {window}\n{JAZZ}") == read(f'window = "1h30m"\n{JAZZ}')


def test_a_list_saved_on_windows_reads_the_same(read):
    assert read(JAZZ.replace("\n", "\r\n"), "utf-8-sig") == read(JAZZ)
    with pytest.raises(UsageError, match="UTF-8"):
        read(JAZZ, "utf-16")


def test_paths_and_scripts_are_found_from_the_lists_folder(read):
    for name in "list.m3u", "page me", "hook":
        (read.folder / name).touch()
    first, second = read("""
        [stations.first]
        source = "list.m3u"
        window = "1h"
        out = "%Y%m%d%H.wav"
        on_alert = "page me"
        [stations.second]
        source = "mic:usb"
        on_alert = "./hook --to $${USER}"
        rate = 8000
        channels = 1
    """).values()
    assert Path(first.source) == read.folder / "list.m3u"
    assert first.plan.out == os.path.join(read.folder.parent, "100%%d", "%Y%m%d%H.wav")
    assert (first.plan.archive, Path(first.plan.on_alert)) == (None, read.folder / "page me")
    assert shlex.split(second.plan.on_alert) == [str(read.folder / "hook"), "--to", "${USER}"]
    assert (second.source, second.raw) == ("mic:usb", RawFormat(8000, 1, "s16le"))
    assert Path(second.plan.archive) == read.folder / "archive"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (JAZZ + "dead_iar = 5", "station 'jazz': unknown key 'dead_iar'.*is dead_air"),
        (JAZZ + "Dead-Air = 5", "nearest valid key is dead_air"),
        ("windw = 5\n" + JAZZ, "list.toml: unknown key 'windw'.*is window"),
        (JAZZ.replace("source", "url"), "nearest valid key is source"),
        (JAZZ.replace("stations", "station"), "nearest valid key is stations"),
        (JAZZ.replace("stations.", ""), r"\[stations.NAME\]"),
        (JAZZ.replace(".jazz]", ".radio.fm]"), "name has a dot"),
        (JAZZ.replace("[stations.jazz]", "[[stations]]"), "no stations by name"),
        ("", "no stations"),
        ("[stations]\njazz = 'https://radio.example/${SECRET}'", "not a table"),
        ("[stations.jazz]", "station 'jazz': it has no source"),
        (JAZZ + JAZZ, "twice.*line 3"),
        (JAZZ + "window = 1h", "line 3.*quotes"),
        ("serve = 8080\n" + JAZZ, "--serve"),
        (JAZZ + "window = 'hourly'", "station 'jazz': window: 'hourly' is not a time"),
        (JAZZ + "window = true", "window: it takes one number or text"),
        (JAZZ + "window = nan", "not a time"),
        (JAZZ + "dead_level = 5", "station 'jazz': dead_level: it must be between"),
        (JAZZ + "seed = 1.5", "seed: '1.5' is not a whole number"),
        (JAZZ + "method = 'refind'", "station 'jazz'.*refined"),
        (JAZZ + "method = 'lexrank'", "whole track"),
        (JAZZ + "rate = 8000", "both rate and channels"),
        (JAZZ + "tz = 'Mars/Olympus'", "station 'jazz'.*Mars"),
        (JAZZ + "archive = ''", "archive: it is empty"),
        (JAZZ + "header = '${SECRET}'", "header: .*Name: value"),
        (JAZZ + "window = '${SECRET}'", r"'\$\{SECRET\}' is not a time"),
        (JAZZ + "method = '${SECRET}'", r"\$\{SECRET\}"),
        (JAZZ + "window = '${UNSET_VARIABLE}'", "UNSET_VARIABLE is not set"),
        (JAZZ + "window = '${A B}'", r"written \$\{NAME\}"),
        (JAZZ.replace("https", "htp"), "source: .*https"),
        (JAZZ.replace("https://", "al:${SECRET}@"), "source: it is not a URL"),
        (JAZZ.replace("radio.example", "al:se/s@me#1@radio.example"), "source: .*%2F"),
        (f"out = 'a.wav'\n{JAZZ}{JAZZ.replace('.jazz', '.rock')}", "'jazz' and 'rock'.*same out"),
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * 2**21, "over 1 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_is_refused_with_its_place_and_no_secret(read, text, words):
    with pytest.raises(UsageError, match=words) as refusal:
        read(text)
    assert "s@me" not in str(refusal.value)


VALUES = st.sampled_from(
    [
        *["0", "-1", "1e308", "inf", "9" * 30, "true", "[]", "[[1]]", "{a = 1}", "1979-05-27"],
        *["''", "' '", "'.'", "'/'", "'~x'", "'%'", "'{index'", '"\\u0000"', '"\\n"', "'${'"],
        *["'a.wav'", "'1h'", "'native'", "'http://['", "'mic'", f"'{'x' * 5000}'", "'a:b'"],
    ]
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("lists") / "list.toml"


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(sorted(set(KEYS) - {"notify"})), VALUES, max_size=2))
def test_any_value_of_any_key_gives_a_plan_or_a_refusal_that_names_the_station(path, table):
    lines = [f"{key} = {value}" for key, value in ({"source": "'mic'"} | table).items()]
    path.write_text("\n".join(["[stations.jazz]", *lines]))
    try:
        outcome = read_stations(path)["jazz"].plan.name or "jazz"
    except UsageError as error:
        outcome = str(error)
    assert "jazz" in outcome
