"""The examples that need a microphone or a station."""

import signal
import subprocess
import sys
import threading

import pytest
import soundfile
from paths import EXAMPLES
from programs import TIMEOUT
from servers import broadcast, not_found

pytestmark = pytest.mark.slow


def test_the_microphone_example_writes_a_summary(microphone, song, folder):
    microphone.play(song)
    subprocess.run([sys.executable, EXAMPLES / "microphone.py", "3"], check=True, timeout=TIMEOUT)
    y, sr = soundfile.read("room.wav")
    assert len(y) > sr
    assert y.std() > 0.01


def test_the_radio_monitor_logs_an_outage_and_ends_with_a_summary(web, mp3, folder):
    url = web.serve("/live.mp3", broadcast(mp3), not_found)
    command = [sys.executable, EXAMPLES / "radio_monitor.py", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as monitor:
        watchdog = threading.Timer(TIMEOUT, monitor.kill)
        watchdog.start()
        saw_outage = any("HTTP 404" in line for line in monitor.stdout)
        monitor.send_signal(signal.SIGINT)
        log = monitor.stdout.read()
        watchdog.cancel()
    assert saw_outage
    assert monitor.returncode == 0
    assert "missed" in log
    assert "station.wav stands for 20 s" in log
    assert soundfile.info("station.wav").duration > 9
