"""The page's pictures. They stretch to any width, so their labels are kept apart as text."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import TypeAlias

import numpy as np
from matplotlib.image import imsave

from musum_stream.archive.novelty import DAY
from musum_stream.archive.report.history import History
from musum_stream.archive.report.words import clock
from musum_stream.core.arrays import Audio, Floats, Indices
from musum_stream.core.features import BANDS
from musum_stream.units import format_hertz

Ticks: TypeAlias = Sequence[tuple[float, str]]  # a position from 0 (left or top) to 1, and a label

MAX_COLUMNS = 1500
SOUND_SIZE = 256, 112  # pixels
SOUND_FFT = 512  # samples
MAX_TICKS = 8  # a phone shows every other one
CLOCK_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
HOURS = [(hour / 24, f"{hour:02}:00") for hour in range(0, 25, 6)]


@dataclass(frozen=True)
class Drawing:
    size: tuple[float, float]
    paths: dict[str, str]  # SVG path data, by CSS class
    across: Ticks
    down: Ticks


@dataclass(frozen=True)
class Heatmap:
    png: str  # a data URL
    low: float  # dB
    high: float
    span: tuple[float, float]  # the times at its left and right edges
    across: Ticks
    down: Ticks


def spectrograms(date_range: Sequence[float], history: History) -> list[Heatmap]:
    """Draw the mean spectrum over time, and its difference from the median spectrum.

    If there are enough days, a third picture shows that difference for an ordinary day.
    """
    start, end = date_range
    history = history.narrowed(start, end)
    if not history.has_sound.any():
        return []
    means, window = history.curves[:, 0], history.source.window
    step = window * math.ceil((end - start) / window / MAX_COLUMNS - 1e-9)
    # Columns of 7 hours, say, would alias with the daily cycle. So use whole days instead.
    if step > max(window, DAY / 12):
        step = math.ceil(step / DAY) * DAY
    places = ((history.starts - start) / step + 1e-6).astype(int)
    columns = _averaged(means, places, math.ceil((end - start) / step - 1e-6))
    span = start, end = start, start + step * len(columns)
    times = time_ticks(history, start, end)
    hz = [(1 - (band + 0.5) / BANDS, format_hertz(history.hz[band])) for band in range(1, BANDS, 6)]
    lowest, highest = np.nanpercentile(means, [1, 99.9])
    heatmaps = [_heatmap(columns, (lowest, max(highest, lowest + 10), "magma"), span, times, hz)]
    # Dead air has no novelty, and must not be taken for the median or for an ordinary day.
    has_novelty = ~np.isnan(history.scores)
    healthy = np.where(has_novelty[:, None], means, np.nan) if has_novelty.any() else means
    views = [(columns, times)]
    if history.is_daily and window <= DAY / 4 and end - start >= 2 * DAY:
        views.append((_ordinary_day(history, healthy), HOURS))
    for spectra, ticks in views:
        changes = spectra - np.nanmedian(healthy, axis=0)
        reach = max(math.ceil(np.nanpercentile(np.abs(changes), 99)), 3)
        heatmaps.append(_heatmap(changes, (-reach, reach, "RdBu_r"), span, ticks, hz))
    return heatmaps


def spectrum(history: History, index: int) -> Drawing:
    """Draw a window's mean spectrum over the usual one and its range."""
    mean, (usual, deviation) = history.curves[index, 0], history.usual[index]
    peak = usual.max()
    top = 10 * math.ceil((max(mean.max(), (usual + deviation).max()) - peak) / 10)
    bottom = 10 * math.floor((min(mean.min(), (usual - deviation).min()) - peak) / 10)
    height = max(top - bottom, 10)

    def points(decibels: Floats) -> list[str]:
        return [f"{band},{top + peak - each:.1f}" for band, each in enumerate(decibels)]

    outline = points(usual + deviation) + points(usual - deviation)[::-1]
    lines = {"range": outline, "usual": points(usual), "window": points(mean)}
    paths = {name: "M" + " ".join(line) for name, line in lines.items()}
    hz = [(band / (BANDS - 1), format_hertz(history.hz[band])) for band in range(1, BANDS - 1, 7)]
    levels = range(top, bottom - 1, -10 * math.ceil(height / 30))
    decibels = [((top - each) / height, f"{each} dB".replace("-", "−")) for each in levels]
    return Drawing((BANDS - 1, height), paths, hz, decibels)


