"""Faults as an operator sees them: a real `musum watch`, and its pages in Chromium."""

import re
import signal
import time
import urllib.request
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from programs import Running, free_port
from servers import WebServer
from signals import music, pcm

import musum_stream as ms
from musum_stream.alerts.kinds import FAULTS
from musum_stream.monitor.server import Server
from musum_stream.monitor.stats import RunStats
from musum_stream.monitor.supervisor import Supervisor
from musum_stream.run import AlertEvent, ErrorEvent

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

SOUND = [pcm(tenth) for tenth in music(10, 8000).reshape(100, -1)]
SETTINGS = """
rate = 8000
channels = 1
target_sr = 8000
method = "gaussian"
window = "52w"
dead_air = 1
"""


class Radio:
    """A station that is down, silent or playing, as the test says."""

    def __init__(self, server):
        self.state = "down"
        self.url, self.other_url = server.serve("/a", self._serve), server.serve("/b", self._serve)

    def _serve(self, request):
        if self.state == "down":
            return request.reply(404)
        request.reply(icy_name="Test")
        start = time.monotonic() - 1
        for number in range(3000):
            if request.server.stopping.wait(start + number / 10 - time.monotonic()):
                break
            request.wfile.write(SOUND[number % 100] if self.state == "playing" else bytes(1600))
        return None


@pytest.fixture
def radio(monkeypatch):
    monkeypatch.setenv("MUSUM_TOKEN", "sesame")
    with WebServer() as server:
        yield Radio(server)


def write_list(**stations):
    tables = "".join(f'[stations.{name}]\nsource = "{url}"\n' for name, url in stations.items())
    Path("list.toml").write_text(SETTINGS + tables)


@contextmanager
def watching(page):
    """Start `musum watch`, and open the view of the station `jazz`."""
    port = free_port()
    with Running("watch", "list.toml", "--serve", port) as watch:
        watch.next("status")
        page.goto(f"http://127.0.0.1:{port}/?token=sesame&station=jazz")
        yield watch


def next_alert(watch, kind):
    return watch.next("alert", lambda alert: (alert["source"], alert["kind"]) == ("jazz", kind))


def test_an_outage_that_turns_into_silence_has_both_causes_and_leaves_no_notice(
    page, expect, radio
):
    write_list(jazz=radio.url)
    with watching(page) as watch:
        expect(page.locator("#banner")).to_contain_text(re.compile("Dead air.*404"))
        radio.state = "silent"
        expect(page.locator("#banner")).to_contain_text("the level is under -50 dBFS")
        causes = "404.*, then the level is under -50 dBFS"
        expect(page.locator("#alerts li")).to_have_text([re.compile(f"so far.*{causes}")])
        page.click("#play")
        expect(page.locator("#notice")).to_contain_text("silen")
        radio.state = "playing"
        assert re.search(f"{causes}$", next_alert(watch, "recovered")["cause"])
        expect(page.locator("#alerts li")).to_have_text([re.compile(f"{causes} · sound is back")])
        expect(page.locator("#notice")).to_be_hidden()


def test_dead_air_keeps_its_start_through_a_restart_and_a_removal(page, expect, radio):
    write_list(jazz=radio.url, other=radio.other_url)
    with watching(page) as watch:
        first = next_alert(watch, "dead_air")
        assert watch.finish(signal.SIGTERM).code == 0
    time.sleep(1)
    with watching(page) as watch:
        since = f"{datetime.fromisoformat(first['since']):%H:%M:%S}"
        expect(page.locator("#banner")).to_contain_text(f"Dead air since {since}")
        again = next_alert(watch, "dead_air")
        assert (again["since"], again["unwatched"] > 1) == (first["since"], True)

        write_list(other=radio.other_url)
        watch.process.send_signal(signal.SIGHUP)
        expect(page.locator("#health")).to_have_text("Not watched")
        time.sleep(2)
        radio.state = "playing"
        write_list(jazz=radio.url, other=radio.other_url)
        watch.process.send_signal(signal.SIGHUP)
        end = next_alert(watch, "recovered")
        row = re.compile(f"{since}Dead air for .* not watched for .* sound is back")
        expect(page.locator("#alerts li")).to_have_text([row])
    assert end["unwatched"] > again["unwatched"] + 2
    passed = datetime.fromisoformat(end["time"]) - datetime.fromisoformat(first["since"])
    assert end["seconds"] + end["unwatched"] < passed.total_seconds()


def test_the_error_of_a_wrong_address_goes_when_it_is_put_right(page, expect, radio):
    write_list(jazz=f"{radio.url}typo")
    radio.state = "playing"
    with watching(page) as watch:
        expect(page.locator("#health")).to_have_text("Dead air")
        write_list(jazz=radio.url)
        watch.process.send_signal(signal.SIGHUP)
        expect(page.locator("#health")).to_have_text("Listening")


@contextmanager
def serving(page):
    """Serve the stations of the list, without reading them, and open the page."""
    supervisor = Supervisor("list.toml")
    with Server("127.0.0.1", port := free_port()) as server:
        server.start_list(supervisor)
        page.goto(f"http://127.0.0.1:{port}/?token=sesame")
        try:
            yield supervisor
        finally:
            supervisor.stop()
            list(supervisor)


