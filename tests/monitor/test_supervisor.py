"""Many stations in one process, and `musum watch`."""

import json
import os
import signal
import threading
import time
from collections import defaultdict
from configparser import ConfigParser
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from paths import EXAMPLES
from programs import TIMEOUT, Running, free_port, musum, wait_until
from prometheus_client.parser import text_string_to_metric_families
from servers import Request, WebServer, not_found
from signals import music, pcm

import musum_stream as ms
from musum_stream.errors import MusumError
from musum_stream.monitor.supervisor import Supervisor

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

TENTHS = [pcm(tenth) for tenth in music(20, 8000).reshape(200, -1)]
TOP = 'rate = 8000\nchannels = 1\ntarget_sr = 8000\nmethod = "gaussian"\nwindow = "52w"\n'


def on_air(request):
    request.reply(icy_name="Test")
    start = time.monotonic() - 2
    for number in range(10 * TIMEOUT * 5):
        if request.server.stopping.wait(start + number / 10 - time.monotonic()):
            return
        request.wfile.write(TENTHS[number % len(TENTHS)])


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


def write_list(top="", **stations):
    tables = [f'[stations.{name}]\nsource = "{rest}' for name, rest in stations.items()]
    with open("list.toml", "w") as file:
        file.write("\n".join([TOP + top, *(t if '"\n' in t else f'{t}"' for t in tables)]))


class Watching:
    """A supervisor running on a thread, with its events by station and kind."""

    def __init__(self):
        self.supervisor, self.events = Supervisor("list.toml"), defaultdict(list)
        self.thread = threading.Thread(target=self._follow, daemon=True)
        self.thread.start()

    def _follow(self):
        for station, event in self.supervisor:
            if station:
                station.stats.record(event)
            self.events[station and station.name, getattr(event, "kind", event.event)].append(event)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.supervisor.stop()
        self.thread.join(TIMEOUT)
        assert not self.thread.is_alive()

    def wait(self, name, kind, count=1):
        return wait_until(lambda: self.events[name, kind][count - 1 :])[0]

    def wait_for_audio(self, name):
        before = wait_until(lambda: self.supervisor.stations.get(name)).heard
        wait_until(lambda: self.supervisor.stations[name].heard > before + 0.5)


def requests_for(web, path):
    return sum(request.path == path for request in web.requests)


def test_a_reload_disturbs_only_what_changed_and_a_bad_list_nothing(web):
    url = {name: web.serve(f"/{name}", on_air) for name in ("same", "changed", "gone", "new")}
    write_list(same=url["same"], changed=url["changed"], gone=url["gone"])
    with Watching() as watching:
        for name in "same", "changed", "gone":
            watching.wait_for_audio(name)
        write_list("windw = 5", same=url["same"])
        watching.supervisor.reload()
        assert "window" in watching.wait(None, "error").message
        assert list(watching.supervisor.stations) == ["same", "changed", "gone"]
        write_list(new=url["new"], same=url["same"], changed=f'{url["changed"]}"\ndead_air = 99')
        watching.supervisor.reload()
        notice = watching.wait(None, "notice").message
        assert "added new; changed changed; removed gone" in notice
        watching.wait("gone", "summary")
        wait_until(lambda: watching.supervisor.stations["changed"].plan.dead_air == 99)
        for name in "new", "changed":
            watching.wait_for_audio(name)
        wait_until(lambda: list(watching.supervisor.stations) == ["new", "same", "changed"])
        assert watching.supervisor.list_error is None
    assert (requests_for(web, "/same"), watching.events["same", "lost"]) == (1, [])
    assert sorted(ms.Archive("archive").names) == sorted(url)


