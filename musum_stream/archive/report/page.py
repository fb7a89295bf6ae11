"""The report's page. Its sentences and layout are in page.html."""

import base64
import hashlib
import heapq
import io
import os
from collections.abc import Callable, Sequence
from importlib.resources import files
from itertools import islice
from pathlib import Path

import av
import numpy as np
import soundfile

from musum_stream.archive.novelty import MIN_DAYS, MIN_WINDOWS
from musum_stream.archive.reader import Archive
from musum_stream.archive.report import pictures
from musum_stream.archive.report.anomalies import STANDS_OUT, Anomaly, anomalies, explain
from musum_stream.archive.report.coverage import Coverage
from musum_stream.archive.report.history import LONGEST_BREAK, History
from musum_stream.archive.report.words import clock, day, decibels, novelty, plural, span
from musum_stream.archive.spans import union
from musum_stream.formats.html import render
from musum_stream.units import format_length
from musum_stream.version import __version__

SIGNATURE = '<meta name="generator" content="musum report">'
MIN_SHOWN, MAX_SHOWN = 5, 10  # windows
PLAYER_SR = 22050
PLAYER_SECONDS = 60
SCRIPT = files(__package__).joinpath("page.js").read_text("utf-8")
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data: file: 'self'; "
    f"script-src 'sha256-{base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()}'"
)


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
        squares=[_describe_windows(each, archive.folder, link) for each in coverages],
        date_ranges=union(*(history.spans for history in histories), bridge=LONGEST_BREAK).tolist(),
        unplaced=[row for name in without_windows for row in archive.recordings(name)],
        first=min(history.local(history.starts[0]) for history in histories),
        last=max(history.local(history.ends[-1] - 1e-3) for history in histories),
        shown=shown,
        ordinary=_ordinary(histories[0], shown) if len(histories) == 1 else None,
        standing_out=sum(int((history.scores >= STANDS_OUT).sum()) for history in histories),
        back=back,
        SCRIPT=SCRIPT,
        CONTENT_POLICY=CONTENT_POLICY,
        STANDS_OUT=STANDS_OUT,
        MIN_DAYS=MIN_DAYS,
        MIN_WINDOWS=MIN_WINDOWS,
        version=__version__,
    )


def _describe_windows(
    coverage: Coverage, folder: Path, link: Callable[[str], str]
) -> list[tuple[str, str, str | None]]:
    """Return what is shown when a square is chosen: a time, some facts and a summary's URL."""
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
        described.append((when, " · ".join(facts) or "No recording was due.", url))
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


def embedded_audio(path: str) -> str | None:
    """Return a summary as an MP3's data URL, at a standard volume, or None if it is damaged."""
    try:
        with soundfile.SoundFile(path) as summary:
            y = summary.read(PLAYER_SECONDS * summary.samplerate, "float32", always_2d=True)[:, 0]
    except soundfile.SoundFileError:
        return None
    if not len(y):
        return None
    y -= y.mean()  # a DC offset would click, and leave less room for the sound
    gain = min(0.9 / (np.abs(y).max() + 1e-9), 0.1 / (np.std(y) + 1e-9))
    frame = av.AudioFrame.from_ndarray((gain * y[None]).astype(np.float32), "fltp", "mono")
    frame.sample_rate = summary.samplerate
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        options = {"compression_level": "7"}  # faster than the default
        stream = container.add_stream("mp3", PLAYER_SR, options, layout="mono", bit_rate=64000)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return pictures.data_url("audio/mpeg", file.getvalue())


FILTERS: dict[str, Callable[..., object]] = {
    "calendar": pictures.calendar,
    "spectrograms": pictures.spectrograms,
    "spectrum": pictures.spectrum,
    "embedded_audio": embedded_audio,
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
