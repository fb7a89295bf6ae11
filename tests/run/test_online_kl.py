"""The online KL is that of the summary which the user holds, and `max_kl` acts on it."""

import os
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from fed import SR, FedRun
from signals import music

import musum_stream as ms
from musum_stream.errors import UsageError
from musum_stream.monitor.station_list import read_stations
from musum_stream.run import ErrorEvent, NoticeEvent, StatusEvent, SummaryEvent, engine

pytestmark = pytest.mark.usefixtures("folder")

FIRST = music(12, SR)
OTHER = np.diff(np.random.default_rng(0).normal(0, 0.1, 31 * SR + 1)).astype(np.float32)
BOTH = np.r_[FIRST, OTHER]


def true_kl(y, summary):
    return ms.compare(y, summary, sr=SR).kl


def summaries(y, **options):
    soundfile.write("a.wav", y, SR, "FLOAT")
    events = list(ms.Run("a.wav", ms.Plan(**{"method": "gaussian", "duration": 5} | options)))
    made = [event.summary for event in events if isinstance(event, SummaryEvent)]
    return made, [event.message for event in events if isinstance(event, NoticeEvent)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"out": "s.opus"}, {"archive": "archive", "name": "a", "window": 10**8, "lean": True}],
    ids=["yielded", "lossy file", "lean archive"],
)
def test_the_kl_follows_the_summary_as_it_was_given(monkeypatch, options):
    monkeypatch.setattr(engine.JobTimer, "is_sketch_due", lambda *arguments: True)
    live = FedRun(**options)
    live.feed(FIRST)
    live.kl_at(12)
    live.run.request_summary()
    event = live.next(SummaryEvent)
    held = ms.load(event.path) if event.path else event.summary
    live.next(StatusEvent)  # it may have been made just before the summary was
    assert live.kl_at(12) == pytest.approx(held.kl, rel=1e-6)
    live.feed(OTHER)
    live.kl_at(43)
    heard = 40 if options.get("lean") else 43  # a station's figure is of whole batches
    assert live.kl_at(43) == pytest.approx(true_kl(BOTH[: heard * SR], held), rel=0.01)
    live.finish()


@pytest.mark.slow
@pytest.mark.parametrize("lean", [False, True])
def test_the_kl_and_drift_move_within_a_batch_except_for_a_station_of_many(monkeypatch, lean):
    monkeypatch.setattr(engine.JobTimer, "is_sketch_due", lambda *arguments: not arguments[2])
    live = FedRun(lean=lean)
    live.feed(BOTH[: 41 * SR])
    before = live.next(StatusEvent, lambda status: status.heard > 40.9 and status.kl is not None)
    live.feed(BOTH[41 * SR :])
    after = live.next(StatusEvent, lambda status: status.heard > 42.9)
    exact = live.run.summarizer.drift
    live.finish()
    assert (after.kl == before.kl, after.drift == before.drift) == (lean, lean)
    assert lean or after.drift == pytest.approx(exact)


@pytest.mark.slow
def test_a_served_summary_moves_the_kl_but_max_kl_keeps_to_the_output():
    live = FedRun(out="s.wav", max_kl=10**6)
    live.feed(FIRST)
    live.next(SummaryEvent)
    live.feed(OTHER)
    stale = live.kl_at(43)
    served = live.run.summarizer.summary(4, "random")  # as the page does
    assert live.next(StatusEvent, lambda status: status.kl < stale / 2).kl == pytest.approx(
        served.kl
    )
    live.run.session._audio.kl.limit = stale / 2  # only the written summary is over this
    assert live.next(SummaryEvent).summary.heard == 43
    live.finish()


@pytest.mark.slow
def test_a_summary_that_could_not_be_written_is_not_followed():
    live = FedRun(out="s.wav", every=12)
    live.feed(FIRST)
    held = live.next(SummaryEvent).summary
    os.remove("s.wav"), os.mkdir("s.wav")
    live.feed(OTHER[: 12 * SR])
    live.next(ErrorEvent)
    live.kl_at(24)
    assert live.kl_at(24) == pytest.approx(true_kl(BOTH[: 24 * SR], held), rel=0.01)
    os.rmdir("s.wav")
    live.finish()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"out": "s.flac", "state": "s.musum"},
        {"out": "s{index}.wav", "state": "s.musum"},
        {"archive": "archive", "name": "a", "window": 10**8},
    ],
    ids=["file", "series", "archive"],
)
def test_a_resumed_run_follows_the_summary_that_the_last_one_wrote(options):
    live = FedRun(**options)
    live.feed(FIRST)
    live.kl_at(12)
    live.finish()
    held = ms.load(live.seen[-1].path)
    live = FedRun(**options)
    live.feed(OTHER)
    assert live.kl_at(43) == pytest.approx(true_kl(BOTH, held), rel=0.02)
    live.finish()


def test_max_kl_rewrites_a_summary_only_when_the_sound_has_changed():
    y = np.r_[np.zeros(7 * SR), np.tile(music(10, SR), 6), OTHER]
    (first, second, *_), notices = summaries(y, max_kl=20)
    assert 10 - 0.1 <= first.heard - first.silent <= 15  # it is checked every 5 s
    assert 67 < second.heard <= 67 + 15  # the statistics are updated every 10 s
    assert true_kl(y[: 67 * SR], first) < 20 < true_kl(y[: round(second.heard * SR)], first)
    assert notices == []


def test_a_limit_that_cannot_be_met_is_said_once_and_the_kl_must_double():
    y = np.r_[np.tile(music(10, SR), 6), OTHER, OTHER[::-1] / 30]
    (*made, _), [notice] = summaries(y, max_kl=0.001)
    assert "doubled" in notice
    assert 2 <= len(made) <= 5
    for old, new in pairwise(made):
        assert true_kl(y[: round(new.heard * SR)], old) > 2 * old.kl


def test_each_window_gets_its_own_first_summary():
    made, _ = summaries(np.tile(music(10, SR), 6), max_kl=1000, window=30)
    assert [summary.heard for summary in made] == pytest.approx([12.5, 30] * 2, abs=2.5)


def test_max_kl_is_a_key_of_the_station_list_and_is_checked(folder):
    (path := folder / "100%done").mkdir()
    (path / "s.toml").write_text('[stations.a]\nsource = "mic"\nmax_kl = 2.5\nout = "now.wav"')
    plan = read_stations(path / "s.toml")["a"].plan
    live = FedRun(out=plan.out, max_kl=plan.max_kl)
    live.feed(FIRST)
    live.next(SummaryEvent)
    assert (path / "now.wav").exists()
    live.finish()
    for bad in 0, -1, "nan", "much":
        with pytest.raises(UsageError, match="max_kl"):
            ms.Plan(max_kl=bad)
