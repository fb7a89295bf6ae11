"""Passing alerts on: to each station's command, and to its notify URLs."""

from collections.abc import Sequence

from musum_stream.alerts.command import PARTING, AlertCommand
from musum_stream.alerts.detectors import FLOOR
from musum_stream.alerts.notify import Notifier
from musum_stream.errors import SourceError
from musum_stream.events import AlertEvent, Emit, ErrorEvent


def down_at_the_start(error: SourceError) -> AlertEvent:
    return AlertEvent("dead_air", 0.0, FLOOR, 0.0, str(error))


class AlertDispatcher:
    """For one thread, which must poll it."""

    def __init__(self) -> None:
        self._stations: dict[str, tuple[Sequence[str], Emit]] = {}
        self._hooks: dict[str, AlertCommand] = {}
        self._notifier = Notifier(lambda name, text: self._stations[name][1](ErrorEvent(text)))

    def add(self, name: str, command: str | None, notify: Sequence[str], emit: Emit) -> None:
        self._stations[name] = notify, emit
        self._hooks.pop(name, None)
        if command:
            self._hooks[name] = AlertCommand(command, emit)

    def send(self, name: str, alert: AlertEvent) -> None:
        self._notifier.send(name, alert, self._stations[name][0])
        if name in self._hooks:
            self._hooks[name].send(alert.to_json(name))

    def poll(self) -> None:
        for hook in self._hooks.values():
            hook.poll()

    def wind_up(self, name: str, waited: float) -> bool:
        """Say whether the commands of a station that ended `waited` seconds ago are over."""
        return name not in self._hooks or self._hooks[name].wind_up(waited)

    def close(self) -> None:
        """Send the notifications that are left, and leave no command running."""
        self._notifier.close()
        for name in self._hooks:
            self.wind_up(name, PARTING)
