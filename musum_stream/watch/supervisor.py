"""Many stations on one driver, kept in step with their list."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeAlias

from musum_stream.errors import MusumError, SilenceError
from musum_stream.events import ErrorEvent, Event, NoticeEvent
from musum_stream.run.plan import Plan
from musum_stream.run.scheduler import Scheduler
from musum_stream.run.session import TICK, Session
from musum_stream.run.stats import RunStats, cause_of
from musum_stream.watch.station_list import StationConfig, read_stations

RESTART_SECONDS = 30.0


@dataclass(eq=False)
class Station:
    """A name in the list. It outlasts the stations that a reload or a failure replaces."""

    name: str
    started: StationConfig  # the last that could be started, or else the first
    wanted: StationConfig | None = None  # None once it has left the list
    station: Session | None = None
    start_at: float = math.inf  # when to start what is wanted: −∞ for at once, and ∞ for never
    heard_before: float = 0.0
    tally: RunStats = field(default_factory=RunStats)

    @property
    def plan(self) -> Plan:
        return self.started.plan

    @property
    def heard(self) -> float:
        return self.heard_before + (station.heard if (station := self.station) else 0.0)


PendingAlert: TypeAlias = Iterator[tuple[Station | None, Event]]  # with None, it is about the list


class Supervisor:
    """Iterate for the events of every station, until it is stopped or they have all ended.

    `stop`, `reload` and `request_summary` are safe in a signal handler.
    """

    live = True

    def __init__(self, path: str) -> None:
        """Read the list and claim every station's outputs, or raise."""
        self.members: dict[str, Station] = {}  # replaced whole, since other threads read it
        self.complaint: str | None = None  # while the file is not the list that is running
        self.has_failed = False  # a station has ended without writing what it heard
        self._path = path
        self._known: dict[str, Station] = {}  # with those that left, whose last events may follow
        self._scheduler = Scheduler()
        self._is_stopping = self._is_reloading = False
        self._want(read_stations(path))
        for member in self.members.values():
            try:
                self._start(member, member.started)
            except MusumError as error:
                self._scheduler.close()
                raise type(error)(f"{path}: station {member.name!r}: {error}") from None

    @property
    def is_stopping(self) -> bool:
        return self._is_stopping

    def stop(self) -> None:
        self._is_stopping = True
        self._scheduler.stop()

    def reload(self) -> None:
        self._is_reloading = True

    def request_summary(self) -> None:
        self._scheduler.request_summaries()

    def __iter__(self) -> PendingAlert:
        with closing(self._scheduler):
            while True:
                tended = -math.inf
                for name, event in self._scheduler:
                    if (now := time.monotonic()) > tended + TICK:
                        tended = now
                        yield from self._tend()
                    yield self._known[name], event
                yield from self._tend()
                if not any(map(self._has_future, self.members.values())):
                    break
                time.sleep(TICK)

    def _has_future(self, member: Station) -> bool:
        return bool(member.station) or (member.start_at < math.inf and not self._is_stopping)

    def _tend(self) -> PendingAlert:
        if self._is_stopping:
            self._scheduler.stop()  # also any that began as the signal came
        elif self._is_reloading:
            self._is_reloading = False
            yield None, self._read_again()
        for member in self.members.values():
            if (station := member.station) and station.is_finished:
                yield from self._retire(member, station)
            elif station and member.wanted != member.started:
                station.stop()
            if member.station is None and member.wanted is None:
                self.members = {name: m for name, m in self.members.items() if m is not member}
            elif member.station is None and time.monotonic() >= member.start_at:
                yield from self._restart(member)

    def _read_again(self) -> Event:
        old = {name: member.wanted for name, member in self.members.items() if member.wanted}
        try:
            new = read_stations(self._path)
        except MusumError as error:
            self.complaint = f"{error} The stations go on as they were."
            return ErrorEvent(self.complaint)
        self.complaint = None
        self._want(new)
        changes = {
            "added": [name for name in new if name not in old],
            "changed": [name for name in new if name in old and new[name] != old[name]],
            "removed": [name for name in old if name not in new],
        }
        words = [f"{what} {', '.join(names)}" for what, names in changes.items() if names]
        return NoticeEvent(f"read {self._path} again: {'; '.join(words) or 'nothing changed'}.")

    def _want(self, entries: dict[str, StationConfig]) -> None:
        for name in entries.keys() - self._known.keys():
            self._known[name] = Station(name, started=entries[name])
            self._known[name].tally.recall(entries[name].plan, with_faults=True)
        for name, member in self._known.items():
            member.tally.forget_error()  # if its cause remains, it will be reported again
            if entries.get(name) != member.wanted or member.start_at < math.inf:
                member.wanted, member.start_at = entries.get(name), -math.inf
        self.members = {name: self._known[name] for name in [*entries, *self.members]}

    def _retire(self, member: Station, station: Session) -> PendingAlert:
        self._scheduler.remove(member.name)
        member.station, member.heard_before = None, member.heard
        error = station.error
        if error and not isinstance(error, SilenceError):
            self.has_failed |= self._is_stopping or not station.source.live
            if station.source.live:
                member.start_at = min(member.start_at, time.monotonic() + RESTART_SECONDS)
        if member.start_at > -math.inf:
            member.tally.end(cause_of(error) if error else None)
        if error:
            yield member, ErrorEvent(cause_of(error))

    def _restart(self, member: Station) -> PendingAlert:
        """Start what is wanted or, failing that, what ran before."""
        if self._is_stopping or member.wanted is None:
            return
        try:
            self._start(member, member.wanted)
        except MusumError as error:
            if member.wanted != member.started and member.heard:
                member.wanted = member.started
                yield member, ErrorEvent(f"{error} It goes on with its old settings.")
                yield from self._restart(member)
                return
            member.start_at = time.monotonic() + RESTART_SECONDS
            if not (member.tally.ending and member.tally.ending.cause == cause_of(error)):
                member.tally.end(cause_of(error))
                yield member, ErrorEvent(f"{error} It will be tried again.")

    def _start(self, member: Station, entry: StationConfig) -> None:
        name, faults = member.name, member.tally.interrupted_faults()
        member.station = self._scheduler.add(name, entry.open(name), entry.plan, faults=faults)
        if entry != member.started:
            member.tally.forget_error()  # it was about the old settings
        member.started, member.start_at = entry, math.inf
        member.tally.resume()
