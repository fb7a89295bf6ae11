"""The page's pictures. Each stretches to any width, and its labels are text, which does not."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import TypeAlias

import numpy as np
from matplotlib.image import imsave

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.features import BANDS
from musum_stream.core.novelty import DAY
from musum_stream.offline.archive_report.coverage import Condition, runs
from musum_stream.offline.archive_report.history import History
from musum_stream.offline.archive_report.words import clock, hertz

Ticks: TypeAlias = Sequence[tuple[float, str]]  # from 0 to 1, rightwards or downwards

MOST_COLUMNS = 1500
MOST_TICKS = 8  # a phone shows every other one
MOST_RULED = 62  # columns of a calendar that have lines between them
CLOCK_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
HOURS = [(hour / 24, f"{hour:02}:00") for hour in range(0, 25, 6)]


@dataclass(frozen=True)
class Drawing:
    size: tuple[int, int]
    paths: dict[str, str]  # SVG path data, by CSS class
    across: Ticks
    down: Ticks


@dataclass(frozen=True)
class Heatmap:
    png: str  # a data URL
    low: float  # dB
    high: float
    across: Ticks
    down: Ticks


def calendar(history: History, conditions: Indices) -> Drawing:
    """A column for each day and a row for each hour; or, of under two days, one row of windows."""
    starts, ends = history.starts, history.ends
    if _is_brief(history):
        edges, hours, rows = np.append(starts, ends[-1]), [], 1
    else:
        first, last = (history.local(each).date() for each in (starts[0], ends[-1] - 1))
        midnight, count = datetime.combine(first, time(), history.zone), (last - first).days + 1
        moments = (midnight + timedelta(hours=hour) for hour in range(24 * count + 1))
        edges, hours, rows = np.array([moment.timestamp() for moment in moments]), HOURS, 24
    begun = np.searchsorted(ends, edges[:-1], "right")
    over = np.maximum(np.searchsorted(starts, edges[1:]), begun + (np.diff(edges) <= 0))
    cells = np.zeros(len(edges) - 1, int)
    for condition in Condition:
        before = np.append(0, np.cumsum(conditions == condition))
        cells[before[np.minimum(over, len(starts))] > before[begun]] = condition
    columns = cells.reshape(-1, rows)
    paths = {}
    for condition in Condition:
        boxes = (
            f"M{run.start} {y}H{run.stop}v1H{run.start}z"
            for y, row in enumerate(np.transpose(columns == condition))
            for run in runs(row)
        )
        paths[condition.name.lower()] = "".join(boxes)
    if len(columns) <= MOST_RULED:
        lines = [f"M{x} 0v{rows}" for x in range(1, len(columns))]
        lines += [f"M0 {y}h{len(columns)}" for y in range(1, rows)]
        paths["rule"] = "".join(lines)
    return Drawing((len(columns), rows), paths, _time_ticks(history, edges[0], edges[-1]), hours)


def spectrograms(history: History) -> tuple[list[Heatmap], Floats]:
    """Return the mean spectrum over time, the same less the median spectrum, and an ordinary day.

    Also return where each window lies in the first, from 0 to 1.
    """
    means, window = history.curves[:, 0], history.source.window
    start, end = history.starts[0], history.ends[-1]
    step = window * math.ceil((end - start) / window / MOST_COLUMNS - 1e-9)
    if step > max(window, DAY / 12):  # parts of a day would beat against its rhythm
        step = math.ceil(step / DAY) * DAY
    columns = _averaged(means, ((history.starts - start) / step + 1e-6).astype(int))
    end = start + step * len(columns)
    places = (history.starts + window / 2 - start) / (end - start)
    times = _time_ticks(history, start, end)
    hz = [(1 - (band + 0.5) / BANDS, hertz(history.hz[band])) for band in range(1, BANDS, 6)]
    lowest, highest = np.nanpercentile(means, [1, 99.9])
    heatmaps = [_heatmap(columns, (lowest, max(highest, lowest + 10), "magma"), times, hz)]
    views = [(columns, times)]
    if history.is_daily and window <= DAY / 4 and not _is_brief(history):
        views.append((_ordinary_day(history), HOURS))
    for spectra, ticks in views:
        changes = spectra - np.nanmedian(means, axis=0)
        reach = max(math.ceil(np.nanpercentile(np.abs(changes), 99)), 3)
        heatmaps.append(_heatmap(changes, (-reach, reach, "RdBu_r"), ticks, hz))
    return heatmaps, places


def spectrum(history: History, index: int) -> Drawing:
    """A window's mean spectrum, over the usual one and its range."""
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
    hz = [(band / (BANDS - 1), hertz(history.hz[band])) for band in range(1, BANDS - 1, 7)]
    levels = range(top, bottom - 1, -10 * math.ceil(height / 30))
    decibels = [((top - each) / height, f"{each} dB".replace("-", "−")) for each in levels]
    return Drawing((BANDS - 1, height), paths, hz, decibels)


def _is_brief(history: History) -> bool:
    return history.ends[-1] - history.starts[0] < 2 * DAY or history.source.window >= DAY


def _averaged(means: Floats, columns: Indices) -> Floats:
    is_sound = ~np.isnan(means[:, 0])
    totals = np.zeros((columns[-1] + 1, BANDS))
    np.add.at(totals, columns[is_sound], means[is_sound])
    counts = np.bincount(columns[is_sound], minlength=len(totals))
    return totals / np.where(counts, counts, np.nan)[:, None]


def _ordinary_day(history: History) -> Floats:
    """Return the median spectrum at each time of day."""
    means, step = history.curves[:, 0], max(history.source.window, 1800)
    clocks = map(history.local, history.starts.tolist())
    slots = np.array([(each.hour * 3600 + each.minute * 60) // step for each in clocks], int)
    is_sound = ~np.isnan(means[:, 0])
    day = np.full((math.ceil(DAY / step), BANDS), np.nan)
    for slot in np.unique(slots[is_sound]):
        day[slot] = np.median(means[is_sound & (slots == slot)], axis=0)
    return day


def _time_ticks(history: History, start: float, end: float) -> Ticks:
    """Return round times, days, months or years: the shortest step that leaves few enough."""
    first, least = history.local(start), (end - start) / MOST_TICKS
    midnight = datetime.combine(first.date(), time(), history.zone)
    counts = range(MOST_TICKS + 2)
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
    columns: Floats, scale: tuple[float, float, str], across: Ticks, down: Ticks
) -> Heatmap:
    file = io.BytesIO()
    imsave(file, columns.T, *scale, format="png", origin="lower")
    return Heatmap(data_url("image/png", file.getvalue()), *scale[:2], across, down)


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
