import asyncio
import io
import json
import os
import re
import signal
import socket
import subprocess
import threading
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import soundfile
from paths import EXAMPLES
from programs import TIMEOUT, Running, allowed, free_port, musum, need
from prometheus_client.parser import text_string_to_metric_families
from signals import music, pcm

import musum_stream as ms
from musum_stream.errors import UsageError
from musum_stream.methods.baselines import uniform
from musum_stream.methods.table import Method
from musum_stream.monitor.routes import SummaryRequests
from musum_stream.options import OPTIONS

pytestmark = pytest.mark.usefixtures("folder")

RAW = ["summarize", "-", "--rate", "22050", "--channels", "1", "--method", "gaussian"]
AUDIO = pcm(music(12))
RULES = EXAMPLES / "prometheus-rules.yml"
NAME = allowed("<img src=x>.wav")


def get(url):
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=TIMEOUT) as response:
            return response.status, response.read()
    except HTTPError as error:
        return error.code, error.read()


@pytest.fixture
def served():
    with Running(*RAW, "--serve", 0, "--dead-air", 2, "-o", NAME) as run:
        run.url = run.process.stderr.readline().decode().split()[-1]
        run.root, run.token = run.url.split("/?token=")
        yield run


def test_only_the_token_gives_the_page_and_a_summary_of_all_that_was_read(served):
    for path in "/", "/now.json", "/summary.wav", "/last":
        for query in "", "?token=", f"?token={served.token[:-1]}", "?token=%C3%A9":
            assert get(served.root + path + query)[0] == 403
    assert get(served.url)[0] == 200
    with pytest.raises(ConnectionRefusedError):  # it is bound to one address, not to all
        socket.create_connection(("127.0.0.2", served.root.rsplit(":")[-1]))
    url = f"{served.root}/summary.wav?token={served.token}"
    assert get(url)[0] == 503
    served.feed(AUDIO)
    served.next("status", lambda status: status["heard"] > 11.9)
    expected = ms.summarize(np.frombuffer(AUDIO, "<i2"), method="gaussian", sr=22050)
    assert np.array_equal(soundfile.read(io.BytesIO(get(url)[1]))[0], expected.y)
    assert os.listdir() == []


@pytest.mark.slow
def test_metrics_need_no_token_name_no_source_and_follow_the_events(served):
    served.feed(AUDIO)
    served.next("alert")
    served.next("status", lambda status: status["kl"])
    families = list(text_string_to_metric_families(get(f"{served.root}/metrics")[1].decode()))
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert all(family.name.startswith("musum_") for family in families)
    assert values["musum_heard_seconds_total",] == pytest.approx(12)
    assert values["musum_dead_air",] == values["musum_alerts_total", "dead_air"] == 1
    assert values["musum_kl_nats",] > 0
    assert {label for each in families for s in each.samples for label in s.labels} == {"kind"}
    assert set(re.findall(r"musum_\w+", RULES.read_text())) <= {name for name, *_ in values}


@pytest.mark.slow
def test_promtool_finds_that_the_rules_name_each_station_for_its_own_fault(folder):
    def firing(alert, station, summary):
        expected = {"exp_labels": {"station": station}, "exp_annotations": {"summary": summary}}
        return {"eval_time": "3m", "alertname": alert, "exp_alerts": [expected]}

    states = {"fine": (1, 0), "silent": (1, 1), "down": (0, 1)}
    series = [
        {"series": f'musum_{metric}{{station="{station}"}}', "values": f"{value}x5"}
        for station, values in states.items()
        for metric, value in zip(["source_up", "dead_air"], values, strict=True)
    ]
    alerts = [
        firing("MusumSourceDown", "down", "down is down"),
        firing("MusumDeadAir", "silent", "silent is connected, but silent"),
    ]
    test = {"interval": "1m", "input_series": series, "alert_rule_test": alerts}
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    subprocess.run([need("promtool"), "test", "rules", "test.yml"], check=True)


@pytest.mark.slow
def test_a_fixed_token_works_and_is_never_shown():
    port = free_port()
    with Running(*RAW, "--serve", port, env=os.environ | {"MUSUM_TOKEN": "sesame+/="}) as run:
        run.feed(AUDIO)
        run.next("status")
        assert get(f"http://127.0.0.1:{port}/?token=sesame+/=")[0] == 200
        busy = musum(*RAW, "--serve", port)
        result = run.finish(signal.SIGTERM)
    assert result.code == 0
    assert "sesame" not in result.stderr + result.stdout.decode()
    assert busy.code == 1
    assert "in use" in busy.stderr


@pytest.mark.slow
def test_it_serves_on_the_host_that_is_given_and_on_no_other():
    with Running(*RAW, "--serve", "127.0.0.2:0") as run:
        url = run.process.stderr.readline().decode().split()[-1]
        assert url.startswith("http://127.0.0.2:")
        assert (get(url)[0], get(url[:-1])[0]) == (200, 403)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urlsplit(url).port))


@pytest.mark.parametrize(
    ("typed", "address"),
    [("80", ("127.0.0.1", 80)), ("0.0.0.0:80", ("0.0.0.0", 80)), (" [::1]:0", ("::1", 0))],
)
def test_an_address_to_serve_on_is_a_port_with_or_without_a_host(typed, address):
    assert OPTIONS["serve"].read(typed) == address


@pytest.mark.parametrize("typed", [":80", "localhost", "::1:80", "65536", "http://a:80", "-1", ""])
def test_any_other_address_is_refused_with_examples(typed):
    with pytest.raises(UsageError, match="HOST:PORT, as in"):
        OPTIONS["serve"].read(typed)


def test_requests_that_pile_up_share_one_computation():
    calls, release = [], threading.Event()

    def select(*arguments):
        calls.append(release.wait(TIMEOUT))
        return uniform.random(*arguments)

    summarizer = ms.Summarizer(22050)
    summarizer.update(music(4))
    run = type("Run", (), {"summarizer": summarizer, "plan": ms.Plan(method=Method("", select))})
    run.session, maker = run, SummaryRequests()

    async def pile_up():
        requests = [asyncio.create_task(maker.summary(run)) for _ in range(20)]
        await asyncio.sleep(0)
        requests.pop().cancel()
        release.set()
        return await asyncio.gather(*requests)

    answers = []
    # On a thread: Playwright may have left an event loop on this one.
    thread = threading.Thread(target=lambda: answers.extend(asyncio.run(pile_up())))
    thread.start()
    thread.join(TIMEOUT)
    assert (len(answers), len(set(answers)), calls) == (19, 1, [True])
