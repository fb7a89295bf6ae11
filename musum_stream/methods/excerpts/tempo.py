"""Whether a tempo estimator would find the source's tempo in a splice of excerpts."""

import numpy as np

from musum_stream.core.arrays import Floats, Indices
from musum_stream.methods.excerpts import rhythm

SHARPNESS = 100.0  # how reliably an estimator picks the more salient of two tempi


def tempo_losses(
    spectra: Floats, onsets: Floats, step: int, starts: Indices, stops: Indices
) -> Floats:
    """Return how unlikely each of (choices, n) sets of excerpts is to give the source's tempo.

    The onsets of a splice are put together from the source's, so no audio is rendered.
    """
    choices, ends = np.arange(len(starts))[:, None], np.cumsum(stops - starts, axis=1) // step
    steps = np.arange(max(ends.max(), 1))
    joins = np.minimum(ends[:, :-1], steps[-1])
    # Each step of a splice is a step of the source, which jumps ahead at each join.
    first = starts // step
    jumps = np.zeros((len(starts), len(steps)), np.intp)
    jumps[:, 0] = first[:, 0]
    jumps[choices, joins] += np.diff(first) - np.diff(joins, prepend=0)
    rows = (steps + np.cumsum(jumps, axis=1)).clip(0, len(onsets) - 1)
    spliced = onsets[rows]
    # A join is an onset of whatever is louder after it. The fade spreads that over two steps.
    rise = rhythm.onset_strength(spectra[first[:, 1:]], spectra[rows[choices, joins - 1]])
    spliced[choices, joins - 1] += rise / 2
    spliced[choices, joins] += rise / 2
    target = _log_probabilities(onsets)
    kl = (target - _log_probabilities(spliced)) @ np.exp(target)
    return np.log1p(np.maximum(kl, 0))


def _log_probabilities(onsets: Floats) -> Floats:
    """Return the log of the probability that an estimator picks each period as the beat's."""
    scores = SHARPNESS * rhythm.salience(rhythm.periodicities(onsets).mean(axis=-2))
    scores -= scores.max(axis=-1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True))
