"""The engine in simulated time: no thread, no clock and no file."""

import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from signals import music

import musum_stream as ms
from musum_stream.compose import make_summary
from musum_stream.core.intervals import Interval, IntervalSet
from musum_stream.core.statistics import Statistics
from musum_stream.formats.state import State
from musum_stream.run import AlertEvent, GapEvent, NoticeEvent, StatusEvent, TitleEvent
from musum_stream.run.clock import Now
from musum_stream.run.engine import Engine
from musum_stream.run.jobs import Job, Step, Window
from musum_stream.run.provenance import SourcePosition
from musum_stream.run.window_audio import WindowAudio
from musum_stream.sources import Block, Gap, Part, Source

HOUR, DAY = 3600, 86400
MONDAY = 1_799_020_800  # 2027-01-04, 00:00 UTC
SR = 8  # samples a second: enough to be counted and to have a level


NO_SOUND = Statistics.empty(ms.Settings())


class Radio(Source):
    name = stem = "radio"
    live = paced = True

    def __iter__(self):
        raise AssertionError("an engine reads nothing")


class Counter:
    """Stands in for a summarizer where only the seconds matter."""

    whole_track = False

    def __init__(self):
        self.heard, self.missed, self.latest, self.sr = 0.0, 0.0, None, SR
        self.statistics, self.settings = NO_SOUND, NO_SOUND.settings

    def update(self, y, sr):
        self.heard += len(y) / sr

    def skip(self, seconds):
        self.missed += seconds

    def mark_edge(self):
        pass

    def freeze(self):
        return State(replace(NO_SOUND, heard=self.heard, missed=self.missed), SR, 1)


class CountingPlan(ms.Plan):
    def new_summarizer(self, sr, like=None):
        return Counter()

    def check_settings(self, summarizer, sr):
        pass


class Simulation:
    """Steps an engine through time, and keeps what comes out."""

    def __init__(self, start=MONDAY, burst=0.0, source=None, plan=CountingPlan, **options):
        self.source = source or Radio()
        self.source.burst = burst
        self.plan = plan(**options)
        self.now = Now(start, 1000.0)
        self.outputs = []
        self.begin(Window.holding(start, self.plan.window))

    def begin(self, window, summarizer=None):
        self.audio = WindowAudio(self.source, self.plan, summarizer, IntervalSet())
        keeps_timeline = self.plan.archive is not None
        self.engine = Engine(self.source, self.plan, self.now, window, self.audio, keeps_timeline)
        self.outputs += self.engine.start()

    def sleep(self, seconds):
        self.now = Now(self.now.wall + seconds, self.now.steady + seconds)

    def set_clock(self, step):
        self.now = self.now._replace(wall=self.now.wall + step)

    def give(self, item):
        self.outputs += self.engine.take(item, self.now)

    def sound(self, seconds, level=0.1):
        self.give(Block(np.resize(np.float32([level, -level]), round(seconds * SR)), SR))

    def wait(self, seconds):
        step = max(0.25, self.source.burst / 4)
        for _ in range(round(seconds / step)):
            self.sleep(step)
            self.outputs += self.engine.tick(self.now)

    def play(self, seconds, level=0.1, pace=1.0):
        each = self.source.burst or 0.5
        for _ in range(round(seconds / each)):
            self.wait(each)
            self.sleep(each / pace - each)
            self.sound(each, level)

    def send_at_speed(self, seconds, speed, level=0.1):
        for _ in range(round(4 * seconds)):
            self.sleep(0.25)
            self.sound(speed / 4, level)

    def end(self):
        self.outputs += self.engine.finish()

    def all(self, kind):
        return [output for output in self.outputs if isinstance(output, kind)]

    @property
    def alerts(self):
        return [alert.kind for alert in self.all(AlertEvent)]

    @property
    def windows(self):
        """The start, and the seconds heard and missed, of each window as it closed."""
        return [
            (
                job.window.start - MONDAY,
                job.state.snapshot.heard if job.state else 0,
                job.window.missed,
            )
            for job in self.all(Job)
            if job.step >= Step.CLOSE
        ]


