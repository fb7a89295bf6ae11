import gc
import os
import signal
import weakref
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile
from programs import Running, musum
from signals import music, pcm

import musum_stream as ms
from musum_stream.alerts.tracker import FaultTracker
from musum_stream.errors import UsageError
from musum_stream.run import SilenceEvent, SummaryEvent, scheduler
from musum_stream.run.clock import Now
from musum_stream.sources import ArraySource, Block, Source

pytestmark = pytest.mark.usefixtures("folder")

RAW = ["summarize", "-", "--rate", "22050", "--channels", "1", "--method", "gaussian"]
HOUR = 3600


class Station(Source):
    """A live source under a wall clock that stands still."""

    name = stem = "station"
    live = True

    def __init__(self, monkeypatch, start, seconds):
        self.now = datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp()
        self._seconds = seconds
        monkeypatch.setattr(scheduler, "read_clock", lambda: Now(self.now, 0))

    def __iter__(self):
        yield Block(np.resize(music(3, 8000), self._seconds * 8000), 8000)


def run(source, **plan):
    events = list(ms.Run(source, ms.Plan(method="random", **plan)))
    return [event for event in events if isinstance(event, SummaryEvent | SilenceEvent)]


def heard(events):
    return {event.path: round(event.to_dict()["heard"]) for event in events}


def test_windows_of_a_file_lose_and_repeat_no_sample():
    y = music(10.5, 8000)
    events = run(ArraySource(y, 8000), window=3, duration=3, encoding="wav", out="w/{index:02}.wav")
    assert sorted(os.listdir("w")) == ["00.wav", "01.wav", "02.wav", "03.wav"]
    assert np.array_equal(np.concatenate([event.summary.y for event in events]), y)
    assert [event.summary.times[0] for event in events] == [0, 3, 6, 9]


def test_a_file_gets_every_summary_however_far_it_runs_ahead_of_the_writer():
    events = run(ArraySource(music(12, 8000), 8000), every=1, duration=1, target_sr=8000)
    assert [event.summary.heard for event in events] == pytest.approx(range(1, 13))


def test_a_finished_run_frees_its_detectors_even_while_something_still_refers_to_it():
    finished = ms.Run(ArraySource(music(3), 22050), ms.Plan(method="random", window=2))
    gc.collect()
    monitors = [weakref.ref(each) for each in gc.get_objects() if type(each) is FaultTracker]
    before = sum(ref() is not None for ref in monitors)
    list(finished)
    assert sum(ref() is not None for ref in monitors) < before


def test_a_silent_window_is_reported_and_the_run_goes_on():
    y = np.concatenate([music(3), np.zeros(3 * 22050), music(3)])
    events = run(ArraySource(y, 22050), window=3, out="{index}.wav")
    assert [event.event for event in events] == ["summary", "silence", "summary"]
    assert sorted(os.listdir()) == ["0.wav", "2.wav"]


def test_a_silent_file_is_an_error_with_windows_too():
    with pytest.raises(ms.MusumError, match="silence"):
        run(ArraySource(np.zeros(6 * 22050), 22050), window=3, out="{index}.wav")


def test_live_windows_follow_the_utc_clock_into_new_folders(monkeypatch):
    station = Station(monkeypatch, "2027-01-04 23:58:40", 100)
    events = run(station, window=60, out="%Y-%m-%d/%H%M.wav")
    expected = {"2027-01-04/2358.wav": 20, "2027-01-04/2359.wav": 60, "2027-01-05/0000.wav": 20}
    assert heard(events) == expected


def test_a_restart_resumes_its_own_window_from_the_state(monkeypatch):
    plan = {"window": HOUR, "out": "%F/%H.wav", "state": "%F/%H.musum"}
    run(Station(monkeypatch, "2027-01-04 13:10", 5), **plan)
    events = run(Station(monkeypatch, "2027-01-04 13:59:50", 14), **plan)
    assert heard(events) == {"2027-01-04/13.wav": 15, "2027-01-04/14.wav": 4}
    assert sorted(os.listdir("2027-01-04")) == ["13.musum", "13.wav", "14.musum", "14.wav"]


