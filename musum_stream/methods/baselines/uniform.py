"""Picks that ignore what the frames sound like."""

import numpy as np
from numpy.random import Generator

from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot


def random(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Take frames at random, in time order. `kl_random` is the loss of this pick."""
    return Selection(np.sort(rng.choice(len(snapshot.frames), k, replace=False)))


def even(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Take the middle frame of each of k equal parts."""
    return Selection((2 * np.arange(k) + 1) * len(snapshot.frames) // (2 * k))
