"""The faults that a live source was in when its last run ended."""

import time

from musum_stream.alerts.kinds import DEAD_AIR, incidents
from musum_stream.archive.reader import Archive
from musum_stream.archive.version1 import ended_unnoticed
from musum_stream.events import AlertEvent, Fault

RECENT_ALERTS = 200


def recent_alerts(archive: Archive, name: str) -> list[AlertEvent]:
    return list(map(AlertEvent.from_row, archive.events(name, event="alert", last=RECENT_ALERTS)))


def unended_faults(archive: Archive, name: str, dead_level: float) -> list[Fault]:
    """Return the faults that have no end in the archive. The time since then was not watched."""
    alerts, faults = recent_alerts(archive, name), []
    for kind, incident in {each.kind: each for each in incidents(alerts)}.items():
        if not kind.is_fault or incident.end:
            continue
        alert = incident.last
        later = [row for row in archive.windows(name, alert.time) if row["start"] > alert.time]
        if kind is DEAD_AIR and ended_unnoticed(later, dead_level):
            continue
        watched_until = archive.extents(name)[:, 1].max(initial=alerts[-1].time.timestamp())
        faults.append(alert.to_fault().after_break(time.time() - float(watched_until)))
    return faults
