import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
import soxr
from programs import (
    WINDOWS,
    Running,
    free_port,
    musum,
    need,
    python_command,
    river,
    wait_until,
    write_script,
)
from signals import music, pcm, tone

import musum_stream as ms
from musum_stream.alerts.detectors.change import PageHinkley
from musum_stream.alerts.detectors.level import LevelMeter
from musum_stream.errors import SourceError
from musum_stream.run import AlertEvent
from musum_stream.sources import ArraySource

pytestmark = pytest.mark.usefixtures("folder")

KEEP = "print(input(), file=open('got', 'a'))"  # an alert command
RAW = ["summarize", "-", "--rate", "22050", "--channels", "1", "--method", "gaussian"]
MUSIC = music(60)


def alerts(*parts, window=60, **plan):
    source = ArraySource(np.concatenate(parts), 22050)
    events = ms.Run(source, ms.Plan(method="random", window=window, **plan))
    return [event for event in events if isinstance(event, AlertEvent)]


def test_the_level_is_rms_without_dc():
    meter = LevelMeter()
    for block in np.split(tone(1, 8000) + 0.5, 10):
        meter.measure(block, 8000)
    assert meter.level(1) == pytest.approx(20 * np.log10(0.25 / np.sqrt(2)), abs=1e-3)


@pytest.mark.parametrize("noise", ["clicks", "crackle", "thumps"])
def test_clicks_and_crackle_neither_hide_dead_air_nor_end_it(noise):
    rng, quiet = np.random.default_rng(0), np.zeros(70 * 22050)
    count, length = {"clicks": (7, 1), "crackle": (3000, 8), "thumps": (12, 2000)}[noise]
    for start in rng.integers(len(quiet) - length, size=count):
        quiet[start : start + length] = rng.normal(0, 0.5, length)
    dead, recovered = alerts(MUSIC[: 10 * 22050], quiet, MUSIC[: 10 * 22050])
    assert (dead.kind, dead.at) == ("dead_air", pytest.approx(30, abs=0.5))
    assert (recovered.kind, recovered.seconds) == ("recovered", pytest.approx(70, abs=1))


@pytest.mark.parametrize(("sound", "period"), [(0.11, 0.25), (0.08, 0.5), (0.4, 2)])
def test_sound_that_is_mostly_pauses_is_no_dead_air_and_ends_it(sound, period):
    sparse = MUSIC * (np.arange(len(MUSIC)) / 22050 % period < sound)
    found = alerts(sparse, np.zeros(30 * 22050), sparse)
    assert [(alert.kind, alert.at > 70) for alert in found if alert.kind != "change"] == [
        ("dead_air", True),
        ("recovered", True),
    ]


def test_speech_with_pauses_is_no_dead_air():
    words = "Here is the news. It is dry, cold, and clear. That is all. " * 4
    subprocess.run([need("espeak-ng"), "-w", "news.wav", words], check=True)
    assert alerts(soundfile.read("news.wav")[0], dead_air=3) == []


def test_dead_air_is_raised_once_for_each_silence_and_a_short_pause_is_none():
    hiss = np.random.default_rng(0).normal(0, 1e-3, 14 * 22050)
    sound = MUSIC[: 4 * 22050]
    found = alerts(sound, hiss[: 4 * 22050], sound, hiss, sound, 0 * hiss, dead_air=5)
    assert [event.kind for event in found] == ["dead_air", "recovered", "dead_air"]
    assert [event.at for event in found] == pytest.approx([17, 26, 35], abs=0.3)
    assert [round(found[0].level), found[2].level] == [-60, -120]


def test_a_file_without_windows_raises_no_alerts():
    assert alerts(MUSIC, 0 * MUSIC, window=None) == []


@pytest.mark.slow
@pytest.mark.parametrize("window", [20, 3600])
@pytest.mark.parametrize("fault", ["static", "hum", "telephone"])
def test_a_fault_raises_a_change_within_a_minute_across_windows(fault, window):
    sound = {
        "static": np.random.default_rng(0).normal(0, 0.1, len(MUSIC)),
        "hum": tone(60, hz=50),
        "telephone": soxr.resample(soxr.resample(MUSIC, 22050, 8000), 8000, 22050),
    }[fault]
    [event] = alerts(MUSIC, MUSIC, MUSIC, sound, sound, window=window)
    assert event.kind == "change"
    assert 180 < event.at <= 240
    words = {"static": "dB louder", "hum": "dB quieter above", "telephone": "quieter above 4"}
    assert words[fault] in event.cause


