import signal

import hypothesis
import numpy as np
import pytest
import soundfile
from signals import music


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


# A shell starts background jobs with Ctrl-C ignored, and our commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Property tests are seeded, and a busy machine must not fail them.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
