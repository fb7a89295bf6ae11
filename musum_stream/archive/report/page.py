"""The report's page. Its sentences and layout are in page.html."""

import base64
import hashlib
import heapq
import os
from collections.abc import Callable, Sequence
from importlib.resources import files
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from musum_stream.archive.novelty import MIN_DAYS, MIN_WINDOWS
from musum_stream.archive.reader import SUMMARY_DEPTH, Archive
from musum_stream.archive.report import pictures
from musum_stream.archive.report.anomalies import STANDS_OUT, Anomaly, anomalies, explain
from musum_stream.archive.report.calendar import calendar
from musum_stream.archive.report.coverage import Coverage
from musum_stream.archive.report.heard import Heard, band, place
from musum_stream.archive.report.history import LONGEST_BREAK, History
from musum_stream.archive.report.players import embedded_audio
from musum_stream.archive.report.words import clock, day, decibels, novelty, span
from musum_stream.archive.spans import union
from musum_stream.formats.html import render
from musum_stream.units import format_length, plural
from musum_stream.version import __version__

SIGNATURE = '<meta name="generator" content="musum report">'
MIN_SHOWN, MAX_SHOWN = 5, 10  # windows
MAX_AUDIO = 6e6  # bytes of the page, beyond which no more unusual windows are embedded
SCRIPT = files(__package__).joinpath("page.js").read_text("utf-8")
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data: file: 'self'; "
    f"script-src 'sha256-{base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()}'"
)


Track: TypeAlias = tuple[str, str | None]  # a file's URL, and the id of a player with a copy of it


class Player(NamedTuple):
    id: str  # of its <audio> element
    url: str  # a data URL
    is_in_card: bool


def make_page(
    archive: Archive,
    names: Sequence[str],
    coverages: Sequence[Coverage],
    heard: Heard,
    link: Callable[[str], str],
    back: str | None = None,
) -> str:
    """Return the page's HTML. `link` turns a file's path within the archive into a URL."""
    histories = [coverage.history for coverage in coverages]
    ranked = heapq.merge(*map(anomalies, histories), key=lambda anomaly: -anomaly.score)
    shown = [
        anomaly
        for rank, anomaly in enumerate(islice(ranked, MAX_SHOWN))
        if rank < MIN_SHOWN or anomaly.score >= STANDS_OUT
    ]
    ordinary = _ordinary(histories[0], shown) if len(histories) == 1 else None
    cards = [(each.history, each.index) for each in [*shown, ordinary] if each]
    players = _embed(cards, histories, heard)
    # Sources that have stopped come first, and then those with the most lost time and dead air.
    coverages = sorted(
        coverages, key=lambda each: (not each.stopped, -each.total_lost - each.total_dead)
    )
    without_windows = [name for name in names or archive.names if not len(archive.extents(name))]

    def track(path: str | None) -> Track | None:
        if path is None:
            return None
        url = link("/".join(path.split(os.sep)[-SUMMARY_DEPTH:]))
        return url, players[path].id if path in players else None

    return render(
        __package__,
        "page.html",
        FILTERS,
        histories=histories,
        coverages=coverages,
        descriptions=[_describe_windows(each, heard, track) for each in coverages],
        date_ranges=union(*(history.spans for history in histories), bridge=LONGEST_BREAK).tolist(),
        unplaced=[row for name in without_windows for row in archive.recordings(name)],
        first=min(history.local(history.starts[0]) for history in histories),
        last=max(history.local(history.ends[-1] - 1e-3) for history in histories),
        shown=shown,
        ordinary=ordinary,
        players=players,
        hidden_players=[player for player in players.values() if not player.is_in_card],
        heard=heard,
        sounds=heard.cards(),
        standing_out=sum(int((history.scores >= STANDS_OUT).sum()) for history in histories),
        back=back,
        SCRIPT=SCRIPT,
        CONTENT_POLICY=CONTENT_POLICY,
        STANDS_OUT=STANDS_OUT,
        MIN_DAYS=MIN_DAYS,
        MIN_WINDOWS=MIN_WINDOWS,
        version=__version__,
    )


def _embed(
    cards: Sequence[tuple[History, int]], histories: Sequence[History], heard: Heard
) -> dict[str, Player]:
    """Return players, by their files' paths: those of the windows that have cards, and then more.

    The others are for the unusual windows that have no card, as far as MAX_AUDIO allows.
    """
    unusual = [
        (history, int(index))
        for history in histories
        for index in np.flatnonzero(history.scores >= STANDS_OUT)
    ]
    unusual.sort(key=lambda window: -window[0].scores[window[1]])
    players: dict[str, Player] = {}
    for history, index in dict.fromkeys([*cards, *unusual]):
        is_in_card = (history, index) in cards
        if not is_in_card and sum(len(each.url) for each in players.values()) > MAX_AUDIO:
            break
        sounds = heard.of_window(history, index)
        positions = [position for _, _, position, _ in sounds.lines if position]
        for path, cuts in (history.windows[index]["path"], []), (sounds.path, positions):
            if path and (url := embedded_audio(path, cuts)):
                players[path] = Player(f"audio-{len(players)}", url, is_in_card)
    return players


def _describe_windows(
    coverage: Coverage, heard: Heard, track: Callable[[str | None], Track | None]
) -> Sequence[tuple[object, ...]]:
    """Return what `choose` in page.js needs to know of each window."""
    history, described = coverage.history, []
    figures = np.c_[history.spans, history.heard, coverage.lost, coverage.dead, history.scores]
    for index, (start, end, audio, lost, dead, score) in enumerate(figures.tolist()):
        window, (missing, due) = history.windows[index], coverage.counts[index].tolist()
        amounts = {"heard": audio, "lost": lost, "of dead air": dead}
        facts = [f"{format_length(seconds)} {what}" for what, seconds in amounts.items() if seconds]
        if missing:
            facts.append(f"{missing:,} of {plural(due, 'recording')} missing")
        if window["level"] is not None:
            facts.append(decibels(window["level"]))
        if score >= 0:
            facts.append(f"novelty {novelty(score)}")
        if score >= STANDS_OUT:
            facts.append(explain(history, index))
        when = span(history.local(start), history.local(end))
        text = " · ".join(facts) or "No recording was due."
        sounds = heard.of_window(history, index)
        tracks = track(window["path"]), track(sounds.path)
        described.append((when, text, score >= STANDS_OUT, *tracks, sounds.lines))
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
    "sound_ticks": pictures.sound_ticks,
    "band": band,
    "place": place,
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
