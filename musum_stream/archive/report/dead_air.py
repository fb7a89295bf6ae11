"""Finding dead air: time that was recorded, but holds no sound."""

from collections.abc import Iterator

import numpy as np

from musum_stream.alerts.kinds import DEAD_AIR, Incident
from musum_stream.archive.novelty import DAY
from musum_stream.archive.report.history import History
from musum_stream.archive.spans import union
from musum_stream.core.arrays import Floats
from musum_stream.core.difference import runs
from musum_stream.core.features import DEAD_LEVEL, SILENCE_LEVEL
from musum_stream.options import OPTIONS

MARGIN = 10.0  # dB below a source's quiet hours
CONVERTER_NOISE = -80.0  # dBFS; a quieter hour is taken as healthy only if it is so every day
SHORTEST = OPTIONS["dead_air"].default  # seconds, as for an alert
CONFIRMATION = 10.0  # seconds that an alert may take to be sure that the sound is back
HOUR = 3600


def own_dead_level(history: History) -> float:
    """Return the dBFS below which a dated source has dead air: well under its quiet hours."""
    samples = [
        (start + first, np.partition(part, len(part) // 2)[len(part) // 2])
        for start, levels in history.recordings.levels
        for first in range(0, len(levels), HOUR)
        for part in [levels[first : first + HOUR]]
    ]
    old = np.c_[history.starts, history.column("level")][~history.has_levels]
    old = old[np.isfinite(old[:, 1])]
    times, levels = np.concatenate([np.reshape(samples, (-1, 2)), old]).T
    # Hours that were only ever recorded after the microphone died are not quiet hours.
    is_alive = times <= times[levels > CONVERTER_NOISE].max(initial=-np.inf)
    times, levels = times[is_alive], levels[is_alive]
    is_healthy = levels > CONVERTER_NOISE
    hours, quiet_hours, seen_once = times % DAY // HOUR, [], np.zeros(len(times), bool)
    for hour in np.unique(hours):
        days = np.unique(times[hours == hour] // DAY)
        healthy = levels[(hours == hour) & is_healthy]
        if len(days) == 1:
            seen_once |= hours == hour
        else:  # taken from its louder days, as the microphone may be dead on most
            quiet_hours.append(
                np.percentile(healthy if len(healthy) else levels[hours == hour], 90)
            )
    if (seen_once & is_healthy).any():
        quiet_hours.append(np.percentile(levels[seen_once & is_healthy], 20, method="lower"))
    # Calm nights lead down from there in small steps. A dead microphone lies far below them all.
    quiet = min(quiet_hours, default=SILENCE_LEVEL)
    for level in np.unique(levels[levels < quiet])[::-1]:
        if level >= quiet - MARGIN:
            quiet = level
    return float(np.clip(quiet - MARGIN, SILENCE_LEVEL, DEAD_LEVEL))


def find_dead_air(history: History, level: float | None, lost: Floats) -> Floats:
    """Return the spans below a level. With no level, take a live source's alerts as they are.

    A span may include pauses between recordings. `lost` has each window's lost seconds.
    """
    alerts = [each for each in history.incidents if each.kind is DEAD_AIR]
    if level is not None:
        alerts = [each for each in alerts if each.first.level < level]
    is_low = history.column("level") < (SILENCE_LEVEL if level is None else level)
    is_low = (is_low | ~history.has_sound) & (history.heard > 0.5)  # less is too brief to measure
    alerted = np.reshape([_span_of(each, history, lost) for each in alerts], (-1, 2))
    spans = list(history.spans[is_low & ~history.has_levels])
    for start, end in alerted:
        rows = history.touching(start, end)
        parts = history.spans[rows].clip(start, end)
        # An alert with a higher level than ours goes on through a quiet night that follows.
        is_sound = (parts == history.spans[rows]).all(axis=1) & ~is_low[rows] & (level is not None)
        spans += list(parts[~history.has_levels[rows] & ~is_sound])
    return union(spans, [] if level is None else list(_low_seconds(history, level, alerted)))


def _low_seconds(history: History, level: float, alerted: Floats) -> Iterator[tuple[float, float]]:
    """Yield each run of low seconds that is long, fills a recording, or has raised an alert."""
    # A recording with no low second only has to break the runs, and one second will do for that.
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
        if run.stop - run.start >= SHORTEST or is_whole or is_alerted:
            yield start, end


def _span_of(alert: Incident, history: History, lost: Floats) -> tuple[float, float]:
    start, end = alert.start.timestamp(), alert.last.time.timestamp()
    if alert.end is None:  # the run ended first, so it lasts while the level stays down
        for index in range(len(history.starts))[history.touching(end, np.inf)]:
            level = history.windows[index]["level"]
            if history.starts[index] >= end and not (
                level and level < alert.first.level + MARGIN / 2
            ):
                break
            end = history.watched[index, 1]
    elif end - alert.end.timestamp() < CONFIRMATION:  # else its length omits a recorder's pauses
        end = alert.end.timestamp()
    if alert.first.cause:  # no audio came at first. It is dead air only if silence followed.
        silence = end - start - lost[history.touching(start, end)].sum()
        start = end - (silence if silence >= SHORTEST else 0)
    return start, end