def test_settings_that_the_archive_refuses_leave_a_station_with_its_old_ones(web):
    url = web.serve("/jazz", on_air)
    write_list(jazz=url)
    with Watching() as watching:
        watching.wait_for_audio("jazz")
        write_list(jazz=f'{url}"\nframe = 0.1')
        watching.supervisor.reload()
        assert "old settings" in watching.wait("jazz", "error").message
        watching.wait_for_audio("jazz")
    with pytest.raises(MusumError, match=r"station 'jazz'.*frame"):
        Supervisor("list.toml")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('out = "%H.wav"\nwindow = "1h"', "would give two"),
        ('out = "{indx}.wav"\nwindow = "1h"', "would give two"),
        ('out = "%H.wav"\nevery = "1m"', "would give two"),
        ('out = "{index}.wav"\nstate = "a.musum"\nwindow = "1h"', "would give two"),
        ('out = "a.wav"\nstate = "a.wav"', "different names"),
    ],
)
def test_a_reload_refuses_the_names_that_a_start_would(web, keys, cause):
    write_list(jazz=web.serve("/jazz", on_air))
    with Watching() as watching:
        Path("list.toml").write_text(
            f'[stations.rock]\nsource = "{web.serve("/rock", on_air)}"\n{keys}'
        )
        watching.supervisor.reload()
        assert cause in wait_until(lambda: watching.supervisor.list_error)
        assert list(watching.supervisor.stations) == ["jazz"]
    with pytest.raises(MusumError, match=f"station 'rock'.*{cause}"):
        Supervisor("list.toml")


def test_a_corrected_url_ends_the_dead_air_that_the_broken_one_began(web):
    write_list("dead_air = 3", jazz=web.serve("/typo", not_found))
    with Watching() as watching:
        assert "404" in watching.wait("jazz", "dead_air").cause
        write_list("dead_air = 3", jazz=web.serve("/jazz", on_air))
        watching.supervisor.reload()
        watching.wait("jazz", "recovered")
        assert len(watching.events["jazz", "dead_air"]) == 1


def test_a_new_station_whose_name_is_in_use_waits_for_it(web, monkeypatch):
    monkeypatch.setattr("musum_stream.monitor.supervisor.RESTART_SECONDS", 0.3)
    url = web.serve("/live", on_air)
    write_list(rock=url)
    with Watching() as other:
        write_list(jazz=url)
        with Watching() as watching:
            write_list(jazz=url, rock=url)
            watching.supervisor.reload()
            assert "tried again" in watching.wait("rock", "error").message
            assert watching.supervisor.stations["rock"].stats.ending.cause
            other.supervisor.stop()
            watching.wait_for_audio("rock")
            assert watching.supervisor.stations["rock"].stats.ending is None
            assert len(watching.events["rock", "error"]) == 1


def test_a_station_that_hangs_as_it_opens_is_named_and_holds_up_no_events_or_stop(web, monkeypatch):
    def hanging_open(source, plan, *arguments):
        is_mounted.wait()
        raise MusumError("too late.")

    is_mounted, url = threading.Event(), web.serve("/live", on_air)
    write_list(jazz=url)
    with Watching() as watching:
        watching.wait_for_audio("jazz")
        monkeypatch.setattr("musum_stream.run.scheduler.open_sink", hanging_open)
        monkeypatch.setattr("musum_stream.run.opening.SLOW", 0)
        monkeypatch.setattr("musum_stream.run.opening.AFTER_STOP", 0)
        write_list(jazz=url, rock=f'{url}"\narchive = "nfs"')
        watching.supervisor.reload()
        assert "nfs" in watching.wait("rock", "error").message
        watching.wait("jazz", "status", len(watching.events["jazz", "status"]) + 2)
    is_mounted.set()
    assert watching.events["jazz", "summary"]
    assert watching.events["rock", "error"][-1].message.startswith("gave up opening")


@pytest.mark.parametrize(
    ("broken", "name"), [("monitor.supervisor.read_stations", None), ("run.plan.Plan.open", "rock")]
)
def test_a_programming_error_in_a_reload_ends_no_station(web, monkeypatch, caplog, broken, name):
    url = web.serve("/live", on_air)
    write_list(jazz=url)
    with Watching() as watching:
        monkeypatch.setattr(f"musum_stream.{broken}", lambda *_, **__: {}["missing"])
        write_list(jazz=url, rock=url)
        watching.supervisor.reload()
        assert "KeyError" in watching.wait(name, "error").message
        watching.wait_for_audio("jazz")
    assert "in <lambda>" in caplog.text
    assert watching.events["jazz", "summary"]


