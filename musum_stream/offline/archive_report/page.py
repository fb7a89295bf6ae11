"""The page: its three questions, and their answers in words."""

import heapq
import io
import math
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from itertools import islice
from string import Template

import av
import numpy as np
import soundfile

from musum_stream import __version__
from musum_stream.core.arrays import Audio
from musum_stream.core.novelty import FEWEST_DAYS, FEWEST_WINDOWS
from musum_stream.offline.archive_report import pictures
from musum_stream.offline.archive_report.anomalies import STANDS_OUT, Anomaly, anomalies, explain
from musum_stream.offline.archive_report.coverage import Coverage, Outage, find_coverage
from musum_stream.offline.archive_report.history import History
from musum_stream.offline.archive_report.words import day, length, plural, span

SIGNATURE = '<meta name="generator" content="musum report">'
FEWEST_SHOWN, MOST_SHOWN = 5, 10  # windows
MOST_SPELLS = 8
PLAYER_SR = 22050
PLAYER_SECONDS = 60


def make_page(histories: Sequence[History]) -> str:
    is_one = len(histories) == 1
    coverages = [find_coverage(history) for history in histories]
    ranked = heapq.merge(*map(anomalies, histories), key=lambda anomaly: -anomaly.score)
    shown = [
        anomaly
        for rank, anomaly in enumerate(islice(ranked, MOST_SHOWN))
        if rank < FEWEST_SHOWN or anomaly.score >= STANDS_OUT
    ]
    cards = [_card(anomaly, rank, is_one) for rank, anomaly in enumerate(shown, 1)]
    if is_one and (ordinary := _ordinary(histories[0], shown)):
        cards.append(_card(ordinary, None, is_one))
    worst_first = sorted(
        zip(histories, coverages, strict=True),
        key=lambda pair: -sum(spell.seconds for spell in pair[1].spells),
    )
    first = min(history.local(history.starts[0]) for history in histories)
    last = max(history.local(history.ends[-1] - 1e-3) for history in histories)
    zones = {str(history.zone) for history in histories}
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.substitute(
        signature=SIGNATURE,
        title=escape(histories[0].source.name) if is_one else plural(len(histories), "source"),
        dates=" to ".join(dict.fromkeys([day(first), day(last)])),
        windows=plural(sum(len(history.windows) for history in histories), "window"),
        zone=escape(zones.pop()) if len(zones) == 1 else "each source’s own zone",
        missed=_missed(coverages),
        coverage="\n".join(_coverage(*pair, is_one) for pair in worst_first),
        unusual=_unusual(histories, shown),
        cards="\n".join(cards),
        sound="\n".join(_sound(history, shown, is_one) for history in histories),
        stands_out=f"{STANDS_OUT:g}",
        version=__version__,
    )


def _missed(coverages: Sequence[Coverage]) -> str:
    lost, dead = (sum(each.seconds(kind) for each in coverages) for kind in (False, True))
    heard = length(sum(each.heard for each in coverages))
    troubles = [f"{length(lost)} missed"] * bool(lost) + [f"{length(dead)} of dead air"] * bool(
        dead
    )
    has_schedule = any(each.schedule for each in coverages)
    if troubles:
        yes = "Besides the usual pauses, yes" if has_schedule else "Yes"
        return f'<b class="bad">{yes}: {", and ".join(troubles)}.</b> In all, {heard} heard.'
    if has_schedule:
        return (
            f'<b class="good">Only the usual pauses.</b> In all, {heard} heard, with no dead air.'
        )
    return f'<b class="good">No.</b> In all, {heard} heard, with no gap and no dead air.'


def _coverage(history: History, coverage: Coverage, is_one: bool) -> str:
    share = coverage.heard / ((coverage.heard + coverage.missed) or 1)
    percent = math.floor(1000 * share + (1e-6 if coverage.spells else 0.5)) / 10
    amount = f"{percent:g}%" if percent or not share else "Under 0.1%"
    words = f"{amount} of the time was heard, in windows of {length(history.source.window)}."
    if coverage.schedule:
        words += (
            f" A usual one has {length(coverage.schedule)} of audio, as from a recorder on a "
            "schedule, so only those with less are marked."
        )
    longest = sorted(coverage.spells, key=lambda spell: -spell.seconds)[:MOST_SPELLS]
    items = [_spell(history, spell) for spell in sorted(longest, key=lambda spell: spell.start)]
    if others := len(coverage.spells) - len(longest):
        items.append(f"<li><span></span><span>and {others:,} more</span></li>")
    return (
        f'<article>{_heading(history, is_one)}<p class="aside">{words}</p>'
        f"{pictures.calendar(history, coverage.conditions)}"
        f'<ul class="spells">{"".join(items)}</ul></article>'
    )


