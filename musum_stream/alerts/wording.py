"""Alerts in words, for the terminal and for messages."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, tzinfo

from musum_stream.alerts.kinds import is_end, kind_of
from musum_stream.events import AlertEvent, bare_cause
from musum_stream.units import format_length

SEPARATOR = 2  # characters that a service puts between the title and the body


def headline(alert: AlertEvent) -> str:
    kind = kind_of(alert)
    return kind.end_label if kind.end_label and is_end(alert) else kind.label


def describe_alert(alert: AlertEvent) -> str:
    """Say what happened, when, for how long and why."""
    kind, words = kind_of(alert), headline(alert)
    if is_end(alert) and alert.seconds is not None:
        words += f" after {format_length(alert.seconds)} of {kind.label}"
    words += (
        f" {'since' if kind.is_fault else 'at'} {_moment(alert.since or alert.time, alert.zone)}"
    )
    if alert.unwatched >= 1:
        words += f", with {format_length(alert.unwatched)} not watched"
    if alert.cause:
        return f"{words} ({bare_cause(alert.cause)})"
    return words if is_end(alert) else f"{words} (the level is {alert.level:.0f} dBFS)"


def compose(alerts: Sequence[tuple[str, AlertEvent, int]], limit: int) -> tuple[str, str]:
    """Return a message's title and body, which have at most `limit` characters together.

    Each alert comes with its station's name, and the number of alerts that it stands for.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    starts: dict[str, datetime] = {}
    lines = []
    for station, alert, count in alerts:
        what, start = headline(alert), alert.time if is_end(alert) else alert.since or alert.time
        groups[what].append(station)
        starts[what] = min(starts.get(what, start), start)
        flapping = f" It is flapping: {count} alerts came since the last message." * (count > 2)
        lines.append(f"{station}: {describe_alert(alert)}.{flapping}")
    title = "; ".join(
        f"{names[0] if len(names) == 1 else f'{len(names)} stations'}: {what}"
        for what, names in groups.items()
    )
    title = _shortened(title, limit // 3)
    limit -= len(title) + SEPARATOR
    body = "\n".join(lines)
    if len(lines) > 1 and len(body) > limit * 2 / 3:  # escaping for Markdown needs room too
        body = "\n".join(
            f"Since {_moment(starts[what], alerts[0][1].zone)}, {what}: {', '.join(names)}."
            for what, names in groups.items()
        )
    # A server chooses the words of its errors, and must not call @everyone with them.
    return title.replace("@", "＠"), _shortened(body, limit).replace("@", "＠")


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def _moment(moment: datetime, zone: tzinfo | None) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