@pytest.mark.slow
def test_a_month_of_outages_restarts_and_clock_steps_is_all_accounted_for():
    rng = random.Random(0)
    run = Simulation(MONDAY + 1234, burst=1200, window=HOUR)
    sent = lost = steps = 0
    began = run.now.steady
    while run.now.steady - began < 30 * DAY:
        run.play(seconds := 1200 * rng.randint(1, 40))
        sent += seconds
        match rng.choice(["outage", "restart", "step", "suspension"]):
            case "outage":
                run.wait(seconds := 300 * rng.randint(1, 80))
                run.give(Gap(seconds, "off the air"))
                lost += seconds
            case "restart":
                run.end()
                last = run.outputs.pop()
                run.sleep(seconds := rng.randint(1, 5 * HOUR))
                run.begin(last.window, run.audio.summarizer)
                lost += seconds
            case "step":
                run.set_clock(rng.choice([-1, 1]) * rng.choice([1, 90, HOUR, 5 * HOUR]))
                steps += 1
            case "suspension":
                run.sleep(seconds := rng.randint(10, 2 * HOUR))
                run.wait(300)
                run.sound(seconds + 300)
                sent += seconds + 300
    run.end()
    _, heard, missed = map(sum, zip(*run.windows, strict=True))
    assert heard == pytest.approx(sent, abs=1e-3)
    assert missed == pytest.approx(lost, abs=1e-3)
    assert heard + missed == pytest.approx(run.now.steady - began, abs=1e-3)
    windows = [job.window for job in run.all(Job) if job.step >= Step.CLOSE]
    assert all(window.start % HOUR == 0 for window in windows)
    # Only a step of the clock skips a window or brings one round again.
    assert 0 < sum(after.start != before.end for before, after in pairwise(windows)) <= steps
    assert run.alerts == ["dead_air", "recovered"] * (len(run.alerts) // 2)


def test_an_outage_is_shared_out_among_its_windows_which_close_on_time():
    run = Simulation(window=60)
    run.play(50)
    run.wait(80)
    assert [start for start, _, _ in run.windows] == [0, 60]
    run.give(Gap(80, "off the air"))
    run.play(51)
    assert run.windows == [(0, 50, 10), (60, 0, 60), (120, 50, 10)]


def test_windows_go_on_after_the_clock_steps_back_an_hour():
    run = Simulation(window=10)
    run.play(15)
    run.set_clock(-HOUR)
    run.play(26)
    assert run.windows == [
        (0, 10, 0),
        (10, 5, 0),
        (10 - HOUR, 5, 0),
        (20 - HOUR, 10, 0),
        (30 - HOUR, 10, 0),
    ]
    assert run.alerts == []


def test_a_clock_that_steps_forward_misses_nothing():
    run = Simulation(start=12.0, window=10)  # as on a computer that boots in 1970
    run.play(4)
    run.set_clock(MONDAY)
    run.play(15)
    assert [window[1:] for window in run.windows] == [(4, 0), (4, 0), (10, 0)]
    assert run.alerts == []


def test_a_small_step_back_reopens_no_window():
    run = Simulation(window=10)
    run.play(10.5)
    run.set_clock(-1)
    run.play(11)
    assert run.windows == [(0, 10, 0), (10, 11, 0)]


@pytest.mark.parametrize("delay", [0.25, 1])
def test_the_backlog_of_a_suspension_goes_to_its_own_windows(delay):
    run = Simulation(window=10)
    run.play(15)
    run.sleep(30)
    run.wait(delay)
    for _ in range(10):
        run.wait(0.25)
        run.sound(3.25 + delay / 10)
    run.play(13)
    assert [(start, round(heard), missed) for start, heard, missed in run.windows] == [
        (start, 10, 0) for start in range(0, 60, 10)
    ]
    assert run.alerts == []


def test_a_stall_that_is_made_up_for_misses_nothing():
    run = Simulation(window=60)
    run.play(20)
    run.wait(9)
    run.sound(9)
    run.play(32)
    assert run.windows == [(0, 60, 0)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pace", "ahead"),
    [(1.001, 0), (0.999, 0), (1, 8), (1, HOUR)],
    ids=["fast card", "slow card", "opening burst", "backlog"],
)
def test_windows_come_back_to_utc(pace, ahead):
    run = Simulation(window=100)
    run.source.paced = ahead < HOUR  # only a pipe may bring an hour at once
    run.sound(ahead)
    run.play(1050, pace=pace)
    run.end()
    assert run.all(Job)[-1].window.until == pytest.approx(run.now.wall, abs=0.5)
    assert sum(missed for _, _, missed in run.windows) == 0


@pytest.mark.parametrize("speed", [1.5, 5, 500])
@pytest.mark.parametrize("before", [0, 21], ids=["from the start", "later"])
def test_a_server_that_is_too_fast_fills_no_window_twice_and_none_in_the_future(speed, before):
    run = Simulation(burst=3, window=5)
    run.play(before)
    run.send_at_speed(40, speed)
    assert max(job.window.until for job in run.all(Job)) < run.now.wall + 4
    run.send_at_speed(30, speed=1)
    run.end()
    assert run.all(Job)[-1].window.until == pytest.approx(run.now.wall, abs=2)
    assert max(heard for _, heard, _ in run.windows) == pytest.approx(5, abs=0.2)
    assert sum(missed for _, _, missed in run.windows) == 0
    assert (len(run.all(NoticeEvent)), run.all(GapEvent), run.alerts) == (1, [], [])


@pytest.mark.parametrize("speed", [5, 500])
def test_dead_air_that_is_sent_too_fast_lasts_as_long_as_the_clock_says(speed):
    run = Simulation(burst=3, dead_air=5)
    run.send_at_speed(8, speed=1)
    run.send_at_speed(12, speed, level=0)
    run.send_at_speed(20, speed=1)
    _, recovered = run.all(AlertEvent)
    assert 12 <= recovered.seconds <= 15.5


@pytest.mark.parametrize(
    ("burst", "opening", "speed"), [(3, 4, 16), (3, 60, 240), (3, 16, 4), (15, 18, 2)]
)
def test_an_opening_burst_is_read_in_full_on_each_connection(burst, opening, speed):
    run = Simulation(burst=burst)
    for _ in range(2):
        run.send_at_speed(opening / speed, speed)
        run.play(30)
        run.give(Gap(0, "the server closed the connection"))
    assert run.audio.heard == pytest.approx(2 * (opening + 30))
    assert not run.all(NoticeEvent)


@pytest.mark.parametrize("may_be_file", [False, True])
@pytest.mark.parametrize(("window", "opening", "speed"), [(5, 16, 64), (60, 8, 32), (10, 16, 4)])
def test_an_opening_burst_is_audio_from_the_past(window, opening, speed, may_be_file):
    run = Simulation(MONDAY + 12, burst=3, window=window)
    run.source.may_be_file = may_be_file
    run.send_at_speed(opening / speed, speed)
    for _ in range(120):
        run.send_at_speed(1, speed=1)
        assert all(job.window.until < run.now.wall + 0.1 for job in run.all(Job))
    run.end()
    starts, heard, missed = zip(*run.windows, strict=True)
    assert starts == tuple(range(int(starts[0]), int(run.now.wall - MONDAY) + 1, window))
    assert (sum(heard), max(heard), max(missed)) == pytest.approx((opening + 120, window, 0))
    assert (run.all(NoticeEvent), run.all(GapEvent), run.alerts) == ([], [], [])


@pytest.mark.parametrize(("away", "gap"), [(3, 0), (30, 14)])
def test_after_a_restart_the_burst_fills_only_the_time_that_was_missed(away, gap):
    run = Simulation(burst=3, window=100, archive="archive")
    run.send_at_speed(20, speed=1)
    run.end()
    run.sleep(away)
    run.begin(run.outputs.pop().window, run.audio.summarizer)
    run.sound(16)
    run.send_at_speed(40, speed=1)
    run.end()
    assert run.windows == [(0, 60 + away - gap, gap)]
    assert sum(each.seconds for each in run.all(GapEvent)) == gap


@pytest.mark.parametrize("outage", [25, 34, 35, 36, 37, 38, 57])
def test_the_burst_after_an_outage_goes_to_the_windows_in_which_it_was_played(outage):
    run = Simulation(burst=3, window=30)
    run.send_at_speed(10, speed=1)
    run.wait(outage)
    run.give(Gap(outage - 16, "refused"))
    run.sound(16)
    run.send_at_speed(110 - outage, speed=1)
    run.end()
    back = 10 + outage - 16
    for start in 0, 30, 60, 90:
        lost = max(min(back, start + 30) - max(10, start), 0)
        heard = sum(heard for each, heard, _ in run.windows if each == start)
        assert heard == pytest.approx(30 - lost)


@pytest.mark.parametrize("kind", ["pipe", "slow download", "mislabelled rate"])
def test_fast_audio_that_is_no_fault_is_all_read(kind):
    run = Simulation(burst=1)
    run.source.paced, run.source.may_be_file = kind != "pipe", kind == "slow download"
    run.play(600, pace=48 / 44.1) if kind == "mislabelled rate" else run.send_at_speed(30, speed=20)
    run.end()
    assert (run.audio.heard, run.all(NoticeEvent)) == (600, [])


def test_a_status_follows_an_outages_gap_at_once_so_that_it_is_not_counted_twice():
    run = Simulation()
    run.source.trouble = "refused"
    run.wait(10.5)
    run.source.trouble = None
    run.give(Gap(10.5, "refused"))
    run.end()
    gap, status, _ = run.outputs[-3:]
    assert (gap.seconds, status.trouble) == (10.5, None)


def test_the_time_between_two_runs_on_an_archive_is_a_gap():
    run = Simulation(archive="archive")
    run.play(10)
    run.end()
    run.sleep(100)
    run.begin(run.outputs[-1].window)
    run.play(5)
    assert [(gap.seconds, gap.reason) for gap in run.all(GapEvent)] == [
        (100, "the source was not watched")
    ]


def test_years_with_no_audio_are_one_job():
    card = Radio()
    card.live = card.paced = False
    card.parts = [Part("a", "a", time=MONDAY)]
    run = Simulation(source=card, window=HOUR)
    for time in MONDAY + 600, MONDAY + 3650 * DAY + 60:
        run.give(SourcePosition(str(time), 0, time))
        run.sound(60)
    run.end()
    assert run.windows == [(0, 60, 3540), (HOUR, 0, 3650 * DAY - HOUR), (3650 * DAY, 60, 60)]
    assert [gap.time.timestamp() - MONDAY for gap in run.all(GapEvent)] == [600, 3650 * DAY + 60]
    assert run.alerts == []


def test_each_window_knows_which_part_of_the_source_it_holds():
    run = Simulation(window=10)
    run.give(SourcePosition("key", 0, None))
    run.play(25)
    run.end()
    intervals = [list(job.contents) for job in run.all(Job) if job.step >= Step.CLOSE]
    assert intervals == [[Interval("key", *span)] for span in [(0, 10), (10, 20), (20, 25)]]


@pytest.mark.parametrize("burst", [1, 6, 30])
def test_a_healthy_station_is_never_dead_or_silent_however_long_its_segments(burst):
    run = Simulation(burst=burst, dead_air=2)
    run.sound(3 * burst)
    run.play(300)
    assert run.alerts == []
    assert min(status.level for status in run.all(StatusEvent)) == pytest.approx(-20, abs=0.01)


def test_an_outage_is_one_alert_with_its_cause_and_length():
    run = Simulation()
    run.play(10)
    run.source.trouble = "refused"
    run.wait(100)
    run.source.trouble = None
    run.give(Gap(100, "refused"))
    run.play(10)
    dead, recovered = run.all(AlertEvent)
    assert (dead.cause, dead.at, dead.seconds) == ("refused", 30, 20)
    assert dead.since.timestamp() == MONDAY + 10
    assert recovered.seconds == pytest.approx(100, abs=1)
    assert recovered.at == pytest.approx(110, abs=0.5)
    assert recovered.since.timestamp() == pytest.approx(MONDAY + 10, abs=0.5)


@pytest.mark.parametrize("period", [0.5, 2, 8])
def test_a_level_that_hovers_is_one_alert(period):
    run = Simulation(dead_air=0.5, burst=0.5)
    for _ in range(60):
        run.play(period, level=10 ** (-52 / 20))
        run.play(period, level=10 ** (-48 / 20))
    assert run.alerts == ["dead_air"]
    run.play(60, level=10 ** (-48 / 20))
    assert run.alerts == ["dead_air", "recovered"]


def test_a_title_is_an_event_when_it_changes():
    run = Simulation()
    for run.source.title in None, "One", "One", "Two", None, None:
        run.play(1)
    assert [event.title for event in run.all(TitleEvent)] == ["One", "Two", ""]


@pytest.mark.slow
def test_checkpoints_come_every_five_minutes_and_sketches_ever_more_rarely():
    run = Simulation(plan=ms.Plan, state="s.musum", target_sr=2000, burst=5)
    y = music(5, 2000).astype(np.float32)
    for _ in range(200):
        run.wait(5)
        seen = len(run.outputs)
        run.give(Block(y, 2000))
        if any(isinstance(job, Job) for job in run.outputs[seen:]):
            run.audio.kl.sketch = make_summary(run.audio.summarizer.snapshot(), 1, "random").model
    heard = {step: [] for step in Step}
    for job in run.all(Job):
        heard[job.step].append(job.state.snapshot.heard)
    assert heard[Step.CHECKPOINT] == pytest.approx([300, 600, 900], abs=10)
    assert heard[Step.SKETCH][0] <= 5  # with the first block, of which some is still queued
    assert sum(seconds > 500 for seconds in heard[Step.SKETCH]) <= 4
