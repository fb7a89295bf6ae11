"""The pages, in Chromium. One that is left open must never show a stale or a false state."""

import itertools
import re
import select
import signal
import socket
import socketserver
import threading
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

import pytest
import soundfile
from programs import TIMEOUT, Running, free_port, wait_until
from servers import Icecast, WebServer, kill
from signals import music, pcm

import musum_stream as ms
from musum_stream.errors import SourceError
from musum_stream.monitor.server import Server
from musum_stream.monitor.stats import RunStats
from musum_stream.run import AlertEvent, GapEvent, StatusEvent, SummaryEvent, TitleEvent
from musum_stream.runtime.threads import Threads

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

PHONE = {"width": 360, "height": 740}
MUSIC = music(12)


class Staged:
    """A run whose events the test chooses, behind the real server."""

    name, live, burst = "<img src=x>", False, 0.0

    def __init__(self):
        self.session = self.source = self
        self.threads = Threads()
        self.plan = ms.Plan(method="gaussian", window=3600)
        self.port, self.stats, self.heard = free_port(), RunStats(), 0.0
        self.start_window(12)

    @property
    def latest_model(self):
        return self.summarizer.latest and self.summarizer.latest.model

    def start_window(self, seconds):
        self.summarizer = ms.Summarizer(22050)
        self.summarizer.update(MUSIC[: seconds * 22050])
        self.heard += seconds
        self.stats.record(StatusEvent(seconds, 0.1, 5.0, -20.0, None))

    def start(self):
        self.server = Server("127.0.0.1", self.port)
        self.url = self.server.start(self, self.stats).split()[-1]

    def stop(self, error=None):
        self.server.__exit__(None, error, None)

    def crash(self):
        self.server._exit.close()


@pytest.fixture
def run(monkeypatch):
    monkeypatch.delenv("MUSUM_TOKEN", raising=False)
    run = Staged()
    run.start()
    yield run
    run.crash()


