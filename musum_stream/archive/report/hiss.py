"""Recognizing the hiss of a recorder whose microphone is dead.

Its level is not enough to go by, because a calm night can be almost as quiet. But hiss is perfectly
steady, and it is also quieter than the source ever is while it hears anything. Both can be seen in
the level of each second, which only files have, and in each window's spectrum.
"""

from functools import lru_cache

import numpy as np

from musum_stream.archive.novelty import DAY, HOUR
from musum_stream.archive.report.history import History
from musum_stream.core.arrays import Flags, Floats
from musum_stream.core.difference import runs
from musum_stream.core.features import TO_DB, log_mel, remove_dc
from musum_stream.core.settings import Settings
from musum_stream.options import OPTIONS

MIN_LENGTH = OPTIONS["dead_air"].default  # seconds of dead air, the same as for an alert
MARGIN = 5.0  # dB by which hiss lies below the quietest sound that the source has heard
MAX_LEVEL = -40.0  # dBFS. Anything louder is a sound, however steady it is.
MINUTE = 60
MIN_SECONDS = 5  # in a shorter recording, any sound may seem steady
EMPTY_BAND = 50.0  # dB under the loudest band. Such a band holds only leakage from the others.
USUALLY = 0.75  # of the audio at one time of day


def hiss_level(history: History, dead_level: float) -> float | None:
    """Return the dBFS of the loudest second of hiss in a source's recordings, if they have any.

    Each minute is judged separately. Those with any second below `dead_level` are left out.
    """
    recordings = [each for each in history.recordings.levels if len(each[1]) >= MIN_SECONDS]
    if not recordings:
        return None
    seconds = np.concatenate([levels for _, levels in recordings])
    sizes = np.array([len(levels) for _, levels in recordings])
    counts = np.maximum(sizes // MINUTE, 1)  # a recording's last minute takes in what is left over
    offsets = MINUTE * (np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts))
    times = np.repeat([start for start, _ in recordings], counts) + offsets
    firsts = (np.cumsum(sizes) - sizes).repeat(counts) + offsets
    lengths = np.diff(firsts, append=len(seconds))
    low, high = (each.reduceat(seconds, firsts).astype(float) for each in (np.minimum, np.maximum))
    means = np.add.reduceat(seconds, firsts, dtype=np.int16) / lengths
    # Levels are rounded to whole dB, so a constant one may flicker between two values.
    is_steady = (high - low <= 1) & (high < MAX_LEVEL)
    rows = low >= dead_level
    is_hiss = _find_hiss(times[rows], lengths[rows], means[rows, None], is_steady[rows])
    return float(high[rows][is_hiss].max()) if is_hiss.any() else None


def hiss_windows(history: History, is_dead: Flags) -> Flags:
    """Return which windows hold only hiss. Those that are known to have dead air are left out."""
    rows = history.has_sound & ~is_dead
    means, deviations = history.curves[rows].transpose(1, 0, 2)
    settings = history.source.settings or Settings()
    # A deviation that is measured on few frames can be too high by chance.
    frames = np.maximum(history.heard[rows] / settings.frame, 1)
    limits = _noise_deviations(settings) * (1.1 + 2 / np.sqrt(frames))[:, None]
    is_empty = means < means.max(axis=1, keepdims=True) - EMPTY_BAND
    is_steady = ((deviations <= limits) | is_empty).all(axis=1)
    overall = history.column("level")[rows]
    is_steady &= overall < MAX_LEVEL
    # The overall level counts as one more band. It shows the hiss in archives of format 1, whose
    # lowest band is filled by the recorder's DC offset.
    levels = np.c_[means, overall]
    is_hiss = np.zeros_like(rows)
    is_hiss[rows] = _find_hiss(history.starts[rows], history.heard[rows], levels, is_steady)
    return is_hiss


def _find_hiss(times: Floats, lengths: Floats, levels: Floats, is_steady: Flags) -> Flags:
    """Return which of n stretches of audio are hiss, given their (n, bands) levels in dB.

    Hiss is steady, and in at least one band it lies MARGIN below all the healthy audio.
    """
    is_hiss = np.zeros_like(is_steady)
    if is_steady.all() or not is_steady.any():
        return is_hiss
    # The microphone may have died halfway through a stretch that is next to a steady one.
    is_healthy = ~with_neighbours(is_steady)
    healthy = levels[is_healthy if is_healthy.any() else ~is_steady]
    skipped = min(2, len(healthy) // 4)  # in case the lowest hold a brief dropout
    quietest = np.partition(healthy, skipped, axis=0)[skipped]
    quietest = np.vstack([quietest, levels[_is_usually_steady(times, is_steady)]]).min(axis=0)
    for run in runs(is_steady & (levels <= quietest - MARGIN).any(axis=1)):
        is_hiss[run] = lengths[run].sum() >= MIN_LENGTH
    return is_hiss


def _is_usually_steady(times: Floats, is_steady: Flags) -> Flags:
    """Return the steady stretches that are healthy, because they come back at that time of day.

    At a very quiet site, a working recorder hears only its own noise every night. It still hears
    something by day, so a steady run that lasts a whole day does not count.
    """
    is_counted = np.ones_like(is_steady)
    for run in runs(is_steady):
        is_counted[run] = np.ptp(times[run]) < DAY
    hours, is_usual = times % DAY // HOUR, np.zeros_like(is_steady)
    for hour in np.unique(hours[is_steady & is_counted]):
        rows = is_counted & (hours == hour)
        days = np.unique(times[rows & is_steady] // DAY)
        is_usual[rows] = len(days) > 1 and is_steady[rows].mean() >= USUALLY
    return is_usual & is_steady


def with_neighbours(flags: Flags) -> Flags:
    """
    >>> with_neighbours(np.array([False, False, True, False])).tolist()
    [False, True, True, True]
    """
    padded = np.pad(flags, 1)
    return padded[:-2] | flags | padded[2:]


@lru_cache
def _noise_deviations(settings: Settings) -> Floats:
    """Return how many dB each band of steady noise varies by, from one frame to the next."""
    noise = np.random.default_rng(0).standard_normal((1000, settings.frame_length), np.float32)
    return log_mel(remove_dc(noise)[0], settings.target_sr).std(axis=0) * TO_DB
