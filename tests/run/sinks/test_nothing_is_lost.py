"""No recording is written over, no second is counted twice, and what was read is kept."""

import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from paths import FIXTURES
from programs import Running, limit_file_size, moves_open_files, musum, wait_until
from signals import music, pcm

import musum_stream as ms
from musum_stream.errors import OutputError, StateError
from musum_stream.formats import state
from musum_stream.formats.files import TemporaryOutputError
from musum_stream.methods.table import Method
from musum_stream.run import ErrorEvent, NoticeEvent, SummaryEvent, scheduler, writes
from musum_stream.run.clock import Now
from musum_stream.run.merging import merge, merge_to_state
from musum_stream.sources import Block, Source

pytestmark = pytest.mark.usefixtures("folder")

RAW = ["summarize", "-", "--rate", "22050", "--channels", "1", "--method", "gaussian"]


class Stream(Source):
    """A live source that calls `between` after each second."""

    name = stem = "stream"
    live = True

    def __init__(self, seconds=3, between=lambda second: None):
        self._seconds, self._between = seconds, between

    def __iter__(self):
        for second in range(self._seconds):
            yield Block(music(1, 8000, seed=second), 8000)
            self._between(second)


def record(name, seconds=4, seed=0):
    Path(name).parent.mkdir(exist_ok=True)
    soundfile.write(name, music(seconds, 8000, seed=seed), 8000)
    return name


def run(source, default_out=False, **plan):
    plan = ms.Plan(**{"method": "random", "duration": 1, "target_sr": 8000} | plan)
    return list(ms.Run(source, plan, default_out=default_out))


def written(events):
    return [event.path for event in events if isinstance(event, SummaryEvent)]


def heard(path):
    return round(state.read_header(path).heard, 6)


def test_a_recording_is_refused_as_an_output_before_any_audio_is_read():
    before = Path(record("take2.wav", seed=1)).read_bytes()
    with pytest.raises(OutputError, match=r"take2\.wav is in the way"):
        ms.Run(Stream(), ms.Plan(out="take2.wav"))
    assert Path("take2.wav").read_bytes() == before
    assert written(run(record("take1.wav"), out="take2.wav", overwrite=True)) == ["take2.wav"]
    assert written(run(Stream(), out="take2.wav")) == ["take2.wav"]  # now it is a summary


@pytest.mark.parametrize("source", ["card/2.wav", ["card/1.wav", "card/2.wav"], "card"])
def test_not_even_overwrite_replaces_a_source(source):
    record("card/1.wav"), record("card/2.wav", seed=1)
    with pytest.raises(OutputError, match="it is the source"):
        run(source, out="card/2.wav", overwrite=True)


