"""One summary from several, for when the audio that they were made from is no longer at hand.

Audio from each summary goes into a pool. A summary of 60 minutes of sound gives three times as much
as one of 20 minutes. A method then chooses from the pool, aiming at the exact model of all 80.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from musum_stream.archive import version1
from musum_stream.archive.windows import WindowStats
from musum_stream.compose import default_duration, make_summary
from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.locations import Placement, Segment, locations_of, segments_of
from musum_stream.core.settings import Settings
from musum_stream.formats.tags import StoredSummary, Tags
from musum_stream.methods.table import METHODS, Method
from musum_stream.run.plan import Plan
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary

POOL_SAMPLES = 10_000_000  # at most, unless the summary itself needs more: 7.5 min at 22,050 Hz
SPARE = 1.1  # the pool is at least this many times as long as the new summary
EXCERPT_SECONDS = 3.0  # the unit in which excerpts are drawn
FRAMES_SECONDS = 0.25  # the unit for methods that choose single frames


class PoolInput(NamedTuple):
    """A summary to draw from."""

    seconds: float
    frames: int  # of sound in the audio that it was made from
    read: Callable[[], tuple[Audio, Sequence[Segment]]]  # called only if its audio is needed


def has_excerpts(summary: Tags) -> bool:
    return summary.method in METHODS and METHODS[summary.method].passages


def audio_and_segments(
    summary: StoredSummary, segments: Sequence[Segment], start: float
) -> tuple[Audio, Sequence[Segment]]:
    """Return the audio and segments of a window's stored summary."""
    return summary.y / summary.gain, segments or version1.segments_of(summary, start)


def summarize_pool(
    inputs: Sequence[PoolInput], whole: WindowStats, settings: Settings, plan: Plan, method: Method
) -> tuple[Summary, list[Segment]]:
    """Return a summary of all the audio that `whole` counts, and where its segments came from."""
    sr, rng = settings.target_sr, np.random.default_rng(plan.seed)
    summarizer = Summarizer(sr, target_sr=sr, frame=settings.frame, whole_track=True)
    clip = plan.clip if method.passages else None
    duration = plan.duration or default_duration(whole.applied_to(summarizer.snapshot()), clip)
    unit = settings.frames_in(EXCERPT_SECONDS if method.passages else FRAMES_SECONDS)
    drawn, owed = [], 0.0
    for each, seconds in zip(inputs, _allot(inputs, duration, sr), strict=True):
        if (owed := owed + seconds) > 0:
            chunks = list(_chunks(*each.read(), settings, unit, clip))
            for number in rng.permutation(len(chunks)):
                if owed > 0:
                    drawn.append(chunks[number])
                    owed -= chunks[number][0].seconds
    drawn.sort(key=lambda chunk: chunk[0].time or 0, reverse=True)
    placements, at = [], 0.0
    while drawn:
        segment, y = drawn.pop()
        placements.append(Placement(at, segment.time, segment.file, segment.offset))
        y = np.pad(y, (0, -len(y) % settings.frame_length))  # a clip may end within a frame
        summarizer.update(y)
        if method.passages:
            summarizer.skip(0)  # no excerpt may span the join
        at += len(y) / sr
    embedder = plan.embedder if method.passages else None
    pool = whole.applied_to(summarizer.snapshot())
    summary = make_summary(pool, duration, method, plan.seed, embedder=embedder, clip=clip)
    return summary, segments_of(summary.spans, placements)


def with_segments(summary: Summary, segments: Sequence[Segment], start: float) -> Summary:
    """Give a summary its locations, and spans and times that count from the Unix time `start`."""
    locations = locations_of(segments)
    begins = [segment.time - start for segment in segments if segment.time is not None]
    if len(begins) < len(segments):
        return replace(summary, spans=(), pieces=(), times=np.empty(0), locations=locations)
    lengths = np.array([segment.seconds for segment in segments])
    offsets = np.cumsum(lengths) - lengths

    def in_source(seconds: Floats) -> Floats:
        return (begins - offsets)[np.searchsorted(offsets, seconds + 1e-6) - 1] + seconds

    times = in_source(np.arange(len(summary.times)) * summary.settings.frame_seconds)
    positions = np.cumsum([0, *(end - begin for begin, end in summary.spans[:-1])])
    starts = in_source(positions)
    pieces = tuple(each._replace(start=at) for each, at in zip(summary.pieces, starts, strict=True))
    spans = tuple(zip(begins, (begins + lengths).tolist(), strict=True))
    highlights = []
    for each in summary.highlights:
        assert each.piece is not None
        position = positions[each.piece] + each.start - summary.spans[each.piece][0]
        piece = int(np.searchsorted(offsets, position + 1e-6)) - 1
        highlights.append(
            replace(each.delayed(float(in_source(position)) - each.start), piece=piece)
        )
    return replace(
        summary,
        spans=spans,
        pieces=pieces,
        times=times,
        locations=locations,
        highlights=tuple(highlights),
    )


def _allot(inputs: Sequence[PoolInput], duration: float, sr: int) -> Floats:
    """Return the seconds to draw from each input."""
    lengths = np.array([each.seconds for each in inputs])
    shares = np.array([each.frames for each in inputs], float)
    shares /= shares.sum()
    needed = min(SPARE * duration, lengths.sum())
    pool = max(min((lengths / shares).min(), POOL_SAMPLES / sr), needed)
    while (allotted := np.minimum(pool * shares, lengths)).sum() < needed:
        pool *= 1.05
    return allotted


def _chunks(
    y: Audio, segments: Sequence[Segment], settings: Settings, unit: int, clip: float | None
) -> Iterator[tuple[Segment, Audio]]:
    """Cut a summary into chunks of about `unit` whole frames, or into clips. None spans a join."""
    sr, frame, end = settings.target_sr, settings.frame_length, 0.0
    for time, file, offset, seconds in segments:
        audio, end = y[round(end * sr) : round((end + seconds) * sr)], end + seconds
        frames = len(audio) // frame
        edges = np.linspace(0, frames, max(frames // unit, 1) + 1).astype(int) * frame
        if clip:
            edges = np.arange(0, len(audio) + 1, round(clip * sr))
        for first, last in pairwise(edges.tolist() if frames else []):
            delay = first / sr
            segment = Segment(time and time + delay, file, offset + delay, (last - first) / sr)
            yield segment, audio[first:last].copy()
