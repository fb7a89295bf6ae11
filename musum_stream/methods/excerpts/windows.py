"""Summaries that are made of a network's own windows, and a prediction of their loss.

A *choice* is a row that holds the number of each excerpt's first window, in time order.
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
from musum_stream.methods.excerpts.pauses import Pauses

OVERLAP_UNDER = 380  # seconds: in shorter audio windows overlap by half, for twice the choice
SHIFTS = 99  # positions that are tried, to put both edges of a window in pauses
CHAINS = 128  # of the annealing, which run side by side
STEPS = 160
STEPS_KEPT = 48
TEMPERATURE = 0.4
JOIN_WEIGHT = 2.2  # of the windows that slide by thirds, two cover a join and one touches it
PRIOR_JOINS = 8  # after this many joins, half of their mean residual is expected of the others
WORD_PENALTY = 2.0  # added to the log of the loss if every cut is in the middle of a word


class Windows:
    """The windows that the network embeds, and how `length` samples are made of them.

    Those *on the grid* lie end to end. Others lie between them, to give more choice.
    """

    def __init__(self, audio: CandidateAudio, size: int, length: int) -> None:
        self.size, self._end = size, len(audio)
        # Rounding to frames must not cost a summary its last window.
        self.count = (length + audio.frame // 2) // size
        length = max(length, self.count * size)
        excerpts = max(min(count_for(length, audio.sr), self.count), 1)
        self.runs = np.diff(np.arange(excerpts + 1) * self.count // excerpts)  # windows in each
        self.lengths = self.runs * size
        self.lengths[-1] += length - self.lengths.sum()

        self.pauses = pauses = Pauses(audio)
        is_short = len(audio) < OVERLAP_UNDER * audio.sr
        is_sparse = self.count and size > CROP * audio.sr / 2
        can_shift = is_sparse and self.runs.max() == 1
        self.phases = 2 if can_shift or (is_sparse and is_short) else 1
        found = [
            (first + number * size // self.phases, end, number % self.phases == 0)
            for first, end in pairwise(audio.sections(max(self.runs.max(), 1) * size).tolist())
            for number in range((end - first - size) * self.phases // size + 1)
        ]
        starts, limits, on_grid = np.array(found or [(0, len(audio), True)]).T
        is_kept = np.ones(len(starts), bool)
        if can_shift:
            starts = np.where(on_grid, starts, self._shifted_to_pauses(starts, limits))
            is_clean = pauses.in_speech(starts) & (pauses.word_cuts(starts, starts + size) == 0)
            is_kept = is_short | (on_grid == 1) | is_clean
        self.starts, self._limits = starts[is_kept], limits[is_kept]
        self.is_on_grid: Flags = on_grid[is_kept] == 1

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

    def nearest(self, positions: Floats) -> Indices:
        """Return the window that starts nearest to each position."""
        return np.searchsorted((self.starts[1:] + self.starts[:-1]) / 2, positions)

    def _shifted_to_pauses(self, starts: Indices, limits: Indices) -> Indices:
        """Move each window as little as puts the most of its edges outside words."""
        shifts = np.linspace(-0.45 * self.size, 0.45 * self.size, SHIFTS).round().astype(np.intp)
        moved = starts[:, None] + shifts[np.argsort(np.abs(shifts), kind="stable")]
        moved = np.minimum(moved, limits[:, None] - self.size)
        word_cuts = self.pauses.word_cuts(moved, moved + self.size)
        return moved[np.arange(len(starts)), word_cuts.argmin(axis=1)]


class Predictor:
    """Predicts the squared distance from a choice's mean embedding to the target.

    A window across a join is predicted as the mean of the two sides, plus a *residual*. That is
    the join's own once it has been embedded, and until then the mean of the residuals so far.
    """

    def __init__(self, windows: Windows, embeddings: Floats) -> None:
        self._windows = windows
        self.target = embeddings[windows.is_on_grid].mean(axis=0)
        self._unit = np.abs(embeddings - self.target).max() or 1.0
        self._points = points = self._scaled(embeddings)
        numbers = np.arange(len(embeddings))
        self._totals = {  # for each window, the sum of `run` windows end to end from there
            run: _sum(
                points.take(numbers + windows.phases * later, axis=0, mode="clip")
                for later in range(max(run, 1))
            )
            for run in set(windows.runs.tolist())
        }
        self._known = np.array([-1])  # the keys of the joins embedded; row 0 is for all the others
        self._residuals = np.zeros_like(points[:1])
        self._residual_variance = 0.0

    def promising(self, most: int, rng: Generator) -> Indices:
        """Return the best choices that annealing finds, before any join has been embedded."""
        windows = self._windows
        count, run, total = len(windows.runs), int(windows.runs.min()), len(self._points)
        points = self._totals[run]
        norms = np.where(windows.has_room(), squared_norms(points), np.inf)
        starts, stops = windows.starts, windows.starts + run * windows.size
        penalties = WORD_PENALTY / (2 * count) * windows.pauses.word_cuts(starts, stops)
        # For each window, the first and the last of those that it would overlap.
        first, last = np.searchsorted(stops, starts, "right"), np.searchsorted(starts, stops) - 1
        offsets = np.arange((last - first).max() + 1)
        overlapping = np.minimum(first[:, None] + offsets, last[:, None])
        chains = ((np.arange(count) + rng.random((CHAINS, 1))) * total / count).astype(np.intp)
        sums, visited = points[chains].sum(axis=1), deque([np.sort(chains)], STEPS_KEPT)
        for step in range(STEPS + 2 * count):
            slot = step % count
            sums -= points[chains[:, slot]]
            costs = np.maximum(norms + 2 * sums @ points.T + squared_norms(sums)[:, None], 1e-12)
            others = overlapping[np.delete(chains, slot, axis=1)].reshape(CHAINS, -1)
            np.put_along_axis(costs, others, np.inf, axis=1)
            noise = rng.gumbel(0, TEMPERATURE / count, costs.shape)
            chains[:, slot] = (np.log(costs) + penalties - noise).argmin(axis=1)
            sums += points[chains[:, slot]]
            visited.append(np.sort(chains))
        choices = windows.fitting(np.unique(np.concatenate(visited), axis=0))
        return choices[np.argsort(self.losses(choices, caution=0), kind="stable")[:most]]

    def losses(self, choices: Indices, caution: float) -> Floats:
        """Return the loss under windows end to end, plus that under windows that slide by thirds.

        `caution` is the share of an unknown join's expected error that is counted.
        """
        windows = self._windows
        total = _sum(self._totals[run][choices[:, n]] for n, run in enumerate(windows.runs))
        # Sliding windows cover each moment three times, except near the two ends.
        last = windows.lasts(choices)[:, -1]
        tail = windows.lengths.sum() / windows.size - windows.count  # what is left of a window
        in_tail = windows.nearest(windows.starts[last] + windows.size * (tail / 2 + 1 / 6))
        sliding = 3 * total - self._points[choices[:, 0]] - self._points[last]
        sliding += np.float32(3 * tail) * self._points[in_tail]
        rows = self._rows(choices)
        for column in rows.T:
            sliding += JOIN_WEIGHT * self._residuals[column]
        unknown = caution * JOIN_WEIGHT**2 * self._residual_variance * (rows == 0).sum(axis=1)
        slides = 3 * (windows.count + tail) - 2
        losses = squared_norms(total) / windows.count**2
        losses += (squared_norms(sliding) + unknown) / slides**2
        starts = windows.starts[choices]
        in_word = windows.pauses.word_cuts(starts, starts + windows.lengths).mean(axis=1) / 2
        return losses * np.exp(WORD_PENALTY * in_word)

    def is_unknown(self, choices: Indices) -> Flags:
        """Say which joins of each choice have not been embedded."""
        return self._rows(choices) == 0

    def learn(self, joins: Indices, embeddings: Floats) -> None:
        """Add the mean embedding of the windows across each of some (n, 2) joins."""
        residuals = self._scaled(embeddings) - self._points[joins].mean(axis=1)
        residuals = np.concatenate([self._residuals[1:], residuals])
        common = residuals.sum(axis=0) / (len(residuals) + PRIOR_JOINS)
        self._residual_variance = float(squared_norms(residuals - common).mean())
        self._residuals = np.vstack([common, residuals])
        self._known = np.append(self._known, self._keys(joins))

    def _rows(self, choices: Indices) -> Indices:
        keys, order = self._keys(self._windows.joins(choices)), np.argsort(self._known)
        rows = order[np.searchsorted(self._known, keys, side="right", sorter=order) - 1]
        return np.where(self._known[rows] == keys, rows, 0)

    def _keys(self, joins: Indices) -> Indices:
        return joins[..., 0] * len(self._points) + joins[..., 1]

    def _scaled(self, embeddings: Floats) -> Floats:
        return ((embeddings - self.target) / self._unit).astype(np.float32)


def _sum(arrays: Iterable[Floats]) -> Floats:
    return reduce(np.add, arrays)