def sound_picture(y: Audio, sr: int) -> str:
    """Draw a spectrogram of some seconds, and return it as a data URL.

    Its height goes with the square root of the frequency, which leaves room for low sounds.
    """
    columns, rows = SOUND_SIZE
    padded = np.pad(y - y.mean(), SOUND_FFT // 2)
    starts = np.linspace(0, len(y), columns).astype(int)
    frames = padded[starts[:, None] + np.arange(SOUND_FFT)] * np.hanning(SOUND_FFT)
    power = np.abs(np.fft.rfft(frames)) ** 2
    bins = (np.linspace(0, 1, rows, endpoint=False) ** 2 * power.shape[1]).astype(int)
    levels = 10 * np.log10(np.maximum.reduceat(power, bins, axis=1) + 1e-20)
    top = np.percentile(levels, 99.9)
    bottom = np.clip(np.percentile(levels, 30), top - 60, top - 20)
    file = io.BytesIO()
    imsave(
        file,
        levels.T,
        bottom,
        top,
        "magma",
        format="jpeg",
        origin="lower",
        pil_kwargs={"quality": 85},
    )
    return data_url("image/jpeg", file.getvalue())


def sound_ticks(sr: int) -> Ticks:
    """Return two round frequencies, and their places in a `sound_picture`."""
    rounded = (float(f"{share * sr / 2:.1g}") for share in (0.1, 0.55))
    return [(1 - math.sqrt(2 * hz / sr), format_hertz(hz)) for hz in rounded]


def _averaged(means: Floats, columns: Indices, count: int) -> Floats:
    is_sound = ~np.isnan(means[:, 0])
    totals = np.zeros((count, BANDS))
    np.add.at(totals, columns[is_sound], means[is_sound])
    counts = np.bincount(columns[is_sound], minlength=len(totals))
    return totals / np.where(counts, counts, np.nan)[:, None]


def _ordinary_day(history: History, means: Floats) -> Floats:
    """Return the median spectrum at each time of day."""
    step = max(history.source.window, 1800)
    clocks = map(history.local, history.starts.tolist())
    rows = np.array([(each.hour * 3600 + each.minute * 60) // step for each in clocks], int)
    is_sound = ~np.isnan(means[:, 0])
    day = np.full((math.ceil(DAY / step), BANDS), np.nan)
    for row in np.unique(rows[is_sound]):
        day[row] = np.median(means[is_sound & (rows == row)], axis=0)
    return day


def time_ticks(history: History, start: float, end: float) -> Ticks:
    """Return ticks at round times, days, months or years, as many as MAX_TICKS allows."""
    first, least = history.local(start), (end - start) / MAX_TICKS
    midnight = datetime.combine(first.date(), time(), history.zone)
    counts = range(MAX_TICKS + 2)
    if step := next((step for step in CLOCK_STEPS if step >= least), None):
        skipped = (first - midnight).seconds // step
        moments = [midnight + timedelta(seconds=(skipped + n) * step) for n in counts]
        labels = [clock(each) if each.time() != time() else _date(each) for each in moments]
    elif least < 15 * DAY:
        moments = [midnight + timedelta(days=n * math.ceil(least / DAY)) for n in counts]
        labels = [_date(each) for each in moments]
    else:
        step = next(step for step in (1, 2, 3, 6, *range(12, 9999, 12)) if step * 31 * DAY >= least)
        months = [(12 * first.year + first.month - 1) // step * step + n * step for n in counts]
        moments = [datetime(n // 12, n % 12 + 1, 1, tzinfo=history.zone) for n in months]
        labels = [f"{each:%Y}" if step >= 12 else f"{each:%b %Y}" for each in moments]
    places = [(each.timestamp() - start) / (end - start) for each in moments]
    return [tick for tick in zip(places, labels, strict=True) if 0 <= tick[0] < 0.97]


def _date(moment: datetime) -> str:
    return f"{moment.day} {moment:%b}"


def _heatmap(
    columns: Floats,
    scale: tuple[float, float, str],
    span: tuple[float, float],
    across: Ticks,
    down: Ticks,
) -> Heatmap:
    file = io.BytesIO()
    imsave(file, columns.T, *scale, format="png", origin="lower")
    return Heatmap(data_url("image/png", file.getvalue()), *scale[:2], span, across, down)


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
