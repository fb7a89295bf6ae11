"""All that a report knows of one source."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.core.features import BANDS, TO_DB, mel_edges
from musum_stream.core.novelty import novelty
from musum_stream.core.settings import Settings
from musum_stream.store.archive.reader import Archive, ArchivedSource, Row


@dataclass(frozen=True, eq=False)
class History:
    """Each array has a row for each window. One that has no sound is NaN there."""

    source: ArchivedSource
    zone: tzinfo  # of the report
    windows: list[Row]
    gaps: list[Row]
    alerts: list[Row]
    starts: Floats  # Unix times
    scores: Floats  # novelty
    curves: Floats  # (n, 2, BANDS) dB: each band's mean, and its deviation
    usual: Floats  # (n, 2, BANDS) what is usual for each
    is_daily: bool  # at that time of day

    @property
    def ends(self) -> Floats:
        return self.starts + self.source.window

    @property
    def has_sound(self) -> bool:
        return not np.isnan(self.curves).all()

    @cached_property
    def hz(self) -> Floats:
        """The middle of each band."""
        return mel_edges((self.source.settings or Settings()).target_sr, BANDS)[1:-1]

    def column(self, key: str) -> Floats:
        return np.array([window[key] for window in self.windows], float)

    def local(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, self.zone)


def read_history(
    archive: Archive, source: ArchivedSource, zone: tzinfo, start: float, end: float
) -> History | None:
    """Read the windows between two times, if there are any. All the others say what is usual."""
    windows, sounding, frames, means = [], [], [], []
    packed = bytearray()  # it grows in place, where a list of arrays would have to be copied
    for number, (window, model) in enumerate(archive.models(source.name)):
        windows.append(window)
        if model.count:
            sounding.append(number)
            frames.append(model.count)
            means.append(model.mean)
            packed += model.covariance.astype(np.float32).tobytes()
    starts = np.array([window["start"].timestamp() for window in windows])
    wanted = slice(*np.searchsorted(starts, [start - source.window + 1e-3, end]))
    if not windows[wanted]:
        return None

    covariances = np.frombuffer(packed, np.float32).reshape(-1, BANDS, BANDS)
    offsets = np.array([window["start"].utcoffset().total_seconds() for window in windows])
    features = np.reshape(means, (-1, BANDS))
    found = novelty(np.array(frames, float), features, covariances, (starts + offsets)[sounding])
    scores = np.full(len(windows), np.nan)
    curves, usual = np.full((2, len(windows), 2, BANDS), np.nan, np.float32)
    deviations = np.sqrt(np.abs(np.einsum("nii->ni", covariances)))
    curves[sounding] = np.stack([features, deviations], axis=1) * TO_DB
    if found:
        scores[sounding] = found.scores
        usual[sounding] = np.stack([found.means, found.deviations], axis=1) * TO_DB
    return History(
        source,
        zone,
        windows[wanted],
        archive.events(source.name, start, event="gap"),  # one is told when it is over
        archive.events(source.name, event="alert"),
        starts[wanted],
        scores[wanted],
        curves[wanted],
        usual[wanted],
        bool(found and found.is_daily),
    )
