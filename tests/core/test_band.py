"""Sound above the analysis's band is refused, and nothing else is."""

import numpy as np
import pytest
import soxr
from signals import music, tone

from musum_stream import Summarizer
from musum_stream.errors import SilenceError

SECONDS = 6


def hiss(sr, level=0.002, slope=0):
    """Noise whose power goes as the frequency to this slope."""
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=SECONDS * sr))
    y = np.fft.irfft(spectrum * np.maximum(np.arange(len(spectrum)), 20 * SECONDS) ** (slope / 2))
    return level * y / y.std()


def calls(sr, hz, level, every=0.1, length=0.005):
    """Sweeps that fall by a fifth."""
    t = (np.arange(SECONDS * sr) / sr - 0.03) % every
    sweep = np.sin(2 * np.pi * hz * t * (1 - t / length / 6))
    return level * sweep * np.sin(np.pi * t / length) ** 2 * (t < length)


def clicks(sr, level):
    y = np.zeros(SECONDS * sr)
    y[np.random.default_rng(0).integers(len(y), size=40)] = level
    return y


def song(sr):
    return soxr.resample(music(SECONDS), 22050, sr)


def summarizer_of(y, sr, **options):
    summarizer = Summarizer(sr, **options)
    summarizer.update(y)
    return summarizer


ABOVE = {
    "a bat": (384000, lambda sr: calls(sr, 70e3, 0.5) + hiss(sr)),
    "one faint call": (250000, lambda sr: calls(sr, 45e3, 0.03, every=10) + hiss(sr)),
    "a rat, pink noise": (96000, lambda sr: calls(sr, 25e3, 0.05, 1, 0.6) + hiss(sr, slope=-1)),
    "a bat, hum": (192000, lambda sr: calls(sr, 50e3, 0.2, 1) + tone(SECONDS, sr, 50) / 50),
    "a bat, an offset": (192000, lambda sr: calls(sr, 50e3, 0.1, 1) + hiss(sr) + 0.1),
    "a steady whistle": (96000, lambda sr: tone(SECONDS, sr, 30e3) + hiss(sr)),
    "99% above, and a hum": (312500, lambda sr: tone(SECONDS, sr, 45e3) + tone(SECONDS, sr) / 10),
    "no hiss at all": (192000, lambda sr: tone(SECONDS, sr, 40e3)),
    "a bush cricket": (48000, lambda sr: calls(sr, 19e3, 0.1, 0.02, 0.015) + hiss(sr)),
}
INSIDE = {
    "music": (192000, lambda sr: song(sr) + hiss(sr)),
    "music with shaped dither": (192000, lambda sr: song(sr) + hiss(sr, 0.05, slope=4)),
    "music with a pilot tone": (96000, lambda sr: song(sr) + tone(SECONDS, sr, 30e3) / 4),
    "white noise": (384000, lambda sr: hiss(sr, 0.1)),
    "white noise at the highest rate": (768000, lambda sr: hiss(sr, 0.1)),
    "wind": (96000, lambda sr: hiss(sr, 0.05, slope=-2) + hiss(sr)),
    "a faint bird": (192000, lambda sr: calls(sr, 5e3, 0.004, 2, 0.2) + hiss(sr)),
    "birds and a bat": (192000, lambda sr: calls(sr, 5e3, 0.1, 1, 0.2) + calls(sr, 45e3, 0.1)),
    "rain": (192000, lambda sr: clicks(sr, 0.9) + hiss(sr)),
    "drizzle": (384000, lambda sr: clicks(sr, 0.16) + hiss(sr)),
    "a click track": (44100, lambda sr: clicks(sr, 1)),
    "a tone": (96000, lambda sr: tone(SECONDS, sr)),
    "an offset": (96000, lambda sr: np.full(SECONDS * sr, 0.5)),
    "silence": (96000, lambda sr: hiss(sr, 1e-7)),
}


@pytest.mark.parametrize("name", ABOVE)
def test_sound_above_the_band_is_refused(name):
    sr, make = ABOVE[name]
    with pytest.raises(SilenceError, match=r"above 11 kHz.*--target-sr native"):
        summarizer_of(make(sr), sr).snapshot().check_band()


@pytest.mark.slow
@pytest.mark.parametrize("name", INSIDE)
def test_other_sound_is_not(name):
    sr, make = INSIDE[name]
    assert not summarizer_of(make(sr), sr).snapshot().balance.lies_above


def test_the_advice_works_at_any_rate():
    y = calls(500000, 70e3, 0.5)[:500000]
    summary = summarizer_of(y, 500000, target_sr="native").summary(0.2)
    assert summary.y.std() > y.std() / 2


def test_a_state_keeps_the_evidence_and_music_outweighs_it(folder):
    summarizer_of(calls(96000, 40e3, 0.2) + hiss(96000), 96000).save("bat.musum")
    loaded = Summarizer.load("bat.musum")
    assert loaded.snapshot().balance.lies_above
    assert not loaded.merge(summarizer_of(music(SECONDS), 22050)).snapshot().balance.lies_above
