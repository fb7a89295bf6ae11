"""The refined method as a whole: how little it loses, and on what."""

import shutil
import subprocess
from dataclasses import replace
from functools import partial

import librosa
import numpy as np
import oracle
import pytest
import scipy.ndimage
import soundfile
import soxr
from signals import music, tone

from musum_stream.compose import make_summary
from musum_stream.methods.refined import select as refined
from musum_stream.methods.refined import slow_deltas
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


def test_a_large_reservoir_is_searched_through_some_of_its_frames(summarizer, monkeypatch):
    monkeypatch.setattr(refined, "FEWEST_SPARE", 300)
    monkeypatch.setattr(refined, "MOST_SPARE", 300)
    summary = summarizer.summary(10)
    assert len(set(summary.times)) == 200
    assert summary.kl < summary.kl_random / 3


def test_a_sketch_has_about_the_same_loss_as_the_summary(summarizer):
    sketch = summarizer.summary(15, Method("sketch", refined.sketch))
    assert sketch.kl < sketch.kl_random / 3
    assert 0.5 < sketch.kl / summarizer.summary(15).kl < 2


def delta_error(y, summary, sr, window=0.03, hop=0.01, width=5, order=1):
    """Return the RMS error in the deviations of librosa's delta MFCCs, as a share of each."""

    def deviations(y):
        sizes = {"n_fft": round(window * sr), "hop_length": round(hop * sr)}
        mfcc = librosa.feature.mfcc(y=y, sr=sr, n_mfcc=13, n_mels=30, center=False, **sizes)
        return librosa.feature.delta(mfcc, width=width, order=order).std(axis=1)

    return np.sqrt(np.mean(np.log(deviations(summary) / deviations(y)) ** 2))


def vowels(seconds, sr, pace=7):
    """Noise whose spectrum glides, so that a join between unlike frames is a sudden change."""
    rng, count = np.random.default_rng(0), round(seconds * sr)
    noise = librosa.stft(rng.standard_normal(count), n_fft=512)
    knots = rng.standard_normal((6, seconds * pace))  # 7 is about as fast as speech
    decibels = 10 * scipy.ndimage.zoom(knots, np.divide(noise.shape, knots.shape))
    return 0.02 * librosa.istft(noise * 10 ** (decibels / 20), length=count)


@pytest.mark.parametrize("sr", [8000, 16000, 22050, 44100])
def test_it_keeps_the_deltas(sr):
    y = vowels(30, sr)
    summarizer = summarizer_of(y, sr, target_sr="native")
    summary, at_random = summarizer.summary(8).y, summarizer.summary(8, "random").y
    for analysis in {}, {"window": 0.04, "hop": 0.02, "width": 3}:
        error = delta_error(y, summary, sr, **analysis)
        assert error < 0.14
        assert error < delta_error(y, at_random, sr, **analysis) / 3
    second = {"width": 7, "order": 2}  # no view has these
    assert delta_error(y, summary, sr, **second) < delta_error(y, at_random, sr, **second) / 2


@pytest.mark.slow
@pytest.mark.parametrize("spare", [2000, 400], ids=["every frame", "some candidates"])
def test_the_order_brings_librosas_default_deltas_closer(spare, monkeypatch):
    monkeypatch.setattr(refined, "FEWEST_SPARE", spare)
    monkeypatch.setattr(refined, "MOST_SPARE", spare)
    y = vowels(60, SR, pace=3)
    summarizer = summarizer_of(y)
    matched = summarizer.summary(8).y
    monkeypatch.setattr(slow_deltas, "ROUNDS", 0)
    unmatched = summarizer.summary(8).y
    error = partial(delta_error, y, sr=SR, window=2048 / SR, hop=512 / SR, width=9)
    assert error(matched) < min(0.17, 0.9 * error(unmatched))


def test_deltas_beat_chance_in_a_reservoir_that_holds_no_neighbours():
    y = vowels(60, SR)
    snapshot = summarizer_of(y).snapshot()
    sparse = replace(snapshot, frames=snapshot.frames[::2])
    summary, at_random = make_summary(sparse, 8), make_summary(sparse, 8, "random")
    assert len(summary.spans) == 160
    assert delta_error(y, summary.y, SR) < delta_error(y, at_random.y, SR) / 2


def test_it_keeps_a_rare_sound_that_alone_fills_some_bands():
    y = soxr.resample(music(40, 8000), 8000, SR)
    rng = np.random.default_rng(0)
    for frame, width in zip(range(50, 800, 130), range(1, 7), strict=True):
        burst = np.convolve(rng.standard_normal(600), np.ones(width), "same") * np.hanning(600)
        y[frame * 1102 + 250 :][:600] += 0.01 * burst
    summary = summarizer_of(y).summary(5)
    assert summary.kl < summary.kl_random / 10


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
