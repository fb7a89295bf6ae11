import pytest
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
def other_web():
    with WebServer() as server:
        yield server
