"""`--verbose` and `--quiet`."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from programs import MUSUM, ffmpeg, musum
from servers import WebServer
from signals import music

from musum_stream.cli.app import app

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

EMBEDDER = """
import musum_stream as ms

def lookup(windows):
    if len(windows) and abs(windows).max() > 0.9:
        return {}["weights"]
    return windows[:, :4]

model = ms.Embedder(lookup, sr=16000, window=2)
"""


def verbose(*arguments):
    command = [*MUSUM, *map(str, arguments), "--verbose"]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL).stderr


def test_every_command_takes_both():
    for command in app.commands.values():
        assert {"verbose", "quiet"} <= {parameter.name for parameter in command.params}


@pytest.mark.parametrize("command", [["summarize", "in/a.mp3"], ["batch", "in", "-o", "small"]])
def test_verbose_names_the_file_its_format_and_the_method(song, command):
    Path("in").mkdir()
    ffmpeg("-i", song, "in/a.mp3")
    said = verbose(*command, "--method", "random")
    assert "a.mp3." in said
    assert "The format is mp3" in said
    assert "44100 Hz, stereo" in said
    assert "random chose 5.0 s" in said


@pytest.mark.parametrize("command", [["summarize", "in/a.wav"], ["batch", "in", "-o", "small"]])
def test_verbose_shows_where_an_embedder_failed(command):
    Path("in").mkdir()
    soundfile.write("in/a.wav", 30 * music(20), 22050, "FLOAT")
    Path("mine.py").write_text(EMBEDDER)
    arguments = [*command, "-d", 4, "--embedder", "mine:model"]
    assert 'mine.py", line 6, in lookup' in verbose(*arguments)
    assert "KeyError" in musum(*arguments).stderr  # which also checks that it has no traceback


def test_verbose_shows_no_secret_in_a_traceback():
    with WebServer() as web:
        url = web.url.replace("//", "//al:sesame@") + "/al/sesame/live?key=sesame"
        said = verbose("summarize", url, "--header", "Key: sesame")
    assert "Traceback" in said
    assert "404" in said
    assert "sesame" not in said


def test_quiet_leaves_only_alerts_and_errors(song):
    soundfile.write("a.wav", np.r_[music(10), np.zeros(25 * 22050)], 22050)
    done = musum("summarize", "a.wav", "--window", 60, "--method", "random", "--quiet")
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Alert"]

    Path("in").mkdir()
    shutil.copy(song, "in/good.wav")
    Path("in/bad.wav").write_text("not audio")
    done = musum("batch", "in", "-o", "small", "--method", "random", "--quiet")
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Failed:", "Error:"]
