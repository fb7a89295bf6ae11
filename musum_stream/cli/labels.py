"""A stored summary's pieces as labels, for `musum info --labels`."""

from datetime import datetime, tzinfo
from pathlib import Path

import numpy as np

from musum_stream.archive.reader import window_of_summary
from musum_stream.core.locations import Segment
from musum_stream.errors import SourceError
from musum_stream.formats.labels import Label
from musum_stream.formats.tags import Tags, load


def labels_of(path: Path) -> list[Label]:
    """Return a label for each piece, in the source's order, and numbered in the summary's.

    Times are those of the file if all pieces are from one, and otherwise those of the stream.
    """
    tags = load(path)
    if not tags.spans:
        raise SourceError(
            f"{path} does not record where its pieces are from. Up to release 0.3.0, no summary of "
            "more than about 70 pieces did. Make it again."
        )
    segments, zone = _segments(path, tags)
    files = {segment.file for segment in segments}
    # A piece that runs on into the next file is two segments.
    piece_starts = np.cumsum([0, *(end - start for start, end in tags.spans[:-1])])
    labels, position = [], 0.0
    for time, file, offset, seconds in segments:
        piece = int(np.searchsorted(piece_starts, position + seconds / 2)) - 1
        start = tags.spans[piece][0] + max(position - piece_starts[piece], 0)
        start = offset if file and len(files) == 1 else round(max(start, 0), 6)
        held = [each for each in tags.highlights if each.piece == piece]
        labels.append(
            Label(
                start,
                start + seconds,
                low_hz=min((each.low_hz for each in held), default=0),
                high_hz=max((each.high_hz for each in held), default=tags.sr / 2),
                text=f"{'highlight' if held else 'piece'} {piece + 1}",
                score=max((each.score for each in held), default=None),
                file=file,
                offset=offset if file else None,
                time=None if time is None else datetime.fromtimestamp(time, zone),
            )
        )
        position += seconds
    return sorted(labels, key=lambda label: label.start)


def _segments(path: Path, tags: Tags) -> tuple[list[Segment], tzinfo | None]:
    """Return what is best known of where the pieces are from, and the zone of an archive's."""
    if found := window_of_summary(path):
        archive, window = found
        if segments := archive.segments(window["path"]):
            return segments, window["start"].tzinfo
    locations = tags.locations or [(None, start, end) for start, end in tags.spans]
    return [Segment(None, file, start, end - start) for file, start, end in locations], None
