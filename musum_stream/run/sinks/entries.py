"""From a run's jobs to an archive's rows, and back."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from musum_stream.alerts.detectors import FLOOR
from musum_stream.core.features import BANDS
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.intervals import IntervalSet
from musum_stream.core.settings import Settings
from musum_stream.core.snapshot import Snapshot
from musum_stream.run.jobs import Job, Window
from musum_stream.store.archive.windows import Figures


@dataclass(frozen=True)
class Entry:
    """A job's figures, as the archive stores them."""

    figures: Figures
    contents: IntervalSet
    settings: Settings | None

    @classmethod
    def of(cls, job: Job, is_live: bool) -> Entry:
        window, snapshot = job.window, job.state.snapshot if job.state else None
        start, end = round(window.start, 3), round(window.end, 3)
        since, until = (min(max(time, start), end) for time in (window.since, window.until))
        heard, silent = (snapshot.heard, snapshot.silent) if snapshot else (0.0, 0.0)
        # A live source's audio and the clock never quite agree, so there the engine knows best.
        missed = window.missed if is_live and heard else until - since - heard
        level = _level(snapshot) if snapshot else None
        model = snapshot.model if snapshot else Gaussian.empty(BANDS)
        figures = Figures(start, end, since, until, heard, silent, missed, level, model)
        contents = IntervalSet() if is_live else job.contents
        return cls(figures, contents, snapshot.settings if snapshot else None)


def window_of(row: Figures) -> Window:
    return Window(row.start, row.end, row.since, row.until, row.missed)


def _level(snapshot: Snapshot) -> float:
    """Return the RMS level in dBFS, without DC, of all that was heard."""
    samples = max(snapshot.heard * snapshot.settings.target_sr, 1)
    return max(10 * math.log10(snapshot.raw.scatter[0, 0] / samples + 1e-30), FLOOR)


def raw_model(row: Figures, part: Gaussian, settings: Settings) -> Gaussian:
    """Return the model of a window's samples, from its level and the model of a part of them."""
    if part.count == (samples := row.model.count * settings.frame_length) or row.level is None:
        return part
    scatter = 10 ** (row.level / 10) * row.heard * settings.target_sr
    return Gaussian(samples, part.mean, np.array([[scatter]]))


def brought_up_to(row: Figures, old: Snapshot) -> Snapshot:
    """Let a checkpoint's reservoir stand for all that the row has heard since."""
    growth = row.model.count / old.model.count if old.model.count else 1
    return replace(
        old,
        model=row.model,
        raw=raw_model(row, old.raw, old.settings),
        heard=row.heard,
        silent=row.silent,
        seen=row.model.count if old.passages is None else math.ceil(old.seen * growth),
    )
