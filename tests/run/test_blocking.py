"""Outputs that block: pipes that nobody reads, and file systems that hang."""

import os
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
import soundfile
from fed import SR, Fed, FedRun
from programs import wait_until
from signals import music

import musum_stream as ms
from musum_stream.errors import OutputError
from musum_stream.formats import files, state
from musum_stream.run import ErrorEvent, SummaryEvent, blocking, scheduler, writes
from musum_stream.run.clock import Now
from musum_stream.runtime.threads import Threads

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("folder"),
    pytest.mark.skipif(os.name != "posix", reason="it needs named pipes"),
]

MUSIC = music(10, SR)


@pytest.fixture(autouse=True)
def impatient(monkeypatch, folder):
    monkeypatch.setattr(blocking, "BLOCKED", 0.7)
    monkeypatch.setattr(blocking.Calls, "unfinished", [])
    monkeypatch.setattr(writes, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr("tempfile.tempdir", str(folder))


@pytest.fixture
def mounted(monkeypatch):
    """While this is clear, making any file in the folder `nfs` hangs."""
    is_mounted, draft = threading.Event(), files._draft

    def hanging_draft(folder, mode):
        if "nfs" in folder.parts:
            is_mounted.wait()
        return draft(folder, mode)

    os.mkdir("nfs")
    monkeypatch.setattr(files, "_draft", hanging_draft)
    is_mounted.set()
    yield is_mounted
    is_mounted.set()


def rescued(suffix):
    return sorted(Path().glob(f"musum-rescued-*/*{suffix}"))


@pytest.mark.parametrize("reader", ["none", "stalled"])
def test_a_blocked_pipe_is_named_and_holds_up_neither_the_state_nor_a_stop(reader):
    os.mkfifo("pipe.wav")
    if reader == "stalled":
        descriptor = os.open("pipe.wav", os.O_RDONLY | os.O_NONBLOCK)
    live = FedRun(out="pipe.wav", state="s.musum", every=10, duration=9)
    live.feed(MUSIC)
    assert "pipe.wav: it has been blocked" in live.next(ErrorEvent).message
    live.feed(MUSIC[:SR])
    with pytest.raises(OutputError, match=r"pipe\.wav: it has been blocked"):
        live.finish()
    [path] = rescued("")
    assert ms.load(path).heard == state.read_header("s.musum").heard == 11
    FedRun(state="s.musum")  # the lock has been released
    if reader == "stalled":
        os.close(descriptor)


def test_a_file_waits_for_a_late_reader():
    os.mkfifo("pipe.wav")
    soundfile.write("a.wav", MUSIC, SR)
    events = iter(ms.Run("a.wav", ms.Plan(method="random", out="pipe.wav")))
    assert next(events).message.endswith("Still waiting.")
    assert ms.load(Path("pipe.wav").read_bytes()).heard == 10
    assert [type(event) for event in events] == [SummaryEvent]


def test_a_hung_state_does_not_hold_up_the_summary(mounted):
    live = FedRun(out="s.wav", state="nfs/s.musum", every=10)
    mounted.clear()
    live.feed(MUSIC)
    assert "nfs/s.musum" in live.next(ErrorEvent).message
    live.next(SummaryEvent)
    with pytest.raises(OutputError, match="Everything is saved in"):
        live.finish()
    assert [state.read_header(path).heard for path in rescued("")] == [10]


@pytest.mark.parametrize("returns", [True, False])
def test_windows_that_pass_while_the_file_system_hangs_are_kept(monkeypatch, mounted, returns):
    monkeypatch.setattr(scheduler, "read_clock", lambda: Now(1.8e9, 0))
    live = FedRun(out="nfs/{index}.wav", state="nfs/{index}.musum", window=10)
    mounted.clear()
    for level in 1, 2, 3:
        live.feed(MUSIC / level)
    live.feed(MUSIC[: 5 * SR] / 4)
    for _ in range(6):
        live.next(ErrorEvent)
    if returns:
        mounted.set()
        live.finish()
        paths = [f"nfs/{index}.wav" for index in range(4)]
        assert len(os.listdir("nfs")) == 8
    else:
        with pytest.raises(OutputError, match="Everything is saved in"):
            live.finish()
        paths = rescued(".wav")
    levels = [MUSIC.std() / ms.load(path).y.std() for path in paths]
    assert levels == pytest.approx([1, 2, 3, 4], rel=0.15)


def test_a_slow_disk_gets_one_write_at_a_time(monkeypatch):
    def slow_draft(folder, mode):
        with disk:
            time.sleep(0.25)
        return draft(folder, mode)

    disk, draft = threading.Lock(), files._draft
    monkeypatch.setattr(blocking, "BLOCKED", 1)
    with closing(scheduler.Scheduler(Threads())) as sessions:
        for name in "abcdefghij":
            plan = ms.Plan(method="random", out=f"{name}.wav")
            sessions.add(sessions.open(name, source := Fed(), plan))
            source.blocks.put(MUSIC[:SR]), source.close()
        monkeypatch.setattr(files, "_draft", slow_draft)
        kinds = [event.event for _, event in sessions if event.event != "status"]
    assert kinds == ["summary"] * 10


def test_other_sessions_go_on(mounted):
    with closing(scheduler.Scheduler(Threads())) as sessions:
        for name, out in ("bad", "nfs/s.wav"), ("good", "s.wav"):
            plan = ms.Plan(method="random", out=out, every=2)
            sessions.add(sessions.open(name, source := Fed(), plan))
            source.blocks.put(MUSIC)
        mounted.clear()
        written = (name for name, event in sessions if isinstance(event, SummaryEvent))
        assert next(written) == "good"
        wait_until(lambda: ms.load("s.wav").heard == 10)
        mounted.set()
        assert "bad" in written
