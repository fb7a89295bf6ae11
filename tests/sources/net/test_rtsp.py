"""A real RTSP server, with what goes wrong at one."""

import signal
import traceback

import numpy as np
import pytest
from received import Receiving
from servers import Camera, kill

from musum_stream.errors import SourceError
from musum_stream.sources import open_source
from musum_stream.sources.net import rtsp

pytestmark = pytest.mark.slow

PICTURE = ["-f", "lavfi", "-i", "color=size=32x32:rate=5", "-c:v", "mpeg4"]


@pytest.fixture
def camera():
    with Camera() as server:
        yield server


def test_a_camera_is_read_through_restarts_and_stalls(camera, song, monkeypatch):
    camera.play(song, *PICTURE, "-c:a", "aac")
    with Receiving(camera.url) as radio:
        radio.wait_for_audio(2)
        radio.start_clock()
        kill(camera.encoder)
        radio.wait_for_trouble("404")
        monkeypatch.setattr(rtsp, "READ_TIMEOUT", 3)
        camera.play(song, "-c:a", "pcm_mulaw", "-ar", 8000, "-ac", 1)
        radio.wait(lambda: radio.blocks[-1].sr == 8000)
        camera.server.send_signal(signal.SIGSTOP)
        radio.wait_for_trouble("sent nothing")
        kill(camera.server)
        camera.start()
        camera.play(song, "-c:a", "libopus")
        radio.wait(lambda: radio.blocks[-1].sr == 48000)
        radio.wait_for_audio(2)
    assert radio.source.paced
    assert radio.source.name == f"rtsp://127.0.0.1:{camera.port}/…"
    assert list(dict.fromkeys(block.sr for block in radio.blocks)) == [44100, 8000, 48000]
    assert np.std(radio.blocks[-1].samples) > 0.01
    assert radio.missed > 3
    assert abs(radio.unaccounted) < 1.5


def test_what_cannot_be_read_is_refused_without_its_password(camera, song, monkeypatch, capfd):
    def refusal(url):
        with pytest.raises(SourceError) as raised:
            open_source(url)
        assert "sesame" not in "".join(traceback.format_exception(raised.value))
        return str(raised.value)

    assert "404" in refusal(camera.url)
    camera.play(song, *PICTURE, "-an")
    assert "no audio" in refusal(camera.url)
    camera.play(song, "-c:a", "aac")
    assert "login" in refusal(camera.url.replace("open", "shut"))
    assert "certificate" in refusal(camera.secure_url)
    monkeypatch.setenv("SSL_CERT_FILE", str(camera.certificate))
    with Receiving(camera.secure_url) as radio:
        radio.wait_for_audio(0.5)
    assert "sesame" not in capfd.readouterr().err
