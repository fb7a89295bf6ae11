"""The table of alert kinds.

The terminal, the pages, the metrics, messages and the report all take their words from here. To add
a kind, write its detector and give it a row.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from musum_stream.alerts.detectors.base import Detector
from musum_stream.alerts.detectors.change import ChangeDetector
from musum_stream.alerts.detectors.channel import ChannelDetector
from musum_stream.alerts.detectors.clipping import ClippingDetector
from musum_stream.alerts.detectors.stuck import StuckDetector
from musum_stream.events import AlertEvent


@dataclass(frozen=True)
class Kind:
    """A fault, which lasts until a second alert ends it, or something that happens in a moment."""

    name: str  # the `kind` of its alert
    label: str  # what people are told
    detector: type[Detector] | None  # the monitor runs that of dead air itself
    end_label: str | None = None  # what they are told when it ends; None if it does not last
    end_name: str = "cleared"  # the `kind` of the alert that ends it

    @property
    def is_fault(self) -> bool:
        return self.end_label is not None


DEAD_AIR = Kind("dead_air", "dead air", None, "sound is back", end_name="recovered")
# The most serious comes first.
KINDS = {
    kind.name: kind
    for kind in [
        DEAD_AIR,
        Kind("stuck", "stuck audio", StuckDetector, "the loop has ended"),
        Kind("channel", "channel failure", ChannelDetector, "the channels are back"),
        Kind("clipping", "clipping", ClippingDetector, "the sound is clean again"),
        Kind("change", "sound changed", ChangeDetector),
    ]
}
FAULTS = [kind for kind in KINDS.values() if kind.is_fault]
ALERT_NAMES = list(dict.fromkeys([*KINDS, *(kind.end_name for kind in FAULTS)]))
_BY_NAME = {kind.end_name: kind for kind in FAULTS} | KINDS


def kind_of(alert: AlertEvent) -> Kind:
    """Return the kind that an alert raises or ends."""
    return _BY_NAME[alert.fault or alert.kind]


def is_end(alert: AlertEvent) -> bool:
    return alert.kind not in KINDS


@dataclass
class Incident:
    """An alert together with the alert that ended it, if there is one."""

    kind: Kind
    first: AlertEvent
    last: AlertEvent

    @property
    def start(self) -> datetime:
        return self.first.since or self.first.time

    @property
    def end(self) -> datetime | None:
        if not is_end(self.last):
            return None
        if self.last.seconds is None:
            return self.last.time
        return self.start + timedelta(seconds=self.last.seconds + self.last.unwatched)

    @property
    def cause(self) -> str | None:
        return self.last.cause or self.first.cause


def incidents(alerts: Iterable[AlertEvent]) -> list[Incident]:
    """Pair the start of each fault with its end. The alerts must be in order of time."""
    found: list[Incident] = []
    unended: dict[Kind, Incident] = {}
    for alert in alerts:
        if (alert.fault or alert.kind) not in _BY_NAME:
            continue  # a later version wrote it to the archive
        kind = kind_of(alert)
        incident = unended.pop(kind, None)
        # After a restart, a fault that goes on is raised again with the same start.
        if incident and (is_end(alert) or alert.unwatched):
            incident.last = alert
        else:
            found.append(incident := Incident(kind, alert, alert))
        if not is_end(alert):
            unended[kind] = incident
    return found
