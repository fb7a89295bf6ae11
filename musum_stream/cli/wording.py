"""The line that the terminal shows for each event."""

import math

from musum_stream.alerts.wording import describe_alert
from musum_stream.events import (
    AlertEvent,
    ArchivedEvent,
    ErrorEvent,
    Event,
    GapEvent,
    NoticeEvent,
    SilenceEvent,
    StateEvent,
    StatusEvent,
    SummaryEvent,
    TitleEvent,
    bare_cause,
)
from musum_stream.formats.tags import Tags
from musum_stream.methods import METHODS
from musum_stream.summary import STEADY_FRAMES, Summary
from musum_stream.units import format_length, format_time, plural

MOST_NAMED = 3  # files that were left out
UNSTEADY = f" With under {STEADY_FRAMES} frames, the KL is unreliable."


def describe(event: Event) -> str:
    match event:
        case SummaryEvent(summary, path):
            done = f"Wrote {where(path)}" if path else "Made a summary that was not kept"
            return (
                f"{done}: {format_time(summary.duration)} "
                f"at {summary.sr} Hz, from {format_time(summary.heard)}{skimmed_from(summary)}. "
                + _verdict(summary)
                + (f" {words}" if (words := network_loss(summary)) else "")
            )
        case ArchivedEvent():
            return _describe_archived(event)
        case StateEvent(path, heard):
            return f"Wrote {path}: a state that covers {format_time(heard)} of audio."
        case StatusEvent(heard, level=level, trouble=trouble):
            line = f"Heard {format_time(heard)}, level {level:.0f} dBFS"
            return f"{line} ({trouble})" if trouble else line
        case GapEvent(seconds, reason):
            return f"Gap{f' of {format_time(seconds)}' if seconds else ''}: {reason}."
        case AlertEvent(_, at):
            return f"Alert at {format_time(at)}: {describe_alert(event)}."
        case NoticeEvent(message):
            return f"Note: {message}"
        case TitleEvent(title):
            return f"Now playing: {title}" if title else "The station has cleared its title."
        case SilenceEvent(path, heard):
            what = "Only silence" if heard >= 1 else "Only silence, or less than a frame,"
            cause = f"{what} in {format_time(heard)}" if heard else "Nothing was heard"
            return f"{cause}, so {f'{path} was not' if path else 'no summary was'} written."
        case ErrorEvent(message):
            return f"Warning: {message}"
    raise TypeError(event)


def _describe_archived(event: ArchivedEvent) -> str:
    when = "with no dates"
    if event.first and event.last:
        times = dict.fromkeys(f"{time:%Y-%m-%d %H:%M}" for time in (event.first, event.last))
        origin = event.zone_from if event.zone_from == "the default" else f"from {event.zone_from}"
        when = f"dated {' to '.join(times)} in {event.zone} ({origin})"
    counts = {
        "added": event.added,
        "already archived": event.known,
        "not read to the end": event.files - event.added - event.known - len(event.left_out),
        f"left out ({_first_few(event.left_out)})": len(event.left_out),
    }
    done = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if damaged := event.damaged:
        verb = "is" if len(damaged) == 1 else "are"
        done += f". {len(damaged):,} {verb} cut off or damaged ({_first_few(damaged)})"
    return f"{event.name}: {plural(event.files, 'file')} {when}: {done}."


def _first_few(names: tuple[str, ...]) -> str:
    return ", ".join(names[:MOST_NAMED]) + ", ..." * (len(names) > MOST_NAMED)


def describe_for_station(event: Event) -> str:
    """Describe an event for someone who watches stations, and does not judge summaries."""
    match event:
        case SummaryEvent(summary, path):
            lengths = (
                f"{format_length(summary.duration)} chosen from {format_length(summary.heard)}"
            )
            return f"Wrote {path or 'a summary'}: {lengths}."
        case StatusEvent(trouble=str(trouble)):
            return f"Down ({bare_cause(trouble)}). Reconnecting."
        case AlertEvent():
            return f"Alert: {describe_alert(event)}."
    return describe(event)


def where(path: str | None) -> str:
    """Return the words that follow "Wrote"."""
    return "to standard output" if path == "-" else path or "no file"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{round(value, 6):.3g}" if value < 1000 else f"{value:,.0f}"


def skimmed_from(summary: Summary | Tags) -> str:
    return f" of {format_time(summary.length)} (skimmed)" if summary.length else ""


def network_loss(summary: Summary | Tags) -> str:
    """Describe the loss under the network that chose a summary, if it was measured."""
    if summary.embedding_loss is None or summary.embedding_loss_crops is None:
        return ""
    about = "an estimated " if summary.embedding_loss_estimated else ""
    return (
        f"Under {summary.embedder} the loss is {about}{summary.embedding_loss:.3g}, against "
        f"{summary.embedding_loss_crops:.3g} for evenly spaced crops."
    )


def _verdict(summary: Summary) -> str:
    if has_kl(summary.method):
        return f"{'Estimated KL' if summary.skimmed else 'KL'} {describe_kl(summary)}"
    count = len(summary.highlights)
    if not count:
        return "No sound stands out, so it is all ordinary audio."
    holders = {highlight.piece for highlight in summary.highlights}
    rest = ", and the rest is ordinary audio" * (len(holders) < len(summary.spans))
    return f"It holds {'1 highlight' if count == 1 else f'{count} highlights'}{rest}."


def has_kl(method: str) -> bool:
    """Highlights are meant to be unlike their source, so their KL says nothing and is not shown."""
    return not (method in METHODS and METHODS[method].keeps_rare)


def describe_kl(summary: Summary | Tags) -> str:
    """Excerpts do not aim for a low KL, so theirs is not ranked against a random pick's."""
    is_of_excerpts = summary.method in METHODS and METHODS[summary.method].passages
    ranking = "" if is_of_excerpts else f", {_beside_random(summary.kl, summary.kl_random)}"
    return f"{summary.kl:.3g}{ranking}.{'' if summary.steady else _unsteady(summary)}"


def _unsteady(summary: Summary | Tags) -> str:
    enough = math.ceil(STEADY_FRAMES * summary.settings.frame_seconds)
    return f"{UNSTEADY} {enough} s of sound (-d {enough}) is enough."


def _beside_random(kl: float, kl_random: float) -> str:
    if kl_random < 1e-6 and kl < 0.01:  # rounding to FLAC loses a little
        return "no loss: it holds all of the sound"
    ratio = kl_random / max(kl, 1e-9)
    if ratio >= 1.1:
        return f"{_times(ratio)}× less loss than a random pick"
    if ratio > 1 / 1.1:
        return "about the loss of a random pick"
    return f"{_times(kl / max(kl_random, 1e-9))}× more loss than a random pick"


def _times(ratio: float) -> str:
    return f"{ratio:.1f}" if ratio < 3 else f"{ratio:,.0f}"
