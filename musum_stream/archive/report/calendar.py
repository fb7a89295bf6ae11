"""The calendar of a source's windows."""

import math
from dataclasses import dataclass
from datetime import datetime, time, timedelta

import numpy as np

from musum_stream.archive.novelty import DAY, HOUR
from musum_stream.archive.report.anomalies import STANDS_OUT
from musum_stream.archive.report.coverage import Condition, Coverage
from musum_stream.archive.report.history import History
from musum_stream.archive.report.pictures import MAX_COLUMNS, Drawing, Ticks, time_ticks
from musum_stream.archive.report.words import clock
from musum_stream.core.arrays import Floats, Indices

MAX_ROWS = 144  # so windows of under ten minutes share a square
MAX_RULED = 62  # a calendar with more columns than this has no grid lines


@dataclass(frozen=True)
class Calendar(Drawing):
    # For each square in time order: its first window, the one that it shows, its last window, and
    # 1 if it has a dot.
    windows: list[list[int]]
    boxes: list[list[float]]  # and its x, y, width and height


def calendar(coverage: Coverage, start: float, end: float) -> Calendar:
    """Draw a square for each window, in a column for each day. Under two days, draw a single row.

    If there are too many windows, several share a square. It shows the worst or most novel of them.
    """
    history, window = coverage.history, coverage.history.source.window
    is_row = end - start < 2 * DAY or window >= DAY
    least = (end - start) / MAX_COLUMNS if is_row else DAY / MAX_ROWS
    per_square = max(math.ceil(least / window - 1e-6), 1)

    indices = np.arange(len(history.starts))[history.touching(start, end)]
    starts = history.starts[indices]
    # Count from the Unix epoch, so that squares begin at round times.
    numbers = np.rint((starts - starts[0]) / window) + math.floor(starts[0] / window + 1e-6)
    firsts = np.unique(numbers // per_square, return_index=True)[1]
    lasts = np.append(firsts[1:], len(indices)) - 1
    conditions, scores = coverage.conditions[indices], np.nan_to_num(history.scores[indices])
    shown = np.lexsort((scores, conditions, numbers // per_square))[lasts]

    length = per_square * window
    times = (starts - numbers % per_square * window)[firsts]
    down: Ticks = []
    if is_row:
        size, across = ((end - start) / length, 1.0), time_ticks(history, start, end)
        boxes = np.c_[(times - start) / length, np.tile([0, 1, 1], (len(times), 1))]
    else:
        size, boxes, across, down = _lay_out_days(history, times, length, start, end)
    boxes = boxes.round(3)

    paths = _fill(boxes, conditions[shown])
    if size[0] <= MAX_RULED:
        paths["rule"] = "".join(f"M{x:g} {y + h:g}V{y:g}h{w:g}" for x, y, w, h in boxes.tolist())
    has_dot = np.maximum.reduceat(scores, firsts) >= STANDS_OUT
    # A line with round ends and almost no length is a dot, which keeps its shape at any width.
    dots = "".join(f"M{x + w / 2:g} {y + h / 2:g}h.001" for x, y, w, h in boxes[has_dot].tolist())
    paths |= {"dot-edge": dots, "dot": dots}
    windows = np.c_[indices[np.c_[firsts, shown, lasts]], has_dot].tolist()
    return Calendar(size, paths, across, down, windows, boxes.tolist())


def _lay_out_days(
    history: History, times: Floats, length: float, start: float, end: float
) -> tuple[tuple[float, float], Floats, Ticks, Ticks]:
    """Put each square in the column of the day on which it starts. One unit of y is a square.

    Hourly windows in UTC+5:30 start at half past, so there the columns run from 00:30 to 00:30. On
    the day when the clocks change, 23 or 25 squares fill the height of the usual 24.
    """
    first = history.local(min(start, times[0])).date()
    count = (history.local(max(end - length, times[-1])).date() - first).days + 1
    dates = (first + timedelta(days=day) for day in range(count + 1))
    midnights = np.array([datetime.combine(day, time(), history.zone).timestamp() for day in dates])
    columns = np.searchsorted(midnights, times + 1e-3) - 1
    since_midnight = (times - midnights[columns]).round(3)
    top = (since_midnight % length).min()  # in seconds after midnight
    heights = DAY / np.diff(midnights)[columns]
    ys = (since_midnight - top) / length * heights
    height = max((ys + heights).max(), DAY / length)
    down = [
        (seconds / length / height, clock(datetime.min + timedelta(seconds=int(top + seconds))))
        for seconds in range(0, DAY + 1, 6 * HOUR)
    ]
    boxes = np.c_[columns, ys, np.ones(len(ys)), heights]
    across = time_ticks(history, midnights[0], midnights[-1])
    return (count, height), boxes, across, down


def _fill(boxes: Floats, conditions: Indices) -> dict[str, str]:
    """Return a path for each condition. To keep it short, neighbours of one colour are joined."""
    corners = np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]
    # A square's neighbour is one step below it, or in a single row, one step to its right.
    steps = np.abs(np.diff(boxes[:, :2], axis=0)).sum(axis=1)
    is_joined = (conditions[1:] == conditions[:-1]) & (np.abs(steps - boxes[:-1, 3]) < 0.01)
    firsts = np.flatnonzero(np.append(True, ~is_joined))
    lasts = np.append(firsts[1:], len(boxes)) - 1
    joined = np.c_[corners[firsts, :2], corners[lasts, 2:]]
    return {
        condition.name.lower(): "".join(
            f"M{left:g} {top:g}H{right:g}V{bottom:g}H{left:g}z"
            for left, top, right, bottom in joined[conditions[firsts] == condition].tolist()
        )
        for condition in Condition
    }
