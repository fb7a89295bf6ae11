"""An unchanging copy of what is known about a stream. Methods choose from it, states store it."""

from dataclasses import dataclass, replace
from typing import Any

from musum_stream.core.arrays import Audio
from musum_stream.core.capacity import Capacity
from musum_stream.core.frames import Frames
from musum_stream.core.highlights import Candidate
from musum_stream.core.passages import Passages, Take
from musum_stream.core.reservoir import Ranking, survivors
from musum_stream.core.statistics import Statistics
from musum_stream.errors import UsageError


@dataclass(frozen=True, eq=False)
class Snapshot(Statistics):
    """A stream's statistics, and its reservoir in time order."""

    frames: Frames  # the reservoir's, or those of its passages
    passages: Passages | None
    seen: int  # the frames, or the passages, that the reservoir is a sample of
    ranking: Ranking | None = None  # None if unknown, as in an older state
    highlights: tuple[Candidate, ...] | None = None  # in time order; None if none were looked for
    tail: Audio | None = None  # what follows the stream's last frame, if passages are held

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        held: Frames | Passages,
        seen: int,
        ranking: Ranking | None = None,
    ) -> "Snapshot":
        fields: dict[str, Any] = {**statistics.fields(), "seen": seen, "ranking": ranking}
        if isinstance(held, Frames):
            return cls(**fields, frames=held, passages=None)
        return cls(**fields, frames=held.frames(statistics.settings), passages=held)

    @property
    def is_whole(self) -> bool:
        """Is every sounding frame still held?"""
        return len(self.frames) == self.model.count

    def sampled(self, capacity: Capacity) -> "Snapshot":
        """Return what a reservoir would have kept of this whole track. It shares the audio."""
        held: Any = self.passages if capacity.passage and self.passages else self.frames
        rows = survivors(held, capacity.places(self.settings))
        sample = Snapshot.of(self, held[rows], len(held))
        return replace(sample, highlights=self.highlights, tail=self.tail)

    def takes(self, to_the_end: bool = False) -> list[Take]:
        """Return the unbroken audio that is held, in time order. None spans a gap or a merge.

        Takes are whole frames, so 3 s of audio give 2.9986 s. With `to_the_end`, the last take also
        has the tail, unless the reservoir has dropped the stream's last frame.
        """
        if self.passages is None:
            raise UsageError(
                "excerpts need seconds of unbroken audio, but this was read for a method that "
                "keeps single frames. Summarize it with refined, or read the audio again with "
                '--method excerpts (in Python, Summarizer(sr, method="excerpts")).'
            )
        if to_the_end and self.passages:
            since_last_frame = self.heard + self.missed - self.passages.items[-1].times[-1]
            if since_last_frame < 2 * self.settings.frame_seconds:
                return self.passages.takes(self.settings, self.tail)
        return self.passages.takes(self.settings)
