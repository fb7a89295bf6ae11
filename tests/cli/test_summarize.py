import io
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile
from programs import MUSUM, Running, allowed, ffmpeg, musum
from signals import music, pcm

import musum_stream as ms
from musum_stream.errors import SourceError
from musum_stream.methods.table import METHODS

pytestmark = pytest.mark.usefixtures("folder")
QUICK = ["--method", "gaussian"]


@pytest.mark.slow
def test_the_summary_is_named_after_the_source_and_described_in_words(song):
    result = musum("summarize", song, "-d", 5)
    assert (result.code, result.stdout) == (0, b"")
    assert result.stderr.startswith("Wrote song.summary.wav: 5.0 s at 22050 Hz, from 20.0 s. KL ")
    assert result.stderr.endswith("× less loss than a random pick.\n")
    assert soundfile.info("song.summary.wav").subtype == "PCM_16"
    assert Path("song.summary.wav").read_bytes() == ms.summarize(song, 5).encode()[0]


def test_the_event_says_what_was_done(song):
    options = "-d 1.5s --seed 3 --target-sr native --frame 100ms --stop-after 0:12 --json -o a.FLAC"
    result = musum("summarize", song, *QUICK, *options.split())
    event = result.summary
    assert datetime.fromisoformat(event.pop("time")).tzinfo == UTC
    assert min(event.pop("kl"), event.pop("kl_random")) > 0
    assert event == {
        "event": "summary",
        "source": str(song),
        "path": "a.FLAC",
        "method": "gaussian",
        "seed": 3,
        "sr": 44100,
        "duration": 1.5,
        "heard": 12,
        "silent": 0,
        "steady": False,
    }
    assert "the KL is unreliable. 6 s of sound (-d 6) is enough" in result.stderr  # 54 × 0.1 s


@pytest.mark.parametrize("option", ["--rate=48000", "--channels=2", "--format=s16le"])
def test_a_microphone_refuses_the_options_of_raw_pcm(option):
    result = musum("summarize", "mic", option)
    assert result.code == 2
    assert f"{option.partition('=')[0]} describes raw PCM, and is not for micro" in result.stderr


@pytest.mark.parametrize(
    ("name", "is_url"),
    [("127.0.0.1:8000/live.mp3", True), ("station.example/live", True), ("music/a.mp3", False)],
)
def test_a_missing_file_that_looks_like_a_url_gets_a_hint(name, is_url):
    with pytest.raises(SourceError, match="no such file") as error:
        ms.summarize(name)
    assert ("http://" in str(error.value)) == is_url


def test_parecs_name_for_floats_is_taken_and_a_wrong_format_gets_a_hint():
    options = ["-", "--rate", 22050, "--channels", 1, "--format", "float32le", *QUICK, "--json"]
    right = musum("summarize", *options, input=music(4).astype("<f4").tobytes())
    assert (right.summary["heard"], right.events("gap")) == (4, [])
    wrong = musum("summarize", *options, input=pcm(music(4)))
    assert "--format" in wrong.events("gap")[0]["reason"]


@pytest.mark.slow
def test_stdin_with_a_header_or_without_gives_the_files_summary_on_stdout(song):
    expected = ms.summarize(song, method="gaussian").encode()[1].y
    for muxer, options in (
        ("wav", []),
        ("s24be", ["--rate", "44100", "--channels", "2", "--format", "s24be"]),
    ):
        piped = ffmpeg("-i", song, "-f", muxer, "-")
        result = musum("summarize", "-", "-o", "-", *QUICK, *options, input=piped)
        assert np.array_equal(soundfile.read(io.BytesIO(result.stdout))[0], expected)
    assert os.listdir() == []


def test_a_damaged_file_is_summarized_and_says_what_was_lost(song):
    Path("cut.wav").write_bytes(song.read_bytes()[: 44 + 44100 * 4 * 15])
    result = musum("summarize", "cut.wav", *QUICK, "--json")
    assert result.summary["heard"] == pytest.approx(15)
    assert [gap["seconds"] for gap in result.events("gap")] == [5]
    assert "Gap of 5.0 s" in result.stderr


