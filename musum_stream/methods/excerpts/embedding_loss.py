"""A summary's loss under a network, estimated without decoding the source again."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from musum_stream.core.arrays import Audio, Floats, squared_norms
from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.embedder import Embedder
from musum_stream.methods.excerpts.candidates import CandidateAudio
from musum_stream.methods.excerpts.network import embed_source


@dataclass(frozen=True, eq=False)
class SourceEmbedding:
    """A source's mean embedding, as far as its reservoir shows it."""

    embedder: Embedder
    mean: Floats  # (d,)
    variance: float  # the expected squared error of `mean`, if the source were endless
    share: float  # how much of the source's sound `mean` was taken from, up to 1

    @classmethod
    def of(
        cls, embedder: Embedder, snapshot: Snapshot, embeddings: Floats | None = None
    ) -> SourceEmbedding:
        """`embeddings` are those of the reservoir's windows in time order, if already known."""
        if embeddings is None:
            embeddings = _embed_reservoir(embedder, snapshot)
        variance = _sampling_variance(embeddings, snapshot)
        share = len(snapshot.frames) / snapshot.model.count
        return cls(embedder, embeddings.mean(axis=0), variance, share)

    def loss(self, y: Audio, sr: int) -> float:
        """Return the expected squared distance from the mean embedding of `y` to the source's.

        A summary is fitted to the reservoir, so its distance from `mean` alone would flatter it.
        """
        distance = float(squared_norms(self.embedder.mean(y, sr) - self.mean))
        return distance + (1 - self.share) * self.variance


def source_embedding(embedder: Embedder, snapshot: Snapshot) -> Floats:
    """Return what `Summary.source_embedding` would hold, without making a summary."""
    return SourceEmbedding.of(embedder, snapshot).mean


def _embed_reservoir(embedder: Embedder, snapshot: Snapshot) -> Floats:
    if audio := CandidateAudio.of(snapshot):
        return embed_source(embedder, audio)
    # The stream never had two frames in a row.
    frames = Selection(np.arange(len(snapshot.frames))).audio(snapshot)
    return embedder.mean(frames, snapshot.settings.target_sr)[np.newaxis]


def _sampling_variance(embeddings: Floats, snapshot: Snapshot) -> float:
    """Passages are sampled, and not windows, so the windows of a passage count as one draw.

    The passages are evenly spread, so only the differences between neighbours cause an error.
    """
    draws = min(len(snapshot.passages or ()), len(embeddings))
    if draws < 2:
        return 0.0
    means = np.array([rows.mean(axis=0) for rows in np.array_split(embeddings, draws)])
    return float(squared_norms(np.diff(means, axis=0)).mean() / 2 / draws)
