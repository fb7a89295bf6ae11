"""How much of a stream is kept for summaries to choose from."""

import math
import sys
from dataclasses import dataclass

from musum_stream.core.settings import Settings
from musum_stream.errors import UsageError

DEFAULT_FRAMES = 8192  # 67 MB at the default settings
LEAN_FRAMES = 3072  # 13 MB at 16 bits
LEAN_FRAMES_FOR_PASSAGES = 2400  # 10 MB, which holds as many passages as the default reservoir
FRAME_SAMPLES = Settings().snippet_length  # with longer frames, fewer are held
CANDIDATES_PER_PICK = 4
PASSAGE_SECONDS = 9.0  # three excerpts
CLIP_PASSAGE_SECONDS = 3.0  # shorter clips share a passage, since each passage costs time
WHOLE_TRACK_BYTES = 1.2e9
FRAME_BYTES = 300  # what a frame costs besides its samples


@dataclass(frozen=True)
class Capacity:
    """What a reservoir is sized for."""

    max_duration: float  # the longest summary, in seconds
    passage: int = 0  # frames in each passage; 0 for a reservoir of single frames
    lean: bool = False
    whole_track: bool = False
    highlights: bool = False  # the sounds that stand out are kept too, beside the reservoir
    clip: float | None = None  # the seconds that each of those must last

    @property
    def is_for_excerpts(self) -> bool:
        return bool(self.passage) and not self.whole_track

    def places(self, settings: Settings) -> int:
        """Return how many frames, or passages, to hold."""
        if self.whole_track:
            return sys.maxsize
        lean_frames = LEAN_FRAMES_FOR_PASSAGES if self.passage else LEAN_FRAMES
        frames = lean_frames if self.lean else DEFAULT_FRAMES
        budget = frames * min(FRAME_SAMPLES, settings.snippet_length)
        picks = settings.frames_in(self.max_duration)
        each = max(self.passage, 1)
        size = each * settings.frame_length + 2 * settings.margin
        wanted = math.ceil(CANDIDATES_PER_PICK * picks / each)
        # Over the budget, memory grows by less than twice the summary's size, margins included.
        affordable = math.ceil(budget / size + picks / each * (1.5 if self.passage else 1))
        return max(budget // size, min(wanted, affordable))


def usual_max_duration(settings: Settings, lean: bool = False, only: float | None = None) -> float:
    """Return the default for `max_duration`. `only` is the one length needed, if that is known."""
    if settings.target_sr > 96_000:  # each second costs megabytes
        return only or 30.0
    return 30.0 if lean else 100.0


def passage_frames(
    settings: Settings, window: float = 0, lean: bool = False, clip: float | None = None
) -> int:
    """Return the frames in a passage, with room for a network's `window`, or for whole clips."""
    if clip:  # clips need no room to move, and many short passages are the better sample
        samples = round(clip * settings.target_sr) * max(round(CLIP_PASSAGE_SECONDS / clip), 1)
        return max(math.ceil(samples / settings.frame_length), 2)  # a take has at least two
    # A lean reservoir does better with shorter passages than with fewer.
    seconds = PASSAGE_SECONDS / 2 if lean else PASSAGE_SECONDS
    return max(settings.frames_in(seconds), settings.frames_in(window) + 1)


def check_whole_track(seconds: float, settings: Settings) -> None:
    """Refuse audio that is too large to be held whole."""
    frames = WHOLE_TRACK_BYTES / (4 * settings.frame_length + FRAME_BYTES)
    if seconds > (limit := frames * settings.frame_seconds):
        raise UsageError(
            f"methods that need the whole track hold at most {WHOLE_TRACK_BYTES / 1e9:g} GB of it, "
            f"which is {limit / 60:.0f} minutes at {settings.target_sr} Hz. "
            "refined, excerpts, crops, gaussian and random take any length."
        )
