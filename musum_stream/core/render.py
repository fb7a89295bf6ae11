"""From chosen frames to audio: hard cuts, or crossfades centred on the joins."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio, Indices
from musum_stream.core.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Selection:
    """What a method chose."""

    indices: Indices  # rows of the snapshot's frames, in the order that they are played
    fade: int = 0  # samples in each crossfade, at most two margins; 0 for hard cuts


@lru_cache(maxsize=8)
def fade_in(length: int) -> Audio:
    """Return gains that rise smoothly from 0 to 1. With their reverse, they keep the power."""
    progress = (np.arange(length) + 0.5) / length
    return np.sin(np.pi / 2 * np.sin(np.pi / 2 * progress) ** 2).astype(np.float32)


def is_join(snapshot: Snapshot, before: Indices, after: Indices) -> NDArray[np.bool_]:
    """Say which of these pairs of rows did not follow each other in the source."""
    times, settings = snapshot.frames.times, snapshot.settings
    jumps = times[after] - times[before] - settings.frame_seconds
    return np.abs(jumps) > 0.5 / settings.target_sr


def render(snapshot: Snapshot, selection: Selection) -> Audio:
    """Join the chosen frames in a loop: the last fades into the first, so no join is special.

    A fade uses the margins, so every frame keeps its place and its length. Frames that were
    neighbours in the source join without one.
    """
    settings = snapshot.settings
    start, end = settings.margin, settings.margin + settings.frame_length
    snippets = snapshot.frames.audio(selection.indices)
    frames = snippets[:, start:end].copy()
    if half := selection.fade // 2:
        rows = selection.indices
        before = np.flatnonzero(is_join(snapshot, rows, np.roll(rows, -1)))
        after = (before + 1) % len(frames)
        rising = fade_in(2 * half)
        joins = snippets[before, end - half : end + half] * rising[::-1]
        joins += snippets[after, start - half : start + half] * rising
        frames[before, -half:] = joins[:, :half]
        frames[after, :half] = joins[:, half:]
    return frames.ravel()
