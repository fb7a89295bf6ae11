"""A track: the audio that one row of a table refers to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from musum_stream.datasets.tables.table import Cell

END_TOLERANCE = 0.1  # seconds: tables round their times, and codecs their lengths


class Track(NamedTuple):
    """A file, or a stretch of one."""

    row: int
    source: str  # absolute
    start: float = 0.0
    end: float = math.inf
    cells: Sequence[Cell] = ()

    @property
    def stretch(self) -> str:
        """Its times, for a name: 90-120.5, or 90-end. Empty for a whole file."""
        if self.start == 0 and self.end == math.inf:
            return ""
        times = (f"{each:.6f}".rstrip("0").rstrip(".") for each in (self.start, self.end))
        return "-".join(times).replace("inf", "end")

    def __str__(self) -> str:
        return f"{self.source} ({self.stretch})" if self.stretch else self.source
