"""`--skim`: how much of a file to decode, and when a skim is not good enough."""

import math
from dataclasses import replace

import numpy as np

from musum_stream.core.capacity import passage_frames
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import UsageError
from musum_stream.library.options import SummaryOptions
from musum_stream.sources import FileSource, Source
from musum_stream.sources.decoding.stretches import Skim, SkimError

# A longer summary is more exact, so it needs a better sample of the file: the number of stretches
# grows with the summary's duration. Many short stretches give a better sample than a few long ones.
SHORTEST_DURATION, DEFAULT_DURATION = 10.0, 30.0
FRAME_STRETCH, FRAME_STRETCHES_A_SECOND = 0.5, 27.0
FEWEST_FRAMES = 5  # in a stretch
EXCERPT_STRETCH, EXCERPT_STRETCHES_A_SECOND = 4.0, 3.4
LEAST_SOUND = 4  # times the summary's duration


def start_skimming(source: Source, options: SummaryOptions) -> None:
    """Have a file decode only the stretches that the options need. Any other source is refused."""
    if not isinstance(source, FileSource) or source.reopen is None:
        raise UsageError(
            f"--skim needs a single local file to seek in, and {source.name} is not one. "
            "To skim each file of a folder, use musum batch."
        )
    settings = options.settings(48000)
    length, per_second = max(FRAME_STRETCH, FEWEST_FRAMES * options.frame), FRAME_STRETCHES_A_SECOND
    if options.chosen.passages:
        window = options.embedder.window if options.embedder else 0
        least = 2 * window + length
        if options.clip:  # a passage begins at a fixed position, and one must lie whole in each
            least = 2 * passage_frames(settings, clip=options.clip) * settings.frame_seconds
        length, per_second = max(EXCERPT_STRETCH, least), EXCERPT_STRETCHES_A_SECOND
    # Whole frames, so that no frame holds the cut between two stretches. At a native rate
    # that is not yet known, frames are as long as at any usual one.
    length = settings.frames_in(length) * settings.frame_seconds
    count = math.ceil(per_second * _duration(options))
    source.skim(Skim(count, length, options.seed, options.stop_after))


def check_skimmed_sound(snapshot: Snapshot, source: Source, options: SummaryOptions) -> None:
    """Raise SkimError if the stretches were mostly silent. The sound may lie between them."""
    if source.skimmed_length and snapshot.sound < LEAST_SOUND * _duration(options):
        raise SkimError(f"its stretches held only {snapshot.sound:.0f} s of sound")


def without_edges(snapshot: Snapshot, source: Source) -> Snapshot:
    """Leave the first and last frame of each skimmed stretch out of a reservoir of frames.

    Their margins hold the cut to another stretch, which a method would take for the source's sound.
    """
    if snapshot.passages or not (isinstance(source, FileSource) and source.stretches):
        return snapshot
    stretches, frame = source.stretches, snapshot.settings.frame_seconds
    starts = np.array(stretches.starts) - stretches.starts[0]  # as a snapshot counts time
    middles = snapshot.frames.times + frame / 2
    offsets = middles - starts[np.searchsorted(starts, middles) - 1]
    inner = np.flatnonzero((frame < offsets) & (offsets < stretches.length - frame))
    return replace(snapshot, frames=snapshot.frames[inner])


def _duration(options: SummaryOptions) -> float:
    return max(options.duration or DEFAULT_DURATION, SHORTEST_DURATION)