def test_odd_file_names_stay_text(song):
    name = allowed("[bold]caf\udce9 100% \x1b[31m{index}.wav")
    Path(name).write_bytes(song.read_bytes())
    result = musum("summarize", name, *QUICK, "--json")
    assert Path(result.summary["path"]).name == name.replace(".wav", ".summary.wav")
    assert Path(result.summary["path"]).exists()
    assert "\x1b" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("missing.mp3", 1, "no such file"),
        ("empty.mp3", 1, "is empty"),
        ("page.mp3", 1, "not audio"),
        ("folder", 1, "holds no audio files"),
        ("silent.wav --state s.musum", 1, "silence"),
        ("short.wav", 1, "too short"),
        ("-", 1, "standard input is empty"),
        ("song.wav -o song.wav", 1, "it is the source"),
        ("song.wav -o nowhere/a.wav", 1, "folder does not exist"),
        ("song.wav -o folder", 1, "it is a folder"),
        ("song.wav --channel 3", 1, "no channel 3"),
        ("song.wav -o a.mp3", 2, ".wav or .flac"),
        ("song.wav -o nowhere/", 2, "not the name of a file"),
        ("song.wav --state=", 2, "not the name of a file"),
        ("song.wav --target-sr 70001 --method random -o a.flac", 1, "FLAC cannot hold"),
        ("me:secret@127.0.0.1/a.mp3?key=secret", 1, "read 127.0.0.1/a.mp3: there"),
        ("song.wav -d 0", 2, "duration"),
        ("song.wav -d soon", 2, "'soon' is not a time"),
        ("song.wav --target-sr 1000000000", 2, "--target-sr"),
        ("song.wav --bogus", 2, "--bogus"),
        ("song.wav -o - --json", 2, "--json"),
        ("song.wav --method lexrank --state s.musum", 2, "whole track"),
        ("- --method middle", 2, "whole track"),
        ("- --rate 1000000000 --channels 2", 2, "--rate"),
        ("- --rate 8000 --channels 5000", 2, "channels"),
        ("- --rate 8000", 2, "--channels"),
        ("- --rate 8000 --channels 1 --format s17", 2, "s17"),
    ],
)
@pytest.mark.slow
def test_bad_input_is_a_short_error_that_leaves_nothing_behind(song, arguments, code, cause):
    y = soundfile.read(song, 44100, dtype="int16")[0][:, 0]
    for name, samples in {
        "song": np.stack([y, y], axis=1),
        "silent": 0 * y,
        "short": y[:400],
    }.items():
        soundfile.write(f"{name}.wav", samples, 44100)
    Path("empty.mp3").touch()
    Path("page.mp3").write_text("<html>404</html>")
    Path("folder").mkdir()
    before = {path: path.stat().st_mtime_ns for path in Path().glob("*.*")}
    result = musum("summarize", *arguments.split())
    assert result.code == code
    assert cause in result.stderr
    assert result.stderr.startswith("Error: ")
    assert len(result.stderr.splitlines()) <= 2
    assert {path: path.stat().st_mtime_ns for path in Path().glob("*.*")} == before


def test_an_unwritable_output_is_found_before_any_audio_comes():
    with Running("summarize", "-", "-o", "nowhere/a.wav") as run:
        assert run.finish().code == 1


def test_a_file_redirected_to_stdin_is_not_replaced(song):
    Path("a.wav").write_bytes(song.read_bytes())
    with open("a.wav", "rb") as file:
        result = musum("summarize", "-", "-o", "a.wav", input=None, stdin=file)
    assert "it is the source" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_a_file_writes_nothing(song, number):
    with open("long.wav", "wb") as file:  # a gap to show that it has begun, then days of zeros
        file.write(song.read_bytes()[:40] + b"\x00\x00\x00\x00")
        file.seek(20)
        file.write(b"\3\0\1\0" + (44100).to_bytes(4, "little") + bytes(4) + b"\4\0\x20\0")
        file.seek(44)
        file.write(np.array([np.nan, 0.5] * 50000, "<f4").tobytes())
        file.truncate(2**36)
    with Running("summarize", "long.wav") as run:
        run.next("gap")
        assert run.finish(number).code == 128 + number
    assert os.listdir() == ["long.wav"]


def test_help_lists_every_method_without_importing_numpy():
    command = [sys.executable, "-X", "importtime", *MUSUM[1:], "summarize", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in "".join(result.stdout.split()) for name in METHODS)
    assert "numpy" not in result.stderr


def test_version():
    assert musum("--version").stdout.decode().splitlines() == [f"musum {ms.__version__}"]


def test_a_flac_of_all_the_sound_is_not_said_to_lose_more_than_chance(song):
    done = musum("summarize", song, "--stop-after", "0.9", "-o", "all.flac")
    assert "it holds all of the sound" in done.stderr


def test_a_long_name_is_shortened_between_characters(song):
    Path(source := "鳥" * 80 + ".wav").write_bytes(song.read_bytes())
    summary = musum("summarize", source, "--method", "random", "--json").summary
    assert Path(summary["path"]).name == "鳥" * 66 + ".summary.wav"  # 198 of at most 200 bytes
