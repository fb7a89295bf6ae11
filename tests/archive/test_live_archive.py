"""The sink of a live run, in simulated time."""

import shutil
import signal
from functools import partial
from pathlib import Path
from time import sleep
from types import SimpleNamespace

import numpy as np
import pytest
from cards import BEGIN, SR, at, figures
from fed import FedRun
from programs import Running, moves_open_files
from signals import music, pcm

import musum_stream as ms
from musum_stream.archive import summaries
from musum_stream.archive.sink import ArchiveSink
from musum_stream.errors import OutputError, StateError, UsageError
from musum_stream.events import GapEvent, TitleEvent
from musum_stream.run.clock import Now
from musum_stream.run.jobs import Job, Step, Window

ARCHIVE = Path("archive")
STATION = SimpleNamespace(live=True, parts=[])
ZERO = BEGIN.timestamp()
pytestmark = pytest.mark.usefixtures("folder")


class LiveRun:
    """Gives a sink the jobs that an engine would."""

    def __init__(self, time, **options):
        plan = ms.Plan(archive=ARCHIVE, name="jazz", window=900, lean=True, **options)
        self.events = []
        self.sink = ArchiveSink(STATION, plan, self.events.append)
        self.plan = plan = self.sink.plan
        begun = self.sink.begin(Window.holding(ZERO + time, plan.window))
        self.output = begun.output
        self.window, self.summarizer = begun.window, begun.summarizer or plan.new_summarizer(SR)

    def add(self, y):
        self.summarizer.update(y)
        self.window = self.window.covered(self.window.until + len(y) / SR)

    def pending(self, step):
        job = Job(step, 0, self.window, self.summarizer.freeze())
        if step == Step.CHECKPOINT:
            return partial(self.output.save_state, job)
        summary = self.summarizer.summary(1, "random")
        return partial(self.output.save_summary, job.without_audio(), summary)

    def open_window(self, time):
        self.window = Window.holding(ZERO + time, self.plan.window)
        self.output = self.sink.open(self.window)
        self.summarizer = self.plan.new_summarizer(SR)


def test_a_live_source_must_be_named():
    with pytest.raises(UsageError, match="--name"):
        ArchiveSink(STATION, ms.Plan(archive=ARCHIVE), print)