class Forward(socketserver.ThreadingTCPServer):
    """A port forward that can stall: it then holds its connections, and passes nothing on."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.flowing = port, threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, near, address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as far:
            while True:
                ready = select.select([near, far], [], [])[0][0]
                if not (data := ready.recv(65536)) or not self.flowing.wait(TIMEOUT):
                    return
                (far if ready is near else near).sendall(data)


def ago(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)


def opacity(page, selector):
    return float(page.locator(selector).evaluate("e => getComputedStyle(e).opacity"))


def test_a_stalled_connection_is_lost_contact_with_its_time_and_dimmed_figures(page, expect, run):
    with Forward(run.port) as forward:
        page.goto(run.url.replace(str(run.port), str(forward.server_address[1]), 1))
        expect(page.locator("#health")).to_have_text("Listening")
        expect(page.locator("#source")).to_have_text("<img src=x>")
        assert opacity(page, ".tiles") == 1
        forward.flowing.clear()
        page.click("#download")
        expect(page.locator("#health")).to_have_text("Lost contact")
        expect(page.locator("#banner")).to_contain_text(re.compile(r"was at .*\d\d:\d\d:\d\d"))
        assert opacity(page, ".tiles") < 0.5
        assert "Lost contact" in page.title()
        expect(page.locator("#download")).to_be_enabled()
        forward.flowing.set()
        expect(page.locator("#health")).to_have_text("Listening")
        expect(page.locator("#banner")).to_be_hidden()
        assert opacity(page, ".tiles") == 1
        forward.shutdown()


def test_a_restart_with_a_new_token_says_what_to_do_and_takes_it(page, expect, run):
    page.goto(run.url)
    expect(page.locator("#health")).to_have_text("Listening")
    run.crash()
    run.start()
    expect(page.locator("#banner")).to_contain_text(re.compile("Open that address.*MUSUM_TOKEN"))
    page.fill("input", run.url.partition("token=")[2])
    page.press("input", "Enter")
    expect(page.locator("#health")).to_have_text("Listening")


def test_without_the_token_a_phone_gets_a_readable_page_that_fits_the_case(
    page, expect, run, monkeypatch
):
    page.set_viewport_size(PHONE)
    page.goto(f"{run.url}x")
    expect(page.locator("body")).to_contain_text("new one each time it starts")
    monkeypatch.setenv("MUSUM_TOKEN", "se&same +#")
    run.crash()
    run.start()
    page.goto(f"{run.url}x")
    expect(page.locator("body")).to_contain_text("That is not the token")
    assert page.goto(run.url).status == 403
    advice = page.get_by_text("stands for your own token")
    assert advice.evaluate("e => parseFloat(getComputedStyle(e).fontSize)") >= 16
    assert "device-width" in page.locator("meta[name=viewport]").get_attribute("content")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.fill("input", "se&same +#")
    page.press("input", "Enter")
    expect(page.locator("#health")).to_have_text("Listening")


def test_an_alert_shows_its_duration_and_outlasts_any_number_of_files(page, expect, run):
    began = ago(50)
    run.stats.record(
        AlertEvent("dead_air", 20, -120, 20, "<b>refused", time=began + timedelta(0, 20))
    )
    run.stats.record(AlertEvent("recovered", 45, -20, 42, time=ago(5)))
    summary = run.summarizer.summary(method="gaussian")
    for _ in range(300):
        run.stats.record(SummaryEvent(summary, "<img src=x>.wav"))
        run.stats.record(GapEvent(0.1, "a bad packet"))
    run.stats.record(TitleEvent("<script>alert(1)</script>"))
    page.goto(run.url)
    expect(page.locator("#alerts time")).to_contain_text(f"{began:%H:%M:%S}")
    expect(page.locator("#alerts")).to_contain_text("Dead air for 42.0 s · <b>refused")
    expect(page.locator("#events")).to_contain_text("Wrote <img src=x>.wav")
    expect(page.locator("#title")).to_contain_text("<script>alert(1)</script>")
    expect(page.locator("#spectrum .summary")).to_have_count(3)
    widths = page.locator("#level-chart .mark").evaluate_all(
        "all => all.map(e => e.getBBox().width)"
    )
    assert max(widths) > page.locator("#level-chart").bounding_box()["width"] / 2


def test_a_failed_download_says_so_plainly_until_musum_is_back(page, expect, run, monkeypatch):
    monkeypatch.setenv("MUSUM_TOKEN", "sesame")
    run.crash()
    run.start()
    page.goto(run.url.replace("$MUSUM_TOKEN", "sesame"))
    expect(page.locator("#health")).to_have_text("Listening")
    run.crash()
    expect(page.locator("#health")).to_have_text("Lost contact")
    page.click("#download")
    expect(page.locator("#notice")).to_contain_text("musum is not answering")
    run.start()
    expect(page.locator("#notice")).to_be_hidden()


def test_after_a_window_ends_each_summary_says_what_it_covers_and_plays(page, expect, run):
    full = run.summarizer.summary(method="gaussian").write("full.flac")
    run.stats.record(SummaryEvent(full, "full.flac", period=(1777816800, 1777820400)))
    run.start_window(1)
    page.goto(run.url)
    expect(page.locator("#covered")).to_have_text("covers 1.0 s")
    expect(page.locator("#full")).to_contain_text("covers 12.0 s")
    for button, heard, seconds in ("#download", "1.0 s", 1), ("#download-full", "12.0 s", 3):
        with page.expect_download() as download:
            page.click(button)
        assert soundfile.info(download.value.path()).duration == pytest.approx(seconds, abs=0.05)
        expect(page.locator("#caption")).to_contain_text(f"the {heard} heard")
    assert download.value.suggested_filename == "summary-20260503T140000Z-20260503T150000Z.flac"
    for place in "#caption", "#full":
        expect(page.locator(place)).to_contain_text(
            re.compile("from 3 May.*14:00:00 to .*15:00:00")
        )
    for button, seconds in ("#play", 1), ("#play-full", 3):
        page.click(button)
        is_playing = f"e => Math.round(e.duration) == {seconds} && e.played.length"
        deadline = time.monotonic() + TIMEOUT
        while not page.locator("audio").evaluate(is_playing):
            assert time.monotonic() < deadline
            page.wait_for_timeout(100)


@pytest.mark.parametrize(
    ("error", "label"), [(None, "Finished"), (SourceError("the disk broke."), "Failed")]
)
def test_a_normal_end_does_not_look_like_a_crash(page, expect, run, error, label, monkeypatch):
    page.goto(run.url)
    expect(page.locator("#health")).to_have_text("Listening")
    # On a busy machine the page may take longer to ask than the server would wait.
    is_told = lambda seconds: expect(page.locator("#health")).to_have_text(label)  # noqa: E731
    monkeypatch.setattr("musum_stream.monitor.server.sleep", is_told)
    run.server._site.last_polled = time.monotonic()
    run.stop(error)
    for _ in range(2):
        page.wait_for_event("requestfailed")
    assert page.locator("#health").text_content() == label
    assert ("the disk broke" in page.locator("#banner").text_content()) == bool(error)


def test_on_a_phone_alerts_come_first_and_no_labels_collide(page, expect, run):
    for second in range(86400, 0, -23):
        run.stats.record(StatusEvent(second, 0.1, second / 10, -20.0, None, time=ago(second)))
    run.stats.record(AlertEvent("dead_air", 20, -120, 20))
    page.set_viewport_size(PHONE)
    page.goto(run.url)
    expect(page.locator("#alerts")).to_contain_text("so far")
    assert page.locator("#alerts").bounding_box()["y"] < page.locator(".tiles").bounding_box()["y"]
    expect(page.locator("#alerts")).to_be_in_viewport(ratio=1)
    for span in "medium", "long", "short":
        drawn = page.locator("#level-chart .line").get_attribute("d")
        page.select_option("#span", span)
        expect(page.locator("#level-chart .line")).not_to_have_attribute("d", drawn)
        labels = page.locator("svg text")
        boxes = labels.evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")
        assert len(boxes) > 20
        for a, b in itertools.combinations(boxes, 2):
            is_beside = a["right"] <= b["left"] or b["right"] <= a["left"]
            assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_killed_icecast_is_listed_first_with_its_cause_and_remembered_after_a_restart(
    page, expect, song, folder, monkeypatch
):
    monkeypatch.setenv("MUSUM_TOKEN", "sesame")
    port, odd = free_port(), "<i>Rock & Roll?"
    with ExitStack() as stack:
        steady, doomed = (stack.enter_context(Icecast()) for _ in range(2))
        for icecast in steady, doomed:
            icecast.play(song)
        (folder / "list.toml").write_text(f"""
            method = "gaussian"
            [stations.jazz]
            source = "{steady.url}"
            [stations."{odd}"]
            source = "{doomed.url}"
            dead_air = 4
        """)
        with Running("watch", "list.toml", "--serve", port) as watch:
            watch.next("status", lambda status: status["source"] == odd and status["heard"])
            page.goto(f"http://127.0.0.1:{port}/?token=sesame")
            expect(page.locator("a.name")).to_have_text(["jazz", odd])
            kill(doomed.server)
            expect(page.locator("a.name")).to_have_text([odd, "jazz"])
            expect(page.locator("#health")).to_have_text("1 in trouble")
            page.get_by_role("link", name=odd).click()
            expect(page.locator("#health")).to_have_text("Dead air")
            since = datetime.fromisoformat(watch.next("alert")["since"])
            expect(page.locator("#banner")).to_contain_text(
                re.compile(f"{since:%H:%M:%S}.*refused")
            )
            expect(page.locator("#gaps")).to_contain_text(re.compile(r"\d .* so far"))
            assert watch.finish(signal.SIGTERM).code == 0
        with Running("watch", "list.toml", "--serve", port) as watch:
            watch.next("status")
            page.reload()
            expect(page.locator("#alerts li").last).to_contain_text(f"{since:%H:%M:%S}")


def test_a_link_to_a_station_survives_the_token_form_and_a_removed_one_leads_back(
    page, expect, folder, monkeypatch
):
    monkeypatch.setenv("MUSUM_TOKEN", "sesame")
    port, odd = free_port(), '<i>"Rock" & Roll'
    down = f'source = "http://127.0.0.1:{free_port()}/"\n'
    (folder / "list.toml").write_text(f"[stations.jazz]\n{down}[stations.'{odd}']\n{down}")
    with Running("watch", "list.toml", "--serve", port) as watch:
        watch.next("status")
        page.goto(f"http://127.0.0.1:{port}/?station={quote(odd)}")
        page.get_by_label("Token").fill("sesame")
        page.get_by_role("button").click()
        expect(page.locator("#health")).to_have_text(re.compile("Source down|Dead air"))
        expect(page.locator("#source")).to_have_text(odd)
        (folder / "list.toml").write_text(f"[stations.jazz]\n{down}")
        watch.process.send_signal(signal.SIGHUP)
        expect(page.locator("#health")).to_have_text("Not watched")
        page.reload()
        expect(page.locator("#health")).to_have_text("Not watched")
        page.get_by_role("link", name="All stations").click()
        expect(page.locator("a.name")).to_have_text(["jazz"])


@pytest.fixture
def watch_jazz(folder, monkeypatch):
    """Return a function that lists one station with these keys, which plays in real time."""

    def on_air(request):
        request.reply(icy_name="Test")
        for tenth in itertools.cycle(music(20, 8000).reshape(200, -1)):
            request.wfile.write(pcm(tenth))
            if request.server.stopping.wait(0.1):
                return

    def write_list(keys):
        raw = 'rate = 8000\nchannels = 1\nmethod = "gaussian"'
        (folder / "list.toml").write_text(f'{keys}\n{raw}\nstations."a&b".source = "{url}"')

    monkeypatch.setenv("MUSUM_TOKEN", "se&same")
    with WebServer() as web:
        url = web.serve("/live", on_air)
        yield write_list


def test_the_report_plays_an_earlier_window_and_needs_the_same_token(page, expect, watch_jazz):
    watch_jazz("window = 3")
    root = f"http://127.0.0.1:{(port := free_port())}"
    with Running("watch", "list.toml", "--serve", port) as watch:
        files = [Path(watch.next("summary")["path"]).read_bytes() for _ in range(2)]
        page.goto(f"{root}/?token=se%26same&station=a%26b")
        page.get_by_role("link", name="Open the report").click()
        page.locator("svg[data-squares]").first.press("ArrowDown")
        audio = page.locator(".panel audio")
        while not audio.get_attribute("src"):  # the first window may be too short for a summary
            page.get_by_label("The window after").click()
        wait_until(lambda: audio.evaluate("e => e.played.length"))
        url = audio.evaluate("e => e.src")
        assert page.request.get(url).body() in files
        assert page.request.get(url, headers={"Range": "bytes=0-3"}).body() == b"fLaC"
        for guarded in url, page.url:
            assert page.request.get(guarded.replace("se%26same", "wrong")).status == 403
        for path in "../list.toml", str(Path("list.toml").absolute()), "summaries", "%00":
            assert page.request.get(f"{url.partition('&path=')[0]}&path={path}").status == 404


def test_a_window_that_a_reload_or_a_restart_cut_short_is_not_offered(page, expect, watch_jazz):
    def check():
        watch.next("status", lambda status: status["heard"])
        page.goto(f"http://127.0.0.1:{port}/?token=se%26same&station=a%26b")
        expect(page.locator("#health")).to_have_text("Listening")
        expect(page.locator("#full")).to_be_hidden()
        assert page.request.get(page.url.replace("/?", "/last?")).status == 404

    watch_jazz('window = "52w"')
    with Running("watch", "list.toml", "--serve", port := free_port()) as watch:
        watch.next("status", lambda status: status["heard"] > 1)
        watch_jazz('window = "52w"\ndead_air = 99')
        watch.process.send_signal(signal.SIGHUP)
        assert Path(watch.next("summary")["path"]).exists()
        check()
        watch.finish(signal.SIGTERM)
    with Running("watch", "list.toml", "--serve", port) as watch:
        check()
