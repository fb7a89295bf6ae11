"""Running many stations on one scheduler, and keeping them in step with the station list."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias, TypeVar

from musum_stream.errors import MusumError, SilenceError
from musum_stream.events import ErrorEvent, Event, NoticeEvent
from musum_stream.logs import about_station, cause_of, get_logger, log_failure
from musum_stream.monitor.station_list import StationConfig, read_stations
from musum_stream.monitor.stats import RunStats
from musum_stream.run.opening import Opening, with_outputs
from musum_stream.run.plan import Plan
from musum_stream.run.scheduler import Scheduler
from musum_stream.run.session import TICK, Session
from musum_stream.runtime.threads import Threads

log = get_logger(__name__)

T = TypeVar("T")

RESTART_SECONDS = 30.0


@dataclass(eq=False)
class Station:
    """A name in the station list. It outlasts the sessions that a reload or a failure replaces."""

    name: str
    started: StationConfig  # the last settings that could be started, or else the first
    wanted: StationConfig | None = None  # None once it has left the list
    session: Session | None = None
    start_at: float = math.inf  # when to start `wanted`: −∞ is at once, and ∞ is never
    heard_before: float = 0.0
    stats: RunStats = field(default_factory=RunStats)

    @property
    def plan(self) -> Plan:
        return self.started.plan

    @property
    def heard(self) -> float:
        return self.heard_before + (session.heard if (session := self.session) else 0.0)


# An event with no station is about the list itself.
StationEvent: TypeAlias = tuple[Station | None, Event]
StationEvents: TypeAlias = Iterator[StationEvent]


class Supervisor:
    """Iterate for the events of every station, until it is stopped or they have all ended.

    `stop`, `reload` and `request_summary` are safe in a signal handler.
    """

    live = True

    def __init__(self, path: str) -> None:
        """Read the list and claim every station's outputs, or raise."""
        self.stations: dict[str, Station] = {}  # replaced whole, since other threads read it
        self.list_error: str | None = None  # why the last reload was refused
        self.has_failed = False  # a station has ended without writing its results
        self._path = path
        self._known: dict[str, Station] = {}  # also removed ones, which may still have events
        self.threads = Threads()  # if one of these fails, iterating raises
        self._scheduler = Scheduler(self.threads)
        self.is_stopping = self._is_reloading = False
        self._set_configs(self._read_list())
        for station in self.stations.values():
            try:
                self._start(station, station.started, self._open(station, station.started))
            except MusumError as error:
                self._scheduler.close()
                raise type(error)(f"{path}: station {station.name!r}: {error}") from None

    def stop(self) -> None:
        self.is_stopping = True
        self._scheduler.stop()

    def reload(self) -> None:
        self._is_reloading = True

    def request_summary(self) -> None:
        self._scheduler.request_summaries()

    def __iter__(self) -> StationEvents:
        with closing(self._scheduler):
            while True:
                updated_at = -math.inf
                for event in self._with_stations(self._scheduler):
                    yield event
                    if (now := time.monotonic()) > updated_at + TICK:
                        updated_at = now
                        yield from self._update()
                yield from self._update()
                if not any(map(self._is_active, self.stations.values())):
                    break
                time.sleep(TICK)
            yield from self._with_stations(self._scheduler.finish())

    def _with_stations(self, events: Iterable[tuple[str, Event]]) -> StationEvents:
        return ((self._known[name], event) for name, event in events)

    def _wait_for(
        self, station: Station | None, name: str, function: Callable[[], T]
    ) -> Generator[StationEvent, None, T]:
        """Return the result of a function that may hang. The stations' events go on meanwhile."""
        opening = Opening(name, function)
        for message in opening.wait(lambda: self.is_stopping or self.threads.failure):
            yield from self._with_stations(self._scheduler.waiting_events())
            if message:
                yield station, ErrorEvent(message)
        return opening.take_result()

    def _is_active(self, station: Station) -> bool:
        return bool(station.session) or (station.start_at < math.inf and not self.is_stopping)

    def _update(self) -> StationEvents:
        if self.is_stopping:
            self._scheduler.stop()  # again, for any session that started as the signal came
        elif self._is_reloading:
            self._is_reloading = False
            yield from self._reload_list()
        for station in self.stations.values():
            if (session := station.session) and session.is_finished:
                yield from self._retire(station, session)
            elif session and station.wanted != station.started:
                session.stop()
            if station.session is None and station.wanted is None:
                self.stations = {k: v for k, v in self.stations.items() if v is not station}
            elif station.session is None and time.monotonic() >= station.start_at:
                yield from self._restart(station)

    def _reload_list(self) -> StationEvents:
        old = {name: station.wanted for name, station in self.stations.items() if station.wanted}
        try:
            name = f"{self._path} and the files that it names"
            new = yield from self._wait_for(None, name, self._read_list)
        except Exception as error:
            log_failure(log, f"Cannot read {self._path} again", error)
            self.list_error = f"{cause_of(error)} The stations go on as they were."
            yield None, ErrorEvent(self.list_error)
            return
        self.list_error = None
        self._set_configs(new)
        changes = {
            "added": [name for name in new if name not in old],
            "changed": [name for name in new if name in old and new[name] != old[name]],
            "removed": [name for name in old if name not in new],
        }
        words = [f"{what} {', '.join(names)}" for what, names in changes.items() if names]
        outcome = "; ".join(words) or "nothing changed"
        yield None, NoticeEvent(f"read {self._path} again: {outcome}.")

    def _read_list(self) -> dict[str, StationConfig]:
        """Read the list, and the history of each station that is new to it."""
        configs = read_stations(self._path)
        for name in configs.keys() - self._known.keys():
            self._known[name] = Station(name, started=configs[name])
            self._known[name].stats.load_history(configs[name].plan)
        return configs

    def _set_configs(self, configs: dict[str, StationConfig]) -> None:
        for name, station in self._known.items():
            station.stats.forget_error()  # if its cause remains, it will be reported again
            if configs.get(name) != station.wanted or station.start_at < math.inf:
                station.wanted, station.start_at = configs.get(name), -math.inf
        self.stations = {name: self._known[name] for name in [*configs, *self.stations]}

    def _retire(self, station: Station, session: Session) -> StationEvents:
        self._scheduler.remove(station.name)
        station.session, station.heard_before = None, station.heard
        error = session.error
        if session.has_failed or (error and not isinstance(error, SilenceError)):
            self.has_failed |= self.is_stopping or not session.source.live
            if session.source.live:
                station.start_at = min(station.start_at, time.monotonic() + RESTART_SECONDS)
        if station.start_at > -math.inf:
            station.stats.end(cause_of(error) if error else None)
        if error:
            log_failure(log, f"{station.name} has stopped", error)
            yield station, ErrorEvent(cause_of(error))

    def _restart(self, station: Station) -> StationEvents:
        """Start the wanted settings or, if they are refused, the ones that ran before."""
        if self.is_stopping or (config := station.wanted) is None:
            return
        name = with_outputs("the station", config.plan)
        try:
            session = yield from self._wait_for(station, name, partial(self._open, station, config))
        except Exception as error:  # whatever it is, it must not end the other stations
            log_failure(log, f"Cannot start {station.name}", error)
            yield from self._refuse(station, cause_of(error))
        else:
            self._start(station, config, session)

    def _refuse(self, station: Station, cause: str) -> StationEvents:
        if self.is_stopping:
            yield station, ErrorEvent(cause)
        elif station.wanted != station.started and station.heard:
            station.wanted = station.started
            yield station, ErrorEvent(f"{cause} It goes on with its old settings.")
            yield from self._restart(station)
        else:
            station.start_at = time.monotonic() + RESTART_SECONDS
            if not (station.stats.ending and station.stats.ending.cause == cause):
                station.stats.end(cause)
                yield station, ErrorEvent(f"{cause} It will be tried again.")

    def _open(self, station: Station, config: StationConfig) -> Session:
        name, faults = station.name, station.stats.interrupted_faults()
        with about_station(name):
            session = self._scheduler.open(name, config.open(name), config.plan, faults=faults)
        session.station = name
        return session

    def _start(self, station: Station, config: StationConfig, session: Session) -> None:
        station.session = session
        self._scheduler.add(session)
        if config != station.started:
            station.stats.forget_error()  # it was about the old settings
        station.started, station.start_at = config, math.inf
        station.stats.resume()
