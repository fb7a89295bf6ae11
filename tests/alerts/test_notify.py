import json
import logging
import sys
import threading
from collections import namedtuple
from datetime import UTC, datetime

import pytest
from programs import wait_until
from servers import Request, WebServer

from musum_stream.alerts import notify
from musum_stream.alerts.dispatcher import AlertDispatcher
from musum_stream.alerts.notify import Outbox, check_urls
from musum_stream.alerts.wording import compose
from musum_stream.errors import UsageError
from musum_stream.run import AlertEvent, Plan

NOON = datetime(2026, 5, 3, 12, 0, 20, tzinfo=UTC)
DEAD = AlertEvent("dead_air", 20, -120, 20, "connection refused", time=NOON)
BACK = AlertEvent("recovered", 200, -20, 200, time=NOON)
CHANGE = AlertEvent("change", 90, -20, time=NOON)
Sent = namedtuple("Sent", "station alert count")


def messages(alerts, is_up=lambda now: True):
    """Play (time, station, alert) through an outbox in simulated time; return (time, batch)."""
    outbox, told, alerts = Outbox(), [], sorted(alerts, key=lambda each: each[0])
    while alerts or outbox.waiting:
        due = outbox.next_time()
        if alerts and (due is None or alerts[0][0] < due):
            now, station, alert = alerts.pop(0)
            outbox.add(station, alert, now)
            continue
        batch = outbox.ready(due) if is_up(due) else {}
        outbox.record_try(batch, due)
        if batch:
            told.append(
                (due, [Sent(key[0], each.alert, each.total) for key, each in batch.items()])
            )
    return told


def test_an_outage_and_its_end_are_each_told_within_seconds():
    told = messages([(0, "jazz", DEAD), (30, "jazz", BACK), (9000, "jazz", DEAD)])
    assert [(when, sent.alert) for when, [sent] in told] == [
        (1.5, DEAD),
        (31.5, BACK),
        (9001.5, DEAD),
    ]


@pytest.mark.parametrize("spread", [0, 1, 30])
def test_fifty_stations_that_go_down_together_make_few_messages_that_name_them_all(spread):
    told = messages([(n * spread / 50, f"s{n}", DEAD) for n in range(50)])
    assert len(told) <= (1 if spread < 2 else 5)
    assert sorted(sent.station for _, batch in told for sent in batch) == sorted(
        f"s{n}" for n in range(50)
    )


