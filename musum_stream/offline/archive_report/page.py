"""The page: its three questions, and their answers in words."""

import heapq
import io
from collections.abc import Callable, Sequence
from itertools import islice

import av
import numpy as np
import soundfile

from musum_stream import __version__
from musum_stream.core.novelty import FEWEST_DAYS, FEWEST_WINDOWS
from musum_stream.offline.archive_report import pictures
from musum_stream.offline.archive_report.anomalies import STANDS_OUT, Anomaly, anomalies, explain
from musum_stream.offline.archive_report.coverage import find_coverage
from musum_stream.offline.archive_report.history import History
from musum_stream.offline.archive_report.words import day, length, plural, span
from musum_stream.offline.templates import render

SIGNATURE = '<meta name="generator" content="musum report">'
FEWEST_SHOWN, MOST_SHOWN = 5, 10  # windows
PLAYER_SR = 22050
PLAYER_SECONDS = 60


def make_page(histories: Sequence[History]) -> str:
    ranked = heapq.merge(*map(anomalies, histories), key=lambda anomaly: -anomaly.score)
    shown = [
        anomaly
        for rank, anomaly in enumerate(islice(ranked, MOST_SHOWN))
        if rank < FEWEST_SHOWN or anomaly.score >= STANDS_OUT
    ]
    return render(
        __package__,
        "page.html",
        FILTERS,
        histories=histories,
        coverages=[find_coverage(history) for history in histories],
        first=min(history.local(history.starts[0]) for history in histories),
        last=max(history.local(history.ends[-1] - 1e-3) for history in histories),
        shown=shown,
        ordinary=_ordinary(histories[0], shown) if len(histories) == 1 else None,
        standing_out=sum(int((history.scores >= STANDS_OUT).sum()) for history in histories),
        STANDS_OUT=STANDS_OUT,
        FEWEST_DAYS=FEWEST_DAYS,
        FEWEST_WINDOWS=FEWEST_WINDOWS,
        version=__version__,
    )


def _ordinary(history: History, shown: Sequence[Anomaly]) -> Anomaly | None:
    """Return the least novel of the full windows that can be played, unless it is shown already."""
    heard = history.column("heard")
    is_playable = np.array([bool(window["path"]) for window in history.windows])
    scores = np.where(is_playable & (heard >= 0.9 * np.median(heard)), history.scores, np.nan)
    if not (scores < STANDS_OUT / 2).any():
        return None
    index = int(np.nanargmin(scores))
    is_shown = any(index in anomaly.run for anomaly in shown)
    return None if is_shown else Anomaly(history, index, range(index, index + 1))


def embedded_audio(path: str) -> str | None:
    """Return a summary as the data URL of an MP3, at a good level. Return None if it is damaged."""
    try:
        with soundfile.SoundFile(path) as summary:
            y = summary.read(PLAYER_SECONDS * summary.samplerate, "float32", always_2d=True)[:, 0]
    except soundfile.SoundFileError:
        return None
    if not len(y):
        return None
    gain = min(0.9 / (np.abs(y).max() + 1e-9), 0.1 / (np.std(y) + 1e-9))
    frame = av.AudioFrame.from_ndarray((gain * y[None]).astype(np.float32), "fltp", "mono")
    frame.sample_rate = summary.samplerate
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        hurry = {"compression_level": "7"}
        stream = container.add_stream("mp3", PLAYER_SR, hurry, layout="mono", bit_rate=64000)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return pictures.data_url("audio/mpeg", file.getvalue())


FILTERS: dict[str, Callable[..., object]] = {
    "calendar": pictures.calendar,
    "spectrograms": pictures.spectrograms,
    "spectrum": pictures.spectrum,
    "embedded_audio": embedded_audio,
    "explain": explain,
    "day": day,
    "duration": length,
    "plural": plural,
    "span": span,
}
