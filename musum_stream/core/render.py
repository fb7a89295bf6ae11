"""From chosen frames to audio: hard cuts, or crossfades centred on the joins."""

from dataclasses import dataclass

from musum_stream.core.arrays import Audio, Indices
from musum_stream.core.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Selection:
    """What a method chose."""

    indices: Indices  # rows of the snapshot's frames, in the order that they are played
    fade: int = 0  # samples in each crossfade; 0 for hard cuts


def render(snapshot: Snapshot, selection: Selection) -> Audio:
    """Join the chosen frames."""
    margin, length = snapshot.settings.margin, snapshot.settings.frame_length
    return snapshot.frames.audio(selection.indices)[:, margin : margin + length].ravel()
