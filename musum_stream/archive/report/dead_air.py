"""Finding dead air: time that was recorded, but holds no sound."""

from collections.abc import Iterator

import numpy as np

from musum_stream.alerts.kinds import DEAD_AIR, Incident
from musum_stream.archive.novelty import DAY, HOUR
from musum_stream.archive.report.hiss import MIN_LENGTH, hiss_level
from musum_stream.archive.report.history import History
from musum_stream.archive.spans import union
from musum_stream.core.arrays import Floats
from musum_stream.core.difference import runs
from musum_stream.core.features import DEAD_LEVEL, SILENCE_LEVEL

MARGIN = 10.0  # dB by which dead air lies below a source's quiet hours
CONVERTER_NOISE = -80.0  # dBFS. A recorder whose microphone is dead is usually quieter than this.
CONFIRMATION = 10.0  # seconds after the sound returns within which its alert is closed


def learn_dead_level(history: History) -> float:
    """Return the level, in dBFS, below which a dated source has dead air.

    It is MARGIN below the source's quiet hours. If the nights lie at -70, it is -80. If the
    recordings hold a dead microphone's hiss that is louder than this, it is just above the hiss.
    """
    samples = [
        (start + first, np.partition(part, len(part) // 2)[len(part) // 2])
        for start, levels in history.recordings.levels
        for first in range(0, len(levels), HOUR)
        for part in [levels[first : first + HOUR]]
    ]
    old = np.c_[history.starts, history.column("level")][~history.has_levels]
    old = old[np.isfinite(old[:, 1])]
    times, levels = np.concatenate([np.reshape(samples, (-1, 2)), old]).T
    # If the level ends below CONVERTER_NOISE, the microphone has died. Ignore all after that.
    is_alive = times <= times[levels > CONVERTER_NOISE].max(initial=-np.inf)
    times, levels = times[is_alive], levels[is_alive]
    is_healthy = levels > CONVERTER_NOISE
    hours, quiet_hours, seen_once = times % DAY // HOUR, [], np.zeros(len(times), bool)
    for hour in np.unique(hours):
        days = np.unique(times[hours == hour] // DAY)
        healthy = levels[(hours == hour) & is_healthy]
        if len(days) == 1:
            seen_once |= hours == hour
        else:  # use this hour's louder days, because the microphone may be dead on most days
            quiet_hours.append(
                np.percentile(healthy if len(healthy) else levels[hours == hour], 90)
            )
    if (seen_once & is_healthy).any():
        quiet_hours.append(np.percentile(levels[seen_once & is_healthy], 20, method="lower"))
    # A calm night may be quieter still, so accept each lower level that is within MARGIN of the
    # last. From -60, levels of -66 and -72 are accepted. One of -85 is not, and so it is dead air.
    quiet = min(quiet_hours, default=SILENCE_LEVEL)
    for level in np.unique(levels[levels < quiet])[::-1]:
        if level >= quiet - MARGIN:
            quiet = level
    dead_level = float(np.clip(quiet - MARGIN, SILENCE_LEVEL, DEAD_LEVEL))
    hiss = hiss_level(history, dead_level)
    return dead_level if hiss is None else hiss + 1


def find_dead_air(history: History, level: float | None, lost: Floats) -> Floats:
    """Return the spans of audio below `level`, or if it is None, those of the dead air alerts.

    A span may include pauses between recordings. `lost` has each window's lost seconds.
    """
    alerts = [each for each in history.incidents if each.kind is DEAD_AIR]
    if level is not None:
        alerts = [each for each in alerts if each.first.level < level]
    is_low = history.column("level") < (SILENCE_LEVEL if level is None else level)
    is_low = (is_low | ~history.has_sound) & (history.heard > 0.5)  # less audio has no sure level
    alerted = np.reshape([_span_of(each, history, lost) for each in alerts], (-1, 2))
    spans = list(history.spans[is_low & ~history.has_levels])
    for start, end in alerted:
        rows = history.touching(start, end)
        parts = history.spans[rows].clip(start, end)
        # An alert at -50 dBFS stays open through a healthy night at -70. So leave out each window
        # that lies wholly inside the alert, but is above our own level.
        is_sound = (parts == history.spans[rows]).all(axis=1) & ~is_low[rows] & (level is not None)
        spans += list(parts[~history.has_levels[rows] & ~is_sound])
    return union(spans, [] if level is None else list(_low_seconds(history, level, alerted)))


def _low_seconds(history: History, level: float, alerted: Floats) -> Iterator[tuple[float, float]]:
    """Yield the spans below `level` that last MIN_LENGTH, fill a recording, or raised an alert."""
    # To save memory, keep just one second of a recording that is never below the level. That is
    # enough to separate the spans before it from those after it.
    measured = [
        (start, levels if levels.min() < level else levels[:1])
        for start, levels in history.recordings.levels
    ]
    if not measured:
        return
    offsets = np.cumsum([0, *(len(levels) for _, levels in measured)])
    edges = set(offsets.tolist())
    for run in runs(np.concatenate([levels < level for _, levels in measured])):
        first, last = np.searchsorted(offsets, [run.start, run.stop - 1], "right") - 1
        start = measured[first][0] + run.start - offsets[first]
        end = measured[last][0] + run.stop - offsets[last]
        is_whole = last - first + (run.start in edges) + (run.stop in edges) >= 2
        is_alerted = ((alerted[:, 0] < end) & (start < alerted[:, 1])).any()
        if run.stop - run.start >= MIN_LENGTH or is_whole or is_alerted:
            yield start, end


def _span_of(alert: Incident, history: History, lost: Floats) -> tuple[float, float]:
    """Return the start and the end of the dead air that an alert reported."""
    start, end = alert.start.timestamp(), alert.last.time.timestamp()
    if alert.end is None:
        # musum stopped before the sound returned. Go on until a window is clearly louder.
        for index in range(len(history.starts))[history.touching(end, np.inf)]:
            level = history.windows[index]["level"]
            if history.starts[index] >= end and not (
                level and level < alert.first.level + MARGIN / 2
            ):
                break
            end = history.watched[index, 1]
    elif end - alert.end.timestamp() < CONFIRMATION:
        # `alert.end` is the start plus the seconds of dead audio. That is exact, unless a recorder
        # paused meanwhile: then it is far too early, and the time of the last event is better.
        end = alert.end.timestamp()
    if alert.first.cause:
        # The alert began with a gap, which is lost time. Only silence after that is dead air.
        silence = end - start - lost[history.touching(start, end)].sum()
        start = end - (silence if silence >= MIN_LENGTH else 0)
    return start, end
