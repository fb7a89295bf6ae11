"""Passing alerts on: to each station's command, and to its notify URLs."""

import time
from collections.abc import Sequence

from musum_stream.alerts.command import GRACE_PERIOD, AlertCommand
from musum_stream.alerts.detectors import FLOOR
from musum_stream.alerts.notify import Sender
from musum_stream.errors import SourceError
from musum_stream.events import AlertEvent, Emit, ErrorEvent

CLOSING_SECONDS = 6.0  # for the messages that are left when the run ends


def down_at_the_start(error: SourceError) -> AlertEvent:
    return AlertEvent("dead_air", 0.0, FLOOR, 0.0, str(error))


class AlertDispatcher:
    """For one thread, which must poll it."""

    def __init__(self) -> None:
        self._stations: dict[str, tuple[Sequence[str], Emit]] = {}
        self._commands: dict[str, AlertCommand] = {}
        self._senders: dict[str, Sender] = {}  # by URL; stations share them

    def add(self, name: str, command: str | None, notify: Sequence[str], emit: Emit) -> None:
        self._stations[name] = notify, emit
        self._commands.pop(name, None)
        if command:
            self._commands[name] = AlertCommand(command, emit)

    def send(self, name: str, alert: AlertEvent) -> None:
        for url in dict.fromkeys(self._stations[name][0]):
            if url not in self._senders:
                self._senders[url] = Sender(url, self._report)
            self._senders[url].send(name, alert)
        if name in self._commands:
            self._commands[name].send(alert.to_json(name))

    def poll(self) -> None:
        for command in self._commands.values():
            command.poll()

    def wind_up(self, name: str, waited: float) -> bool:
        """Say whether the commands of a station that ended `waited` seconds ago are over."""
        return name not in self._commands or self._commands[name].wind_up(waited)

    def close(self) -> None:
        """Send the messages that are left, and leave no command running."""
        senders, self._senders = self._senders.values(), {}
        deadline = time.monotonic() + CLOSING_SECONDS
        for sender in senders:
            sender.close()
        for sender in senders:
            sender.join(deadline)
        for command in self._commands.values():
            command.wind_up(GRACE_PERIOD)

    def _report(self, name: str, message: str) -> None:
        self._stations[name][1](ErrorEvent(message))