def test_a_muted_station_says_until_when_and_is_not_in_trouble(page, expect, radio):
    write_list(jazz=radio.url, other=radio.other_url)
    mute = 'tz = "UTC+2"\nmute = ["2020-01-01 to 2099-05-03", "2099-05-04 00:00-06:30"]\n'
    Path("list.toml").write_text(
        Path("list.toml").read_text().replace("\n[stations.other]", f"\n{mute}[stations.other]")
    )
    with serving(page) as supervisor:
        supervisor.stations["jazz"].stats.record(dead := AlertEvent("dead_air", 20, -120, 20))
        expect(page.locator("#health")).to_have_text("0 listening, 1 muted")
        supervisor.stations["other"].stats.record(dead)
        expect(page.locator("#health")).to_have_text("1 in trouble")
        expect(page.locator("a.name")).to_have_text(["other", "jazz"])
        expect(page.locator(".mute")).to_have_text(["", "muted until 4 May 2099, 04:30:00"])
        expect(page.locator("li.row.bad")).to_have_count(1)
        page.click("text=jazz")
        expect(page.locator("#banner")).to_contain_text(re.compile("Dead air.*until 4 May", re.S))
        expect(page.locator("#banner")).to_have_class("idle")
        # A full disk is not part of the planned downtime.
        supervisor.stations["jazz"].stats.record(ErrorEvent("the disk is full."))
        expect(page.locator("#banner")).to_have_class("warn")


def test_both_pages_show_both_faults_of_a_station(page, expect, radio):
    write_list(jazz=radio.url)
    with serving(page) as supervisor:
        stats = supervisor.stations["jazz"].stats
        stats.record(AlertEvent("clipping", 60, -5, 40, "too loud"))
        stats.record(AlertEvent("channel", 60, -5, 35, "the left channel is silent"))
        lines = [re.compile("Channel failure since .*left"), re.compile("Clipping since .*loud")]
        expect(page.locator("li .news p")).to_have_text(lines)
        expect(page.locator("#health")).to_have_text("1 in trouble")
        page.click("text=jazz")
        expect(page.locator("#banner")).to_contain_text(re.compile("Channel.*Clipping", re.S))
        page.click("#back")
        expect(page.locator(".state")).to_have_count(2)
        stats.record(AlertEvent("cleared", 90, -20, 65, fault="channel"))
        expect(page.locator("li .news p")).to_have_text(lines[1:])


def test_the_report_says_when_it_is_ready_links_back_and_has_the_browsers_zone(page, expect, radio):
    write_list(jazz=radio.url)
    radio.state = "playing"
    with page.context.browser.new_page(timezone_id="Asia/Tokyo") as page, watching(page) as watch:
        page.click("#report")
        expect(page.locator("h1")).to_have_text("There is no report yet")
        expect(page.locator(".card")).to_contain_text("It will be ready by 09:00:00 JST")
        page.click("#back")
        expect(page.locator("#source")).to_have_text("jazz")
        watch.next("status", lambda status: status["heard"] > 2)
        watch.process.send_signal(signal.SIGUSR1)
        watch.next("summary")
        page.click("#report")
        expect(page.locator("header")).to_contain_text("times in Asia/Tokyo")
        page.click("#back")
        expect(page.locator("#source")).to_have_text("jazz")


def test_stations_are_stopping_and_not_in_trouble_while_musum_ends(page, expect, radio):
    write_list(jazz=radio.url, other=radio.other_url)
    with serving(page) as supervisor:
        supervisor.stations["jazz"].stats.record(AlertEvent("dead_air", 20, -120, 20))
        expect(page.locator("#health")).to_have_text("1 in trouble")
        supervisor.stop()
        expect(page.locator("#health")).to_have_text("Stopping")
        expect(page.locator(".state")).to_have_text(["Stopping"] * 2)


@pytest.mark.parametrize("kind", FAULTS, ids=lambda kind: kind.name)
def test_every_fault_of_the_table_reaches_the_page_and_the_metrics(page, expect, radio, kind):
    run, stats = ms.Run(ms.sources.ArraySource(np.zeros(8000), 8000), ms.Plan()), RunStats()
    with Server("127.0.0.1", port := free_port()) as server:
        server.start(run, stats)
        stats.record(start := AlertEvent(kind.name, 60, -20, 40, "<b>a cause"))
        page.goto(f"http://127.0.0.1:{port}/?token=sesame")
        expect(page.locator("#health")).to_have_text(kind.label.capitalize())
        expect(page.locator("#banner")).to_contain_text("<b>a cause")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        assert re.findall(r"^musum_(\w+) 1.0$", metrics, re.MULTILINE) == [kind.name]
        stats.record(AlertEvent(kind.end_name, 90, -20, 70, since=start.since, fault=kind.name))
        row = re.compile(f"1 min 10 s · <b>a cause · {kind.end_label}")
        expect(page.locator("#alerts li")).to_have_text([row])
        expect(page.locator("#banner")).to_be_hidden()
