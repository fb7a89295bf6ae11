"""A few excerpts of some seconds each, in time order, whose statistics are the stream's."""

import numpy as np
from numpy.random import Generator

from musum_stream.core.render import Selection, Splice
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.baselines import uniform
from musum_stream.methods.embedder import Embedder, Tell
from musum_stream.methods.excerpts.tape import Tape

EXCERPT = 3.0  # seconds


def sketch(snapshot: Snapshot, k: int, rng: Generator) -> Selection | Splice:
    """Evenly spaced excerpts."""
    tape = Tape(snapshot)
    if not tape:  # under two frames in a row
        return uniform.random(snapshot, min(k, len(snapshot.frames)), rng)
    length = min(k * tape.frame, len(tape))
    count = max(round(length / EXCERPT / tape.sr), 1)
    edges = np.arange(count + 1) * length // count
    skipped = (2 * np.arange(count) + 1) * (len(tape) - length) // (2 * count)
    return tape.splice(edges[:-1] + skipped, edges[1:] + skipped)


select = sketch


def select_by(
    embedder: Embedder, snapshot: Snapshot, k: int, rng: Generator, progress: Tell
) -> Selection | Splice:
    """The embedder's windows whose mean embedding is nearest that of all."""
    tape = Tape(snapshot)
    size, length = embedder.length(tape.sr), k * tape.frame
    starts = np.arange(0, len(tape) - size + 1, size)
    count = -(-length // size)
    if count >= len(starts):
        return sketch(snapshot, k, rng)
    batches = []
    for batch in embedder.hear((tape.audio(start, start + size) for start in starts), tape.sr):
        batches.append(batch)
        if progress:
            progress(sum(map(len, batches)), len(starts))
    points = np.concatenate(batches)
    points -= points.mean(axis=0)
    picks: list[int] = []
    for _ in range(count):
        losses = ((points + points[picks].sum(axis=0)) ** 2).sum(axis=1)
        losses[picks] = np.inf
        picks.append(int(losses.argmin()))
    starts = np.sort(starts[picks])
    return tape.splice(starts, starts + np.minimum(size, length - size * np.arange(count)))


def shuffled(snapshot: Snapshot, chosen: Splice, rng: Generator) -> Splice:
    """As many excerpts of the same lengths, at random: the yardstick behind `kl_random`."""
    tape = Tape(snapshot)
    edges = np.cumsum([0, *(cut.length for cut in chosen.cuts)])
    skipped = np.sort(rng.integers(len(tape) - edges[-1] + 1, size=len(chosen.cuts)))
    return tape.splice(edges[:-1] + skipped, edges[1:] + skipped)
