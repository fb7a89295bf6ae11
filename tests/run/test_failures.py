"""Programming errors and failing threads: each is reported as what it is, and no audio is lost."""

import logging
import threading

import numpy as np
import pytest
import soundfile
from programs import wait_until
from servers import WebServer
from signals import music

import musum_stream as ms
from musum_stream.alerts.detectors.clipping import ClippingDetector
from musum_stream.alerts.detectors.level import LevelMeter
from musum_stream.errors import ThreadError
from musum_stream.run import AlertEvent, ErrorEvent, GapEvent, SummaryEvent, scheduler
from musum_stream.sources import Block, Source
from musum_stream.sources.net.response import Response

SR = 22050
pytestmark = pytest.mark.usefixtures("folder")


def broken(*arguments):
    return {}["missing"]


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


class Live(Source):
    """Gives its audio at once, and then raises `error` or waits to be closed."""

    name = stem = "live"
    live = True

    def __init__(self, y, error=None):
        self._y, self._error, self._closed = y, error, threading.Event()

    def __iter__(self):
        yield from (Block(part, SR) for part in np.split(self._y, len(self._y) // SR))
        if self._error:
            raise self._error
        self._closed.wait()

    def close(self):
        self._closed.set()


@pytest.mark.parametrize(
    ("owner", "method"), [(ClippingDetector, "check"), (LevelMeter, "measure")]
)
def test_a_detector_that_raises_is_one_error_and_no_gap(monkeypatch, caplog, owner, method):
    monkeypatch.setattr(owner, method, broken)
    soundfile.write("a.wav", music(30), SR)
    plan = ms.Plan(archive="archive", name="a", method="random", window=10)
    events = list(ms.Run("a.wav", plan))
    [error] = only(ErrorEvent, events)
    assert "KeyError" in error.message
    assert "in broken" in caplog.text
    archive = ms.Archive("archive")
    assert [row["heard"] for row in archive.windows()] == pytest.approx([10, 10, 10])
    assert only(GapEvent, events) == archive.events(event="gap") == []


def test_the_other_detectors_go_on(monkeypatch):
    monkeypatch.setattr(ClippingDetector, "add", broken)
    soundfile.write("a.wav", np.r_[music(10), np.zeros(25 * SR)], SR)
    events = list(ms.Run("a.wav", ms.Plan(method="random", window=60)))
    assert [alert.kind for alert in only(AlertEvent, events)] == ["dead_air"]


@pytest.mark.parametrize(
    ("error", "errors", "gaps"), [(TypeError("a slip"), 1, 0), (OSError("unplugged"), 0, 1)]
)
def test_a_live_source_that_raises_keeps_its_audio(caplog, error, errors, gaps):
    run = ms.Run(Live(music(8), error), ms.Plan(method="random"))
    events = list(run)
    assert (len(only(ErrorEvent, events)), len(only(GapEvent, events))) == (errors, gaps)
    assert run.has_failed == ("Traceback" in caplog.text) == bool(errors)
    assert only(SummaryEvent, events)[-1].summary.heard == pytest.approx(8)


@pytest.mark.slow
def test_a_bug_in_reading_a_station_is_an_error_that_shows_no_secret(monkeypatch, caplog, song):
    def fails_later(self, body, interval):
        yield song.read_bytes()[:500_000]
        raise KeyError("".join(["ses", "ame"]))

    monkeypatch.setattr(Response, "_without_titles", fails_later)
    caplog.set_level(logging.INFO, "musum_stream")
    with WebServer() as web:
        url = web.serve("/live", lambda request: request.send_chunks(b"x", icy_metaint=16000))
        run = ms.Run(f"{url}?key=sesame", ms.Plan(method="random"))
        error = next(event for event in run if isinstance(event, ErrorEvent))
    assert "KeyError" in error.message
    assert "in fails_later" in caplog.text
    assert "sesame" not in caplog.text


@pytest.mark.parametrize("name", ["engine", "writer", "reader"])
def test_a_run_raises_if_a_thread_cannot_start(monkeypatch, name):
    start = threading.Thread.start

    def start_others(thread):
        if thread.name == f"musum-{name}":
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_others)
    monkeypatch.setattr("musum_stream.run.session.CATCH_UP", 0.1)
    with pytest.raises(ThreadError, match=f"cannot start the {name} thread"):
        list(ms.Run(Live(music(4)), ms.Plan(method="random")))


@pytest.mark.parametrize("loop", ["_step_some", "_write_some"])
def test_a_run_saves_its_audio_and_raises_if_a_thread_dies(monkeypatch, caplog, loop):
    work, run = getattr(scheduler.Scheduler, loop), None

    def dies_once_all_is_heard(self):
        if run.heard > 7.9 and threading.current_thread().daemon:
            broken()
        work(self)

    monkeypatch.setattr(scheduler.Scheduler, loop, dies_once_all_is_heard)
    run = ms.Run(Live(music(8)), ms.Plan(method="random", out="a.wav"))
    with pytest.raises(ThreadError, match="thread died: an unexpected KeyError"):
        list(run)
    assert "in broken" in caplog.text
    assert ms.load("a.wav").heard == pytest.approx(8)


def test_an_abandoned_run_stops_scanning_its_file(monkeypatch):
    def interrupted_scan(part, items, *arguments):
        try:
            is_scanning.set()
            wait_until(lambda: run.session.is_finished)
            scanned.extend(items)
        finally:
            has_ended.set()

    def interrupt(*arguments, **options):
        is_scanning.wait()
        raise KeyboardInterrupt

    is_scanning, has_ended, scanned = threading.Event(), threading.Event(), []
    soundfile.write("a.wav", music(3), SR)
    monkeypatch.setattr("musum_stream.run.provenance.scan_file", interrupted_scan)
    monkeypatch.setattr(scheduler.Scheduler, "_next_event", interrupt)
    run = ms.Run("a.wav", ms.Plan(archive="archive"))
    with pytest.raises(KeyboardInterrupt):
        list(run)
    has_ended.wait()
    assert scanned == []
