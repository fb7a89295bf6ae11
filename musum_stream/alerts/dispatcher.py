"""Passing alerts on to each station's command and notify URLs, unless the station is muted."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Protocol, TypeAlias

from musum_stream.alerts.command import AlertCommand
from musum_stream.alerts.detectors.level import FLOOR
from musum_stream.alerts.kinds import DEAD_AIR, Kind, is_end, kind_of
from musum_stream.alerts.notify import Sender
from musum_stream.errors import SourceError
from musum_stream.events import AlertEvent, Emit, ErrorEvent
from musum_stream.periods import Period, parse_periods
from musum_stream.runtime.threads import Threads

# A URL, which stations share, or a station's name and its command.
Recipient: TypeAlias = str | tuple[str, str]


def down_at_the_start(error: SourceError, zone: tzinfo | None) -> AlertEvent:
    return AlertEvent(DEAD_AIR.name, 0.0, FLOOR, 0.0, str(error), zone=zone)


class AlertOptions(Protocol):
    """The options of a `Plan` that say who is told, and when."""

    @property
    def on_alert(self) -> str | None: ...
    @property
    def notify(self) -> Sequence[str]: ...
    @property
    def mute(self) -> Sequence[str]: ...
    @property
    def zone(self) -> tzinfo | None: ...


@dataclass
class Route:
    """Where one station's alerts go."""

    emit: Emit
    mute: list[Period]
    zone: tzinfo | None
    faults: dict[Kind, AlertEvent]  # those in progress
    unsent: dict[Recipient, list[AlertEvent]]

    def is_muted(self, when: datetime | None = None) -> bool:
        local = datetime.fromtimestamp(when.timestamp() if when else time.time(), self.zone)
        return any(period.holds(local) for period in self.mute)


class AlertDispatcher:
    """For one thread, which must poll each station that is running."""

    def __init__(self, threads: Threads | None = None) -> None:
        self._threads = threads or Threads()
        self._routes: dict[str, Route] = {}
        self._senders: dict[Recipient, Sender | AlertCommand] = {}

    def add(self, name: str, options: AlertOptions, emit: Emit) -> None:
        """Add a station, or change it. Its new recipients are told of the faults in progress."""
        old = self._routes.get(name)
        faults, unsent = (old.faults, old.unsent) if old else ({}, {})
        recipients: list[Recipient] = list(options.notify)
        for url in set(options.notify) - self._senders.keys():
            self._senders[url] = Sender(url, self._report, self._threads)
        if options.on_alert:
            recipients.append(key := (name, options.on_alert))
            if key not in self._senders:
                self._senders[key] = AlertCommand(options.on_alert, emit, self._threads)
        self._routes[name] = Route(
            emit,
            parse_periods(options.mute),
            options.zone,
            faults,
            {each: unsent.get(each, list(faults.values())) for each in recipients},
        )

    def send(self, name: str, alert: AlertEvent) -> None:
        route, kind = self._routes[name], kind_of(alert)
        start = route.faults.pop(kind, None)
        if kind.is_fault and not is_end(alert):
            route.faults[kind] = alert
        is_muted = route.is_muted()
        if is_muted and alert.unwatched and not start:
            # An earlier process found this fault, and sent it unless that time was muted too.
            was_sent = not route.is_muted(alert.since)
            if (was_sent and not is_end(alert)) or (is_end(alert) and not was_sent):
                return
        for unsent in route.unsent.values():
            if start and start in unsent:
                unsent.remove(start)
                if is_end(alert):
                    continue  # this recipient never knew of the fault
            if kind.is_fault or not is_muted:
                unsent.append(alert)
        self.poll(name)

    def poll(self, name: str) -> None:
        """Send what is waiting, unless the station is muted."""
        route = self._routes[name]
        for recipient, unsent in route.unsent.items():
            while unsent and not route.is_muted():
                self._senders[recipient].send(name, unsent.pop(0))

    def close(self) -> None:
        """Send the messages that are left, and leave no command running."""
        senders, self._senders = self._senders.values(), {}
        for sender in senders:
            sender.close()
        for sender in senders:
            sender.join()

    def _report(self, name: str, message: str) -> None:
        self._routes[name].emit(ErrorEvent(message))
