"""Mute periods, and who is told what when a station's recipients change."""

import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from musum_stream.alerts import dispatcher
from musum_stream.errors import UsageError
from musum_stream.periods import parse_periods
from musum_stream.run import AlertEvent, Plan

DEAD = AlertEvent("dead_air", 20, -120, 20)
BACK = AlertEvent("recovered", 200, -20, 200)
STUCK = AlertEvent("stuck", 80, -20, 75, "the same 2.0 s keep repeating")
CHANGE = AlertEvent("change", 90, -20)


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [  # 3 May 2026 is a Sunday
        ("Sun 02:00-04:00", ["03 02:00", "10 03:59"], ["03 01:59", "03 04:00", "04 03:00"]),
        (" sundays  2:00 – 4:00 ", ["03 03:00"], ["02 03:00"]),
        ("Sun 23:00-01:00", ["03 23:30", "04 00:30"], ["03 00:30", "04 23:30"]),
        ("Mon-Fri 00:00-05:00", ["04 01:00", "08 01:00"], ["03 01:00", "09 01:00", "04 05:00"]),
        ("Fri-Mon", ["01 00:00", "04 23:59"], ["05 00:00", "07 23:59"]),
        ("Sat, Mon 22:00-24:00", ["02 23:59", "04 22:00"], ["03 00:00", "03 23:00"]),
        ("Fri 22:00 to Mon 06:00", ["01 22:00", "03 12:00", "04 05:59"], ["01 21:00", "04 06:00"]),
        ("01:00-05:00", ["03 01:00", "06 04:00"], ["03 05:00"]),
        ("daily 01:00-05:00", ["03 01:00", "06 04:00"], ["03 05:00"]),
        ("2026-05-03", ["03 00:00", "03 23:59"], ["04 00:00", "10 12:00"]),
        ("2026-05-03 22:00-06:00", ["03 22:00", "04 05:00"], ["03 05:00", "10 23:00"]),
        ("2026-05-03 to 2026-05-05", ["03 00:00", "05 23:59"], ["02 23:59", "06 00:00"]),
        ("2026-05-03T22:00..2026-05-05T06:00", ["04 12:00"], ["03 21:59", "05 06:00"]),
    ],
)
def test_a_period_holds_the_times_that_it_names(text, inside, outside):
    periods = parse_periods([text])
    times = {each: datetime.fromisoformat(f"2026-05-{each}") for each in inside + outside}
    assert [each for each, time in times.items() if any(p.holds(time) for p in periods)] == inside


@pytest.mark.parametrize(
    "text",
    [
        *["", "-", "soon", "Sun 02:00", "Sun 2-4", "Sun 25:00-26:00", "Sun 02:00-02:00", "Sun-"],
        *["2026-02-30", "2026-05-05 to 2026-05-03", "Sun 02:00-2026-05-03 04:00", "-Sun", "S"],
    ],
)
def test_a_bad_period_is_refused_with_examples(text):
    with pytest.raises(UsageError, match=r"mute: .* is not a period\. Write it as 'Sun"):
        Plan(mute=text)


class Station:
    """A dispatcher whose clock the test sets, and whose senders keep what they are given."""

    def __init__(self, monkeypatch):
        self.sent, self.now = [], 0.0
        station = self

        class Sender:
            def __init__(self, url, on_error, threads):
                self.send = lambda name, alert: station.sent.append((url, alert.kind))

        monkeypatch.setattr(dispatcher, "Sender", Sender)
        monkeypatch.setattr(time, "time", lambda: self.now)
        self.dispatcher = dispatcher.AlertDispatcher()

    def configure(self, *notify, mute="Sun 02:00-04:00", tz="UTC"):
        self.dispatcher.add("jazz", Plan(notify=notify, mute=mute, tz=tz), print)

    def at(self, hour, *alerts, month=5):
        """Raise alerts at an hour of a Sunday, in UTC, and return what has newly been sent."""
        self.now = datetime(2026, month, {1: 4, 5: 3}[month], hour, tzinfo=UTC).timestamp()
        for alert in alerts:
            self.dispatcher.send("jazz", alert)
        self.dispatcher.poll("jazz")
        sent, self.sent = self.sent, []
        return sent


@pytest.fixture
def station(monkeypatch):
    station = Station(monkeypatch)
    station.configure("a")
    return station


def test_only_a_fault_that_outlasts_the_period_is_sent_and_only_once(station):
    assert station.at(2, DEAD, CHANGE, BACK, STUCK) == []
    assert station.at(4) == [("a", "stuck")]
    assert station.at(5) == []


def test_the_end_of_a_fault_that_was_sent_waits_for_the_end_of_the_period(station):
    assert station.at(1, DEAD) == [("a", "dead_air")]
    assert station.at(3, BACK, DEAD, BACK) == []
    assert station.at(4) == [("a", "recovered")]


@pytest.mark.parametrize("is_raised_again", [False, True])
@pytest.mark.parametrize(("began", "sent"), [(1, [("a", "recovered")]), (2, [])])
def test_after_a_restart_in_the_period_an_end_is_sent_only_if_its_fault_was(
    station, began, sent, is_raised_again
):
    since = datetime(2026, 5, 3, began, tzinfo=UTC)
    dead, back = (replace(alert, since=since, unwatched=60) for alert in (DEAD, BACK))
    assert station.at(3, *[dead] * is_raised_again, back) == []
    assert station.at(4) == sent


@pytest.mark.parametrize(("month", "hour"), [(1, 1), (5, 0)])
def test_a_period_follows_the_stations_clock_through_summer_time(station, month, hour):
    station.configure("a", tz="Europe/Berlin")
    assert station.at(hour, DEAD, month=month) == []
    assert station.at(hour + 2, month=month) == [("a", "dead_air")]


def test_only_a_new_recipient_is_told_of_the_faults_in_progress(station):
    station.at(0, DEAD, BACK, STUCK, CHANGE)
    station.configure("a", "b")
    assert station.at(2) == []
    assert station.at(4) == [("b", "stuck")]


def test_taking_a_period_away_sends_what_it_held_back(station):
    assert station.at(2, DEAD) == []
    station.configure("a", mute=())
    assert station.at(2) == [("a", "dead_air")]
