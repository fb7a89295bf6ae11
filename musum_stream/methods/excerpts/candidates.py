"""All the audio that excerpts can be cut from, laid end to end and addressed by sample."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from musum_stream.core.arrays import Audio, Floats, Indices
from musum_stream.core.render import Cut, Splice
from musum_stream.core.snapshot import Snapshot

LONGEST_PAUSE = 1.5  # seconds: a shorter silence is part of the rhythm, and a longer one is dropped
FADE = 0.03  # seconds


class CandidateAudio:
    """A snapshot's takes, less their long silences. *Seams* lie between unbroken *reels*.

    An excerpt is a range of the tape. One that crosses a seam becomes two, so any length can be
    served, however broken the stream was.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.sr = snapshot.settings.target_sr
        self.frame = frame = snapshot.settings.frame_length
        self.reels: list[Cut] = []
        rows = [np.empty(0, np.intp)]
        for take in snapshot.takes():
            sounding = np.flatnonzero(take.rows >= 0)
            pauses = (np.diff(sounding) - 1) * frame / self.sr
            for run in np.split(sounding, np.flatnonzero(pauses > LONGEST_PAUSE) + 1):
                first, end = int(run[0]), int(run[-1]) + 1
                self.reels.append(Cut(take, first * frame, end * frame))
                rows.append(take.rows[first:end])
        self.rows = np.concatenate(rows)  # each frame's among the snapshot's, or -1 for silence
        self.edges: Indices = np.cumsum([0, *(reel.length for reel in self.reels)])

    def __len__(self) -> int:
        return int(self.edges[-1])

    def ranges(self) -> Iterator[tuple[int, int]]:
        """Yield each reel's start and stop."""
        return pairwise(self.edges.tolist())

    def reel_at(self, positions: Indices | int) -> Indices:
        return np.searchsorted(self.edges, positions, side="right") - 1

    def sections(self, length: int) -> Indices:
        """Return the edges of each reel that holds `length` samples, and of the runs between.

        Excerpts keep within a section, so only reels that are too short are strung together.
        """
        is_long = np.diff(self.edges) >= length
        return self.edges[np.append(True, is_long) | np.append(is_long, True)]

    def points(self) -> Floats:
        """Return [1, whitened log-mel] for each frame, and zeros for a silent one."""
        model, features = self.snapshot.model, self.snapshot.frames.features
        points = np.ones((len(self.rows), 1 + features.shape[1]), np.float32)
        points[:, 1:] = model.whiten(features[self.rows])
        points[self.rows < 0] = 0
        return points

    def audio(self, start: int, stop: int) -> Audio:
        """Return a range as a summary would hold it, with zeros beyond the tape's ends."""
        y = self.splice([max(start, 0)], [min(stop, len(self))]).audio()
        before, after = max(-start, 0), max(stop - len(self), 0)
        return np.pad(y, (before, after)) if before or after else y

    def splice(self, starts: Iterable[int], stops: Iterable[int]) -> Splice:
        ranges = zip(map(int, starts), map(int, stops), strict=True)
        cuts = (cut for start, stop in ranges for cut in self._cuts(start, stop))
        return Splice.of(cuts, 2 * round(FADE * self.sr / 2))

    def _cuts(self, start: int, stop: int) -> Iterator[Cut]:
        for number in range(self.reel_at(start), self.reel_at(stop - 1) + 1):
            take, first, end = self.reels[number]
            shift = first - int(self.edges[number])
            yield Cut(take, max(start + shift, first), min(stop + shift, end))
