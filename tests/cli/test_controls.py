"""Signals at awkward moments, and the terminal that they leave behind."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from programs import MUSUM, Running, mkfifo, needs_signals, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder"), needs_signals]

PIPE = ["summarize", "-", "--rate", "8000", "--channels", "1"]
BUSY_EMBEDDER = """
import pathlib, threading, soxr, musum_stream as ms

def embed(windows):
    while threading.current_thread().name == "musum-writer":
        pathlib.Path("busy").touch()
        for _ in range(1000):
            soxr.resample(windows[0], 3, 2)
    return windows[:, :4]

model = ms.Embedder(embed, sr=16000, window=2)
"""


@pytest.mark.parametrize("command", [[*PIPE, "--state"], ["watch"]])
def test_sigterm_ends_a_run_that_hangs_as_it_opens(command):
    mkfifo("hung")
    # Opening a named pipe to write returns only once musum has opened it to read.
    with Running(*command, "hung") as run, open("hung", "wb"):
        result = run.finish(signal.SIGTERM)
    assert result.code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: gave up opening")
    assert "hung" in result.stderr


def test_sigterm_does_not_abort_a_run_that_is_busy_in_a_cpp_library(song):
    Path("mine.py").write_text(BUSY_EMBEDDER)
    with Running("summarize", song, "-d", 4, "--embedder", "mine:model") as run:
        wait_until(Path("busy").exists)
        assert run.finish(signal.SIGTERM).code == 128 + signal.SIGTERM


def test_the_cursor_is_visible_however_the_live_display_ends():
    terminal, stderr = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    options = {"stdin": subprocess.PIPE, "stderr": stderr, "start_new_session": True}
    with subprocess.Popen([*MUSUM, *PIPE], env=environment, **options) as process:
        os.close(stderr)
        shown = b""
        while b"Level" not in shown:
            shown += os.read(terminal, 4096)
        process.kill()
    os.close(terminal)
    assert shown.rfind(b"\x1b[?25h") >= shown.rfind(b"\x1b[?25l")
