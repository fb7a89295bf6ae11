"""From chosen frames to audio: hard cuts, or crossfades centred on the joins."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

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
        times = snapshot.frames.times[selection.indices]
        jumps = np.roll(times, -1) - times - settings.frame_seconds
        before = np.flatnonzero(np.abs(jumps) > 0.5 / settings.target_sr)
        after = (before + 1) % len(frames)
        rising = fade_in(2 * half)
        joins = snippets[before, end - half : end + half] * rising[::-1]
        joins += snippets[after, start - half : start + half] * rising
        frames[before, -half:] = joins[:, :half]
        frames[after, :half] = joins[:, half:]
    return frames.ravel()
