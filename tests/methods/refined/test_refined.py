"""The refined method as a whole: how little it loses, and on what."""

import shutil
import subprocess

import librosa
import numpy as np
import oracle
import pytest
import soundfile
import soxr
from signals import music, tone

from musum_stream.methods.refined import select as refined
from musum_stream.methods.table import Method
from musum_stream.summarizer import Summarizer

SR = 22050


def summarizer_of(y, sr=SR, **settings):
    summarizer = Summarizer(sr, **settings)
    summarizer.update(y)
    return summarizer


@pytest.fixture(scope="module")
def y():
    return music(40)


@pytest.fixture(scope="module")
def summarizer(y):
    return summarizer_of(y)


@pytest.fixture(scope="module")
def summary(summarizer):
    return summarizer.summary(5)


def test_it_is_the_default(summary):
    assert summary.method == "refined"


@pytest.mark.parametrize(
    ("analyse", "times_less"),
    [
        (oracle.log_mel, 5),
        (lambda y: librosa.feature.mfcc(y=y, center=False).T, 3),
        (lambda y: librosa.feature.chroma_stft(y=y, tuning=0, center=False).T, 2),
        (lambda y: librosa.feature.spectral_contrast(y=y, center=False).T, 2),
    ],
    ids=["logmel", "mfcc", "chroma", "contrast"],
)
def test_it_loses_several_times_less_than_the_paper_or_chance(
    y, summarizer, summary, analyse, times_less
):
    original = analyse(y)
    loss = oracle.kl(original, analyse(summary.y))
    for method in "gaussian", "random":
        assert loss < oracle.kl(original, analyse(summarizer.summary(5, method).y)) / times_less


def test_it_keeps_the_level(y, summary):
    assert summary.y.std() == pytest.approx(y.std(), rel=0.03)


def test_a_long_summary_gains_too(summarizer):
    summary = summarizer.summary(20)
    assert summary.kl < summary.kl_random / 4


def test_very_many_frames_are_searched_in_parts(summarizer, monkeypatch):
    monkeypatch.setattr(refined, "MOST_CANDIDATES", 400)
    summary = summarizer.summary(10)
    assert len(set(summary.times)) == 200
    assert summary.kl < summary.kl_random / 3


def test_a_sketch_loses_several_times_less_than_chance(summarizer):
    sketch = summarizer.summary(15, Method("sketch", refined.sketch))
    assert sketch.kl < sketch.kl_random / 3


def test_between_the_fades_each_frame_is_the_sources_own(y, summary):
    starts = np.round(summary.times * SR).astype(int)
    assert len(set(starts)) == len(starts) == 100
    unfaded = np.arange(330, 1102 - 330)
    np.testing.assert_array_equal(
        summary.y.reshape(100, -1)[:, unfaded], y[starts[:, None] + unfaded]
    )


def test_the_seed_decides_the_audio(summarizer, summary):
    np.testing.assert_array_equal(summarizer.summary(5).y, summary.y)
    assert not np.array_equal(summarizer.summary(5, seed=1).times, summary.times)


@pytest.mark.parametrize("gain", [0.01, 1e9])
def test_it_does_as_well_at_any_level(y, summary, gain):
    assert summarizer_of(y * gain).summary(5).kl == pytest.approx(summary.kl, rel=0.3)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_speech_loses_under_half_of_a_random_pick(tmp_path):
    text = " ".join(f"Train {n * 37} leaves from platform {n}, just after dawn." for n in range(9))
    subprocess.run(["espeak-ng", "-w", tmp_path / "speech.wav", text], check=True)
    summary = summarizer_of(*soundfile.read(tmp_path / "speech.wav")).summary(5)
    assert summary.kl < summary.kl_random / 2


@pytest.mark.parametrize("sr", [8000, 16000])
def test_narrow_band_audio_loses_under_half_of_a_random_pick(y, sr):
    summary = summarizer_of(soxr.resample(y, SR, sr), sr).summary(5)
    assert summary.kl < summary.kl_random / 2


@pytest.mark.parametrize("hz", [440, 1000])
def test_a_pure_tone_loses_under_half_of_a_random_pick(hz):
    summary = summarizer_of(tone(30, hz=hz)).summary(5)
    assert summary.kl < summary.kl_random / 2


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"target_sr": 8000}, {"target_sr": 48000}, {"frame": 0.02}])
def test_it_scales_with_the_rate_and_the_frame(settings):
    summary = summarizer_of(music(15, 48000), 48000, **settings).summary(4)
    assert summary.kl < summary.kl_random / 3


@pytest.mark.parametrize("frames", [1, 2, 3, 7, 30, 77, 79, 80])
def test_no_length_loses_more_than_a_random_pick(frames):
    summary = summarizer_of(music(4)).summary(frames * 1102 / SR)
    assert len(set(summary.times)) == frames
    assert summary.kl <= summary.kl_random


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "y",
    [np.tile([0.5] * 19 + [-0.5] * 19, 4000), np.tile([1.0] + [0] * 2999, 80), music(8) + 5],
    ids=["identical frames", "clicks in silence", "a large offset"],
)
def test_odd_sounds_lose_no_more_than_a_random_pick(y):
    summary = summarizer_of(y).summary(2)
    assert summary.kl <= summary.kl_random