@pytest.mark.parametrize("period", [3, 20, 100])
@pytest.mark.parametrize("last", [DEAD, BACK])
def test_an_hour_of_flapping_makes_few_messages_and_the_last_state_is_told(period, last):
    alerts = [(n * period, "jazz", [DEAD, BACK][n % 2]) for n in range(3600 // period)]
    told = messages([*alerts, (3600, "jazz", last)])
    assert len(told) <= 12
    assert sum(sent.count for _, [sent] in told) == len(alerts) + 1
    assert told[-1][1][0].alert is last
    assert told[-1][0] < 3600 + 905


def test_a_flapping_station_does_not_delay_another_nor_a_change_hide_dead_air():
    flapping = [(n * 3, "jazz", [DEAD, BACK][n % 2]) for n in range(300)]
    [(when, batch)] = [
        each for each in messages([*flapping, (500, "rock", DEAD), (500, "rock", CHANGE)])
        if each[1][0].station == "rock"
    ]  # fmt: skip
    assert (when, [sent.alert for sent in batch]) == (501.5, [DEAD, CHANGE])


def test_a_service_that_is_down_for_a_day_is_told_within_a_minute_of_its_return():
    [(when, [sent])] = messages([(0, "jazz", DEAD), (50, "jazz", BACK)], lambda now: now > 86400)
    assert (sent.alert, sent.count) == (BACK, 2)
    assert when <= 86460


def test_an_alert_that_comes_during_a_delivery_is_not_taken_for_told():
    outbox = Outbox()
    outbox.add("jazz", DEAD, 0)
    sending = outbox.ready(2)
    outbox.add("jazz", BACK, 3)
    outbox.record_try(sending, 4)
    assert [sent.alert for sent in outbox.ready(10).values()] == [BACK]


def test_a_message_says_who_what_since_when_and_how_long():
    [(_, down), (_, up)] = messages([(0, "jazz", DEAD), (180, "jazz", BACK)])
    since = f"{NOON.replace(second=0).astimezone():%Y-%m-%d %H:%M:%S %Z}"
    assert compose(down, 999) == (
        "jazz: dead air",
        f"jazz: dead air since {since} (connection refused).",
    )
    assert "jazz: sound is back after 3 min 20 s of dead air" in compose(up, 999)[1]


def test_a_message_fits_its_service_and_mentions_nobody():
    rude = AlertEvent("dead_air", 20, -120, 20, "404 @everyone")
    [(_, batch)] = messages([(0, f"station{n}", rude) for n in range(50)])
    title, body = compose(batch, 2000)
    assert title == "50 stations: dead air"
    assert len(body) <= 2000
    assert all(f"station{n}" in body for n in range(50))
    assert len("\r\n".join(compose(batch, 160))) == 160
    assert "@" not in compose(batch, 9999)[1]


@pytest.fixture
def hook(monkeypatch):
    """A webhook that keeps what it is sent, once it has given each of its `refusals`."""
    pytest.importorskip("apprise")
    monkeypatch.setattr(notify, "BATCH_DELAY", 0.05)
    monkeypatch.setattr(notify, "LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(Request, "do_POST", Request.do_GET, raising=False)

    def receive(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        status = server.refusals.pop() if server.refusals else server.status_for(body)
        if status == 200:
            server.received.append(body)
        request.reply(status, Content_Length=0)

    def send(station, alert, urls):
        plan = Plan(notify=urls)
        server.dispatcher.add(station, plan, lambda error: server.errors.append(error.message))
        server.dispatcher.send(station, alert)

    with WebServer() as server:
        server.received, server.refusals, server.errors = [], [], []
        server.status_for, server.receive = lambda body: 200, receive
        server.address = server.serve("/sesame", receive).replace("http", "json")
        server.dispatcher, server.send = AlertDispatcher(), send
        yield server


def test_a_refused_message_is_sent_again_and_reported_once_without_its_url(hook, caplog):
    hook.refusals = [500, 429]
    with caplog.at_level(logging.INFO):
        hook.send("jazz", DEAD, [hook.address])
        [message] = wait_until(lambda: hook.received)
        hook.dispatcher.close()
    assert (message["title"], message["type"]) == ("jazz: dead air", "failure")
    [error] = hook.errors
    assert "sesame" not in error + caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("refusals", [0, 7])
def test_a_refused_target_does_not_make_the_other_get_the_alert_again(hook, monkeypatch, refusals):
    monkeypatch.setattr("apprise.plugins.ntfy.NotifyNtfy.request_rate_per_sec", 0)
    hook.refusals = [503] * refusals  # so that the first message reaches nobody
    hook.status_for = lambda body: 403 if body["topic"] == "revoked" else 200
    url = hook.serve("/", hook.receive).replace("http", "ntfy") + "good/revoked?mode=private"
    hook.send("jazz", DEAD, [url])
    wait_until(lambda: any("other targets" in error for error in hook.errors))
    hook.dispatcher.close()
    assert [body["topic"] for body in hook.received] == ["good"]


@pytest.mark.slow
@pytest.mark.parametrize("query", ["", "?format=markdown"])
def test_any_number_of_stations_fit_in_a_discord_message(hook, monkeypatch, query):
    from apprise.plugins.discord import NotifyDiscord

    token, alert = f"{'1' * 18}/{'t' * 68}", AlertEvent("dead_air", 20, -120, 20, "404", time=NOON)
    address = hook.serve(f"/discord/{token}", hook.receive)
    monkeypatch.setattr(NotifyDiscord, "notify_url", address.removesuffix(f"/{token}"))
    monkeypatch.setattr(NotifyDiscord, "request_rate_per_sec", 0)
    monkeypatch.setattr(notify, "BATCH_DELAY", 1000)
    for count in [*range(26, 40), 500]:
        for number in range(count):
            hook.send(f"radio_{number}", alert, [f"discord://{token}{query}"])
        hook.dispatcher.close()
        message = hook.received.pop()
        text = message.get("content") or message["embeds"][0]["description"]
        assert len(text) <= 2000
        assert f"radio_{min(count, 100) - 1}" in text.replace("\\", "")


def test_closing_sends_what_is_held_and_names_stay_text_in_html(hook, monkeypatch):
    monkeypatch.setattr(notify, "BATCH_DELAY", 1000)
    monkeypatch.setattr("musum_stream.alerts.notify.CLOSING_SECONDS", 60)
    hook.send("<b>jazz", DEAD, [f"{hook.address}?format=html"])
    hook.dispatcher.close()
    assert [each["message"][:13] for each in hook.received] == ["&lt;b&gt;jazz"]
    assert hook.errors == []


def test_a_service_that_hangs_holds_up_neither_another_nor_the_end(hook, monkeypatch):
    monkeypatch.setattr("musum_stream.alerts.notify.CLOSING_SECONDS", 0.1)
    stuck = hook.serve("/stuck", Request.stall).replace("http", "json") + "?rto=600"
    before = set(threading.enumerate())
    hook.send("jazz", DEAD, [stuck, hook.address])
    wait_until(lambda: hook.received and len(hook.requests) == 2)
    hook.dispatcher.close()
    assert any("not sent" in error for error in hook.errors)
    assert all(thread.daemon for thread in set(threading.enumerate()) - before)


@pytest.mark.parametrize("url", ["sesame", "slak://sesame", "tgram://sesame", "json://[sesame"])
def test_a_bad_url_is_refused_by_its_number_alone(url, capfd):
    pytest.importorskip("apprise")
    with pytest.raises(UsageError, match="number 2") as refusal:
        check_urls(["json://127.0.0.1/hook", url])
    assert "sesame" not in str(refusal.value) + "".join(capfd.readouterr())


def test_the_missing_extra_is_named_only_when_it_is_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    check_urls([])
    with pytest.raises(UsageError, match=r"\[notify\]"):
        check_urls(["json://127.0.0.1/hook"])
