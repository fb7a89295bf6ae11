import functools
import logging
import signal

import hypothesis
import numpy as np
import pytest
import soundfile
from programs import ffmpeg
from servers import Icecast, VirtualMicrophone, WebServer
from signals import music


@pytest.fixture(autouse=True)
def plain_logger():
    """Undo a command's set-up of the log, which would hide later tests' records from `caplog`."""
    yield
    logger = logging.getLogger("musum_stream")
    logger.setLevel(logging.NOTSET)
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def song(tmp_path_factory):
    """A 20-second stereo WAV at 44.1 kHz. Do not change it."""
    path = tmp_path_factory.mktemp("song") / "song.wav"
    left, right = music(20, 44100, seed=1), music(20, 44100, seed=2)
    soundfile.write(path, np.stack([left, right], axis=1), 44100, "PCM_16")
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def station():
    with Icecast() as icecast:
        yield icecast


@pytest.fixture
def microphone(monkeypatch):
    with VirtualMicrophone() as pulse:
        for name, value in pulse.variables.items():
            monkeypatch.setenv(name, value)
        yield pulse


@pytest.fixture
def asked(monkeypatch):
    """Work is done in this process, which is quicker, and each task is added to this list."""
    from musum_stream.datasets.workers import Workers, attempt

    tasks = []

    def run(self, work, waiting):
        for task in waiting:
            tasks.append(task)
            yield task, attempt(work, task)

    monkeypatch.setattr(Workers, "run", run)
    return tasks


@pytest.fixture
def web():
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


# A background job ignores Ctrl-C, and `nohup` ignores SIGHUP. Our commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)  # unlike ignoring, this ends at exec

# Property tests are seeded, and a busy machine must not fail them.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
