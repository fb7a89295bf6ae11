import functools

import pytest
from programs import ffmpeg
from servers import WebServer

from musum_stream.sources.net import connection, download, kind
from musum_stream.sources.net.hls import reader as hls


@pytest.fixture
def quick_retries(monkeypatch):
    """Give up on a failed request within a moment."""
    monkeypatch.setattr(download, "OUTAGE_TIMEOUT", 1)
    monkeypatch.setattr(download, "REFUSAL_TIMEOUT", 0)
    monkeypatch.setattr(kind, "PROBE_SECONDS", 1.1)
    monkeypatch.setattr(hls, "LIVE_TIMEOUTS", (0, 0))
    monkeypatch.setattr(hls, "RECORDED_TIMEOUTS", (0.5, 0))


@pytest.fixture
def short_waits(monkeypatch):
    """Allow a reply one second of waiting."""
    monkeypatch.setattr(connection, "DEADLINE", 1)


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def other_web():
    with WebServer() as server:
        yield server


@pytest.fixture(scope="session")
def encoded(song, tmp_path_factory):
    """Return the song as a file with this suffix, made with these options to FFmpeg."""

    @functools.cache
    def encode(suffix, *options):
        path = tmp_path_factory.mktemp("encoded") / f"song.{suffix}"
        ffmpeg("-i", song, *options, path)
        return path

    return encode


@pytest.fixture(scope="session")
def mp3(encoded):
    """Twenty seconds of bare MP3 frames, at 16,000 bytes a second."""
    return encoded("mp3", "-b:a", "128k", "-write_xing", 0, "-id3v2_version", 0).read_bytes()
