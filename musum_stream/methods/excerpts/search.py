"""The default choice of excerpts: anneal on the descriptors, then check the ends and the tempo."""

from collections import deque

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.render import Splice
from musum_stream.methods.excerpts import crops, rhythm
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.descriptors import coverage, mismatches
from musum_stream.methods.excerpts.layout import Layout
from musum_stream.methods.excerpts.pauses import Pauses
from musum_stream.methods.excerpts.spectra import spectrogram, step_length
from musum_stream.methods.excerpts.tempo import tempo_losses

LEAD = 1  # steps between a cut and its beat, so that the fade is over before the attack
CHAINS = 128
FINALISTS = 48  # the choices whose tempo is measured
EDGE = 0.75  # seconds that the first and the last excerpt lose under sliding windows

# These weights are relative to the coverage loss of one excerpt by itself.
JOIN_WEIGHT = 0.06  # of the mean mismatch at the joins
LENGTH_WEIGHT = 0.1  # of the squared error in the total length, for each excerpt

# These are relative to the coverage loss of a random choice.
WORD_PENALTY = 0.12  # for each cut in the middle of a word
TEMPO_WEIGHT = 0.1
OVERLAP_COST = 1000.0

# The annealing's budget is a count and never a time, so that results repeat.
STEPS = 24
STEPS_KEPT = 12
TEMPERATURE = 0.04  # relative to the mean loss of one candidate by itself


def search(audio: CandidateAudio, length: int, rng: Generator) -> list[Splice]:
    """Return some good choices of `length` samples, the best first."""
    spectra, step, pauses = spectrogram(audio), step_length(audio.sr), Pauses(audio)
    onsets = rhythm.onsets_of(spectra)
    layout = Layout(audio, length, np.maximum(rhythm.beats(onsets) - LEAD, 0) * step, pauses)
    if len(layout.starts) < layout.count:
        return [_crops(audio, length)]
    matrix = coverage(spectra, step, layout.starts, layout.stops, layout.average)
    joins = JOIN_WEIGHT / layout.count * mismatches(spectra, step, layout.starts, layout.stops)
    joins[pauses.in_speech(layout.stops)] = 0  # speech changes abruptly by itself
    joins[layout.stops[:, None] > layout.starts] = np.inf
    penalties = WORD_PENALTY / layout.count * pauses.word_cuts(layout.starts, layout.stops)
    choices = anneal(_products(matrix, layout, length), penalties, joins, layout.count, CHAINS, rng)
    choices = choices[layout.fits(*layout.ranges(choices))]
    if not len(choices):
        return [_crops(audio, length)]

    starts, stops = layout.ranges(choices)
    losses = _sliding_losses(matrix, choices, (stops - starts) / audio.sr)
    losses += joins[choices[:, :-1], choices[:, 1:]].sum(axis=1)
    losses = layout.count * losses + WORD_PENALTY * pauses.word_cuts(starts, stops).sum(axis=1)
    finalists = np.argsort(losses, kind="stable")[:FINALISTS]
    starts, stops, losses = starts[finalists], stops[finalists], losses[finalists]
    # A stream that is too long to be held whole has many pieces, and so no one tempo.
    held = len(audio.snapshot.frames) / audio.snapshot.model.count
    losses += held * TEMPO_WEIGHT * tempo_losses(spectra, onsets, step, starts, stops)
    order = np.argsort(losses, kind="stable")
    stops[order[0]] = layout.align_joins(starts[order[0]], stops[order[0]])
    return [audio.splice(starts[number], stops[number]) for number in order]


def anneal(
    products: Floats, penalties: Floats, joins: Floats, count: int, chains: int, rng: Generator
) -> Indices:
    """Return (choices, count) sequences of candidates whose loss is low.

    The loss is the sum of `products[i, j]` over all i and j in a sequence, plus `penalties[i]`
    for each i, plus `joins[i, j]` wherever j comes directly after i. That is infinite if j begins
    before i ends. In crowded audio such joins may remain, so the caller must check for them.

    Several `chains` search side by side. Each starts from candidates that are spread evenly, and
    each step replaces one candidate with the best after noise has been added.
    """
    own = products.diagonal() + penalties.astype(np.float32)
    unit = abs(products.diagonal().mean()) + np.float32(1e-12)
    leaving = np.minimum(joins, OVERLAP_COST * count * unit)
    arriving = leaving.T.copy()
    picks = ((np.arange(count) + rng.random((chains, 1))) * len(own) / count).astype(np.intp)
    totals = sum((products[column] for column in picks.T), np.float32(0))
    visited = deque([picks.copy()], STEPS_KEPT)
    for step in range(STEPS + 2 * count):
        slot = step % count
        totals -= products[picks[:, slot]]
        costs = 2 * totals + own
        if slot > 0:
            costs += leaving[picks[:, slot - 1]]
        if slot < count - 1:
            costs += arriving[picks[:, slot + 1]]
        costs -= TEMPERATURE * unit * rng.standard_exponential(costs.shape, np.float32)
        picks[:, slot] = costs.argmin(axis=1)
        totals += products[picks[:, slot]]
        visited.append(picks.copy())
    return np.unique(np.concatenate(visited), axis=0)


def _crops(audio: CandidateAudio, length: int) -> Splice:
    """The fallback when a summary takes up nearly all the audio, or there are few cut points."""
    return audio.splice(*crops.evenly(audio, crops.equal_lengths(audio, length)))


def _products(matrix: Floats, layout: Layout, length: int) -> Floats:
    """Write the coverage loss and the squared error in the length as one sum over pairs."""
    shares = ((layout.stops - layout.starts) / length).astype(np.float32)
    excess = shares - np.float32(1 / layout.count)
    products = matrix * np.outer(shares, shares)
    products += np.outer(LENGTH_WEIGHT * layout.count * excess, excess)
    return products


def _sliding_losses(matrix: Floats, choices: Indices, seconds: Floats) -> Floats:
    """Return each choice's coverage loss. Fewer sliding windows cover a summary's two ends."""
    if choices.shape[1] > 1:
        seconds[:, [0, -1]] -= EDGE
    shares = seconds / seconds.sum(axis=1, keepdims=True)
    losses = np.zeros(len(choices))
    for column, share in zip(choices.T, shares.T, strict=True):
        losses += share * (matrix[column[:, None], choices] * shares).sum(axis=1)
    return losses
