"""Highlights with their audio: taking them from a snapshot or a file, and joining them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from musum_stream.archive.highlights import DESCRIPTOR_TYPE, ArchivedHighlight, descriptors_of
from musum_stream.archive.summaries import find
from musum_stream.core.arrays import Audio
from musum_stream.core.highlights import Highlight, most_distinct
from musum_stream.core.locations import Placement, locations_of, segments_of
from musum_stream.core.render import Piece, spans_of
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import MusumError
from musum_stream.formats.tags import load
from musum_stream.methods.highlights import select_only
from musum_stream.summary import Summary

SILENT = 1e-6  # of a piece's peak; after resampling, zeros are no longer exact


class HighlightAudio(NamedTuple):
    row: ArchivedHighlight
    y: Audio | None  # None if it has been deleted


def new_highlights(
    snapshot: Snapshot, count: int, placements: Sequence[Placement], name: str, start: float
) -> Iterator[HighlightAudio]:
    """Yield the best highlights of a snapshot, for the window that begins at `start`."""
    if not (count and snapshot.highlights):
        return
    chosen, sr = select_only(snapshot, count), snapshot.settings.target_sr
    y, pieces = chosen.audio(snapshot), chosen.pieces(snapshot)
    keys = {placement.file: placement.key for placement in placements}
    for highlight, piece, span in zip(chosen.highlights, pieces, spans_of(pieces, sr), strict=True):
        audio, y = y[: piece.length], y[piece.length :]
        # A piece may reach some samples into a neighbouring file. Those are left out.
        segments = segments_of([span], placements)
        longest = max(segments, key=lambda segment: segment.seconds)
        skipped = sum(segment.seconds for segment in segments[: segments.index(longest)])
        audio = audio[round(skipped * sr) :][: round(longest.seconds * sr)]
        # So is digital silence at its end, which may only be the padding of an unfinished copy.
        audio = audio[: len(audio) - int(np.argmax(abs(audio[::-1]) > SILENT * abs(audio).max()))]
        time, file, offset, _ = longest
        assert time is not None
        sound = highlight.score, highlight.low_hz, highlight.high_hz
        descriptor = np.array(highlight.descriptor, DESCRIPTOR_TYPE).tobytes()
        row = ArchivedHighlight(name, start, time, len(audio) / sr, *sound, descriptor)
        if file:
            row = row._replace(key=keys[file], file=file, offset=offset)
        yield HighlightAudio(row, audio)


def stored_highlights(folder: Path, rows: Sequence[ArchivedHighlight]) -> list[HighlightAudio]:
    """Read the audio of some rows. A file that is gone or has been changed gives none."""
    audio: dict[ArchivedHighlight, Audio] = {}
    for path in {row.path for row in rows}:
        with suppress(MusumError):
            if file := find(folder, path):
                stored = load(file)
                own = (row for row in rows if row.path == path)
                audio |= {row: row.cut(stored.y, stored.sr) / stored.gain for row in own}
    return [HighlightAudio(row, audio.get(row)) for row in rows]


def best_of(
    stored: Sequence[HighlightAudio], new: Sequence[HighlightAudio], count: int
) -> list[HighlightAudio]:
    """Choose a window's highlights from those that it has and those of its new audio."""
    # A resumed window finds its earlier sounds again, so a new piece replaces any that it overlaps.
    spans = [(each.row.time, each.row.time + each.row.length) for each in new]
    earlier = [each for each in stored if not any(each.row.overlaps(*span) for span in spans)]
    if not earlier:
        return list(new)
    both = [*earlier, *new]
    rows = [each.row for each in both]
    best = most_distinct([row.score for row in rows], descriptors_of(rows), count)
    return [both[number] for number in best]


def join_highlights(
    highlights: Sequence[HighlightAudio], like: Summary, start: float
) -> tuple[Summary | None, list[ArchivedHighlight]]:
    """Join the audio in time order with hard cuts, and return the rows with their positions in it.

    `like` is a summary of the same source audio, and gives the figures about that. The result's
    times count from the Unix time `start`.
    """
    rows, pieces, sounds, audio, times = [], list[Piece](), [], [], []
    samples, frame = 0, like.settings.frame_length
    for row, y in sorted(highlights, key=lambda each: each.row.time):
        position = None if y is None else samples / like.sr
        rows.append(row._replace(position=position))
        if y is not None:
            at, sound = row.time - start, (row.score, row.low_hz, row.high_hz)
            sounds.append(Highlight(at, at + row.length, *sound, piece=len(pieces)))
            pieces.append(Piece(at, len(y), 0, 0, 0, 0))
            audio.append(y)
            times.append(at + np.arange(-samples % frame, len(y), frame) / like.sr)
            samples += len(y)
    if not audio:
        return None, rows
    summary = Summary(
        y=np.concatenate(audio),
        times=np.concatenate(times),
        settings=like.settings,
        method="highlights",
        seed=like.seed,
        kl_random=like.kl_random,
        heard=like.heard,
        silent=like.silent,
        original=like.original,
        original_raw=like.original_raw,
        spans=spans_of(pieces, like.sr),
        pieces=tuple(pieces),
        locations=locations_of([row.segment for row in rows if row.position is not None]),
        highlights=tuple(sounds),
        origin=like.origin,
    )
    return summary, rows