def test_the_change_test_is_rivers_page_hinkley():
    rng = np.random.default_rng(0)
    for calm in 5, 100, 500:
        drifts = [*rng.uniform(10, 448, calm), *rng.lognormal(5, 2.5, 200)]
        ours = PageHinkley()
        plain = river("drift").PageHinkley(delta=1.5, threshold=2, mode="up", min_instances=12)
        expected = [plain.update(np.log(max(d, 100))) or plain.drift_detected for d in drifts]
        assert [ours.has_changed(drift) for drift in drifts] == expected
        assert any(expected)


def test_dead_air_while_nothing_arrives_reaches_the_command_as_json():
    log = Path("got")
    with Running(*RAW, "--dead-air", 1, "--on-alert", python_command(KEEP)) as run:
        dead = run.next("alert")
        run.feed(pcm(music(4)))
        recovered = run.next("alert")
        wait_until(lambda: log.exists() and log.read_text().count("\n") >= 2)
        assert run.finish(signal.SIGINT).code == 0
    assert (dead["kind"], recovered["kind"]) == ("dead_air", "recovered")
    assert list(map(json.loads, log.read_text().splitlines()))[:2] == [dead, recovered]


@pytest.mark.slow
@pytest.mark.parametrize(("command", "errors"), [("sleep 1", 0), ("echo oops; exit 3", 1)])
def test_a_command_that_lingers_or_fails_does_not_disturb_the_run(command, errors):
    audio = pcm(np.concatenate([music(4), np.zeros(25 * 22050)]))
    result = musum(*RAW, "--on-alert", command, "--json", input=audio)
    assert result.summary["heard"] == pytest.approx(29)
    assert len(result.events("error")) >= errors


@pytest.mark.slow
def test_a_message_that_is_still_unsent_when_the_run_ends_is_reported():
    pytest.importorskip("apprise")
    source = ArraySource(np.concatenate([MUSIC[:22050], np.zeros(3 * 22050)]), 22050)
    plan = ms.Plan(method="random", window=60, dead_air=1, notify=f"json://127.0.0.1:{free_port()}")
    assert "It was not sent" in list(ms.Run(source, plan))[-1].message


@pytest.mark.skipif(WINDOWS, reason="it needs sh, and the taskkill of Wine 8 lacks /T")
def test_no_command_outlives_the_run(monkeypatch):
    monkeypatch.setattr("musum_stream.alerts.command.GRACE_PERIOD", 0.5)
    source = ArraySource(np.concatenate([MUSIC[:22050], np.zeros(3 * 22050)]), 22050)
    command = "sleep 99 & echo $! > pid; wait"
    events = list(ms.Run(source, ms.Plan(method="random", window=60, dead_air=1, on_alert=command)))
    assert "stopped" in events[-1].message
    pid = int(Path("pid").read_text())
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")


@pytest.mark.parametrize("interface", ["command", "python"])
def test_a_station_that_is_down_at_the_start_raises_dead_air(interface):
    url = f"http://me:secret@127.0.0.1:{free_port()}/live.mp3"
    if interface == "command":
        result = musum("summarize", url, "--on-alert", python_command(KEEP), "--json")
        assert (result.code, result.events("alert")) == (1, [json.loads(Path("got").read_text())])
        assert result.stderr.count("refused") == 1
    else:
        with pytest.raises(SourceError):
            ms.Run(url, ms.Plan(on_alert=python_command(KEEP)))
    alert = json.loads(text := Path("got").read_text())
    assert alert["kind"] == "dead_air"
    assert "refused" in alert["cause"]
    assert "secret" not in text


def test_every_alert_reaches_a_slow_script_though_the_run_has_ended():
    script = write_script("page me", f"{KEEP}; import time; time.sleep(0.5)")
    cycle = [MUSIC[: 3 * 22050], np.zeros(3 * 22050)]
    assert len(alerts(*cycle * 4, dead_air=2, on_alert=script)) == 7
    assert Path("got").read_text().count("\n") == 7


@pytest.mark.parametrize("command", ["./missing"] if WINDOWS else ["./missing", "plain"])
def test_a_script_that_cannot_run_is_reported_before_any_alert(command):
    Path("plain").write_text("true")
    first = next(iter(ms.Run(ArraySource(MUSIC, 22050), ms.Plan(on_alert=command))))
    assert "missing or not executable" in first.message