def test_a_recording_that_appears_during_the_run_is_kept_and_the_summary_rescued(monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", ".")
    with pytest.raises(OutputError, match="is saved in"):
        run(Stream(between=lambda second: record("out.wav")), out="out.wav")
    [rescued] = Path().glob("musum-rescued-*/*")
    assert (soundfile.info("out.wav").duration, ms.load(rescued).heard) == (4, 3)


def test_a_default_name_replaces_only_the_same_files_summary():
    run(record("x/01.wav"), default_out=True)
    shutil.copy("x/01.wav", "01.wav")
    assert written(run("01.wav", default_out=True, seed=1)) == ["01.summary.wav"]
    with pytest.raises(OutputError, match="other audio"):
        run(record("y/01.wav", seed=1), default_out=True)


def test_a_stream_takes_the_next_free_default_name_unless_it_resumes_its_state():
    def name(**plan):
        return written(run(Stream(), default_out=True, **plan))[0]

    assert name() == "stream.summary.wav"
    assert name(state="s.musum") == name(state="s.musum") == "stream.summary-2.wav"
    os.remove("s.musum")
    assert name(state="s.musum") == "stream.summary-3.wav"
    assert name(overwrite=True) == "stream.summary.wav"


def test_the_same_command_gives_the_same_bytes_anywhere(monkeypatch):
    for place in "a", "b":
        record(f"{place}/song.wav")
        with monkeypatch.context() as patch:
            patch.chdir(place)
            run(os.path.abspath("song.wav"), default_out=True, state="s.musum")
    assert Path("a/song.summary.wav").read_bytes() == Path("b/song.summary.wav").read_bytes()
    assert ms.load("a/song.summary.wav").origin.name == "song.wav"


def test_a_state_skips_a_file_that_it_holds_and_its_copies():
    run(record("a.wav"), state="s.musum")
    shutil.copy("a.wav", "copy.wav")
    record("b.wav", seed=1), record("c.wav", seed=1)
    events = run(["a.wav", "b.wav", "c.wav", "copy.wav"], state="s.musum")
    skipped = [event.message.split()[1] for event in events if isinstance(event, NoticeEvent)]
    assert (skipped, heard("s.musum")) == (["a.wav,", "c.wav,", "copy.wav,"], 8)
    assert written(run("b.wav", state="s.musum", out="all.wav")) == ["all.wav"]
    assert ms.load("all.wav").heard == heard("s.musum") == 8


def test_another_part_is_new_audio_and_a_partial_overlap_is_refused():
    record("a.wav", 10)
    for plan, total in [({"stop_after": 3}, 3), ({"start": 6}, 7), ({"start": 8}, 7)]:
        run("a.wav", state="s.musum", **plan)
        assert heard("s.musum") == total
    with pytest.raises(StateError, match=r"part of a\.wav \(from 0\.0 s to 3\.0 s"):
        run("a.wav", state="s.musum")
    run("a.wav", state="s.musum", start=3, stop_after=3)
    run("a.wav", state="s.musum")
    assert heard("s.musum") == 10


def test_times_count_from_the_files_start_wherever_reading_began():
    [event] = run(record("a.wav", 10), start=6, duration=4)
    assert event.summary.spans == (pytest.approx((6, 10)),)


def test_merging_skips_what_was_taken_in_and_refuses_an_overlap():
    for number, name in enumerate("abc"):
        run(record(f"{name}.wav", seed=number), state=f"{name}.musum")
    plan, events = ms.Plan(), []
    merge_to_state(["a.musum", "b.musum"], "ab.musum", plan, events.append)
    merge_to_state(["b.musum", "c.musum"], "bc.musum", plan, events.append)
    shutil.copy("c.musum", "copy.musum")
    merge_to_state(
        ["a.musum", "ab.musum", "c.musum", "copy.musum"], "ab.musum", plan, events.append
    )
    assert heard("ab.musum") == 12
    assert sum(isinstance(event, NoticeEvent) for event in events) == 2
    merge_to_state(["a.musum", "b.musum"], "new.musum", plan, events.append)
    with pytest.raises(StateError, match=r"bc\.musum: part of its audio is also in new\.musum"):
        merge(["new.musum", "bc.musum"], None, events.append)


def test_rolling_up_a_streams_windows_keeps_the_record_at_one_interval():
    run(Stream(12), window=1, state="{index:02}.musum")
    names = sorted(map(str, Path().glob("*.musum")))
    merged = merge(names, None, pytest.fail)
    assert (len(names) >= 12, len(list(merged.contents))) == (True, 1)
    assert merged.heard == pytest.approx(12)


def test_a_files_windows_merge_to_the_file_in_any_order():
    run(record("a.wav", 12), window=4, state="{index}.musum")
    merge_to_state(["2.musum", "0.musum", "1.musum"], "all.musum", ms.Plan(), [].append)
    assert heard("all.musum") == 12
    run("a.wav", state="all.musum")
    assert heard("all.musum") == 12


def test_a_window_that_is_overwritten_is_not_resumed():
    for _ in range(2):
        run(Stream(), window=10**8, out="{index}.wav", state="{index}.musum", overwrite=True)
    assert (heard("0.musum"), sorted(os.listdir())) == (3, ["0.musum", "0.wav"])


def test_a_source_that_fails_to_close_ends_the_run_with_its_error():
    class Stuck(Stream):
        live = False

        def close(self):
            raise OSError("stuck")

    with pytest.raises(OSError, match="stuck"):
        run(Stuck())


def test_the_working_folder_is_made_again(folder, monkeypatch):
    os.mkdir("here")
    monkeypatch.chdir("here")
    run(Stream(1, between=lambda second: os.rmdir(folder / "here")), default_out=True)
    assert os.listdir(folder / "here") == ["stream.summary.wav"]


def test_outputs_stay_where_the_run_began_and_the_working_folder_is_left_alone(folder, monkeypatch):
    os.mkdir("elsewhere")
    source = Stream(1, between=lambda second: monkeypatch.chdir("elsewhere"))
    run(source, out="a.wav", state="a.musum")
    assert sorted(os.listdir(folder)) == ["a.musum", "a.wav", "elsewhere"]
    assert Path.cwd() == folder / "elsewhere"


def test_a_released_state_is_resumed_and_its_copy_is_known():
    for name in "a.musum", "b.musum":
        shutil.copy(FIXTURES / "version-1.musum", name)
    old = state.read_header("a.musum")
    run(Stream(), state="a.musum", target_sr=old.settings.target_sr, frame=old.settings.frame)
    assert merge(["b.musum", "a.musum"], None, [].append).heard == pytest.approx(old.heard + 3)


def fail(snapshot, k, rng):
    raise MemoryError


def test_a_summary_that_fails_leaves_the_state_and_a_live_run_goes_on():
    events, plan = [], ms.Plan(method=Method("bad", fail), every=1, state="s.musum")
    with pytest.raises(MemoryError):
        events.extend(ms.Run(Stream(9), plan))
    assert any("MemoryError" in event.message for event in events if isinstance(event, ErrorEvent))
    assert heard("s.musum") == 9
    with pytest.raises(MemoryError):
        run(record("a.wav"), method=Method("bad", fail), state="t.musum")
    assert heard("t.musum") == 4


def test_a_deleted_folder_is_made_again():
    os.mkdir("out")
    source = Stream(1, between=lambda second: shutil.rmtree("out"))
    run(source, out="out/s.wav", state="out/s.musum")
    assert sorted(os.listdir("out")) == ["s.musum", "s.wav"]


def test_an_overdriven_stream_is_written_as_flac():
    class Overdriven(Stream):
        def __iter__(self):
            yield Block(40 * music(2, 8000), 8000)

    assert written(run(Overdriven(), out="loud.flac")) == ["loud.flac"]


@moves_open_files
def test_with_room_for_only_one_the_summary_is_rescued_first(folder):
    os.mkdir("out")
    options = ["-o", "out/a.wav", "--state", "out/a.musum", "-d", 1]
    with Running(*RAW, *options, env=os.environ | {"TMPDIR": str(folder)}) as live:
        live.feed(pcm(music(10)))
        live.next("status")
        shutil.rmtree("out")
        Path("out").touch()
        limit_file_size(live.process, 200_000)
        result = live.finish(signal.SIGTERM)
    assert (result.code, [path.name for path in folder.glob("musum-*/*")]) == (1, ["1-a.wav"])


def test_a_failed_write_is_retried_while_other_writes_keep_succeeding(monkeypatch):
    class UntilRetried(Stream):
        def __iter__(self):
            for block in super().__iter__():
                if os.path.exists("0.wav"):
                    return
                yield block

    def fail_once(summary, path, *options):
        monkeypatch.setattr(ms.Summary, "write", write)
        raise TemporaryOutputError("the disk is full.")

    write = ms.Summary.write
    monkeypatch.setattr(ms.Summary, "write", fail_once)
    monkeypatch.setattr(writes, "RETRY_SECONDS", 0.5)
    monkeypatch.setattr(scheduler, "read_clock", lambda: Now(1.8e9, 0))
    source = UntilRetried(100, between=lambda second: time.sleep(0.05))
    paths = written(run(source, window=1, out="{index}.wav"))
    assert paths.index("0.wav") < 90  # and not only when the run ends


@moves_open_files
def test_failed_writes_are_given_up_past_the_memory_budget_and_states_go_first(monkeypatch):
    def block_the_folder(second):
        if not second:
            wait_until(lambda: list(Path("out").glob(".*.lock")))
            shutil.rmtree("out")
            Path("out").touch()

    monkeypatch.setattr("tempfile.tempdir", ".")
    monkeypatch.setattr(writes, "MAX_PENDING_BYTES", 0)
    monkeypatch.setattr(scheduler, "read_clock", lambda: Now(1.8e9, 0))  # the first window is whole
    events, source = [], Stream(6, block_the_folder)
    plan = ms.Plan(
        method="random", duration=1, window=2, out="out/{index}.wav", state="out/{index}.musum"
    )
    with pytest.raises(OutputError, match="is saved in"):
        events.extend(ms.Run(source, plan))
    messages = [event.message for event in events if isinstance(event, ErrorEvent)]
    state_message, summary_message, *_ = (text for text in messages if text.startswith("gave up"))
    assert state_message.endswith(".musum: too much is waiting.")
    assert ms.load(summary_message.partition("saved as ")[2].rstrip(".")).heard > 0


@pytest.mark.slow
def test_a_crashed_window_is_finished_and_tidied_at_the_next_start(monkeypatch):
    names = {"out": "w/%F/%H.wav", "state": "w/%F/%H.musum"}
    options = ["--window", "1d", "-o", names["out"], "--state", names["state"], "--target-sr", 8000]
    with Running(*RAW, *options) as live:
        live.feed(pcm(np.resize(music(10), 301 * 22050)))
        [crashed] = wait_until(lambda: list(Path("w").glob("*/*.musum")))
    (crashed.parent / ".musum-0123.part").touch()
    monkeypatch.setattr(scheduler, "read_clock", lambda: Now(time.time() + 3 * 86400, time.time()))
    alike = {"out": "w/%F/%M%H.flac", "state": "w/%F/%M%H.musum"}  # its glob matches the other's
    assert len(written(run(Stream(), window=86400, **alike))) == 1
    events = run(Stream(), window=86400, **names)
    assert written(events)[0] == str(crashed.with_suffix(".wav"))
    assert ms.load(crashed.with_suffix(".wav")).heard == pytest.approx(heard(crashed))
    assert list(Path("w").glob("*/.*")) == []


@pytest.mark.slow
def test_a_suspended_process_raises_no_dead_air():
    with Running(*RAW, "--dead-air", 3) as live:
        live.feed(pcm(music(2)))
        live.next("status", lambda status: status["heard"])
        live.process.send_signal(signal.SIGSTOP)
        live.feed(pcm(music(4)))
        time.sleep(4)
        live.process.send_signal(signal.SIGCONT)
        live.process.stdin.close()
        result = live.finish()
    assert (result.summary["heard"], result.events("alert")) == (6, [])


@pytest.mark.slow
def test_the_command_merges_in_place_and_says_what_it_skips():
    run(record("a.wav"), state="all.musum"), run(record("b.wav", seed=1), state="day.musum")
    for _ in range(2):
        result = musum("merge", "all.musum", "day.musum", "-o", "all.musum")
    assert (result.code, heard("all.musum")) == (0, 8)
    assert "kipped day.musum" in result.stderr
