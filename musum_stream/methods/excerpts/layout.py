"""Where excerpts may lie on a audio: from beat to beat, in order, and of an exact length in all."""

import numpy as np

from musum_stream.core.arrays import Flags, Indices
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.crops import count_for, equal_lengths, evenly

SHORTEST, LONGEST = 0.6, 1.6  # against the average
MOST_PLACES = 1200

MATCH_SECONDS = 0.15  # of waveform that are compared at a join
MATCH_REACH = 0.035  # seconds: beats are found to within this
MATCH = 0.5  # a weaker correlation is chance


class Layout:
    """The rules for `length` samples of excerpts, given the positions where a cut is on a beat."""

    def __init__(self, audio: CandidateAudio, length: int, cuts: Indices) -> None:
        self._audio, self._length, self._cuts = audio, length, cuts
        self._between_cuts = (cuts[1:] + cuts[:-1]) // 2
        self.usual = usual = length // count_for(length, audio.sr)
        self._sections = audio.sections(usual * 5 // 4)  # with room to wait for a beat
        places = cuts[~self.is_broken(cuts, cuts + usual)]
        self.places = places[:: len(places) // MOST_PLACES + 1]  # where a new excerpt may begin

    def is_broken(self, starts: Indices, stops: Indices) -> Flags:
        """Say which excerpts run over the end of their section."""
        sections = self._sections
        return np.searchsorted(sections, starts, side="right") != np.searchsorted(sections, stops)

    def first(self) -> tuple[Indices, Indices]:
        """Return evenly spaced excerpts: on the beat, unless they are too crowded for that."""
        even = evenly(self._audio, equal_lengths(self._audio, self._length))
        starts = self.places[np.searchsorted(self.places[:-1], even[0])]
        lengths = np.zeros_like(starts)
        for slot, start in enumerate(starts):
            # Each makes up for the rounding of those before it.
            lengths[slot] = self._snap(start + (slot + 1) * self.usual - lengths.sum()) - start
        starts, stops = self.arrange(starts[None], lengths[None])
        return (starts[0], stops[0]) if len(starts) else even

    def arrange(self, starts: Indices, lengths: Indices) -> tuple[Indices, Indices]:
        """Put (trials, n) excerpts in order and on beats, and drop the trials that do not fit.

        The last excerpt, which has no join to keep in time, ends where the summary is full.
        """
        trials, order = np.arange(len(starts))[:, None], np.argsort(starts, axis=1)
        starts = self._snap(starts[trials, order])
        stops = self._snap(starts + lengths[trials, order])
        stops[:, -1] += self._length - (stops - starts).sum(axis=1)
        shares = (stops - starts) / self.usual
        fits = self._is_in_order(starts, stops) & ((shares > SHORTEST) & (shares < LONGEST)).all(1)
        return starts[fits], stops[fits]

    def matched(self, starts: Indices, stops: Indices) -> Indices:
        """Move each stop to where what followed it is most like what will, to the sample.

        That keeps a sequenced beat exactly in time, and a held tone in phase.
        """
        moved = stops.copy()
        for join in range(len(stops) - 1):
            moved[join] += self._best_shift(stops[join], starts[join + 1])
        moved[-1] -= (moved - stops).sum()
        breaks = self.is_broken(starts, moved) & ~self.is_broken(starts, stops)
        return moved if self._is_in_order(starts, moved) and not breaks.any() else stops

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

    def _snap(self, positions: Indices) -> Indices:
        return self._cuts[np.searchsorted(self._between_cuts, positions)]

    def _is_in_order(self, starts: Indices, stops: Indices) -> Flags:
        apart = (stops[..., :-1] <= starts[..., 1:]).all(axis=-1) & (starts < stops).all(axis=-1)
        return apart & (stops[..., -1] <= len(self._audio))
