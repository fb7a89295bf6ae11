"""Summaries on demand, statuses and endings, on a real pipe."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
import soundfile
from programs import MUSUM, Running, ffmpeg, limit_file_size, musum, need, wait_until
from signals import music, pcm

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.slow]

RAW = ["summarize", "-", "--rate", "22050", "--channels", "1", "--method", "gaussian"]
TEN_SECONDS = pcm(music(10))


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_a_stalled_pipe_with_its_summary(name):
    with Running(*RAW) as run:
        run.feed(TEN_SECONDS)
        run.next("status")
        assert run.finish(signal.Signals[name]).summary["heard"] == pytest.approx(10)
    assert os.listdir() == ["stdin.summary.wav"]


def test_a_request_on_an_idle_pipe_covers_all_that_has_arrived():
    with Running(*RAW) as run:
        run.next("status")
        run.process.send_signal(signal.SIGUSR1)
        assert run.next("silence")["heard"] == 0
        for heard in 10, 20:
            run.feed(TEN_SECONDS)
            run.process.send_signal(signal.SIGUSR1)
            assert run.next("summary")["heard"] == pytest.approx(heard)


def test_every_is_counted_in_audio_time_and_does_not_change_the_result():
    events = musum(*RAW, "--every", 5, "--json", input=TEN_SECONDS * 3).events("summary")
    assert [event["heard"] for event in events] == pytest.approx([5, 10, 15, 20, 25, 30])
    musum(*RAW, "-o", "once.wav", input=TEN_SECONDS * 3)
    assert Path("once.wav").read_bytes() == Path("stdin.summary.wav").read_bytes()


def test_stop_after_ends_a_pipe_that_stays_open():
    with Running(*RAW, "--stop-after", 10) as run:
        run.feed(TEN_SECONDS)
        assert run.finish().summary["heard"] == 10


def test_statuses_get_a_kl_unasked_and_no_file_is_written():
    with Running(*RAW) as run:
        run.feed(pcm(0.5 * (-1) ** (music(10) > 0) + 0.25))  # −6 dBFS, on an offset
        status = run.next("status", lambda status: status["kl"] is not None)
        assert status["heard"] == pytest.approx(10)
        assert status["drift"] == pytest.approx(0, abs=1e-6)
        assert os.listdir() == []
        assert len(run.finish(signal.SIGINT).events("summary")) == 1


def test_stopping_before_any_sound_is_an_error():
    with Running(*RAW) as run:
        run.next("status")
        result = run.finish(signal.SIGINT)
    assert (result.code, os.listdir()) == (1, [])
    assert "silence" in result.stderr


@pytest.mark.parametrize("reader", ["gone", "stuck"])
def test_a_closed_or_full_stdout_loses_nothing(reader):
    read_end, write_end = os.pipe()
    if reader == "gone":
        os.close(read_end)
    else:
        os.set_blocking(write_end, False)
        os.write(write_end, bytes(2**20))
        os.set_blocking(write_end, True)
    with Running(*RAW, "--every", 10, "-d", 100, stdout=write_end) as run:
        run.feed(TEN_SECONDS * 2 + TEN_SECONDS[:44100])
        wait_until(Path("stdin.summary.wav").exists)
        assert run.finish(signal.SIGTERM).code == 0
    assert soundfile.info("stdin.summary.wav").duration == pytest.approx(21, abs=0.05)


def test_a_full_disk_is_reported_and_the_write_is_tried_again():
    with Running(*RAW, "--every", 10, "--state", "s.musum") as run:
        run.next("status")
        limit_file_size(run.process, 1000)
        run.feed(TEN_SECONDS)
        assert "cannot write s.musum" in run.next("error")["message"]
        assert "cannot write stdin.summary.wav" in run.next("error")["message"]
        limit_file_size(run.process)
        assert run.next("summary")["heard"] == pytest.approx(10)
        assert run.finish(signal.SIGTERM).code == 0
    assert sorted(os.listdir()) == ["s.musum", "stdin.summary.wav"]


def test_what_cannot_be_written_at_the_end_is_rescued(folder):
    os.mkdir("out")
    with Running(*RAW, "-o", "out/a.wav", env=os.environ | {"TMPDIR": str(folder)}) as run:
        run.feed(TEN_SECONDS)
        run.next("status")
        os.rmdir("out")
        Path("out").touch()
        result = run.finish(signal.SIGTERM)
    [rescued] = folder.glob("musum-rescued-*/*.wav")
    assert result.code == 1
    assert str(rescued.parent) in result.stderr
    assert soundfile.info(rescued).duration == pytest.approx(3, abs=0.05)


def tmux(*arguments):
    return subprocess.check_output([need("tmux"), "-u", "-S", "tmux", *arguments], text=True)


def screen():
    return tmux("capture-pane", "-p")


def echoes():
    terminal = os.open(tmux("display", "-p", "#{pane_tty}").strip(), os.O_RDONLY | os.O_NOCTTY)
    with open(terminal) as file:
        return "-echo" not in subprocess.check_output(["stty", "-a"], stdin=file, text=True).split()


def test_the_echo_is_off_only_while_the_display_is_in_the_foreground():
    Path("in.pcm").write_bytes(TEN_SECONDS)
    command = f"tail -c +1 -f in.pcm | {shlex.join(MUSUM + RAW)} &"
    tmux("new-session", "-d", "-x", "120", need("dash"), "-i")  # bash would mend the terminal
    try:
        tmux("send-keys", command, "Enter")
        wait_until(lambda: "10.0 s" in screen())
        assert echoes()
        tmux("send-keys", "fg", "Enter")
        wait_until(lambda: not echoes())
        tmux("send-keys", "C-z")
        wait_until(lambda: echoes() and "Stopped" in screen())
        tmux("send-keys", "fg", "Enter")
        wait_until(lambda: not echoes())
        tmux("send-keys", "Enter")
        wait_until(
            lambda: "stdin.summary.wav at " in screen()
        )  # so Enter works after the background
        tmux("send-keys", "C-c")
        wait_until(echoes)
    finally:
        tmux("kill-server")


def test_a_terminal_shows_the_live_display_and_takes_enter_and_ctrl_c():
    Path("in.pcm").write_bytes(TEN_SECONDS)
    command = (
        f"trap : INT; tail -c +1 -f in.pcm | {shlex.join(MUSUM + RAW)}; echo exit $?; sleep 99"
    )
    tmux("new-session", "-d", "-x", "120", "-y", "24", "sh", "-c", command)
    try:
        wait_until(lambda: "10.0 s" in screen())
        assert all(
            word in screen() for word in ("standard input", "dBFS", "Faults", "Drift", "Gaps")
        )
        wait_until(lambda: re.search(r"\d of a draft", screen()))
        assert re.search(r"Drift +- how", screen())
        tmux("send-keys", "Enter")
        wait_until(lambda: "stdin.summary.wav at " in screen())
        wait_until(lambda: "of the summary" in screen() and "Ctrl-C" in screen())
        assert screen().count("Listening to") == 1
        tmux("send-keys", "C-c")
        wait_until(lambda: "exit 0" in screen())
    finally:
        tmux("kill-server")


@pytest.mark.parametrize(("muxer", "skipped"), [("flac", 0), ("mp3", 1001)])
def test_a_stop_brings_out_what_the_decoder_was_holding(song, muxer, skipped):
    data = ffmpeg("-i", song, "-t", 4, "-b:a", "32k", "-f", muxer, "-")
    with Running("summarize", "-", "--method", "gaussian") as run:
        run.feed(data[skipped:])
        run.next("status", lambda status: status["heard"] > 2)
        result = run.finish(signal.SIGTERM)
    assert result.summary["heard"] == pytest.approx(4 - skipped / 4000, abs=0.1)
