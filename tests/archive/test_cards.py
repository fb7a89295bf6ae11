"""A recorder's files on their way into an archive, where each second must count once."""

import json
import os
import shutil
import sqlite3
import zlib
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import BEGIN, PATTERN, QUICK, SR, archive, record
from click.testing import CliRunner
from programs import ffmpeg
from signals import music, tone

import musum_stream as ms
from musum_stream.cli.app import app
from musum_stream.cli.wording import describe
from musum_stream.errors import SourceError, StateError, UsageError
from musum_stream.run.catalog import spool
from musum_stream.sources import Recordings

CARD, ARCHIVE = Path("card"), Path("archive")
FIRST = CARD / "SITE1_20260503_000000.WAV"
UNDATED = {"time_from_name": "none"}
pytestmark = pytest.mark.usefixtures("folder")


def heard(name=None):
    return round(sum(row["heard"] for row in ms.Archive(ARCHIVE).windows(name)), 2)


def listed(*keys):
    rows = ms.Archive(ARCHIVE).recordings()
    return [tuple(round(row[key], 2) for key in keys) for row in rows]


def refusals(card=CARD, **options):
    """Return the errors of a run that must fail, though it goes on to the end."""
    errors = []
    with pytest.raises(SourceError, match="could not be archived"):
        errors.extend(ms.Run(card, ms.Plan(archive=ARCHIVE, **QUICK | options)))
    return " ".join(event.message for event in errors if event.event == "error")


def said(events):
    return " ".join(event.message for event in events if event.event == "notice")


@pytest.mark.parametrize(
    ("format", "copied", "is_padded", "options"),
    [
        ("wav", 1 / 3, False, UNDATED),
        ("wav", 1 / 3, True, UNDATED),
        ("wav", 0, True, {}),
        ("flac", 1 / 3, False, {}),
        ("mp3", 1 / 3, False, {}),
        ("ogg", 1 / 2, True, {}),
    ],
)
def test_a_copy_that_is_finished_later_counts_once(format, copied, is_padded, options):
    record(Path("original"), 0, 6)
    ffmpeg("-i", Path("original", FIRST.name), "-f", format, "converted")
    whole = Path("converted").read_bytes()
    part = whole[: int(copied * len(whole)) or whole.index(b"data") + 8]
    part = part.ljust(len(whole) * is_padded, b"\0")
    CARD.mkdir()
    for data in part, whole, part:
        FIRST.write_bytes(data)
        archive(CARD, ARCHIVE, window=4, **options)
    assert heard() == 6
    assert listed("heard", "lost") == [(6, 0)]
    assert sum(row["silent"] for row in ms.Archive(ARCHIVE).windows()) < 0.2


def test_a_cut_off_file_is_listed_with_what_it_lost_and_its_levels():
    record(CARD, 0, np.concatenate([tone(1), np.zeros(SR), tone(2)]))
    FIRST.write_bytes(FIRST.read_bytes()[: -2 * 4 * SR])
    archive(CARD, ARCHIVE)
    [(row, levels)] = ms.Archive(ARCHIVE).levels()
    assert (row["file"], row["start"]) == (str(FIRST.absolute()), BEGIN)
    assert (row["length"], row["heard"], row["lost"]) == (4, 2, 2)
    assert "stops short" in row["error"]
    np.testing.assert_array_equal(levels, [-15, -120, np.nan, np.nan])


