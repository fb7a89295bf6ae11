"""How one spectrum differs from another, in words."""

from collections.abc import Iterator

import numpy as np

from musum_stream.core.arrays import Flags, Floats
from musum_stream.core.features import TO_DB
from musum_stream.core.gaussian import Gaussian
from musum_stream.units import format_hertz

AUDIBLE = 3.0  # dB


def spectrum_of(model: Gaussian) -> Floats:
    """Return (2, bands): each band's mean level, and its standard deviation, in dB."""
    return np.stack([model.mean, np.sqrt(np.diag(model.covariance))]) * TO_DB


def describe_difference(hz: Floats, spectrum: Floats, usual: Floats) -> str:
    """Say how a spectrum differs from the usual one. `hz` holds the centres of the bands.

    >>> usual = np.array([[-40.0, -40, -40], [5, 5, 5]])
    >>> describe_difference(np.array([100, 1000, 4000]), usual + [[0, 32, 32], [0, 0, 0]], usual)
    '32 dB louder above 550 Hz'
    """
    (mean, deviation), (usual_mean, usual_deviation) = spectrum, usual
    change = mean - usual_mean
    level = float(np.median(change))
    phrases = []
    if abs(level) >= AUDIBLE and np.abs(change - level).max() < max(AUDIBLE, abs(level) / 3):
        phrases.append(f"{abs(level):.0f} dB {'louder' if level > 0 else 'quieter'} in every band")
    else:
        least = max(AUDIBLE, np.abs(change).max() / 4)
        found = [run for sign in (1, -1) for run in runs(sign * change >= least)]
        for run in sorted(found, key=lambda run: -np.abs(change[run]).max())[:2]:
            decibels = np.abs(change[run])
            amount = (
                f"up to {decibels.max():.0f}" if np.ptp(decibels) > 6 else f"{decibels.mean():.0f}"
            )
            way = "louder" if change[run.start] > 0 else "quieter"
            phrases.append(f"{amount} dB {way} {_bands(hz, run)}")
    variation = (deviation + 0.5) / (usual_deviation + 0.5)
    for words, flags in ("steadier", variation < 0.5), ("more varied", variation > 2):
        if flags.any():
            run = max(runs(flags), key=lambda run: run.stop - run.start)
            phrases.append(f"{words} {_bands(hz, run)}")
    if not phrases:
        return "no band is far from its usual level, but they rise and fall together differently"
    return "; ".join(phrases[:3])


def _bands(hz: Floats, run: slice) -> str:
    edges = np.concatenate([[0], (hz[:-1] + hz[1:]) / 2, [np.inf]])
    low, high = edges[run.start], edges[run.stop]
    if not low:
        return "in every band" if high == np.inf else f"below {format_hertz(high)}"
    if high == np.inf:
        return f"above {format_hertz(low)}"
    if run.stop - run.start == 1:
        return f"near {format_hertz(hz[run.start])}"
    return f"from {format_hertz(low)} to {format_hertz(high)}"


def runs(flags: Floats | Flags) -> Iterator[slice]:
    """Yield each run of true values.

    >>> [(run.start, run.stop) for run in runs(np.array([1, 1, 0, 1]))]
    [(0, 2), (3, 4)]
    """
    edges = np.flatnonzero(np.diff(flags.astype(bool), prepend=False, append=False)).tolist()
    return map(slice, edges[::2], edges[1::2])
