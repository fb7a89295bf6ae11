"""The Gaussian sampler of Raposo, Ribeiro and de Matos, with and without mean shift."""

import numpy as np
from numpy.random import Generator

from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot


def select(snapshot: Snapshot, k: int, rng: Generator, mean_shift: bool = True) -> Selection:
    """Draw k samples from the stream's Gaussian, and take the nearest unused frame to each.

    With mean shift, each target is moved to make up for how far the picks so far fell from
    their samples. The frames are played in time order.
    """
    points = snapshot.model.whiten(snapshot.frames.features).astype(np.float32, order="F")
    # |point − target|² / 2 is this, less point · target, plus a term that all points share.
    half_norms = (points**2).sum(axis=1) / 2
    shift = np.zeros(points.shape[1], np.float32)
    for sample in rng.standard_normal((k, points.shape[1]), np.float32):
        target = sample - shift
        nearest = np.argmin(half_norms - points @ target)
        half_norms[nearest] = np.inf
        if mean_shift:
            shift = points[nearest] - target
    return Selection(np.flatnonzero(np.isinf(half_norms)))
