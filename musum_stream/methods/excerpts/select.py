"""The methods that choose pieces of some seconds, and play them in time order.

`candidates` lays out the audio that is held, and `crops` cuts it without analysis. For `excerpts`,
`rhythm` and `pauses` find cut points, `layout` makes candidates from them, `descriptors` and
`tempo` measure what a choice loses, and `search` finds a good one. Given an embedder, `network`
chooses instead. `clips` is for pieces that must all have one exact length.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from musum_stream.core.render import Selection, Splice
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.baselines import uniform
from musum_stream.methods.embedder import Embedder, OnProgress
from musum_stream.methods.excerpts import crops, network
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.embedding_loss import SourceEmbedding
from musum_stream.methods.excerpts.search import search


def select(snapshot: Snapshot, k: int, rng: Generator) -> Selection | Splice:
    """Choose excerpts, cut on beats or in pauses, that together resemble the whole stream."""
    return _choose(snapshot, k, rng, lambda audio, length: search(audio, length, rng)[0])


def select_any(snapshot: Snapshot, k: int, rng: Generator) -> Selection | Splice:
    """Take one of the better choices at random. In a short clip, every seed finds the same best."""

    def choose(audio: CandidateAudio, length: int) -> Splice:
        choices = search(audio, length, rng)
        return choices[rng.integers(len(choices) // 2 + 1)]

    return _choose(snapshot, k, rng, choose)


def select_by(
    embedder: Embedder, snapshot: Snapshot, k: int, rng: Generator, progress: OnProgress
) -> tuple[Selection | Splice, SourceEmbedding]:
    """Choose excerpts whose mean embedding is nearest the stream's, and return that mean too."""
    embeddings = None

    def choose(audio: CandidateAudio, length: int) -> Splice:
        nonlocal embeddings
        chosen, embeddings = network.choose(embedder, audio, length, rng, progress)
        return chosen

    chosen = _choose(snapshot, k, rng, choose)
    return chosen, SourceEmbedding.of(embedder, snapshot, embeddings)


def even_crops(snapshot: Snapshot, k: int, rng: Generator) -> Selection | Splice:
    """Take evenly spaced pieces of about 3 s."""

    def choose(audio: CandidateAudio, length: int) -> Splice:
        return audio.splice(*crops.evenly(audio, crops.equal_lengths(audio, length)))

    return _choose(snapshot, k, rng, choose)


def random_crops(snapshot: Snapshot, k: int, rng: Generator) -> Selection | Splice:
    """Take pieces of about 3 s at random."""

    def choose(audio: CandidateAudio, length: int) -> Splice:
        return audio.splice(*crops.randomly(audio, crops.equal_lengths(audio, length), rng))

    return _choose(snapshot, k, rng, choose)


def at_random(snapshot: Snapshot, like: Splice, rng: Generator) -> Splice:
    """Take random pieces with the same lengths as those of `like`, to measure `kl_random`."""
    ends = np.cumsum([0, *(cut.length for cut in like.cuts)]) // snapshot.settings.frame_length
    audio = CandidateAudio.of(snapshot, ends[-1])
    if len(audio) <= ends[-1] * audio.frame:  # the summary holds all the sound
        return like
    return audio.splice(*crops.randomly(audio, np.diff(np.unique(ends)), rng))


def _choose(
    snapshot: Snapshot, k: int, rng: Generator, choose: Callable[[CandidateAudio, int], Splice]
) -> Selection | Splice:
    """Call `choose` with the audio and the length in samples, if there is any choice to make."""
    audio = CandidateAudio.of(snapshot, k)
    if not audio:  # the stream never had two frames in a row
        return uniform.random(snapshot, min(k, len(snapshot.frames)), rng)
    length = k * audio.frame
    return choose(audio, length) if length < len(audio) else audio.splice([0], [len(audio)])
