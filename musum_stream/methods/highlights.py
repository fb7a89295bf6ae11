"""The method that keeps the sounds that stand out, each kind once, in time order.

The analysis has found the candidates (core/highlight_detector.py). Here the most distinct are cut
to length, and ordinary audio from the reservoir fills whatever they leave of the summary.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import squared_norms
from musum_stream.core.capacity import Capacity
from musum_stream.core.highlight_detector import find_highlights
from musum_stream.core.highlights import (
    LEAD,
    LONGEST_PIECE,
    SHORTEST_PIECE,
    Candidate,
    Highlight,
    best_candidates,
)
from musum_stream.core.render import Cut, Selection, Splice
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import UsageError
from musum_stream.logs import get_logger
from musum_stream.methods.excerpts.candidates import FADE, CandidateAudio
from musum_stream.methods.excerpts.clips import Clips
from musum_stream.methods.excerpts.select import even_crops

log = get_logger(__name__)

TAIL = 0.25  # seconds of a piece that come after its sound
CLEARANCE = 1.0  # seconds between a highlight's piece and any ordinary audio, if there is room
FULL_SHARE = 1 / 3  # of a summary; the highlights after it get short pieces, unless room is left

Chosen = list[tuple[Highlight, Cut]]


@dataclass(frozen=True, eq=False)
class HighlightSplice(Splice):
    """A choice of pieces, of which some hold highlights."""

    highlights: tuple[Highlight, ...] = ()


def select(snapshot: Snapshot, k: int, rng: Generator) -> Selection | Splice:
    sr, length = snapshot.settings.target_sr, k * snapshot.settings.frame_length
    chosen = _choose(_candidates(snapshot, length / sr), sr, length)
    if not (segments := CandidateAudio.of(snapshot, k).segments):
        return even_crops(snapshot, k, rng)  # the stream never had two frames in a row
    chosen = _lengthened(chosen, length, sr, partial(_wanted, sr=sr))
    if length - _length(chosen) < SHORTEST_PIECE * sr:  # too little for a piece of its own
        chosen = _lengthened(chosen, length, sr, lambda _: length)
    chosen = [(highlight, _within(segments, cut, sr)) for highlight, cut in chosen]
    cuts = [cut for _, cut in chosen]
    if rest := length - _length(chosen):
        size = math.ceil(rest / math.ceil(rest / (LONGEST_PIECE * sr)))
        spare = list(_unused(segments, cuts, size, sr, round(CLEARANCE * sr)))
        if sum(cut.length for cut in spare) < rest:
            spare = list(_unused(segments, cuts, size, sr, 0))
        cuts += _ordinary(snapshot, spare, rest, size)
    joined = Splice.of(_in_time_order(cuts, sr), fade=2 * round(FADE * sr / 2))
    return _with_highlights(joined, chosen, sr)


def select_clips(clips: Clips, count: int, rng: Generator) -> Splice:
    """Choose pieces that are all as long as a clip, and join them with hard cuts."""
    snapshot, size, sr = clips.snapshot, clips.size, clips.snapshot.settings.target_sr
    found = _candidates(snapshot, count * size / sr, size / sr)
    long_enough = [each for each in found if len(each.audio.samples) >= size]
    if len(long_enough) < len(found):
        log.info(
            "%d sounds have too little unbroken audio for a clip.", len(found) - len(long_enough)
        )
    chosen = _choose(long_enough, sr, count * size, size)
    spare = _apart(clips.cuts, chosen, sr)
    if len(chosen) + len(spare) < count:  # the audio is so short that clips must lie end to end
        holders = {_holder(clips.cuts, each, sr): each for each, _ in reversed(chosen)}
        chosen = [(each, clips.cuts[at]) for at, each in holders.items() if at is not None]
        spare = _apart(clips.cuts, chosen, sr)
    cuts = [cut for _, cut in chosen]
    cuts += _ordinary(snapshot, spare, (count - len(cuts)) * size, size)
    return _with_highlights(Splice(_in_time_order(cuts, sr), fade=0), chosen, sr)


def select_only(snapshot: Snapshot, count: int) -> HighlightSplice:
    """Choose up to `count` highlights and no other audio, and join them with hard cuts."""
    sr, seconds = snapshot.settings.target_sr, count * LONGEST_PIECE
    chosen = _choose(_candidates(snapshot, seconds), sr, math.inf)[:count]
    cuts = _in_time_order([cut for _, cut in chosen], sr)
    return _with_highlights(Splice(cuts, fade=0), chosen, sr)


def _candidates(snapshot: Snapshot, duration: float, clip: float | None = None) -> list[Candidate]:
    if snapshot.highlights is not None:
        return list(snapshot.highlights)
    if snapshot.passages is None or not snapshot.is_whole:
        raise UsageError(
            "highlights are found while audio is read, and this was read for another method. Read "
            'it again with --method highlights (in Python, Summarizer(sr, method="highlights")).'
        )
    capacity = Capacity(max(duration, 100), clip=clip)
    return list(find_highlights(snapshot.passages, snapshot.settings, capacity))


def _choose(candidates: list[Candidate], sr: int, length: float, size: int | None = None) -> Chosen:
    """Take the most distinct highlights until `length` samples are full, best first."""
    chosen: Chosen = []
    for candidate in best_candidates(candidates, len(candidates)):
        highlight, room = candidate.highlight, length - _length(chosen)
        if chosen and room < (size or SHORTEST_PIECE * sr):
            break
        is_among_best = _length(chosen) < length * FULL_SHARE
        wanted = _wanted(highlight, sr) if is_among_best else round(SHORTEST_PIECE * sr)
        samples, take = size or int(min(wanted, room)), candidate.take()
        onset = round((highlight.start - take.start) * sr)
        start = max(onset - min(round(LEAD * sr), samples // 4), 0)
        start = min(start, len(take) - size) if size else start
        cut = Cut(take, start, min(start + samples, len(take)))
        if not size:  # it may end early, where a later piece begins
            cut = cut._replace(stop=start + min(cut.length, _room_after(cut, chosen, sr)))
        if _apart([cut], chosen, sr) and cut.stop > onset:
            chosen.append((highlight, cut))
    return chosen


def _wanted(highlight: Highlight, sr: int) -> int:
    """Return the samples of a piece that holds a sound, or the beginning of a long one."""
    seconds = LEAD + highlight.end - highlight.start + TAIL
    return round(min(max(seconds, SHORTEST_PIECE), LONGEST_PIECE) * sr)


def _lengthened(chosen: Chosen, length: int, sr: int, wanted: Callable[[Highlight], int]) -> Chosen:
    """Let the pieces end later, the best first, until they have `length` samples together."""
    longer, extra = [], length - _length(chosen)
    for highlight, cut in chosen:
        most = min(_room_after(cut, chosen, sr), len(cut.take) - cut.start, wanted(highlight))
        added = min(extra, max(most - cut.length, 0))
        longer.append((highlight, cut._replace(stop=cut.stop + added)))
        extra -= added
    return longer


def _ordinary(snapshot: Snapshot, cuts: list[Cut], length: int, size: int) -> list[Cut]:
    """Fill `length` samples with cuts of up to `size`: the plainest of each part of the stream."""
    if not (length and cuts):
        return []
    frame, features = snapshot.settings.frame_length, snapshot.frames.features
    order: list[tuple[int, int]] = []  # (its rank in its part, the cut's number)
    for part in np.array_split(np.arange(len(cuts)), min(-(-length // size), len(cuts))):
        rows = [cuts[n].take.rows[cuts[n].start // frame : -(-cuts[n].stop // frame)] for n in part]
        spectra = [features[some[some >= 0]] for some in rows]
        usual = np.median(np.concatenate([*spectra, features[:1]]), axis=0)
        oddness = [squared_norms(each - usual).max() if len(each) else np.inf for each in spectra]
        ranked = part[np.lexsort((oddness, [-cuts[n].length for n in part]))]
        order += enumerate(ranked.tolist())
    filled = []
    for _, number in sorted(order):
        if length:
            take, start, stop = cuts[number]
            filled.append(Cut(take, start, min(stop, start + length)))
            length -= filled[-1].length
    return filled


def _unused(
    segments: list[Cut], used: list[Cut], size: int, sr: int, clearance: int
) -> Iterator[Cut]:
    """Divide what the used cuts leave of the segments into cuts of at most `size` samples."""
    taken = sorted(_span(cut, sr) for cut in used)
    for segment in segments:
        first, end = _span(segment, sr)
        widened = (at for start, stop in taken for at in (start - clearance, stop + clearance))
        inside = (min(max(at, first), end) for at in widened)
        edges = [at - first + segment.start for at in (first, *inside, end)]
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            for left, right in pairwise([*range(start, stop, size), stop]):
                yield Cut(segment.take, left, right)


def _within(segments: list[Cut], cut: Cut, sr: int) -> Cut:
    """Return the same audio from the reservoir if it is there, so that neighbours can be joined."""
    start, stop = _span(cut, sr)
    for segment in segments:
        first, end = _span(segment, sr)
        if first <= start and stop <= end:
            return Cut(segment.take, segment.start + start - first, segment.start + stop - first)
    return cut


def _with_highlights(splice: Splice, chosen: Chosen, sr: int) -> HighlightSplice:
    """Say which piece holds each highlight, and end each highlight where its piece does."""
    highlights = []
    for highlight, _ in sorted(chosen, key=lambda each: each[0].start):
        piece = _holder(splice.cuts, highlight, sr)
        assert piece is not None
        take, _, stop = splice.cuts[piece]
        end = min(highlight.end, take.start + stop / sr)
        highlights.append(replace(highlight, end=end, piece=piece))
    log.info("%d of the %d pieces hold a sound that stands out.", len(chosen), len(splice.cuts))
    return HighlightSplice(splice.cuts, splice.fade, tuple(highlights))


def _span(cut: Cut, sr: int) -> tuple[int, int]:
    """Return where a cut begins and ends in the source, in samples."""
    first = round(cut.take.start * sr)
    return first + cut.start, first + cut.stop


def _length(chosen: Chosen) -> int:
    return sum(cut.length for _, cut in chosen)


def _in_time_order(cuts: list[Cut], sr: int) -> list[Cut]:
    return sorted(cuts, key=lambda cut: _span(cut, sr))


def _room_after(cut: Cut, chosen: Chosen, sr: int) -> int:
    """Return the samples from a cut's start to the next chosen piece, or to its take's end."""
    start, _ = _span(cut, sr)
    others = (_span(other, sr)[0] - start for _, other in chosen)
    return min((room for room in others if room > 0), default=len(cut.take))


def _apart(cuts: list[Cut], chosen: Chosen, sr: int) -> list[Cut]:
    """Return the cuts that overlap no chosen piece."""
    taken = np.array([_span(cut, sr) for _, cut in chosen]).reshape(-1, 2)
    spans = (_span(cut, sr) for cut in cuts)
    overlaps = (((taken[:, 0] < stop) & (start < taken[:, 1])).any() for start, stop in spans)
    return [cut for cut, overlap in zip(cuts, overlaps, strict=True) if not overlap]


def _holder(cuts: list[Cut], highlight: Highlight, sr: int) -> int | None:
    """Return the number of the cut in which a highlight begins."""
    at, spans = round(highlight.start * sr), (_span(cut, sr) for cut in cuts)
    return next((number for number, (start, stop) in enumerate(spans) if start <= at < stop), None)