@pytest.mark.parametrize("method", ["refined", "excerpts"])
def test_most_checkpoints_write_the_row_alone_and_a_crash_costs_no_figure(method):
    run, files, y = LiveRun(0, method=method, target_sr=4000), [], music(5)
    for gain in 1, 0.5, 2:
        run.add(np.tile(gain * y, 100 if gain == 1 else 10))
        run.pending(Step.CHECKPOINT)()
        files += ARCHIVE.rglob("*.musum")
    before = run.summarizer.snapshot()
    assert not before.is_whole
    assert len(set(files)) == 1
    assert figures(ARCHIVE, "heard") == [(0, 600)]
    level = figures(ARCHIVE, "level")
    run.sink.release()

    again = LiveRun(600, method=method, target_sr=4000)
    assert again.window == run.window
    assert np.array_equal(again.summarizer.model.scatter, before.model.scatter)
    again.add(y[: SR // 1000])
    again.pending(Step.CHECKPOINT)()
    again.pending(Step.CLOSE)()
    again.sink.release()
    assert figures(ARCHIVE, "heard", "level") == [(0, 600, level[0][1])]
    assert not list(ARCHIVE.rglob("*.musum"))


def test_time_between_runs_is_a_gap_even_if_no_window_was_left_open(monkeypatch):
    run = LiveRun(898)
    run.add(music(2))
    run.pending(Step.CLOSE)()
    run.sink.release()
    monkeypatch.setattr("musum_stream.run.scheduler.read_clock", lambda: Now(ZERO + 1000, 0))
    live = FedRun(archive=ARCHIVE, name="jazz", window=900, target_sr=None)
    assert live.next(GapEvent).seconds == pytest.approx(100)
    live.finish()
    assert len(ms.Archive(ARCHIVE).events("jazz", event="gap")) == 1


def test_time_between_runs_is_missed_and_titles_outlast_them():
    for time in 890, 2800:
        run = LiveRun(time)
        run.add(music(2))
        run.sink.save_event(TitleEvent(f"song {time}", time=at(time)))
        run.pending(Step.CLOSE)()
        run.sink.release()
    expected = [(0, 2, 8), (900, 0, 900), (1800, 0, 900), (2700, 2, 100)]
    assert figures(ARCHIVE, "heard", "missed") == expected
    titles = ms.Archive(ARCHIVE).events("jazz", event="title")
    assert [(each["time"], each["title"]) for each in titles] == [
        (at(890), "song 890"),
        (at(2800), "song 2800"),
    ]


def test_visits_to_one_window_add_up_though_the_first_is_written_last(monkeypatch):
    def fail(*arguments, **options):
        raise OutputError("the disk is full.")

    run = LiveRun(0)
    run.add(music(2))
    first = run.pending(Step.CLOSE)
    with monkeypatch.context() as patch:
        patch.setattr(summaries, "atomic_write", fail)
        with pytest.raises(OutputError):
            first()
    assert figures(ARCHIVE, "heard") == [(0, 2)]
    run.open_window(1)  # the clock was set back
    run.add(music(3))
    run.pending(Step.CLOSE)()
    first()
    run.sink.release()
    assert figures(ARCHIVE, "heard", "missed") == [(0, 5, 0)]


def test_a_window_that_a_crash_left_open_is_finished_by_a_later_run():
    run = LiveRun(0)
    for time in 900, 1800:
        run.add(music(2))
        run.pending(Step.CHECKPOINT)()
        run.open_window(time)
    run.sink.release()

    again = LiveRun(1800)
    [(output, job)] = again.sink.unfinished()
    summary = ms.Summarizer(SR).merge(job.state).summary(1)
    assert output.save_summary(job, summary).path.endswith("20260503T000000Z.flac")
    again.sink.release()
    assert again.window.start == ZERO + 900
    assert figures(ARCHIVE, "heard") == [(0, 2), (900, 2)]


def test_closing_a_window_deletes_its_checkpoint_even_with_no_summary():
    run = LiveRun(0)
    run.add(music(2))
    run.pending(Step.CHECKPOINT)()
    run.output.save_summary(Job(Step.CLOSE, 0, run.window, run.summarizer.freeze()), None)
    run.sink.release()
    assert figures(ARCHIVE, "heard") == [(0, 2)]
    assert not list(ARCHIVE.rglob("*.musum"))


@pytest.mark.parametrize("is_deleted", [False, True])
@moves_open_files
def test_an_archive_that_is_moved_or_deleted_is_begun_anew(is_deleted):
    run = LiveRun(0, method="random")
    run.add(music(2))
    run.pending(Step.CLOSE)()
    shutil.rmtree(ARCHIVE) if is_deleted else ARCHIVE.rename("old")
    run.open_window(900)
    run.add(music(3))
    run.pending(Step.CLOSE)()
    run.sink.release()
    [said] = run.events
    assert "moved or deleted" in said.message
    assert figures(ARCHIVE, "heard") == [(900, 3)]
    assert ms.Archive(ARCHIVE).windows()[0]["path"]
    assert ms.Archive(ARCHIVE).sources()[0].method == "random"
    assert is_deleted or figures("old", "heard") == [(0, 2)]


@pytest.mark.parametrize("window", [0, 1], ids=["an older window", "the newest window"])
def test_a_checkpoint_that_cannot_be_read_for_now_is_named_and_kept_for_later(window, monkeypatch):
    run, files = LiveRun(0), []
    for time in 900, 1800:
        run.add(music(2))
        run.pending(Step.CHECKPOINT)()
        files += set(ARCHIVE.rglob("*.musum")) - set(files)
        run.open_window(time)
    run.sink.release()

    def deny(path, mode):
        if Path(path).name == files[window].name:
            raise PermissionError(13, "Permission denied")
        return open(path, mode)

    with monkeypatch.context() as patch:
        patch.setattr("musum_stream.formats.state.open", deny, raising=False)
        messages = []
        sink = ArchiveSink(STATION, run.plan, lambda event: messages.append(event.message))
        try:
            sink.begin(run.window)
            assert not list(sink.unfinished())
        except StateError as error:
            messages.append(str(error))
        sink.release()
    [message] = messages
    assert f"{files[window].name}: Permission denied" in message
    again = LiveRun(1800)
    assert again.summarizer.heard == 2
    assert len(list(again.sink.unfinished())) == 1
    again.sink.release()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("end", "cause"), [("SIGTERM", "was not watched"), ("SIGKILL", "not saved")]
)
def test_a_restart_keeps_a_faults_start_and_names_the_cause_of_its_gap(end, cause):
    command = "summarize - --rate 8000 --channels 1 --dead-air 1 --window 52w --method gaussian"
    command = [*command.split(), "--archive", ARCHIVE, "--name", "jazz"]
    with Running(*command) as run:
        run.feed(pcm(music(0.5, 8000)))
        first = run.next("alert")
        run.process.send_signal(signal.SIGUSR1)
        run.next("summary")
        run.finish(getattr(signal, end))
    sleep(2.5)
    with Running(*command) as run:
        gap, again = run.next("gap"), run.next("alert")
    assert cause in gap["reason"]
    assert again["since"] == first["since"]
    assert again["unwatched"] > 2