@pytest.mark.parametrize(
    ("plan", "second"),
    [
        ({"out": "%F-%H.wav"}, "2027-01-04-13-2.wav"),
        ({"out": "{index}.wav", "state": "{index}.musum"}, "1.wav"),
    ],
)
def test_a_restart_overwrites_no_window_that_it_cannot_resume(monkeypatch, plan, second):
    [first] = run(Station(monkeypatch, "2027-01-04 13:10", 5), window=HOUR, **plan)
    events = run(Station(monkeypatch, "2027-01-04 13:20", 4), window=HOUR, **plan)
    assert heard(events) == {second: 4}
    assert Path(first.path).read_bytes() == first.summary.encode()[0]


def test_a_clock_set_back_never_reopens_a_finished_window(monkeypatch):
    plan = {"window": HOUR, "out": "%F-%H.wav", "state": "%F-%H.musum"}
    run(Station(monkeypatch, "2027-01-04 13:59:55", 9), **plan)
    events = run(Station(monkeypatch, "2027-01-04 13:59:56", 7), **plan)
    assert heard(events) == {"2027-01-04-13-2.wav": 4, "2027-01-04-14-2.wav": 3}


@pytest.mark.parametrize(
    ("window", "plan"),
    [
        (HOUR, {"out": "a.wav"}),
        (HOUR, {"out": "%H.wav"}),
        (HOUR, {"out": "%F-%I.wav"}),
        (HOUR, {"out": "%m-%d-%H.wav"}),
        (600, {"out": "%F-%H.wav"}),
        (50, {"out": "%F-%H%M.wav"}),
        (7 * HOUR, {"out": "%H.wav"}),
        (HOUR, {"out": "{index}.wav", "state": "a.musum"}),
    ],
)
def test_a_template_that_would_repeat_a_name_is_refused(monkeypatch, window, plan):
    with pytest.raises(UsageError, match="two files"):
        run(Station(monkeypatch, "2027-01-04 13:10", 1), window=window, **plan)
    assert os.listdir() == []


def test_a_template_need_only_be_unique_for_as_long_as_the_run_lasts(monkeypatch):
    station = Station(monkeypatch, "2027-01-04 13:10", 99)
    assert heard(run(station, window=2, stop_after=4, out="%S.wav")) == {"00.wav": 2, "02.wav": 2}


@pytest.mark.slow
def test_a_window_closes_on_time_while_the_pipe_is_stalled():
    with Running(*RAW, "--window", 2) as live:
        live.feed(pcm(music(0.5)))
        written = live.next("summary")["path"]
        live.next("silence")
        assert live.finish(signal.SIGTERM).code == 0
    assert datetime.strptime(written, "stdin.%Y%m%dT%H%M%SZ.summary.wav").second % 2 == 0


@pytest.mark.slow
def test_windows_of_a_pipe_add_up_to_what_was_sent():
    options = ["--window", 4, "-o", "{index}.wav", "--state", "{index}.musum", "--every", 3]
    assert musum(*RAW, *options, input=pcm(music(21))).code == 0
    merged = musum("merge", *sorted(Path().glob("*.musum")), "-o", "all.wav", "-d", 2, "--json")
    assert merged.summary["heard"] == pytest.approx(21, abs=1e-9)
    assert soundfile.info("all.wav").duration == pytest.approx(2, abs=0.05)


def test_merged_windows_keep_the_sources_times():
    run(ArraySource(music(9, 8000), 8000), window=3, target_sr=8000, state="{index}.musum")
    first, *others = (ms.Summarizer.load(f"{index}.musum") for index in range(3))
    for other in others:
        first.merge(other)
    np.testing.assert_allclose(first.summary(9, "random").times, np.arange(180) * 0.05)


@pytest.mark.slow
def test_a_later_windows_state_is_claimed_as_it_opens():
    with Running(*RAW, "--window", 3600, "-o", "{index}.wav", "--state", "{index}.musum") as live:
        live.feed(bytes(2 * 22050 * 3601))
        live.next("silence")
        assert "in use" in musum(*RAW, "--state", "1.musum").stderr


def test_a_restart_numbers_its_windows_after_those_of_the_last_run():
    Path("0.wav").touch()
    Path("3.wav").touch()  # 1 and 2 were silent
    events = run(ArraySource(music(6, 8000), 8000), window=3, out="{index}.wav")
    assert list(heard(events)) == ["4.wav", "5.wav"]
