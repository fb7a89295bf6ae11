"""The search: guess at better excerpts, listen back to each splice, keep the best, and repeat."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.render import Splice
from musum_stream.methods.excerpts import rhythm
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.crops import equal_lengths, evenly
from musum_stream.methods.excerpts.layout import SHORTEST, Layout
from musum_stream.methods.excerpts.losses import Coverage, Divergence, Tempo
from musum_stream.methods.excerpts.spectra import spectrogram, step_length

LEAD = 1  # steps between a cut and its beat, so that the fade is over before the attack

# The budget is a count and never a time, so that results repeat.
ROUNDS = 60
PLACES_PER_ROUND = 4  # a short audio has few places to try
SWAPS = 8  # trials in a round that move an excerpt elsewhere
NUDGES = 6  # and that shift and stretch it
TOLERANCE = 0.75  # of one excerpt's share of the loss, which the first round may add
WHIM = 0.3  # the same, by which guesses are shaken

# Of the logarithm of each loss, against coverage's.
CEPSTRA_WEIGHT = 0.8
MODEL_WEIGHT = 0.2
TEMPO_WEIGHT = 0.5
SEAM_WEIGHT = 10.0


class Draft(NamedTuple):
    loss: float
    parts: Floats  # coverage, the cepstra's KL and the model's
    starts: Indices
    stops: Indices


def search(audio: CandidateAudio, length: int, rng: Generator) -> list[Splice]:
    """Return choices of `length` samples, the best first: each that the search has held."""
    spectra, step = spectrogram(audio), step_length(audio.sr)
    onsets = rhythm.onsets_of(spectra)
    layout = Layout(audio, length, np.maximum(rhythm.beats(onsets) - LEAD, 0) * step)
    if not len(layout.places):
        return [audio.splice(*evenly(audio, equal_lengths(audio, length)))]
    judge = Judge(audio, spectra, onsets, layout, length)
    starts, stops = layout.first()
    drafts = [judge.best_of(starts[None], stops[None], limit=np.inf)]
    count = len(starts)
    rounds = max(min(ROUNDS, len(layout.places) // PLACES_PER_ROUND), 2 * count)
    for number, tolerance in enumerate(np.linspace(TOLERANCE / count, 0, rounds)):
        draft, slot = drafts[-1], number % count
        costs = judge.guess(draft, slot) - rng.gumbel(0, WHIM / count, len(layout.places))
        starts, stops = trials(layout, draft, slot, costs, rng)
        # To get out of local minima, a change may at first make things a little worse.
        limit = draft.loss + rng.exponential(tolerance)
        if len(starts) and (found := judge.best_of(starts, stops, limit)).loss < limit:
            drafts.append(found)
    best, *others = sorted(drafts, key=lambda draft: draft.loss)
    first = audio.splice(best.starts, layout.matched(best.starts, best.stops))
    return [first, *(audio.splice(other.starts, other.stops) for other in others[:ROUNDS])]


def trials(
    layout: Layout, draft: Draft, slot: int, costs: Floats, rng: Generator
) -> tuple[Indices, Indices]:
    """Return the draft with one excerpt moved to each of the cheapest free places, or nudged."""
    _, _, starts, stops = draft
    taken = np.searchsorted(layout.places, [starts - SHORTEST * layout.usual, stops])
    for first, end in taken.T:
        costs[first:end] = np.inf
    places = layout.places[np.argsort(costs, kind="stable")[:SWAPS]]
    shifts, growths = rng.normal(0, layout.usual / 5, (2, NUDGES)).astype(np.intp)

    new_starts = np.tile(starts, (NUDGES + len(places), 1))
    new_starts[:, slot] = np.append(starts[slot] + shifts, places)
    lengths = np.tile(stops - starts, (len(new_starts), 1))
    lengths[:NUDGES, slot] += growths
    lengths[np.arange(NUDGES), rng.integers(len(starts), size=NUDGES)] -= growths
    new_starts, new_stops = layout.arrange(new_starts, lengths)
    differs = ((new_starts != starts) | (new_stops != stops)).any(axis=1)
    return new_starts[differs], new_stops[differs]


class Judge:
    """All the losses together."""

    def __init__(
        self, audio: CandidateAudio, spectra: Floats, onsets: Floats, layout: Layout, length: int
    ) -> None:
        step, candidates = step_length(audio.sr), layout.places + np.array([[0], [layout.usual]])
        self._layout = layout
        # A long stream holds many pieces. It has no one tempo, and the Gaussian of their timbres
        # is best matched by the oddest of them, which mislead a network.
        held = len(audio.snapshot.frames) / audio.snapshot.model.count
        self._weights = np.array([1, held * CEPSTRA_WEIGHT, MODEL_WEIGHT])
        self._tempo_weight = held * TEMPO_WEIGHT
        self._tempo = Tempo(spectra, onsets, step, length)
        self._losses: list[Coverage | Divergence] = [
            Coverage(spectra, onsets, audio.sr, length, candidates),
            Divergence.of_cepstra(spectra, step, candidates),
            Divergence.of_model(audio, candidates),
        ]

    def guess(self, draft: Draft, slot: int) -> Floats:
        """Foresee the loss with each place in one slot, but for a term that all share."""
        guesses = [loss.guess(draft.starts, draft.stops, slot) for loss in self._losses]
        return self._weights / draft.parts @ guesses

    def best_of(self, starts: Indices, stops: Indices, limit: float) -> Draft:
        """Listen to (trials, n) excerpts, and return the best. A loss over `limit` is partial."""
        parts = np.stack([loss(starts, stops) for loss in self._losses], axis=1).clip(1e-4)
        losses = np.log(parts) @ self._weights
        losses += SEAM_WEIGHT * self._layout.is_broken(starts, stops).sum(axis=1)
        if (hopeful := losses < limit).any():  # the tempo can only add
            losses[hopeful] += self._tempo_weight * self._tempo(starts[hopeful], stops[hopeful])
        best = losses.argmin()
        return Draft(losses[best], parts[best], starts[best], stops[best])