def test_the_log_says_which_station_each_line_is_about(web, caplog):
    caplog.set_level("INFO", "musum_stream")
    write_list(jazz=web.serve("/jazz", on_air), rock=web.serve("/rock", on_air))
    with Watching() as watching:
        watching.wait_for_audio("jazz")
        watching.wait_for_audio("rock")
    for words in "The archive's source", "is live", "raw s16le", "is analysed", "chose":
        assert {line[:4] for line in caplog.messages if words in line} == {"jazz", "rock"}


def test_it_ends_by_itself_once_every_station_has(web, song):
    write_list(jazz=f'{web.serve("/jazz", on_air)}"\nstop_after = 1', file=song)
    with Watching() as watching:
        watching.thread.join(TIMEOUT)
        assert not watching.thread.is_alive()
    heard = {row["name"]: row["heard"] for row in ms.Archive("archive").windows()}
    assert heard == pytest.approx({"jazz": 1, "file": 20}, abs=0.01)


def test_the_command_outlives_bad_stations_tells_people_and_writes_all_at_the_end(web, monkeypatch):
    def receive(request):
        told.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.reply(Content_Length=0)

    told, port = [], free_port()
    monkeypatch.setattr(Request, "do_POST", Request.do_GET, raising=False)
    monkeypatch.setenv("WORD", "sesame")
    hook = web.serve("/sesame", receive).replace("http", "json").replace("sesame", "${WORD}")
    late = web.serve("/sesame/late", not_found)
    stations = {
        "jazz": f'{web.serve("/jazz", on_air)}"\ndead_air = 60',
        "late": late.replace("sesame", "${WORD}").replace("//", "//al:${WORD}@"),
        "stalled": web.serve("/stalled", Request.stall),
    }
    write_list(f'dead_air = 2\nnotify = "{hook}"', **stations)
    with Running("watch", "list.toml", "--serve", port) as watch:
        words = lambda: "\n".join(message["message"] for message in told)  # noqa: E731
        wait_until(
            lambda: all(f"{name}: dead air since" in words() for name in ("late", "stalled"))
        )
        web.serve("/sesame/late", on_air)
        watch.process.send_signal(signal.SIGHUP)
        assert "nothing changed" in watch.next("notice")["message"]
        assert watch.next("alert", lambda alert: alert["kind"] == "recovered")["source"] == "late"
        watch.next("status", lambda status: status["source"] == "late")
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
        values = {(s.name, s.labels["station"]): s.value for f in families for s in f.samples}
        assert [values["musum_dead_air", name] for name in stations] == [0, 0, 1]
        assert [values["musum_source_up", name] for name in stations] == [1, 1, 0]
        result = watch.finish(signal.SIGTERM)
    assert result.code == 0
    assert "late: sound is back after" in words()
    assert "jazz" not in [gap["source"] for gap in result.events("gap")]
    written = {event["source"]: event["path"] for event in result.events("summary")}
    assert sorted(written) == ["jazz", "late"]
    assert all(map(os.path.isfile, written.values()))
    assert "sesame" not in result.stderr + result.stdout.decode() + json.dumps(told)


def test_a_misspelt_key_is_wrong_usage_and_nothing_is_made():
    write_list(jazz='http://127.0.0.1/"\ndead_iar = 5')
    result = musum("watch", "list.toml")
    assert (result.code, os.listdir()) == (2, ["list.toml"])
    assert all(word in result.stderr for word in ("jazz", "dead_iar", "dead_air"))


def test_the_systemd_unit_runs_watch_and_gives_up_on_a_refused_list(web):
    unit = ConfigParser(interpolation=None)
    unit.read(EXAMPLES / "musum.service")
    service = unit["Service"]
    command = service["ExecStart"].replace("/etc/musum/stations.toml", "list.toml")
    _, *arguments = command.replace("8080", "0").split()
    write_list("windw = 5", jazz=web.serve("/jazz", on_air))
    assert musum(*arguments).code == int(service["RestartPreventExitStatus"])
    write_list(jazz=web.serve("/jazz", on_air))
    with Running(*arguments) as watch:
        watch.next("status", lambda event: event["heard"])
        watch.process.send_signal(signal.Signals["SIG" + service["ExecReload"].split()[1][1:]])
        assert "nothing changed" in watch.next("notice")["message"]
        assert watch.finish(signal.SIGTERM).summary["source"] == "jazz"
