"""Which speaker each channel is for, by FFmpeg's names, and as WAV and FLAC store that."""

from collections.abc import Iterable
from typing import TypeAlias

Speakers: TypeAlias = tuple[str, ...]  # a name for each channel, such as ("FL", "FR", "LFE")

UNASSIGNED = "NONE"  # the source does not say
VARIOUS = "various"  # the source's files disagree
# In the order of a channel mask's bits, which is also the order that the channels must have.
MASK_ORDER = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR".split()  # noqa: SIM905


def needs_stating(speakers: Speakers) -> bool:
    """Say whether a player must be told of these speakers. It assumes mono and stereo."""
    return speakers not in (("FC",), ("FL", "FR")) and bool(set(speakers) - {UNASSIGNED})


def channel_mask(speakers: Speakers) -> int:
    """Return the mask that states these speakers, or 0 if none is needed or possible.

    >>> channel_mask(("FL", "FR", "LFE")), channel_mask(("FL", "FR")), channel_mask(("FR", "FL"))
    (11, 0, 0)
    """
    if not needs_stating(speakers) or [*speakers] != [it for it in MASK_ORDER if it in speakers]:
        return 0
    return sum(1 << MASK_ORDER.index(speaker) for speaker in speakers)


def common_speakers(layouts: Iterable[Speakers]) -> Speakers:
    """Return the speakers of several files that are read as one."""
    known = [*dict.fromkeys(filter(None, layouts))]
    assigned = [speakers for speakers in known if set(speakers) != {UNASSIGNED}] or known or [()]
    return assigned[0] if len(assigned) == 1 else (VARIOUS,) * len(assigned[0])
