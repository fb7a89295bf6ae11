"""Picks that ignore what the frames sound like."""

import numpy as np
from numpy.random import Generator

from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot


def random(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """Frames at random, in time order: the yardstick behind `kl_random`."""
    return Selection(np.sort(rng.choice(len(snapshot.frames), k, replace=False)))


def even(snapshot: Snapshot, k: int, rng: Generator) -> Selection:
    """The middle frame of each of k equal stretches."""
    return Selection((2 * np.arange(k) + 1) * len(snapshot.frames) // (2 * k))
