"""A few excerpts of some seconds each, in time order, whose statistics are the stream's.

From the bottom up: `tape` lays out the audio held, and `spectra` and `rhythm` analyse it. `layout`
says where excerpts may lie, `descriptors` and `losses` what a choice of them loses, and `search`
finds a good one. Given an embedder, `network` chooses instead.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from musum_stream.core.render import Selection, Splice
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.baselines import uniform
from musum_stream.methods.embedder import Embedder, Tell
from musum_stream.methods.excerpts import network
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.layout import evenly
from musum_stream.methods.excerpts.search import search


def select(snapshot: Snapshot, k: int, rng: Generator) -> Selection | Splice:
    """Excerpts cut on the beat, whose splice sounds like the whole stream."""
    return _choose(snapshot, k, rng, lambda tape, length: search(tape, length, rng)[0])


def select_by(
    embedder: Embedder, snapshot: Snapshot, k: int, rng: Generator, tell: Tell
) -> Selection | Splice:
    """Excerpts whose mean embedding is the stream's."""
    return _choose(
        snapshot, k, rng, lambda tape, length: network.choose(embedder, tape, length, rng, tell)
    )


def sketch(snapshot: Snapshot, k: int, rng: Generator) -> Selection | Splice:
    """Evenly spaced excerpts."""
    return _choose(snapshot, k, rng, lambda tape, length: tape.splice(*evenly(tape, length)))


def at_random(snapshot: Snapshot, like: Splice, rng: Generator) -> Splice:
    """As many excerpts, of the same lengths: the yardstick behind `kl_random`."""
    tape = CandidateAudio(snapshot)
    lengths = np.array([cut.length for cut in like.cuts])
    skipped = np.sort(rng.integers(len(tape) - lengths.sum() + 1, size=len(lengths)))
    stops = np.cumsum(lengths) + skipped
    # One that would cross a seam, and so count as two, moves back if its reel can hold it.
    reels = tape.reel_at(stops - lengths)
    fitted = np.minimum(stops, tape.edges[reels + 1])
    stops = np.where(fitted - lengths >= tape.edges[reels], fitted, stops)
    return tape.splice(stops - lengths, stops)


def _choose(
    snapshot: Snapshot, k: int, rng: Generator, choose: Callable[[CandidateAudio, int], Splice]
) -> Selection | Splice:
    tape = CandidateAudio(snapshot)
    if not tape:  # no two frames in a row
        return uniform.random(snapshot, min(k, len(snapshot.frames)), rng)
    length = k * tape.frame
    return choose(tape, length) if length < len(tape) else tape.splice([0], [len(tape)])
