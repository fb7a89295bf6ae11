"""Reading all that the report needs to know about one source."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from musum_stream.alerts.kinds import Incident, incidents
from musum_stream.archive import version1
from musum_stream.archive.novelty import DAY, novelty
from musum_stream.archive.reader import Archive, ArchivedSource, Row
from musum_stream.archive.report.recordings import RecordingArrays, read_recordings, spans_of
from musum_stream.archive.spans import overlap, union
from musum_stream.core.arrays import Flags, Floats, Indices
from musum_stream.core.features import BANDS, TO_DB, mel_edges
from musum_stream.core.settings import Settings
from musum_stream.events import AlertEvent
from musum_stream.times import from_unix

LONGEST_BREAK = 366 * DAY  # a longer break means that a clock was reset, and is not lost time
MAX_EMPTY_WINDOWS = 200_000  # the most that are added to a source in one date range
EMPTY = {"heard": 0.0, "silent": 0.0, "level": None, "path": None}


@dataclass(frozen=True, eq=False)
class History:
    """One source's windows, with its recordings, gaps and alerts.

    Each array has a row for each window. `curves` is NaN for a window that has no sound. `scores`
    and `usual` are NaN until `with_novelty` fills them in, and stay so for dead air.
    """

    source: ArchivedSource
    zone: tzinfo  # in which the report shows times
    recordings: RecordingArrays
    gaps: list[Row]
    incidents: list[Incident]
    windows: list[Row]
    starts: Floats  # Unix times
    watched: Floats  # (n, 2) the span of each window for which musum stored audio or gaps
    has_levels: Flags  # whether each second's level is stored: not if live, nor in format 1
    scores: Floats  # novelty
    curves: Floats  # (n, 2, BANDS) dB: each band's mean and standard deviation
    usual: Floats  # (n, 2, BANDS) the same for the window's ordinary peers
    is_daily: bool = False  # whether a window's peers are those at the same time of day
    is_too_soon: bool = True  # whether there is too little audio to know what is usual

    @cached_property
    def ends(self) -> Floats:
        return self.starts + self.source.window

    @cached_property
    def spans(self) -> Floats:
        return np.c_[self.starts, self.ends]

    @cached_property
    def heard(self) -> Floats:
        return self.column("heard")

    @cached_property
    def hz(self) -> Floats:
        """The centre frequency of each band."""
        return mel_edges((self.source.settings or Settings()).target_sr, BANDS)[1:-1]

    @property
    def has_sound(self) -> Flags:
        return ~np.isnan(self.curves[:, 0, 0])

    @property
    def watched_until(self) -> float:
        since, until = self.watched.T
        return until[until > since].max(initial=0)

    def column(self, key: str) -> Floats:
        return np.array([window[key] for window in self.windows], float)

    def local(self, time: float) -> datetime:
        return from_unix(time, self.zone)

    def touching(self, start: float, end: float) -> slice:
        """Return the windows that overlap a span."""
        return slice(*np.searchsorted(self.starts, [start - self.source.window + 1e-3, end - 1e-3]))

    def narrowed(self, start: float, end: float) -> Self:
        rows = self.touching(start, end)
        columns = "windows", "starts", "watched", "has_levels", "scores", "curves", "usual"
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})


class WindowModels(NamedTuple):
    """The models of the windows that have sound. They are large, and only novelty needs them."""

    rows: Indices
    frames: Floats
    means: Floats
    covariances: Floats


def find_date_ranges(archive: Archive) -> Floats:
    """Return the span from the archive's first audio to its last.

    A break of more than LONGEST_BREAK splits it. For example, a recorder whose clock was reset
    gives one date range in 2000 and another in 2026.
    """
    spans = []
    for name in archive.names:
        since, until, heard = archive.extents(name).T
        spans += [np.c_[since, since + heard][heard > 0], np.c_[since, until][-1:]]
        if len(since):  # a file that could not be read may lie outside every window
            outer = archive.recordings(name, end=since[0]) + archive.recordings(name, until[-1])
            spans.append(spans_of(outer))
    return union([], *spans, bridge=LONGEST_BREAK)


def read_history(
    archive: Archive, source: ArchivedSource, zone: tzinfo, date_ranges: Floats
) -> tuple[History, WindowModels] | None:
    """Read a source's windows, and add empty ones up to the end of each date range."""
    rows, models = _read_models(archive, source.name)
    if not rows:
        return None
    extents = archive.extents(source.name)[: len(rows)]  # a live run may have added a row since
    recordings, gaps = read_recordings(archive, source, extents)

    stored = np.array([row["start"].timestamp() for row in rows])
    numbers = np.rint((stored - stored[0]) / source.window).astype(int)
    has_audio = extents[:, 2] > 0
    is_kept = has_audio | (overlap(date_ranges, np.c_[stored, stored + source.window]) > 0)
    active = np.append(stored[has_audio | (source.kind == "live")], recordings.spans[:, 0])
    every = np.union1d(numbers[is_kept], _due_windows(source, stored[0], active, date_ranges))
    starts = stored[0] + every * source.window
    places = np.searchsorted(every, numbers)  # each stored row's index among all the windows

    windows = [EMPTY | {"missed": source.window}] * len(every)
    watched = np.c_[starts, starts]
    for row in np.flatnonzero(np.isin(numbers, every)).tolist():
        windows[places[row]], watched[places[row]] = rows[row], extents[row, :2]
    measured = np.array([(start, start + len(levels)) for start, levels in recordings.levels])
    has_levels = overlap(measured, np.c_[starts, starts + source.window]) > 0

    sounding = places[models.rows]
    scores = np.full(len(windows), np.nan)
    curves, usual = np.full((2, len(windows), 2, BANDS), np.nan, np.float32)
    deviations = np.sqrt(np.abs(np.einsum("nii->ni", models.covariances)))
    curves[sounding] = np.stack([models.means, deviations], axis=1) * TO_DB

    alerts = incidents(map(AlertEvent.from_row, archive.events(source.name, event="alert")))
    columns = windows, starts, watched, has_levels, scores, curves, usual
    return History(source, zone, recordings, gaps, alerts, *columns), models._replace(rows=sounding)


