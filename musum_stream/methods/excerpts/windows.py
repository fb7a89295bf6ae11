"""Summaries made of a network's own windows, and a forecast of what it would hear in each.

A *choice* is a row that holds the number of each excerpt's first window, in order.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Flags, Floats, Indices, squared_norms
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.crops import CROP, count_for

OVERLAP_UNDER = 380  # seconds: on a shorter audio windows overlap by half, for twice the choice
CHAINS = 128  # of the annealing, which run side by side
STEPS = 160
STEPS_KEPT = 48
HEAT = 0.4
GRID_WEIGHT = 1.0  # of the loss under windows end to end, against that under sliding ones
JOIN_WEIGHT = 2.2  # two windows that slide by thirds hear a join, and a third hears its edge
DOUBT = 8  # joins heard before what they have in common is half believed


class Windows:
    """The windows on a audio, and how `length` samples are made of them."""

    def __init__(self, audio: CandidateAudio, size: int, length: int) -> None:
        self.size, self._end = size, len(audio)
        # Rounding to frames must not cost a summary its last window.
        self.count = (length + audio.frame // 2) // size
        length = max(length, self.count * size)
        excerpts = max(min(count_for(length, audio.sr), self.count), 1)
        self.runs = np.diff(np.arange(excerpts + 1) * self.count // excerpts)  # windows in each
        self.lengths = self.runs * size
        self.lengths[-1] += length - self.lengths.sum()

        is_sparse = self.count and size > CROP * audio.sr / 2
        self.phases = 2 if is_sparse and len(audio) < OVERLAP_UNDER * audio.sr else 1
        found = [
            (first + number * size // self.phases, end, number % self.phases == 0)
            for first, end in pairwise(audio.sections(max(self.runs.max(), 1) * size).tolist())
            for number in range((end - first - size) * self.phases // size + 1)
        ]
        self.starts, self._limits, on_grid = np.array(found or [(0, len(audio), True)]).T
        self.is_on_grid: Flags = on_grid.astype(bool)

    def ranges(self) -> Iterator[tuple[int, int]]:
        return ((start, min(start + self.size, self._end)) for start in self.starts.tolist())

    def has_room(self) -> Flags:
        """Say which windows can begin an excerpt."""
        return self.starts + self.lengths.min() <= self._limits

    def fitting(self, choices: Indices) -> Indices:
        """Return the choices whose excerpts neither overlap nor leave their sections."""
        stops = self.starts[choices] + self.lengths
        apart = (stops[:, :-1] <= self.starts[choices[:, 1:]]).all(axis=1)
        return choices[apart & (stops <= self._limits[choices]).all(axis=1)]

    def with_each_at(self, choice: Indices, slot: int) -> Indices:
        """Return the choices that have another window in one slot."""
        choices = np.tile(choice, (len(self.starts), 1))
        choices[:, slot] = np.arange(len(self.starts))
        return self.fitting(np.sort(choices, axis=1))

    def lasts(self, choices: Indices) -> Indices:
        """Return the last whole window of each excerpt."""
        return choices + self.phases * (self.runs - 1)

    def joins(self, choices: Indices) -> Indices:
        """Return the (..., excerpts − 1, 2) windows on the two sides of each join."""
        return np.stack([self.lasts(choices)[..., :-1], choices[..., 1:]], axis=-1)


class Forecast:
    """The squared distance of a choice's mean embedding from the target, as far as it is known.

    A window across a join is foreseen as the mean of the two sides, plus a *surprise*: its own
    once it has been heard, and until then what the surprises so far have in common.
    """

    def __init__(self, windows: Windows, embeddings: Floats) -> None:
        self._windows = windows
        self.target = embeddings[windows.is_on_grid].mean(axis=0)
        self._unit = np.abs(embeddings - self.target).max() or 1.0
        self._points = self._scaled(embeddings)
        numbers = np.arange(len(embeddings))
        self._totals = {  # of so many windows end to end, from each on
            run: _sum(self._at(numbers + windows.phases * later) for later in range(max(run, 1)))
            for run in set(windows.runs.tolist())
        }
        self._heard = np.array([-1])  # the keys of the joins heard, after one for all the others
        self._surprises = np.zeros_like(self._points[:1])
        self._harm = 0.0  # the mean square of a surprise

    def promising(self, most: int, rng: Generator) -> Indices:
        """Return the best choices that annealing finds, before any join has been heard."""
        windows = self._windows
        count, run, total = len(windows.runs), int(windows.runs.min()), len(self._points)
        points, reach = self._totals[run], windows.phases * run
        norms = np.where(windows.has_room(), squared_norms(points), np.inf)
        chains = ((np.arange(count) + rng.random((CHAINS, 1))) * total / count).astype(np.intp)
        sums, visited = points[chains].sum(axis=1), deque([np.sort(chains)], STEPS_KEPT)
        for step in range(STEPS + 2 * count):
            slot = step % count
            sums -= points[chains[:, slot]]
            costs = np.maximum(norms + 2 * sums @ points.T + squared_norms(sums)[:, None], 1e-12)
            others = np.delete(chains, slot, axis=1)[..., None] + np.arange(1 - reach, reach)
            np.put_along_axis(costs, others.reshape(CHAINS, -1).clip(0, total - 1), np.inf, axis=1)
            chains[:, slot] = (np.log(costs) - rng.gumbel(0, HEAT / count, costs.shape)).argmin(1)
            sums += points[chains[:, slot]]
            visited.append(np.sort(chains))
        choices = windows.fitting(np.unique(np.concatenate(visited), axis=0))
        return choices[np.argsort(self.losses(choices, caution=0), kind="stable")[:most]]

    def losses(self, choices: Indices, caution: float) -> Floats:
        """Return the weighted sum of the losses under windows end to end, and sliding by thirds."""
        windows = self._windows
        total = _sum(self._totals[run][choices[:, n]] for n, run in enumerate(windows.runs))
        # A sliding window hears each moment thrice, but for those near the ends.
        last, tail = (
            windows.lasts(choices)[:, -1],
            windows.lengths.sum() / windows.size - windows.count,
        )
        into_tail = self._at(last + round(windows.phases * (tail / 2 + 1 / 6)))
        sliding = 3 * total - self._points[choices[:, 0]] - self._points[last]
        sliding += np.float32(3 * tail) * into_tail
        rows = self._rows(choices)
        for column in rows.T:
            sliding += JOIN_WEIGHT * self._surprises[column]
        unforeseen = caution * JOIN_WEIGHT**2 * self._harm * (rows == 0).sum(axis=1)
        on_grid = squared_norms(total) / windows.count**2
        slides = 3 * (windows.count + tail) - 2
        return GRID_WEIGHT * on_grid + (squared_norms(sliding) + unforeseen) / slides**2

    def unheard(self, choices: Indices) -> Flags:
        """Say which joins of each choice are yet to be heard."""
        return self._rows(choices) == 0

    def learn(self, joins: Indices, embeddings: Floats) -> None:
        """Take in the mean embedding of the windows across each of some (n, 2) joins."""
        surprises = self._scaled(embeddings) - self._points[joins].mean(axis=1)
        surprises = np.concatenate([self._surprises[1:], surprises])
        common = surprises.sum(axis=0) / (len(surprises) + DOUBT)
        self._harm = float(squared_norms(surprises - common).mean())
        self._surprises = np.vstack([common, surprises])
        self._heard = np.append(self._heard, self._keys(joins))

    def _rows(self, choices: Indices) -> Indices:
        keys, order = self._keys(self._windows.joins(choices)), np.argsort(self._heard)
        rows = order[np.searchsorted(self._heard, keys, side="right", sorter=order) - 1]
        return np.where(self._heard[rows] == keys, rows, 0)

    def _keys(self, joins: Indices) -> Indices:
        return joins[..., 0] * len(self._points) + joins[..., 1]

    def _at(self, numbers: Indices) -> Floats:
        return self._points.take(numbers, axis=0, mode="clip")

    def _scaled(self, embeddings: Floats) -> Floats:
        return ((embeddings - self.target) / self._unit).astype(np.float32)


def _sum(arrays: Iterable[Floats]) -> Floats:
    return reduce(np.add, arrays)