def test_every_runs_last_line_names_a_cut_off_file_until_it_is_whole():
    record(CARD, 0, 2), record(CARD, 5, 1)
    whole = FIRST.read_bytes()
    FIRST.write_bytes(whole[: len(whole) // 2])
    for done in "added", "already archived":
        line = describe(archive(CARD, ARCHIVE)[-1])
        assert line.endswith(f"2 {done}. 1 is cut off or damaged ({FIRST}).")
    FIRST.write_bytes(whole)
    assert describe(archive(CARD, ARCHIVE)[-1]).endswith("1 added, 1 already archived.")


def test_a_header_that_states_years_is_not_believed():
    CARD.mkdir()
    soundfile.write(FIRST, music(1), SR)
    data = bytearray(FIRST.read_bytes())
    data[28:32], data[40:44] = (1).to_bytes(4, "little"), (10**9).to_bytes(4, "little")
    FIRST.write_bytes(data)
    archive(CARD, ARCHIVE)
    assert listed("length", "heard") == [(1, 1)]


@pytest.mark.parametrize("holder", ["archive", "state"])
@pytest.mark.parametrize(("first", "again"), [("wav", "flac"), ("mp3", "mp3"), ("m4a", "m4a")])
def test_a_recording_that_is_retagged_or_compressed_without_loss_counts_once(first, again, holder):
    soundfile.write("take.wav", music(2), SR)
    ffmpeg("-i", "take.wav", *["-write_xing", 0] * (first == "mp3"), f"a.{first}")
    ffmpeg(
        "-i", f"a.{first}", *["-c", "copy"] * (first == again), "-metadata", "title=b", f"b.{again}"
    )
    plan = ms.Plan(method="random", duration=1, **{holder: "kept"})
    list(ms.Run(f"a.{first}", plan))
    run = ms.Run(f"b.{again}", plan)
    assert f"skipped b.{again}" in said(run)
    assert run.heard == 0


@pytest.mark.parametrize("holder", ["archive", "state"])
def test_silent_files_and_episodes_with_one_opening_are_different_recordings(holder):
    CARD.mkdir()
    episodes = [np.concatenate([music(2), music(n, seed=n + 1)[: n * SR // 2]]) for n in (1, 2)]
    for number, y in enumerate([np.zeros(SR), np.zeros(SR), *episodes, -episodes[0]]):
        soundfile.write(CARD / f"{number}.wav", y, SR)
    plan = ms.Plan(method="random", duration=1, **{holder: "kept"})
    for expected in 10, 0:
        list(run := ms.Run(CARD, plan))
        assert run.heard == pytest.approx(expected)


def test_a_state_refuses_a_file_that_has_grown():
    plan = ms.Plan(method="random", duration=1, state="kept.musum")
    soundfile.write("a.wav", music(3)[:SR], SR)
    list(ms.Run("a.wav", plan))
    soundfile.write("a.wav", music(3), SR)
    with pytest.raises(StateError, match=r"shorter copy of a\.wav"):
        list(ms.Run("a.wav", plan))


def test_an_unchanged_card_is_not_decoded_again(monkeypatch):
    record(CARD, 0, 1), record(CARD, 10, np.zeros(SR))
    shutil.copy(FIRST, CARD / "SITE1_20260503_000020.WAV")
    record(CARD, 3 * 10**9, 1)
    refusals()
    monkeypatch.setattr(Recordings, "read_part", None)
    assert "in the future" in said(archive(CARD, ARCHIVE))
    assert heard() == 2


def test_another_recorder_with_the_same_names_sizes_and_times_is_refused_until_it_is_named():
    record(CARD, 0, music(2, seed=1))
    archive(CARD, ARCHIVE)
    stat = FIRST.stat()
    record(CARD, 0, music(2, seed=2))
    os.utime(FIRST, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    for _ in range(2):
        assert "--name" in refusals()
    assert listed("heard", "lost") == [(2, 0), (0, 0)]
    archive(CARD, ARCHIVE, name="south")
    assert "'south' already has" in said(archive(CARD, ARCHIVE))
    assert listed("heard", "lost") == [(2, 0), (2, 0)]


@pytest.mark.parametrize("options", [{}, UNDATED], ids=["dated", "undated"])
def test_another_channel_is_refused(options):
    record(CARD, 0, np.stack([music(1), music(1, seed=5)], 1))
    archive(CARD, ARCHIVE, channel=1, **options)
    assert "another channel" in refusals(channel=2, **options)


def test_each_prefix_is_a_source_but_a_counter_is_none():
    record(CARD, 0, 1), record(CARD, 0, music(2, seed=9), site="SITE2")
    archive(CARD, ARCHIVE)
    for number in range(1, 7):
        record(Path("walk"), 100 + number, 0.5, site=f"{number:04}")
    archive("walk", ARCHIVE)
    assert {name: heard(name) for name in ms.Archive(ARCHIVE).names} == {
        "SITE1": 1,
        "SITE2": 2,
        "walk": 3,
    }


def test_a_name_keeps_its_zone_and_whether_it_is_dated():
    record(CARD, -120 * 86400, 1)  # in winter, when London keeps UTC
    archive(CARD, ARCHIVE, name="a", tz="Etc/UTC")
    archive(CARD, ARCHIVE, name="a")
    with pytest.raises(StateError, match="--tz Etc/UTC"):
        archive(CARD, ARCHIVE, name="a", tz="Europe/London")
    with pytest.raises(StateError, match="with dates"):
        archive(CARD, ARCHIVE, name="a", **UNDATED)


def test_files_that_fail_are_listed_and_go_in_when_the_advice_is_followed():
    options = {"tz": "Europe/Lisbon", "window": 3600}
    record(CARD, 0, 1)
    rng = np.random.default_rng(0)
    insects = CARD / "SITE1_20260503_010000.WAV"
    soundfile.write(insects, tone(1, 48000, hz=15000) + rng.normal(0, 1e-3, 48000), 48000)
    pause = np.int16([1, *[-1] * 31, *[0] * 224])
    call = np.int16(rng.normal(0, 3000, 2560))
    soundfile.write(CARD / "SITE1_20260503_020000T.WAV", np.r_[call, pause, call], SR)
    (CARD / "SITE1_20260503_030000.WAV").write_bytes(b"")
    twice = CARD / "SITE1_20251026_013000.WAV"
    soundfile.write(twice, music(1, seed=3), SR)

    errors = refusals(**options)
    causes = "--target-sr native", "Expand it", "is empty", "20251026_013000_+0100"
    rows = ms.Archive(ARCHIVE).recordings()
    assert all(
        cause in errors and cause in row["error"]
        for cause, row in zip(causes, rows[1:], strict=True)
    )
    assert (heard(), rows[1]["lost"], rows[-1]["start"]) == (1, 1, None)
    assert said(archive(CARD, ARCHIVE, **options)).count("as in an earlier run") == 4

    twice.rename(CARD / "SITE1_20251026_013000_+0100.WAV")
    soundfile.write(CARD / "SITE1_20260503_020000.WAV", np.r_[call, np.zeros(256, "i2"), call], SR)
    soundfile.write(CARD / "SITE1_20260503_030000.WAV", music(1, seed=4), SR)
    archive(CARD, ARCHIVE, **options)
    archive(insects, ARCHIVE, name="insects", target_sr="native", **options)
    assert [row["error"] for row in ms.Archive(ARCHIVE).recordings()] == [None] * 5


def test_an_audiomoths_own_offset_is_checked_against_the_zone():
    CARD.mkdir()
    for n in range(2):
        with soundfile.SoundFile(CARD / f"SITE1_20260503_0{n}0000.WAV", "w", SR, 1) as file:
            file.comment = (
                f"Recorded at 0{n}:00:00 03/05/2026 (UTC-3) by AudioMoth 24E144085F256163"
            )
            file.write(music(1, seed=n))
    assert said(archive(CARD, ARCHIVE, tz="Europe/Lisbon")).count("--tz UTC-03:00") == 1
    assert not said(archive(CARD, ARCHIVE, tz="UTC-03:00", name="again"))


def test_limits_that_would_keep_nothing_are_refused_and_deleting_is_reported():
    for start in 0, 10, 20:
        record(CARD, start, 1)
    archive(CARD, ARCHIVE)
    for limit in {"keep": 9}, {"max_disk": 30_000}:
        with pytest.raises(UsageError, match="unit"):
            archive(CARD, ARCHIVE, **limit)
    sizes = [os.path.getsize(row["path"]) for row in ms.Archive(ARCHIVE).windows()]
    expected = f"deleted 2 old summaries ({sum(sizes[:2]) / 1000:.3g} kB)"
    assert expected in said(archive(CARD, ARCHIVE, keep=10))


def test_a_new_name_takes_excerpts_and_an_old_one_keeps_its_method():
    made = []
    for start, method in (0, None), (10, "gaussian"), (20, None):
        record(CARD, start, 1)
        archive(CARD, ARCHIVE, method=method)
        made.append(ms.load(ms.Archive(ARCHIVE).windows()[-1]["path"]).method)
    assert made == ["excerpts", "gaussian", "gaussian"]


def test_a_date_as_the_end_includes_that_day():
    record(CARD, 43200, 1)
    archive(CARD, ARCHIVE)
    stored = ms.Archive(ARCHIVE)
    ends = BEGIN.date(), "2026-05-03", "2026-05-03T00:00"
    assert [len(stored.windows(end=end)) for end in ends] == [1, 1, 0]


def assert_made_of(y, locations):
    """Away from its fades, each span must be those very samples of its file."""
    at_sample = 0
    for file, start, end in locations:
        source, _ = soundfile.read(file, start=round(start * SR), stop=round(end * SR))
        middle = slice(700, max(len(source) - 700, 0))
        np.testing.assert_allclose(y[at_sample:][middle], source[middle], atol=2**-16)  # 16 bits
        at_sample += len(source)
    assert at_sample == len(y)


def test_locations_lead_back_to_the_files():
    record(CARD, 0, 2), record(CARD, 2, 3)
    summary = ms.summarize(CARD, 4, "excerpts")
    assert len({location.file for location in summary.locations}) == 2
    assert_made_of(summary.y, summary.locations)
    assert ms.summarize(music(2), 1, "random", sr=SR).locations == ()


# The first file ends after the first window does, with it, or within its last frame.
@pytest.mark.parametrize("first_seconds", [7, 4, 3.995])
def test_locations_are_exact_in_windows_that_begin_within_a_frame(first_seconds):
    options = {"window": 4, "duration": 4, "method": "excerpts", "frame": 0.07}
    record(CARD, 0, first_seconds), record(CARD, round(first_seconds), 2)
    archive(CARD, ARCHIVE, **options)
    record(CARD, 10, 1)  # this continues the open window, or begins another
    archive(CARD, ARCHIVE, **options)
    for window in ms.Archive(ARCHIVE).windows():
        summary = ms.load(window["path"])
        assert_made_of(summary.y, summary.locations)


@pytest.mark.slow
def test_late_files_give_a_full_summary_whose_info_has_its_files_and_clock_times():
    options = {"window": 100, "duration": None, "method": "excerpts"}
    for start in 60, 40, 100, 20, 0:  # the second joins an open window, the last two a closed one
        record(CARD, start, 8)
        archive(CARD, ARCHIVE, **options)
    path = ms.Archive(ARCHIVE).windows()[0]["path"]
    summary = ms.load(path)
    assert (summary.method, summary.duration) == ("excerpts", pytest.approx(8, abs=0.06))
    info = json.loads(CliRunner().invoke(app, ["info", path, "--json"]).stdout)
    locations = [(each["file"], each["start"], each["end"]) for each in info["locations"]]
    assert_made_of(summary.y, locations)
    assert len({file for file, _, _ in locations}) > 2
    for each, (start, _) in zip(info["locations"], summary.spans, strict=True):
        named = datetime.strptime(Path(each["file"]).stem[6:], PATTERN).replace(tzinfo=UTC)
        time = datetime.fromisoformat(each["time"])
        assert (time - named).total_seconds() == pytest.approx(each["start"], abs=0.002)
        assert (time - BEGIN).total_seconds() == pytest.approx(start, abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "seconds"), [("refined", 3), ("excerpts", 6)])
def test_merging_an_archive_aims_at_the_model_of_all_its_audio(method, seconds):
    parts = [record(CARD, 10 * n, music(8 - 2 * n, seed=n)[::-1] / 4**n) for n in range(3)]
    record(CARD, 86400, tone(2))
    # Any summaries of single frames are merged with refined, and random ones are quick to make.
    archive(CARD, ARCHIVE, method="random" if method == "refined" else method, duration=4)
    arguments = ["merge", "archive", "-o", "day.flac", "-d", str(seconds), "--to", "2026-05-03"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    merged = ms.load("day.flac")
    direct = ms.summarize(np.concatenate(parts), seconds, method, sr=SR)
    loss = ms.kl_divergence(direct.original, ms.summarize(merged.y, 1, "random", sr=SR).original)
    assert (merged.method, merged.heard, merged.duration) == (
        method,
        18,
        pytest.approx(seconds, abs=0.03),
    )
    assert merged.kl == pytest.approx(loss, rel=0.1)
    # Two excerpts need not beat 120 random frames, but should match those cut from the files.
    assert loss < (direct.kl_random if method == "refined" else 1.25 * direct.kl)


@pytest.mark.parametrize(("disk_bytes", "reads"), [(2**30, 1), (100_000, 2)])
def test_a_long_lossy_file_is_decoded_once_if_the_disk_has_room(monkeypatch, disk_bytes, reads):
    y = record(CARD, 0, 6)
    ffmpeg("-i", FIRST, FIRST.with_suffix(".mp3"))
    FIRST.unlink()
    archive(CARD, "in-memory")
    parts, read_part = [], Recordings.read_part
    monkeypatch.setattr(Recordings, "read_part", lambda *a: parts.append(a[1]) or read_part(*a))
    monkeypatch.setattr(spool, "MEMORY_BYTES", 50_000)
    monkeypatch.setattr(spool, "DISK_BYTES", disk_bytes)
    archive(CARD, ARCHIVE)
    assert (len(parts), heard()) == (reads, len(y) / SR)
    assert np.array_equal(ms.Archive(ARCHIVE).model().mean, ms.Archive("in-memory").model().mean)


def test_info_on_an_archive_points_to_the_report():
    record(CARD, 0, 1)
    archive(CARD, ARCHIVE)
    result = CliRunner().invoke(app, ["info", str(ARCHIVE)])
    assert result.exit_code == 1
    assert "musum report archive" in result.output


def test_damaged_locations_are_reported():
    record(CARD, 0, 2)
    archive(CARD, ARCHIVE)
    [window] = ms.Archive(ARCHIVE).windows()
    for segment in '[], "a", 0, 1', "0, 5, 0, 1", '0, "a", NaN, 1', f'0, "a", 0, {10**400}', "0":
        with closing(sqlite3.connect(ARCHIVE / "archive.sqlite")) as db, db:
            blob = zlib.compress(f"[[{segment}]]".encode())
            db.execute("UPDATE locations SET segments = ?", (blob,))
        with pytest.raises(StateError, match="damaged"):
            ms.Archive(ARCHIVE).segments(window["path"])


def test_a_dead_recorders_files_are_different_recordings_though_each_has_a_click():
    for number, sample in enumerate([100, 100, 400]):
        record(CARD, 10 * number, np.eye(1, 3 * SR, sample)[0] / 10)
    for _ in range(2):
        archive(CARD, ARCHIVE)
        assert heard() == 9
