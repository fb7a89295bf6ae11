"""Where excerpts may lie: from one cut point to another, in order, and of an exact total length."""

import numpy as np

from musum_stream.core.arrays import Flags, Indices
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.pauses import Pauses

EXCERPT = 2.5  # seconds, on average
LENGTHS = 0.8, 1.0, 1.25  # that are tried from each cut point, relative to the average
SHORTEST, LONGEST = 0.6, 1.6  # the limits, once both ends are on cut points
MOST_CANDIDATES = 1000  # the search's matrices have the square of this many entries

MATCH_SECONDS = 0.15  # of waveform that are compared at a join
MATCH_REACH = 0.035  # seconds: beats are found to within this
MATCH = 0.5  # a weaker correlation is chance


class Layout:
    """The candidate excerpts for a summary of `length` samples, and which sets of them fit.

    A candidate runs either from one pause to another, or from one beat to another.
    """

    def __init__(self, audio: CandidateAudio, length: int, beats: Indices, pauses: Pauses) -> None:
        self._audio, self._length = audio, length
        self.count = max(int(length / EXCERPT / audio.sr + 0.3), 1)  # erring towards longer ones
        self.average = length // self.count
        self._sections = audio.sections(self.average * 5 // 4)  # with room to reach a cut point

        phrases = self._between(pauses.cuts, MOST_CANDIDATES * 2 // 3)
        bars = self._between(beats, MOST_CANDIDATES - phrases.shape[1])
        self.starts, self.stops = np.unique(np.hstack([phrases, bars]), axis=1)

    def ranges(self, choices: Indices) -> tuple[Indices, Indices]:
        """Return the starts and stops of (choices, count) candidates.

        The last excerpt has no join after it, so it ends where the summary is full.
        """
        starts, stops = self.starts[choices], self.stops[choices]
        stops[:, -1] += self._length - (stops - starts).sum(axis=1)
        return starts, stops

    def fits(self, starts: Indices, stops: Indices) -> Flags:
        """Say which sets of excerpts are all allowed, and do not overlap."""
        is_apart = (stops[..., :-1] <= starts[..., 1:]).all(axis=-1)
        return np.asarray(is_apart & self._is_allowed(starts, stops).all(axis=-1))

    def align_joins(self, starts: Indices, stops: Indices) -> Indices:
        """Move each stop to where the waveform best matches the next excerpt's start.

        That keeps a sequenced beat exactly in time, and a held tone in phase.
        """
        moved = stops.copy()
        for join in range(len(stops) - 1):
            moved[join] += self._best_shift(stops[join], starts[join + 1])
        moved[-1] -= (moved - stops).sum()
        return moved if self.fits(starts, moved) else stops

    def _between(self, cuts: Indices, most: int) -> Indices:
        """Return the (2, n) starts and stops of excerpts that run from one cut point to another."""
        starts, stops = cuts, cuts + self._length
        if self.count > 1:
            starts = np.repeat(cuts, len(LENGTHS))
            wanted = starts + self.average * np.tile(LENGTHS, len(cuts))
            stops = cuts[np.searchsorted((cuts[1:] + cuts[:-1]) / 2, wanted)]
        ranges = np.unique(np.stack([starts, stops])[:, self._is_allowed(starts, stops)], axis=1)
        kept = min(ranges.shape[1], most)
        return ranges[:, np.arange(kept) * ranges.shape[1] // max(kept, 1)]

    def _best_shift(self, stop: int, start: int) -> int:
        if stop == start:
            return 0
        size, reach = round(MATCH_SECONDS * self._audio.sr), round(MATCH_REACH * self._audio.sr)
        coming = self._audio.read(start, start + size).astype(np.float64)
        going = self._audio.read(stop - reach, stop + reach + size).astype(np.float64)
        coming -= coming.mean()
        energy = np.cumsum(np.append(0, (going - going.mean()) ** 2))
        norms = np.sqrt((energy[size:] - energy[:-size]).clip(0) * (coming @ coming)) + 1e-30
        shifts = np.arange(-reach, reach + 1)
        # Of a tone's many matches, take the nearest.
        matches = np.correlate(going, coming) / norms - 0.05 * np.abs(shifts) / reach
        return int(shifts[matches.argmax()]) if matches.max() > MATCH else 0

    def _is_allowed(self, starts: Indices, stops: Indices) -> Flags:
        sections, shares = self._sections, (stops - starts) / self.average
        is_inside = np.searchsorted(sections, starts, "right") == np.searchsorted(sections, stops)
        return is_inside & (shares > SHORTEST) & (shares < LONGEST)
