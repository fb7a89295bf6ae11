"""The analyses of a snippet, which is a frame's audio with a margin on each side.

Users analyse a summary with windows of their own, which straddle its joins. So besides the
model's analysis there are short windows, for timbre and deltas, and a long one, for pitch.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from musum_stream.core.arrays import Audio, Floats, Indices, squared_norms
from musum_stream.core.features import log_mel, mel_power, power_spectrum, remove_dc
from musum_stream.core.render import Selection, render
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.chroma import chroma_filters
from musum_stream.runtime.cores import side_by_side

SHORT_WINDOW = 512  # samples, at the default settings
SHORT_CENTRES = np.arange(-2, 3) / 3  # in frames from the centre; the outer two are in the margins
SHORT_BANDS = 40
LONG_BANDS = 128
CEPSTRA = 24
FLOOR = 1e-6  # of a band's power, where 1 is white noise as loud as the stream
BATCH_SAMPLES = 2**17  # of snippets analysed at a time, so that they stay in the CPU's cache


class Features(NamedTuple):
    """What the analyses find in n frames. Only the model's features depend on the level."""

    model: Floats  # (n, BANDS) log-mel
    short: Floats  # (n, 5, CEPSTRA), from the short windows in time order
    long: Floats  # (n, CEPSTRA), from the whole snippet
    chroma: Floats  # (n, 12), of unit length
    power: Floats  # (n, 1), as a share of the stream's


def source_features(snapshot: Snapshot) -> Features:
    """Analyse every frame of the reservoir, as it was in the source."""

    def analyse(rows: Indices) -> Features:
        return _analyse(snapshot, snapshot.frames.audio(rows), snapshot.frames.features[rows])

    return _in_batches(analyse, len(snapshot.frames), snapshot.settings.snippet_length)


def summary_features(snapshot: Snapshot, selection: Selection) -> Features:
    """Analyse every frame of a summary, as it is rendered between its neighbours."""
    settings = snapshot.settings
    length, margin = settings.frame_length, settings.margin

    def analyse(slots: Indices) -> Features:
        rows = selection.indices.take(np.arange(slots[0] - 1, slots[-1] + 2), mode="wrap")
        audio = render(snapshot, Selection(rows, selection.fade))[length - margin : margin - length]
        snippets = sliding_window_view(audio, settings.snippet_length)[::length]
        centred, _ = remove_dc(snippets[:, margin:-margin])
        return _analyse(snapshot, snippets, log_mel(centred, settings.target_sr))

    return _in_batches(analyse, len(selection.indices), settings.snippet_length)


def _in_batches(analyse: Callable[[Indices], Features], count: int, size: int) -> Features:
    step = max(BATCH_SAMPLES // size, 1)
    batches = np.split(np.arange(count), range(step, count, step))
    return Features(*map(np.concatenate, zip(*side_by_side(analyse, batches), strict=True)))


def _analyse(snapshot: Snapshot, snippets: Audio, model: Floats) -> Features:
    settings, sr = snapshot.settings, snapshot.settings.target_sr
    audio = snippets - snapshot.raw.mean.item()
    audio *= snapshot.raw.covariance.item() ** -0.5

    size = _fft_size(settings.scaled(SHORT_WINDOW))
    starts = (audio.shape[1] - size) / 2 + SHORT_CENTRES * settings.frame_length
    windows = sliding_window_view(audio, size, axis=1)[:, starts.astype(np.intp)]
    short = _cepstra(power_spectrum(windows.reshape(-1, size)), sr, size, SHORT_BANDS)

    size = _fft_size(audio.shape[1])
    start = (audio.shape[1] - size) // 2
    spectra = power_spectrum(audio[:, start : start + size])
    chroma = spectra @ chroma_filters(sr, size)
    frames = audio[:, settings.margin : -settings.margin]
    return Features(
        model=model,
        short=short.reshape(len(audio), -1, CEPSTRA),
        long=_cepstra(spectra, sr, size, LONG_BANDS),
        chroma=chroma / (np.linalg.norm(chroma, axis=1, keepdims=True) + 1e-30),
        power=squared_norms(frames)[:, None] / settings.frame_length,
    )


def _cepstra(spectra: Floats, sr: int, size: int, bands: int) -> Floats:
    white = 3 / 8 * size**2 / sr  # a band's power in white noise, under a Hann window
    return np.log(mel_power(spectra, sr, size, bands) + FLOOR * white) @ _cosines(bands)


def _fft_size(size: int) -> int:
    """Round down to four binary digits: with no large prime factor, the FFT is quick."""
    step = 2 ** max(size.bit_length() - 4, 0)
    return size // step * step


@lru_cache
def _cosines(bands: int) -> Floats:
    """Return the first columns of the orthonormal DCT-II."""
    cosines = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(CEPSTRA)))
    return (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)
