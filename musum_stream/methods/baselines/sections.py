"""One continuous section of the sound: at a fixed place, or by Average Similarity."""

import numpy as np
from numpy.random import Generator

from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.baselines.timbre import mfcc, unit_rows


def beginning(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    return Selection(np.arange(k))


def middle(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    return Selection(np.arange(k) + (len(snapshot.frames) - k) // 2)


def end(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    return Selection(np.arange(k) + len(snapshot.frames) - k)


def average_similarity(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """The section whose frames are most like all frames (Cooper and Foote, 2002)."""
    directions = unit_rows(mfcc(snapshot.frames.features))
    # A row mean of the similarity matrix, without the matrix: an hour's would be 41 GB.
    similarity = directions @ directions.mean(axis=0)
    totals = np.concatenate([[0], np.cumsum(similarity)])
    return Selection(np.arange(k) + np.argmax(totals[k:] - totals[:-k]))
