"""The report's page. Its sentences and layout are in page.html."""

import base64
import hashlib
import heapq
import os
from collections.abc import Callable, Sequence
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from musum_stream.archive.novelty import MIN_DAYS, MIN_WINDOWS
from musum_stream.archive.reader import Archive
from musum_stream.archive.report import pictures
from musum_stream.archive.report.anomalies import STANDS_OUT, Anomaly, anomalies, explain
from musum_stream.archive.report.calendar import calendar
from musum_stream.archive.report.coverage import Coverage
from musum_stream.archive.report.history import LONGEST_BREAK, History
from musum_stream.archive.report.players import embedded_audio
from musum_stream.archive.report.words import clock, day, decibels, novelty, plural, span
from musum_stream.archive.spans import union
from musum_stream.formats.html import render
from musum_stream.units import format_length
from musum_stream.version import __version__

SIGNATURE = '<meta name="generator" content="musum report">'
MIN_SHOWN, MAX_SHOWN = 5, 10  # windows
MAX_AUDIO = 6e6  # bytes of the page, beyond which no more unusual windows are embedded
SCRIPT = files(__package__).joinpath("page.js").read_text("utf-8")
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data: file: 'self'; "
    f"script-src 'sha256-{base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()}'"
)


class Player(NamedTuple):
    id: str  # of its <audio> element
    url: str  # a data URL


def make_page(
    archive: Archive,
    names: Sequence[str],
    coverages: Sequence[Coverage],
    link: Callable[[str], str],
    back: str | None = None,
) -> str:
    """Return the page's HTML. `link` turns a summary's path within the archive into a URL."""
    histories = [coverage.history for coverage in coverages]
    ranked = heapq.merge(*map(anomalies, histories), key=lambda anomaly: -anomaly.score)
    shown = [
        anomaly
        for rank, anomaly in enumerate(islice(ranked, MAX_SHOWN))
        if rank < MIN_SHOWN or anomaly.score >= STANDS_OUT
    ]
    ordinary = _ordinary(histories[0], shown) if len(histories) == 1 else None
    cards = [each.history.windows[each.index]["path"] for each in [*shown, ordinary] if each]
    players = _embed(cards, histories)
    # Sources that have stopped come first, and then those with the most lost time and dead air.
    coverages = sorted(
        coverages, key=lambda each: (not each.stopped, -each.total_lost - each.total_dead)
    )
    without_windows = [name for name in names or archive.names if not len(archive.extents(name))]
    return render(
        __package__,
        "page.html",
        FILTERS,
        histories=histories,
        coverages=coverages,
        descriptions=[_describe_windows(each, archive.folder, link, players) for each in coverages],
        date_ranges=union(*(history.spans for history in histories), bridge=LONGEST_BREAK).tolist(),
        unplaced=[row for name in without_windows for row in archive.recordings(name)],
        first=min(history.local(history.starts[0]) for history in histories),
        last=max(history.local(history.ends[-1] - 1e-3) for history in histories),
        shown=shown,
        ordinary=ordinary,
        players=players,
        hidden_players=[player for path, player in players.items() if path not in cards],
        standing_out=sum(int((history.scores >= STANDS_OUT).sum()) for history in histories),
        back=back,
        SCRIPT=SCRIPT,
        CONTENT_POLICY=CONTENT_POLICY,
        STANDS_OUT=STANDS_OUT,
        MIN_DAYS=MIN_DAYS,
        MIN_WINDOWS=MIN_WINDOWS,
        version=__version__,
    )


def _embed(cards: Sequence[str | None], histories: Sequence[History]) -> dict[str, Player]:
    """Return players, by their summaries' paths: all those of the cards, and then more.

    The others are for the unusual windows that have no card, as far as MAX_AUDIO allows.
    """
    unusual = [
        (history.scores[index], history.windows[index]["path"])
        for history in histories
        for index in np.flatnonzero(history.scores >= STANDS_OUT)
    ]
    others = [path for _, path in sorted(unusual, key=lambda each: -each[0])]
    players: dict[str, Player] = {}
    for path in filter(None, dict.fromkeys([*cards, *others])):
        if path not in cards and sum(len(each.url) for each in players.values()) > MAX_AUDIO:
            break
        if url := embedded_audio(path):
            players[path] = Player(f"summary-{len(players)}", url)
    return players


def _describe_windows(
    coverage: Coverage, folder: Path, link: Callable[[str], str], players: dict[str, Player]
) -> list[tuple[str, str, str | None, str | None]]:
    """Return each window's time, some facts, its summary's URL and its player's id."""
    history, described = coverage.history, []
    figures = np.c_[history.spans, history.heard, coverage.lost, coverage.dead, history.scores]
    for index, (start, end, heard, lost, dead, score) in enumerate(figures.tolist()):
        window, (missing, due) = history.windows[index], coverage.counts[index].tolist()
        amounts = {"heard": heard, "lost": lost, "of dead air": dead}
        facts = [f"{format_length(seconds)} {what}" for what, seconds in amounts.items() if seconds]
        if missing:
            facts.append(f"{missing:,} of {plural(due, 'recording')} missing")
        if window["level"] is not None:
            facts.append(decibels(window["level"]))
        if score >= 0:
            facts.append(f"novelty {novelty(score)}")
        if score >= STANDS_OUT:
            facts.append(explain(history, index))
        url = window["path"] and link(Path(window["path"]).relative_to(folder).as_posix())
        when = span(history.local(start), history.local(end))
        player = players.get(window["path"])
        text = " · ".join(facts) or "No recording was due."
        described.append((when, text, url, player.id if player else None))
    return described


def _ordinary(history: History, shown: Sequence[Anomaly]) -> Anomaly | None:
    """Return an ordinary window to compare the unusual ones with, unless it is shown already.

    It is the least novel of those that have a summary and about the usual amount of audio.
    """
    heard = history.heard
    usual = np.median(heard[heard > 0]) if (heard > 0).any() else 0
    is_playable = np.array([bool(window["path"]) for window in history.windows])
    scores = np.where(is_playable & (heard >= 0.9 * usual), history.scores, np.nan)
    if not (scores < STANDS_OUT / 2).any():
        return None
    index = int(np.nanargmin(scores))
    is_shown = any(index in anomaly.indices for anomaly in shown)
    return None if is_shown else Anomaly(history, index, range(index, index + 1))


FILTERS: dict[str, Callable[..., object]] = {
    "calendar": calendar,
    "spectrograms": pictures.spectrograms,
    "spectrum": pictures.spectrum,
    "explain": explain,
    "day": day,
    "clock": clock,
    "decibels": decibels,
    "novelty": novelty,
    "basename": os.path.basename,
    "duration": format_length,
    "plural": plural,
    "span": span,
}
