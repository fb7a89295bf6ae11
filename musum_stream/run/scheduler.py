"""The threads and the clock that drive one station, or fifty.

Each station has a thread that reads. One more steps every engine, and one does their jobs.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from musum_stream.alerts.dispatcher import AlertDispatcher, down_at_the_start
from musum_stream.alerts.notify import check_urls
from musum_stream.errors import SourceError
from musum_stream.events import AlertEvent, Event, GapEvent, StatusEvent, TitleEvent
from musum_stream.run.clock import Now
from musum_stream.run.jobs import Job, Step
from musum_stream.run.plan import Plan
from musum_stream.run.session import PATIENCE, Session
from musum_stream.sources import Source, timeline

Events: TypeAlias = "queue.SimpleQueue[tuple[object, Event | None]]"  # None ends a station's

STATUS_BACKLOG = 1000  # events; a caller further behind than this is spared the statuses


def read_clock() -> Now:
    return Now(time.time(), timeline.now())


class Scheduler:
    """Add stations, and iterate for their events until all have finished. Then close it.

    A station that fails has an `error`, and the others go on.
    """

    def __init__(self) -> None:
        self.stations: dict[str, Session] = {}
        self._dispatcher = AlertDispatcher()
        self._events: Events = queue.SimpleQueue()
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._jobs: deque[tuple[Session, Job | Event | None]] = deque()
        self._has_jobs = threading.Condition()
        self._listening: list[Session] = []
        self._ending: dict[Session, float] = {}  # and since when
        self._unreported: dict[object, Session] = {}  # whose end the caller has not come to
        self._stepper: threading.Thread | None = None
        self._is_closed = False

    def add(
        self,
        name: str,
        source: Source,
        plan: Plan,
        default_out: bool = False,
        dead_for: float | None = None,
    ) -> Session:
        """Check a station's outputs, or raise. It listens once the driver is iterated.

        One that replaces a station in dead air has been `dead_for` so many seconds.
        """
        # Not the station itself, or a cycle would keep its reservoir until the next collection.
        key = object()
        try:
            check_urls(plan.notify)
            station = Session(
                name, source, plan, read_clock(), partial(_post, self._events, key), default_out
            )
        except BaseException:
            source.close()
            raise
        if dead_for is not None and station.engine.monitor:
            station.engine.monitor.dead_air.go_on_with(dead_for)
        self.stations = self.stations | {name: station}  # a new one, as other threads read it
        self._unreported[key] = station
        self._calls.put(partial(self._start, station))
        return station

    def remove(self, *names: str) -> None:
        """Stop stations, and wait until they have written their last files."""
        stations = [self.stations[name] for name in names]
        for station in stations:
            station.stop()
        while self._stepper and not all(station.is_finished for station in stations):
            time.sleep(PATIENCE / 4)
        self.stations = {name: each for name, each in self.stations.items() if name not in names}

    def stop(self) -> None:
        """Have every station write its last summary, and end. Safe in a signal handler."""
        for station in self.stations.values():
            station.stop()

    def __iter__(self) -> Iterator[tuple[Session, Event]]:
        if self._stepper is None:
            self._stepper = _thread("stepper", self._step)
            _thread("clerk", self._work)
        while self._unreported:
            # A signal that lands on another thread is handled only when this one wakes.
            with suppress(queue.Empty):
                key, event = self._events.get(timeout=PATIENCE)
                if event is None:
                    del self._unreported[key]
                elif key in self._unreported:
                    yield self._unreported[key], event

    def close(self) -> None:
        """Abandon the stations that have not finished."""
        self._is_closed = True
        self._calls.put(lambda: None)
        with self._has_jobs:
            self._has_jobs.notify()
        if self._stepper:
            self._stepper.join()  # a thread that is inside soxr when Python exits aborts it
        for station in self.stations.values():
            station.close()
        self._dispatcher.close()
        self._calls = queue.SimpleQueue()

    def _start(self, station: Session) -> None:
        self._listening.append(station)
        self._dispatcher.add(station.name, station.plan.on_alert, station.plan.notify, station.emit)
        self._submit(station, None)
        wake = partial(self._calls.put, partial(self._advance, station))
        _thread("reader", partial(station.read, wake))

    def _step(self) -> None:
        ticked = time.monotonic()
        while not self._is_closed:
            with suppress(queue.Empty):
                self._calls.get(timeout=PATIENCE / 2)()
            if not 0 <= time.monotonic() - ticked < PATIENCE:
                ticked = time.monotonic()
                for station in self._listening[:]:
                    self._advance(station, is_tick=True)
                self._dispatcher.poll()
            for station, since in list(self._ending.items()):
                if self._dispatcher.wind_up(station.name, time.monotonic() - since):
                    del self._ending[station]
                    station.is_finished = True
                    station.emit(None)

    def _advance(self, station: Session, is_tick: bool = False) -> None:
        try:
            for output in station.advance(read_clock(), is_tick):
                if isinstance(output, Job):
                    self._submit(station, output)
                else:
                    self._announce(station, output)
        except Exception as error:
            if station.source.paced and isinstance(error, SourceError):
                self._announce(station, down_at_the_start(error))
            self._end(station, error)

    def _announce(self, station: Session, event: Event) -> None:
        station.emit(event)
        if isinstance(event, AlertEvent):
            self._dispatcher.send(station.name, event)
        if isinstance(event, AlertEvent | GapEvent | TitleEvent):
            self._submit(station, event)

    def _submit(self, station: Session, job: Job | Event | None) -> None:
        """Queue work. A job takes the place of its window's last, if that has not been begun."""
        with self._has_jobs:
            if isinstance(job, Job):
                for place, (owner, old) in enumerate(self._jobs):
                    if owner is station and isinstance(old, Job) and old.number == job.number:
                        del self._jobs[place]
                        if old.state:
                            station.backlog.pop()
                        job = replace(job, step=max(job.step, old.step))
                        break
                if job.state:
                    station.backlog.append(job.state.nbytes)
            self._jobs.append((station, job))
            self._has_jobs.notify()

    def _work(self) -> None:
        while not self._is_closed:
            with self._has_jobs:
                self._has_jobs.wait_for(lambda: self._jobs or self._is_closed, timeout=1)
                work = self._jobs.popleft() if self._jobs else None
            if work and work[0] in self._listening:
                self._do(*work)
            del work  # it holds a reservoir
            for station in self._listening[:]:
                station.delivery.retry()

    def _do(self, station: Session, job: Job | Event | None) -> None:
        try:
            summary = station.writer.do(job)
        except BaseException as error:
            station.delivery.close()
            self._calls.put(partial(self._end, station, error))
            return
        if not isinstance(job, Job):
            return
        if job.state:
            with self._has_jobs:
                del station.backlog[0]
        if summary:
            self._calls.put(partial(station.engine.made, job.number, summary))
        self._calls.put(partial(self._end if job.step == Step.END else self._advance, station))

    def _end(self, station: Session, error: BaseException | None = None) -> None:
        if station in self._listening:
            self._listening.remove(station)
            station.error = error
            station.close()
            self._ending[station] = time.monotonic()


def _post(events: Events, key: object, event: Event | None) -> None:
    if not (isinstance(event, StatusEvent) and events.qsize() > STATUS_BACKLOG):
        events.put((key, event))


def _thread(role: str, target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name=f"musum-{role}", daemon=True)
    thread.start()
    return thread
