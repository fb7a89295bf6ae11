"""Finding a stream's highlights as its frames come, in fixed memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from musum_stream.core.arrays import Audio, Flags, Floats
from musum_stream.core.capacity import Capacity
from musum_stream.core.features import BANDS
from musum_stream.core.frames import can_pack, pack
from musum_stream.core.highlights import (
    LEAD,
    LONGEST_PIECE,
    SHORTEST_PIECE,
    Candidate,
    Highlight,
    best_candidates,
)
from musum_stream.core.passages import Chunk, Passage
from musum_stream.core.salience import (
    AFTER,
    BEFORE,
    BLOCK,
    LEAST_SCORE,
    LONGEST_SOUND,
    Context,
    Peak,
    Sound,
)
from musum_stream.core.settings import Settings
from musum_stream.runtime.blas import single_threaded_blas

SPARE = 1.25  # so many times the candidates that are needed may gather before they are thinned
MOST_IN_BLOCK = 3  # new candidates, once half of the places are taken
ALIKE = 1.2  # between the descriptors of two parts of one sound, at most
MARGIN = 0.05  # seconds of audio that are kept before a piece, for its crossfade


class HighlightDetector:
    """Holds the latest frames, and the best candidates so far. It is not thread-safe.

    Frames are searched a block at a time, once enough of the audio after the block has come.
    Blocks lie at fixed positions, so it does not matter how many frames come at once. Arrays and
    lists are replaced and never changed, so a shallow copy can share them.
    """

    _features: Floats  # of the latest frames, silent ones included
    _has_sound: Flags
    _follows: Flags
    _searched: int  # how many of those frames
    _passages: list[Passage]  # the audio of the last of them
    _edges: list[float]  # times that they have not yet passed

    def __init__(
        self, settings: Settings, capacity: Capacity, candidates: Iterable[Candidate] = ()
    ) -> None:
        self._settings, self._lean = settings, capacity.lean
        self._seconds = max(capacity.clip or 0, LONGEST_PIECE)  # of each candidate's audio
        self._places = math.ceil(capacity.max_duration / max(capacity.clip or 0, SHORTEST_PIECE))
        self._candidates = best_candidates(list(candidates), self._places)
        self._least = LEAST_SCORE  # a lower score has little chance of being chosen
        self._forget_frames()

    def add(self, passage: Passage) -> None:
        """Take the next frames."""
        features = np.zeros((len(passage.times), BANDS), np.float32)
        has_sound = np.zeros(len(features), bool)
        features[passage.sounding], has_sound[passage.sounding] = passage.features, True
        self._follows = np.concatenate([self._follows, self._follows_of(passage)])
        self._features = np.concatenate([self._features, features])
        self._has_sound = np.concatenate([self._has_sound, has_sound])
        self._passages = [
            *self._passages,
            passage.packed() if self._lean and has_sound.any() else passage,
        ]
        frames_in = self._settings.frames_in
        needed = frames_in(BLOCK) + frames_in(max(AFTER, self._seconds + 1))
        while len(self._features) - self._searched >= needed:
            self._search_block()

    def mark_edge(self, time: float) -> None:
        """Note that the audio after this time may not belong with the audio before it."""
        if time not in self._edges[-1:]:
            self._edges = [*self._edges, time]

    def follow(self, other: HighlightDetector) -> None:
        """Take the last frames of an earlier stream as the audio before this one."""
        if not other._edges:
            kept = slice(-self._settings.frames_in(BEFORE), None)
            self._features, self._has_sound = other._features[kept], other._has_sound[kept]
            self._follows, self._searched = other._follows[kept], len(self._features)

    def finish(self) -> tuple[Candidate, ...]:
        """Search the last frames, and return the candidates in time order."""
        while self._searched < len(self._features):
            self._search_block()
        self._forget_frames()
        self._thin()
        return tuple(sorted(self._candidates, key=lambda candidate: candidate.start))

    def _forget_frames(self) -> None:
        self._features = np.zeros((0, BANDS), np.float32)
        self._has_sound = self._follows = np.zeros(0, bool)
        self._searched, self._passages, self._edges = 0, [], []

    def _follows_of(self, passage: Passage) -> Flags:
        """Clear `follows` around each edge, as it is around a gap, and drop the edges passed."""
        follows, frame = passage.follows.copy(), self._settings.frame_seconds
        if self._passages:  # a reservoir leaves out silent passages
            follows[0] &= passage.times[0] - self._passages[-1].times[-1] < 1.5 * frame
        for edge in self._edges:
            follows &= np.abs(passage.times - edge) > 0.999 * frame
        self._edges = [edge for edge in self._edges if edge > passage.times[-1]]
        return follows

    def _search_block(self) -> None:
        frames_in, first = self._settings.frames_in, self._searched
        end = min(first + frames_in(BLOCK), len(self._features))
        seen = slice(end + frames_in(AFTER))
        if self._has_sound[first:end].any():
            with single_threaded_blas():
                context = Context(
                    self._features[seen], self._has_sound[seen], self._follows[seen], self._settings
                )
                self._offer_best(context, context.peaks(first, end, self._least))
        if len(self._candidates) > SPARE * self._places:
            self._thin()
        self._advance_to(end)

    def _offer_best(self, context: Context, peaks: list[Peak]) -> None:
        """Describing a sound takes time, so pass over the peaks that have little chance."""
        spacing = self._settings.frames_in(SHORTEST_PIECE)
        left = MOST_IN_BLOCK if 2 * len(self._candidates) >= self._places else len(peaks)
        covered: set[int] = set()
        for peak in peaks:
            if left and peak.frame not in covered:
                sound, left = context.sound(peak), left - 1
                covered.update(range(sound.first - spacing, max(sound.end, peak.frame + spacing)))
                self._offer(sound, peak.score)

    def _advance_to(self, frame: int) -> None:
        """Drop the frames and the audio that no block from this frame on will need."""
        frames_in = self._settings.frames_in
        needed = len(self._features) - frame + frames_in(LONGEST_SOUND + self._seconds)
        while sum(len(passage.times) for passage in self._passages[1:]) >= needed:
            self._passages = self._passages[1:]
        kept = slice(max(frame - frames_in(BEFORE), 0), None)
        self._features, self._has_sound = self._features[kept], self._has_sound[kept]
        self._follows, self._searched = self._follows[kept], frame - kept.start

    def _offer(self, sound: Sound, score: float) -> None:
        """Keep a sound, unless a better candidate is probably part of the same sound."""
        times = np.concatenate([passage.times for passage in self._passages])
        skipped = len(self._features) - len(times)  # frames whose audio is not held
        first, end = max(sound.first - skipped, 0), sound.end - skipped
        start, stop = float(times[first]), float(times[end - 1]) + self._settings.frame_seconds
        highlight = Highlight(start, stop, score, sound.low_hz, sound.high_hz, sound.descriptor)
        near = (each for each in self._candidates if each.highlight.end > start - LONGEST_SOUND)
        rivals = [each for each in near if _are_one_sound(each.highlight, highlight)]
        if all(score > rival.highlight.score for rival in rivals):
            lead, audio = self._audio_from(first, skipped)
            candidate = Candidate(highlight, start - lead / self._settings.target_sr, audio)
            self._candidates = [*(c for c in self._candidates if c not in rivals), candidate]

    def _audio_from(self, frame: int, skipped: int) -> tuple[int, Chunk]:
        """Return the audio for a sound that begins at this frame, and how much comes before it."""
        length, sr = self._settings.frame_length, self._settings.target_sr
        breaks = np.append(np.flatnonzero(~self._follows[skipped:]), len(self._follows) - skipped)
        low = breaks[breaks <= frame].max(initial=0) * length
        high = breaks[breaks > frame].min() * length
        size = round((self._seconds + 2 * MARGIN) * sr)
        start = max(min(frame * length - round((LEAD + MARGIN) * sr), high - size), low)
        y = self._read(int(start), int(min(start + size, high)))
        if self._lean and can_pack(self._features[skipped + frame][None]).all():
            samples, gain = pack(y)
            return int(frame * length - start), Chunk(samples, float(gain))
        return int(frame * length - start), Chunk(y, 1.0)

    def _read(self, start: int, stop: int) -> Audio:
        parts, margin = [], self._settings.margin
        for passage in self._passages:
            body = passage.samples[margin:-margin]
            if start < len(body) and stop > 0:
                parts.append(body[max(start, 0) : stop] * np.float32(passage.gain))
            start, stop = start - len(body), stop - len(body)
        return np.concatenate(parts)

    def _thin(self) -> None:
        self._candidates = best_candidates(self._candidates, self._places)
        if len(self._candidates) == self._places:
            scores = sorted(candidate.highlight.score for candidate in self._candidates)
            self._least = scores[len(scores) // 4]


def _are_one_sound(one: Highlight, other: Highlight) -> bool:
    """Say whether two highlights' pieces would overlap, or they are near and rather alike."""
    if abs(one.start - other.start) < SHORTEST_PIECE:
        return True
    pause = max(one.start, other.start) - min(one.end, other.end)
    if pause > LONGEST_SOUND:
        return False
    return pause < LEAD or math.dist(one.descriptor, other.descriptor) < ALIKE


def find_highlights(
    passages: Iterable[Passage], settings: Settings, capacity: Capacity
) -> tuple[Candidate, ...]:
    """Search audio that is already held."""
    detector = HighlightDetector(settings, replace(capacity, lean=False))
    for passage in passages:
        detector.add(passage)
    return detector.finish()
