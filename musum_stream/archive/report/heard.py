"""What was heard: the period's highlights, for the page and for Raven."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from musum_stream.archive.distinct import distinct_sounds
from musum_stream.archive.highlight_audio import stored_highlights
from musum_stream.archive.highlights import ArchivedHighlight
from musum_stream.archive.reader import Archive
from musum_stream.archive.report.history import History
from musum_stream.archive.report.pictures import sound_picture
from musum_stream.archive.report.players import mp3_url
from musum_stream.archive.report.words import clock
from musum_stream.archive.summaries import find
from musum_stream.core.settings import Settings
from musum_stream.formats.labels import Label, raven_table
from musum_stream.units import format_hertz

# The end of the first line of our selection table, or of any other line that nobody has edited.
UNEDITED = re.compile(rb"(\tAnnotation|, highlight( \d+)?)\r?\n")
_hertz = cache(format_hertz)


class SoundCard(NamedTuple):
    history: History
    highlight: ArchivedHighlight
    others: int  # how many more highlights are of its kind
    sr: int
    audio: str | None = None  # this and the next are data URLs
    picture: str | None = None


class WindowSounds(NamedTuple):
    path: str | None  # of the file that holds them, if it is still there
    lines: list[tuple[str, str, float | None, float]]  # time, description, position and length


class Heard:
    """The highlights of the windows in a report."""

    def __init__(self, archive: Archive, histories: Sequence[History]) -> None:
        self._archive = archive
        self._histories = {history.source.name: history for history in histories}
        self._by_source = {
            name: archive.window_highlights(history.source, history.starts[0], history.ends[-1])
            for name, history in sorted(self._histories.items())
        }
        self.highlights = [each for some in self._by_source.values() for each in some]
        self._distinct = distinct_sounds(archive, self.highlights)
        self._by_window: dict[tuple[str, int], list[ArchivedHighlight]] = defaultdict(list)
        for each in self.highlights:
            self._by_window[each.name, round(1000 * each.start)].append(each)

    def cards(self) -> list[SoundCard]:
        """Return the most distinct sounds, best first."""
        rows = [sound.highlight for sound in self._distinct]
        stored, cards = stored_highlights(self._archive.folder, rows), []
        for sound, (row, y) in zip(self._distinct, stored, strict=True):
            history = self._histories[row.name]
            sr = (history.source.settings or Settings()).target_sr
            media = () if y is None or not len(y) else (mp3_url([y], sr), sound_picture(y, sr))
            cards.append(SoundCard(history, row, sound.others, sr, *media))
        return cards

    def of_window(self, history: History, index: int) -> WindowSounds:
        rows = self._by_window.get((history.source.name, round(1000 * history.starts[index])), [])
        path = find(self._archive.folder, next((row.path for row in rows if row.path), None))
        lines = [
            (
                clock(history.local(row.time), seconds=True),
                " · ".join(filter(None, [band(row), place(row)])),
                round(row.position or 0, 2) if path and row.path else None,
                round(row.length, 2),
            )
            for row in rows
        ]
        return WindowSounds(path, lines)

    def selection_table(self) -> str:
        """Return all the highlights for Raven. Those that have a card get its number."""
        ranks = {sound.highlight: f" {rank}" for rank, sound in enumerate(self._distinct, 1)}
        labels = [
            Label(
                begin,
                begin + row.length,
                row.low_hz,
                row.high_hz,
                f"{name}, highlight{ranks.get(row, '')}",
                row.score,
                row.file,
                row.offset,
                self._histories[name].local(row.time),
            )
            for name, rows in self._by_source.items()
            for row, begin in zip(rows, _begin_times(self._histories[name], rows), strict=True)
        ]
        return raven_table(labels)


def band(highlight: ArchivedHighlight) -> str:
    return f"{_hertz(highlight.low_hz)} to {_hertz(highlight.high_hz)}"


def place(highlight: ArchivedHighlight) -> str:
    """Name the original's file and second. For a live source that is ""."""
    if highlight.file is None:
        return ""
    name = highlight.file.replace("\\", "/").rpartition("/")[2]
    return f"{name} at {highlight.offset or 0:.1f} s"


def is_unedited(table: Path) -> bool:
    """Say whether a selection table is a report's, with no annotations that a user has made."""
    with open(table, "rb") as file:
        return all(map(UNEDITED.search, file))


def _begin_times(history: History, rows: Sequence[ArchivedHighlight]) -> Iterator[float]:
    """Place highlights as Raven would if the period's files were opened as one sequence.

    A live source has no files, so its times count from the start of its first window.
    """
    starts, ends = history.recordings.spans.T
    lengths = (ends - starts) * (ends > history.starts[0])
    earlier = np.append(0, np.cumsum(lengths))
    # A window's clock may be up to a second away from the files' names.
    numbers = np.searchsorted(starts, [row.time - (row.offset or 0) - 0.999 for row in rows])
    for row, before in zip(rows, earlier[numbers].tolist(), strict=True):
        yield row.time - history.starts[0] if row.offset is None else before + row.offset
