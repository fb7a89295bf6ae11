"""The windows that are unusual, and how each differs from what is usual."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from musum_stream.archive.report.history import History
from musum_stream.core.difference import describe_difference

STANDS_OUT = 2.5  # a novelty that ordinary music and ordinary field recordings seldom reach
# Two windows are unusual in the same way if their differences from the usual spectrum have a cosine
# similarity above this.
ALIKE = 0.9


@dataclass(frozen=True, eq=False)
class Anomaly:
    """Consecutive windows that are unusual in the same way. `index` is the most novel of them."""

    history: History
    index: int
    indices: range

    @property
    def score(self) -> float:
        return float(self.history.scores[self.index])


def anomalies(history: History) -> Iterator[Anomaly]:
    """Yield the windows that have a novelty, most novel first.

    Neighbours that are unusual in the same way, such as six hours of one storm, are one anomaly.
    """
    scores = history.scores
    differences = (history.curves - history.usual).reshape(len(scores), -1)
    is_done = np.isnan(scores)

    def is_alike(index: int, other: int) -> bool:
        if not 0 <= other < len(scores) or is_done[other] or scores[other] < STANDS_OUT:
            return False
        ours, theirs = differences[index], differences[other]
        return ours @ theirs > ALIKE * np.linalg.norm(ours) * np.linalg.norm(theirs)

    for index in np.argsort(-scores).tolist():
        if not is_done[index]:
            first, last = index, index
            while is_alike(index, first - 1):
                first -= 1
            while is_alike(index, last + 1):
                last += 1
            is_done[first : last + 1] = True
            yield Anomaly(history, index, range(first, last + 1))


def explain(history: History, index: int) -> str:
    """Say in a sentence how a window differs from what is usual."""
    words = describe_difference(history.hz, history.curves[index], history.usual[index])
    return f"{words[0].upper()}{words[1:]}."
