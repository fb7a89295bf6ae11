"""Passing alerts on: to each station's command, and to its notify URLs."""

from musum_stream.errors import SourceError
from musum_stream.run.alarm.hook import PARTING, Hook
from musum_stream.run.alarm.notify import Notifier
from musum_stream.run.alerts import FLOOR
from musum_stream.run.events import AlertEvent, Emit, ErrorEvent
from musum_stream.run.plan import Plan


def down_at_the_start(error: SourceError) -> AlertEvent:
    return AlertEvent("dead_air", 0.0, FLOOR, 0.0, str(error))


class Alarm:
    """For one thread, which must poll it."""

    def __init__(self) -> None:
        self._stations: dict[str, tuple[Plan, Emit]] = {}
        self._hooks: dict[str, Hook] = {}
        self._notifier = Notifier(lambda name, text: self._stations[name][1](ErrorEvent(text)))

    def add(self, name: str, plan: Plan, emit: Emit) -> None:
        self._stations[name] = plan, emit
        self._hooks.pop(name, None)
        if plan.on_alert:
            self._hooks[name] = Hook(plan.on_alert, emit)

    def send(self, name: str, alert: AlertEvent) -> None:
        self._notifier.send(name, alert, self._stations[name][0].notify)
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
