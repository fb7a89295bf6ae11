"""Make up two minutes of music to try musum on.   python make_song.py song.wav"""

import sys

import numpy as np
import soundfile

SR = 44100
BEAT = SR // 4
SCALE = np.array([0, 3, 5, 7, 10])

rng = np.random.default_rng(0)
t = np.arange(4 * BEAT) / SR
song = rng.normal(0, 0.001, 120 * SR + len(t))
for beat, start in enumerate(range(0, 120 * SR, BEAT)):
    section = beat // 64  # each has its own key, brightness and drums
    semitones = rng.choice(SCALE) + 12 * rng.integers(3) + 5 * (section % 3)
    harmonics = np.arange(1, 4 + 3 * (section % 4))[:, None]
    partials = np.sin(2 * np.pi * 110 * 2 ** (semitones / 12) * harmonics * t) / harmonics
    sound = (partials * np.exp(-t * (4 + harmonics))).sum(axis=0) * rng.uniform(0.05, 0.2)
    if section % 2 and beat % 2:
        sound += rng.normal(0, 0.1, len(t)) * np.exp(-t * rng.uniform(15, 60))
    song[start : start + len(t)] += sound
soundfile.write(sys.argv[1], song[: 120 * SR], SR)
