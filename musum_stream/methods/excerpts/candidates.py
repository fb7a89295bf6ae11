"""All the audio that excerpts can be cut from, laid end to end and addressed by sample."""

from collections.abc import Iterable, Iterator

import numpy as np

from musum_stream.core.arrays import Audio, Indices
from musum_stream.core.render import Cut, Splice
from musum_stream.core.snapshot import Snapshot

LONGEST_SILENCE = 1.5  # seconds: a shorter one is part of the rhythm, and a longer one is dropped
FADE = 0.03  # seconds


class CandidateAudio:
    """Some of a snapshot's audio, as one sequence of unbroken *segments*.

    An excerpt is a range of this sequence. A range that crosses from one segment into the next
    becomes two excerpts, so any length can be cut, however broken the stream was.
    """

    def __init__(self, snapshot: Snapshot, segments: list[Cut]) -> None:
        self.snapshot = snapshot
        self.sr = snapshot.settings.target_sr
        self.frame = snapshot.settings.frame_length
        self.segments = segments
        self.edges: Indices = np.cumsum([0, *(segment.length for segment in segments)])

    @classmethod
    def of(cls, snapshot: Snapshot, frames: float = np.inf) -> "CandidateAudio":
        """Return all of a snapshot's audio, except for its long silences.

        `frames` is the length of the summary. Silences over a third of it are dropped too, so that
        a very short summary cannot fall inside one.
        """
        frame, segments = snapshot.settings.frame_length, []
        longest = min(LONGEST_SILENCE * snapshot.settings.target_sr / frame, frames / 3)
        for take in snapshot.takes():
            sounding = np.flatnonzero(take.rows >= 0)
            for run in np.split(sounding, np.flatnonzero(np.diff(sounding) - 1 > longest) + 1):
                first, end = int(run[0]), int(run[-1]) + 1
                segments.append(Cut(take, first * frame, end * frame))
        return cls(snapshot, segments)

    def __len__(self) -> int:
        return int(self.edges[-1])

    def segment_at(self, positions: Indices | int) -> Indices:
        return np.searchsorted(self.edges, positions, side="right") - 1

    def sections(self, length: int) -> Indices:
        """Return the edges of the *sections*, which an excerpt of `length` must stay inside.

        A segment that is long enough is a section by itself. Consecutive shorter ones form one.
        """
        is_long = np.diff(self.edges) >= length
        return self.edges[np.append(True, is_long) | np.append(is_long, True)]

    def read(self, start: int, stop: int) -> Audio:
        """Return a range as a summary would hold it, with zeros beyond both ends of the audio."""
        y = self.splice([max(start, 0)], [min(stop, len(self))]).audio()
        before, after = max(-start, 0), max(stop - len(self), 0)
        return np.pad(y, (before, after)) if before or after else y

    def splice(self, starts: Iterable[int], stops: Iterable[int]) -> Splice:
        ranges = zip(map(int, starts), map(int, stops), strict=True)
        cuts = (cut for start, stop in ranges for cut in self._cuts(start, stop))
        return Splice.of(cuts, 2 * round(FADE * self.sr / 2))

    def _cuts(self, start: int, stop: int) -> Iterator[Cut]:
        for number in range(self.segment_at(start), self.segment_at(stop - 1) + 1):
            take, first, end = self.segments[number]
            shift = first - int(self.edges[number])
            yield Cut(take, max(start + shift, first), min(stop + shift, end))
