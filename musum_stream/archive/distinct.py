"""The most distinct sounds of a period, which the report shows and `musum merge` joins."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from musum_stream.archive.highlights import ArchivedHighlight, descriptors_of
from musum_stream.archive.reader import Archive
from musum_stream.core.arrays import squared_norms
from musum_stream.core.highlights import OTHER_KIND, SAME_KIND, most_distinct

DISTINCT_SOUNDS = 18


class DistinctSound(NamedTuple):
    highlight: ArchivedHighlight
    others: int  # how many more highlights are of its kind


def distinct_sounds(
    archive: Archive, highlights: Sequence[ArchivedHighlight], count: int = DISTINCT_SOUNDS
) -> list[DistinctSound]:
    """Return each kind of sound once, best first.

    A kind is represented by its best highlight that still has audio, if any has.
    """
    # Other settings give other bands, so one more dimension keeps such sources' sounds apart.
    settings = {source.name: source.settings for source in archive.sources()}
    groups = {name: list(settings.values()).index(each) for name, each in settings.items()}
    apart = [OTHER_KIND * groups[each.name] for each in highlights]
    descriptors = np.c_[descriptors_of(highlights), apart]
    scores = np.array([each.score for each in highlights])
    has_audio = np.array([each.path is not None for each in highlights])
    sounds, is_free = [], np.ones(len(highlights), bool)
    chosen = most_distinct(scores, descriptors, count)
    is_free[chosen] = False
    for best in chosen:
        is_alike = is_free & (squared_norms(descriptors - descriptors[best]) < SAME_KIND**2)
        is_free &= ~is_alike
        playable = np.flatnonzero(is_alike & has_audio)
        shown = (
            best if has_audio[best] or not len(playable) else playable[scores[playable].argmax()]
        )
        sounds.append(DistinctSound(highlights[shown], int(is_alike.sum())))
    return sounds
