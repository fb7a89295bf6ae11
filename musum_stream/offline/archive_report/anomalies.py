"""Which windows were unusual, and what set each apart?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.offline.archive_report.coverage import runs
from musum_stream.offline.archive_report.history import History
from musum_stream.offline.archive_report.words import hertz

STANDS_OUT = 2.5  # a novelty that ordinary windows, of music or of a field, seldom reach
AUDIBLE = 3.0  # dB
ALIKE = 0.9  # the cosine between two windows' differences from the usual


@dataclass(frozen=True, eq=False)
class Anomaly:
    """The most novel of some windows in a row that differ in the same way."""

    history: History
    index: int
    run: range

    @property
    def score(self) -> float:
        return float(self.history.scores[self.index])


def anomalies(history: History) -> Iterator[Anomaly]:
    """Yield every window that has a score, or its run, most novel first."""
    scores = history.scores
    differences = (history.curves - history.usual).reshape(len(scores), -1)
    is_told = np.isnan(scores)

    def goes_on(index: int, other: int) -> bool:
        if not 0 <= other < len(scores) or is_told[other] or scores[other] < STANDS_OUT:
            return False
        ours, theirs = differences[index], differences[other]
        return ours @ theirs > ALIKE * np.linalg.norm(ours) * np.linalg.norm(theirs)

    for index in np.argsort(-scores).tolist():
        if not is_told[index]:
            first, last = index, index
            while goes_on(index, first - 1):
                first -= 1
            while goes_on(index, last + 1):
                last += 1
            is_told[first : last + 1] = True
            yield Anomaly(history, index, range(first, last + 1))


def explain(history: History, index: int) -> str:
    """Say in a sentence how a window differs from what is usual."""
    (mean, deviation), (usual_mean, usual_deviation) = history.curves[index], history.usual[index]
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
            phrases.append(f"{amount} dB {way} {_bands(history.hz, run)}")
    variation = (deviation + 0.5) / (usual_deviation + 0.5)
    for words, flags in ("steadier", variation < 0.5), ("more varied", variation > 2):
        if flags.any():
            run = max(runs(flags), key=lambda run: run.stop - run.start)
            phrases.append(f"{words} {_bands(history.hz, run)}")
    if not phrases:
        return "No band is far from its usual level, but they rise and fall together differently."
    sentence = "; ".join(phrases[:3])
    return f"{sentence[0].upper()}{sentence[1:]}."


def _bands(hz: Floats, run: slice) -> str:
    edges = np.concatenate([[0], (hz[:-1] + hz[1:]) / 2, [np.inf]])
    low, high = edges[run.start], edges[run.stop]
    if not low:
        return "in every band" if high == np.inf else f"below {hertz(high)}"
    if high == np.inf:
        return f"above {hertz(low)}"
    if run.stop - run.start == 1:
        return f"near {hertz(hz[run.start])}"
    return f"from {hertz(low)} to {hertz(high)}"