def _spell(history: History, spell: Outage) -> str:
    kind, what = ("dead_air", "of dead air") if spell.is_dead_air else ("missed", "missed")
    when = span(history.local(spell.start), history.local(spell.end))
    within = "within " if spell.seconds < 0.9 * (spell.end - spell.start) else ""
    cause = f' <span class="aside">({escape(spell.cause)})</span>' if spell.cause else ""
    return (
        f'<li><b><i class="{kind}"></i>{length(spell.seconds)} {what}</b>'
        f"<span>{within}{when}{cause}</span></li>"
    )


def _unusual(histories: Sequence[History], shown: Sequence[Anomaly]) -> str:
    if not shown:
        return f"<b>Too soon to say.</b> That takes {FEWEST_WINDOWS} windows with sound."
    count = sum(int((history.scores >= STANDS_OUT).sum()) for history in histories)
    if all(history.is_daily for history in histories):
        usual = "what is usual at that time of day"
    else:
        usual = f"what is usual (which after {FEWEST_DAYS} days goes by the time of day)"
    if not count:
        return f'<b class="good">None stands out</b> from {usual}. These come nearest.'
    verb = "stands" if count == 1 else "stand"
    told = sum(len(anomaly.run) for anomaly in shown)
    rest = " These come first, and the CSV has them all." if count > told else ""
    return f'<b class="odd">{plural(count, "window")} {verb} out</b> from {usual}.{rest}'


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


def _card(anomaly: Anomaly, rank: int | None, is_one: bool) -> str:
    history, index, run = anomaly.history, anomaly.index, anomaly.run
    window = history.windows[index]

    def when(first: int, last: int) -> str:
        return span(history.local(history.starts[first]), history.local(history.ends[last]))

    facts = [f"novelty {anomaly.score:.1f}", f"{window['level']:.0f} dBFS".replace("-", "−")]
    facts.append(f"{length(window['heard'])} heard")
    words = explain(history, index) if rank else "An ordinary window, to compare the others with."
    if len(run) > 1:
        words += f" It was so for {plural(len(run), 'window')}: {when(run[0], run[-1])}."
    name = "" if is_one else f"<bdi>{escape(history.source.name)}</bdi> · "
    kind = "odd" if anomaly.score >= STANDS_OUT else "plain"
    return (
        f'<article class="card {kind}" id="unusual-{rank or "not"}"><div>'
        f'<h3><span class="rank">{rank or "="}</span><span>{name}{when(index, index)}</span></h3>'
        f'<p>{words}</p><p class="aside">{" · ".join(facts)}</p>{_player(window["path"])}</div>'
        f"{pictures.spectrum(history, index)}</article>"
    )


def _player(path: str | None) -> str:
    if path is None:
        return '<p class="aside">Its summary is not in the archive.</p>'
    try:
        with soundfile.SoundFile(path) as file:
            y = file.read(PLAYER_SECONDS * file.samplerate, "float32", always_2d=True)[:, 0]
    except soundfile.SoundFileError:
        y = np.empty(0)
    if not len(y):
        return '<p class="aside">Its summary is damaged.</p>'
    mp3 = pictures.data_url("audio/mpeg", _to_mp3(y, file.samplerate))
    return f'<audio controls src="{mp3}"></audio>'


def _to_mp3(y: Audio, sr: int) -> bytes:
    """Every browser plays it, and it is a sixth of the size. A quiet field is made audible."""
    gain = min(0.9 / (np.abs(y).max() + 1e-9), 0.1 / (np.std(y) + 1e-9))
    frame = av.AudioFrame.from_ndarray((gain * y[None]).astype(np.float32), "fltp", "mono")
    frame.sample_rate = sr
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        hurry = {"compression_level": "7"}
        stream = container.add_stream("mp3", PLAYER_SR, hurry, layout="mono", bit_rate=64000)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def _sound(history: History, shown: Sequence[Anomaly], is_one: bool) -> str:
    if np.isnan(history.curves).all():
        picture = '<p class="aside">There was no sound.</p>'
    else:
        marks = [
            (anomaly.index, str(rank))
            for rank, anomaly in enumerate(shown, 1)
            if anomaly.history is history and anomaly.score >= STANDS_OUT
        ]
        picture = pictures.spectrogram(history, marks[::-1], in_full=is_one)
    return f"<article>{_heading(history, is_one)}{picture}</article>"


def _heading(history: History, is_one: bool) -> str:
    name, zone = escape(history.source.name), escape(str(history.zone))
    return "" if is_one else f'<h3><bdi>{name}</bdi> <span class="aside">{zone}</span></h3>'