def with_novelty(history: History, models: WindowModels, is_dead: Flags) -> History:
    """Score the windows that have sound. Dead ones get no novelty, and are nobody's peers."""
    # A slice avoids a copy of the covariances.
    kept = ~is_dead[models.rows] if is_dead.any() else slice(None)
    rows = models.rows[kept]
    frames, means, covariances = (column[kept] for column in models[1:])
    offsets = [history.windows[row]["start"].utcoffset().total_seconds() for row in rows.tolist()]
    is_mixed = version1.drop_lowest_band(means, covariances, history.has_levels[rows])
    if not (found := novelty(frames, means, covariances, history.starts[rows] + offsets)):
        return history
    scores, usual = history.scores.copy(), history.usual.copy()
    scores[rows] = found.scores
    usual[rows] = np.stack([found.means, found.deviations], axis=1) * TO_DB
    if is_mixed:
        usual[..., 0] = history.curves[..., 0]
    # Undated files have no time of day, so more days would not help.
    is_too_soon = found.is_too_soon and history.source.kind != "undated"
    return replace(
        history, scores=scores, usual=usual, is_daily=found.is_daily, is_too_soon=is_too_soon
    )


def _read_models(archive: Archive, name: str) -> tuple[list[Row], WindowModels]:
    rows, sounding, frames, means = [], [], [], []
    packed = bytearray()  # this becomes an array without a copy, unlike a list of arrays
    for number, (row, model) in enumerate(archive.models(name)):
        rows.append(row)
        if model.count:
            sounding.append(number)
            frames.append(float(model.count))
            means.append(model.mean)
            packed += model.covariance.astype(np.float32).tobytes()
    covariances = np.frombuffer(packed, np.float32).reshape(-1, BANDS, BANDS)
    return rows, WindowModels(
        np.array(sounding, int), np.array(frames), np.reshape(means, (-1, BANDS)), covariances
    )


def _due_windows(
    source: ArchivedSource, origin: float, active: Floats, date_ranges: Floats
) -> Indices:
    """List the windows from the source's first time in each date range to that range's end.

    A window is given by its number, and number 0 starts at `origin`.
    """
    numbers: list[int] = []
    for start, end in date_ranges if source.kind != "undated" else []:
        if len(inside := active[in_date_range(active, start, end)]):
            since = max(inside.min(), start - source.window)
            first = math.floor((since - origin) / source.window + 1e-6)
            stop = math.ceil((end - origin) / source.window - 1e-6)
            numbers += range(first, stop)[:MAX_EMPTY_WINDOWS]
    return np.array(numbers, int)


def in_date_range(times: Floats, start: float, end: float) -> Flags:
    # A date range begins with audio, and the window that holds this audio may start earlier.
    return (times > start - LONGEST_BREAK / 2) & (times <= end)
