"""Several files as one stream, the times in their names, and what tells one from another."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePath

import numpy as np
import pytest
import soundfile
from decoded import Decoded
from hypothesis import given
from hypothesis import strategies as st
from programs import ffmpeg, mkfifo, symlink
from signals import music

import musum_stream as ms
from musum_stream.errors import MusumError, SourceError, UsageError
from musum_stream.sources import Block, Part, open_source, station_name
from musum_stream.sources.files import digest
from musum_stream.sources.files.dates import NamePattern, zone_of
from musum_stream.sources.files.digest import digest_of

pytestmark = pytest.mark.usefixtures("folder")

SR = 8000
PATTERN = "%Y%m%d_%H%M%S"


def record(name, seconds=1.0, level=0.5):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, np.full(round(seconds * SR), level), SR, format="WAV")
    return name


def dated(source="card", **options):
    return Decoded(source, time_from_name=PATTERN, **options)


def unix(text):
    return datetime.fromisoformat(text).timestamp()


def test_files_are_read_in_natural_order_each_once_and_after_its_part():
    names = ["a/take.wav", "a/take 2.WAV", "a/Take 10.wav", "day 9/x.wav", "day 10/a.wav"]
    for number, name in enumerate(names):
        record(name, level=number / 8)
    for source in ".", [*sorted(names), "./a/take.wav"]:
        result = Decoded(source)
        assert [type(item) for item in result.items] == [Part, Block] * 5
        assert [Path(part.name).as_posix() for part in result.parts] == names
        assert result.y[::SR].tolist() == [number / 8 for number in range(5)]
        assert result.parts == list(result.source.parts)


def test_a_folders_stream_leaves_out_what_is_hidden_or_ours():
    for name in "card/a.wav", "card/._a.wav", "card/.Trashes/b.wav", "card/$RECYCLE.BIN/c.wav":
        record(name)
    Path("card/CONFIG.TXT").write_text("gain: high")
    symlink("..", "card/up")
    Path("only").mkdir()
    summary = ms.summarize(music(4), 1, "random", sr=22050)
    for name in "card/s.wav", "card/s.flac", "card/s.opus", "only/s.wav":
        summary.write(name)
    assert [part.name for part in open_source("card").parts] == ["card/a.wav"]
    with pytest.raises(SourceError, match="no audio files but summaries"):
        open_source("only")


def test_a_broken_file_is_a_gap_that_names_it():
    record("1.wav"), Path("2.wav").touch(), Path("3.wav").write_text("<html>"), record("5.wav")
    mkfifo("4.wav")
    result = Decoded(".")
    assert result.seconds == 2
    assert [f"{n}.wav" in gap.reason for n, gap in enumerate(result.gaps, 2)] == [True] * 3
    with pytest.raises(SourceError, match=r"2\.wav is empty"):
        Decoded(["2.wav", "3.wav"])
    with pytest.raises(SourceError, match=r"6\.wav: there is no such file"):
        open_source(["1.wav", "6.wav"])


def test_dated_files_are_ordered_by_time_with_the_time_between_them_unrecorded():
    record("card/z/SITE1_20260503_013000.WAV", 10), record("card/a/SITE1_20260503_013100.WAV", 10)
    result = dated(tz="Europe/Lisbon")
    times = [unix("2026-05-03T00:30Z"), unix("2026-05-03T00:31Z")]
    assert [part.time for part in result.parts] == times
    assert [(gap.seconds, gap.kind) for gap in result.gaps] == [(50, "unrecorded")]
    assert (result.source.stem, result.source.site) == ("SITE1", "card")


def test_a_stream_is_named_after_its_folder_if_its_files_share_no_prefix():
    names = [record("card/20260503_013000.wav"), record("card/20260503_013100.wav")]
    assert dated(names).source.stem == open_source(names).stem == "card"
    assert (open_source(names[0]).stem, open_source(names[0]).site) == ("20260503_013000", "card")


@pytest.mark.parametrize(
    ("ending", "utc"),
    [
        ("_Z", "01:30"),
        ("Z", "01:30"),
        ("+0100", "00:30"),
        ("_-0400", "05:30"),
        ("-0330", "05:00"),
        (" (UTC+1)", "00:30"),
        (".250000-1000", "11:30"),
        ("_Zoo", "05:30"),
        ("-0017", "05:30"),
    ],
)
def test_an_offset_in_the_name_counts_and_the_zone_does_not(ending, utc):
    [part] = dated(record(f"a_20260503_013000{ending}.wav"), tz="America/New_York").parts
    assert part.time == unix(f"2026-05-03T{utc}Z")


def test_a_counter_that_looks_like_an_offset_is_not_one():
    record("card/20260503_013000-0099.wav"), record("card/20260503_013100-0100.wav")
    assert dated().missed == 59


def test_running_slightly_over_is_no_overlap_and_more_is_refused_by_name():
    record("card/20260503_010000.wav", 11.2), record("card/20260503_010010.wav", 10)
    assert dated().gaps == []
    record("card/20260503_010015.wav")
    with pytest.raises(SourceError, match=r"010015\.wav overlaps .*010010\.wav"):
        dated()


def test_two_recorders_in_one_folder_are_refused():
    record("card/A_20260503_010000.wav"), record("card/B_20260503_010000.wav")
    with pytest.raises(SourceError, match=r"B_20260503_010000\.wav overlaps"):
        dated()


def test_a_cut_off_file_does_not_overlap_the_next_by_its_stated_length():
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=60:r=8000", "whole.flac")
    data = Path("whole.flac").read_bytes()
    record("card/20260503_010020.wav")
    Path("card/20260503_010000.flac").write_bytes(data[: len(data) // 6])
    result = dated()
    assert result.seconds + result.missed == pytest.approx(21)


def test_a_start_may_lie_in_a_later_file():
    record("card/20260503_010000.wav", 4), record("card/20260503_010010.wav", 4)
    assert [part.start for part in Decoded("card", start=5).parts] == [1]
    assert [dated(start=start).seconds for start in (3, 7, 11)] == [5, 4, 3]
    with pytest.raises(SourceError, match="ends before the start"):
        Decoded("card", start=9)


@pytest.mark.parametrize(
    ("pattern", "name", "prefix"),
    [
        (PATTERN, "SMM01234_20260503_013000.wav", "SMM01234"),
        (PATTERN, "20260503_013000T.WAV", ""),
        (PATTERN, "SITE120260503_013000.wav", "SITE1"),
        (PATTERN, "pond_20260503_013000_20260503_023000.flac", "pond"),
        ("%Y%m%d%H%M%S", "12345678901234-20260503013000.wav", "12345678901234"),
        ("%y%m%d-%H%M", "ZOOM 260503-0130.wav", "ZOOM"),
        ("%F %H.%M", "memo (2026-5-3 1.30).m4a", "memo ("),
        ("%d%b%Y_%I%M%p", "03MAY2026_0130am.mp3", ""),
        ("%Y%m%dT%H%M%z", "x-20260503T0330+0200.wav", "x"),
        ("%Y/%m/%d/%H%M", "card/2026/05/03/0130.wav", ""),
        ("%s", "call-1777771800.ulaw", "call"),
    ],
)
def test_a_pattern_is_found_anywhere_in_a_name(pattern, name, prefix):
    stamp = NamePattern(pattern).find(PurePath(name))
    assert (stamp.date(Part(name, name), UTC).time, stamp.prefix) == (
        unix("2026-05-03T01:30Z"),
        prefix,
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("notes.wav", "has no time"),
        ("20261303_010000.wav", "has no time"),
        ("20261025_013000.wav", r"came twice.*013000_\+0100 or .*013000_\+0000"),
        ("20260329_013000.wav", "never came"),
    ],
)
def test_a_name_with_no_one_time_is_refused_by_name(name, message):
    record("card/20260503_010000.wav"), record(f"card/{name}")
    with pytest.raises(SourceError, match=f"{name}.*{message}"):
        dated(tz="Europe/Lisbon")


@pytest.mark.parametrize("pattern", ["", "%H%M%S", "%Y%m%d%Y", "%Y%m%d%Q", "%Y%m%d%", "%s%H"])
def test_a_pattern_that_cannot_give_a_time_is_refused(pattern):
    with pytest.raises(UsageError, match="the pattern"):
        NamePattern(pattern)


@given(
    st.lists(st.sampled_from([*"%_-/.(\\ 0", *(f"%{field}" for field in "HMSIpfzZjyaBsT%")])),
    st.text("0123456789_-+:Z/ .(%", max_size=12),
)
def test_any_pattern_and_name_give_a_time_or_a_message(extra, noise):
    pattern = "%Y%m%d" + "".join(extra)
    name = pattern
    with suppress(ValueError):  # Windows refuses a field that it does not know
        name = datetime(2026, 5, 3, tzinfo=UTC).strftime(pattern)
    try:
        found = NamePattern(pattern).find(PurePath(name + noise))
    except MusumError:
        return
    time = found and found.date(Part(name, name), UTC).time
    assert not found or abs(time - unix("2026-05-03T00:00Z")) < 366 * 86400


@pytest.mark.parametrize(
    ("start_time", "tz"),
    [
        ("2026-05-03T01:30", None),
        ("2026-05-03 03:30:00", "europe/berlin"),
        ("2026-05-02T22:00", "UTC-3:30"),
        ("2026-05-03t02:30+01:00", "Asia/Tokyo"),
        (datetime(2026, 5, 3, 1, 30), UTC),
    ],
)
def test_a_single_file_is_dated_in_a_zone(start_time, tz):
    [part] = open_source(record("a.wav"), start_time=start_time, tz=tz, start=0.5).parts
    assert (part.time, part.start) == (unix("2026-05-03T01:30Z"), 0.5)


@pytest.mark.parametrize("name", ["Mars/Olympus", "", "../etc/passwd", "Europe", "+25", "a\0"])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(UsageError, match="no time zone"):
        zone_of(name)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "empty"),
        (["a.wav", "-"], {}, "only files and folders"),
        (".", {"start_time": "2026-05-03"}, "a single file"),
        ("a.wav", {"start_time": "yesterday"}, "not an ISO time"),
        ("a.wav", {"start_time": "2026-10-25T01:30", "tz": "Europe/Lisbon"}, "came twice"),
        ("mic", {"time_from_name": PATTERN}, "only files"),
        ("mic", {"start": 5}, "only a file"),
        (["a.wav", "sesame"], {"header": ["Authorization:"]}, "for a single URL"),
    ],
)
def test_options_that_do_not_fit_the_source_are_refused(source, options, message):
    record("a.wav")
    with pytest.raises(UsageError, match=message):
        open_source(source, **options)


def test_only_what_may_be_a_station_has_a_stations_name():
    sources = ["http://al:sesame@radio.example/a.mp3", ["mic:usb"], "a.pls", "a.wav", "ftp://a/b"]
    expected = ["http://radio.example/a.mp3", "mic:usb", "a.pls", None, None]
    assert station_name("a.pls") is None
    Path("a.pls").touch()
    assert [station_name(source) for source in sources] == expected


def test_a_digest_is_the_same_for_copies_and_differs_for_one_sample():
    data = bytearray(Path(record("a.wav", 30)).read_bytes())
    shutil.copy("a.wav", "copy.bin")
    data[200_001] ^= 1
    Path("b.wav").write_bytes(data)
    assert (
        digest_of("a.wav") == digest_of("copy.bin") == digest_of("a.wav", 1) != digest_of("b.wav")
    )
    assert len(bytes.fromhex(digest_of("a.wav"))) == 16
    assert digest_of("gone.wav") != digest_of("lost.wav")


def test_a_digest_tells_tracks_apart_and_knows_the_default_ones_number():
    tones = "-f lavfi -i sine=d=1 -f lavfi -i sine=880:d=1 -map 0 -map 1 -c:a flac"
    ffmpeg(*tones.split(), "-disposition:0", 0, "-disposition:1", "default", "a.mka")
    assert digest_of("a.mka") == digest_of("a.mka", 2) != digest_of("a.mka", 1)


@pytest.mark.parametrize("changed", [0, 500_000, 1_000_000 - 150_000])
def test_the_sample_of_a_large_file_is_spread_over_all_of_it(monkeypatch, changed):
    monkeypatch.setattr(digest, "PIECES", 8)
    data = bytearray(1_000_000)
    Path("a").write_bytes(data)
    data[changed : changed + 150_000] = b"\1" * 150_000
    Path("b").write_bytes(data)
    assert digest_of("a") != digest_of("b")
