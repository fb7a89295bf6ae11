"""The threads and the clock that drive one session, or fifty.

Each session has its own reader thread. One more thread steps every engine, and another does the
work of every writer. Each call to an output gets a short-lived thread, in case it blocks.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TypeAlias

from musum_stream.alerts.dispatcher import AlertDispatcher
from musum_stream.events import Event, Fault, StatusEvent
from musum_stream.logs import about_station
from musum_stream.run.clock import Now
from musum_stream.run.plan import Plan
from musum_stream.run.session import TICK, Session
from musum_stream.run.sinks.opening import open_sink
from musum_stream.runtime.threads import Threads
from musum_stream.sources import Source, timeline

# Events with their session's name. None says that the session has finished.
Events: TypeAlias = "queue.SimpleQueue[tuple[str, Event | None]]"

STATUS_BACKLOG = 1000  # events; statuses are dropped while the caller is further behind than this
LAST_WRITES = 5.0  # seconds that sessions get to finish after a thread has failed


def read_clock() -> Now:
    return Now(time.time(), timeline.now())


class Scheduler:
    """Add sessions, and iterate over their events until all have finished. Then close it.

    A session that fails has an `error`, and the others go on. If one of the `threads` fails, every
    session is stopped, and iterating then raises.
    """

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        # These two are replaced and never changed in place, because other threads read them.
        self._sessions: dict[str, Session] = {}
        self._running: list[Session] = []
        self._unfinished = 0  # sessions whose last event the caller has not reached
        self._dispatcher = AlertDispatcher(threads)
        self._events: Events = queue.SimpleQueue()
        self._ready: queue.SimpleQueue[Session | None] = queue.SimpleQueue()  # to be stepped
        self._has_work = threading.Event()
        self._engine: threading.Thread | None = None
        self._writer: threading.Thread | None = None
        self._ticked = time.monotonic()
        self._is_closed = False

    def open(
        self,
        name: str,
        source: Source,
        plan: Plan,
        default_out: bool = False,
        faults: Sequence[Fault] = (),
    ) -> Session:
        """Make a session to `add`, or raise. Any thread may call this, and a disk may hang it."""
        emit = partial(_post, self._events, name)
        with ExitStack() as on_failure:
            on_failure.callback(source.close)
            if source.live and plan.whole_track:
                raise plan.refuse_whole_track("a live source")
            sink = open_sink(source, plan, emit, default_out)
            on_failure.callback(sink.release)
            session = Session(name, source, sink, read_clock(), emit, self._dispatcher, faults)
            on_failure.pop_all()
        return session

    def add(self, session: Session) -> None:
        """Run a session. It starts reading once the scheduler is iterated."""
        self._sessions = self._sessions | {session.name: session}
        self._unfinished += 1
        self._ready.put(session)

    def remove(self, name: str) -> None:
        """Stop a session, and wait until it has written its last files."""
        session = self._sessions[name]
        session.stop()
        while self._engine and not (session.is_finished or self._threads.failure):
            time.sleep(TICK / 4)
        self._sessions = {key: each for key, each in self._sessions.items() if key != name}

    def request_summaries(self) -> None:
        for session in self._sessions.values():
            session.request_summary()

    def stop(self) -> None:
        """Have every session write its last summary, and end. Safe in a signal handler."""
        for session in self._sessions.values():
            session.stop()

    def __iter__(self) -> Iterator[tuple[str, Event]]:
        """Yield each event with the name of its session."""
        if not (self._engine or self._threads.failure):
            self._engine = self._threads.start("engine", partial(self._repeat, self._step_some))
            self._writer = self._threads.start("writer", partial(self._repeat, self._write_some))
        while self._unfinished and not self._threads.failure:
            # Python handles a signal that lands on another thread only when this one wakes.
            yield from self._next_event(timeout=TICK)
        if self._threads.failure:
            yield from self._finish_after_failure()
        self._threads.check()

    def waiting_events(self) -> Iterator[tuple[str, Event]]:
        """Yield the events that have already come."""
        while not self._events.empty():
            yield from self._next_event(timeout=0)

    def _next_event(self, timeout: float) -> Iterator[tuple[str, Event]]:
        try:
            name, event = self._events.get(timeout=timeout)
        except queue.Empty:
            return
        if event is None:
            self._unfinished -= 1
        else:
            yield name, event

    def _finish_after_failure(self) -> Iterator[tuple[str, Event]]:
        """Save the audio so far. This thread does the work of any thread that is missing."""
        self.stop()
        deadline = time.monotonic() + LAST_WRITES
        while self._unfinished and time.monotonic() < deadline:
            for thread, work in (self._engine, self._step_some), (self._writer, self._write_some):
                if not (thread and thread.is_alive()):
                    with suppress(Exception):  # it may fail again, as the log shows that it did
                        work()
            yield from self._next_event(timeout=0.01)
            yield from self.waiting_events()

    def finish(self) -> Iterator[tuple[str, Event]]:
        """Once all sessions have finished, send the last messages, and yield any errors."""
        self._dispatcher.close()
        yield from self.waiting_events()

    def close(self) -> None:
        """Abandon the sessions that have not finished."""
        self._is_closed = True
        self._ready.put(None)
        self._has_work.set()
        # A thread that is inside soxr when Python exits aborts the process.
        if self._engine:
            self._engine.join()
        for session in self._sessions.values():
            session.close()
            session.join()
        self._dispatcher.close()

    def _repeat(self, work: Callable[[], None]) -> None:
        while not self._is_closed:
            work()

    def _step_some(self) -> None:
        """Step a session that has something to do, and all of them if a tick is due."""
        with suppress(queue.Empty):
            self._step(self._ready.get(timeout=TICK / 2))
        if not 0 <= time.monotonic() - self._ticked < TICK:
            self._ticked = time.monotonic()
            for session in self._running:
                self._step(session, is_tick=True)

    def _step(self, session: Session | None, is_tick: bool = False) -> None:
        if session is None or session.is_finished:
            return
        with about_station(session.station):
            if session not in self._running:
                self._running = [*self._running, session]
                session.start(self._threads, wake=self._ready.put)
            session.step(read_clock(), is_tick)
        if session.writer.has_work:
            self._has_work.set()
        if session.is_finished:
            self._running = [each for each in self._running if each is not session]
            self._events.put((session.name, None))

    def _write_some(self) -> None:
        """Give each writer one task in turn. The timeout is for retrying failed writes."""
        self._has_work.wait(timeout=TICK if self._threads.failure else 1)
        self._has_work.clear()
        for session in self._running:
            with about_station(session.station):
                has_worked = not self._is_closed and session.writer.work()
            if has_worked:
                self._ready.put(session)  # it may have been waiting for room
                self._has_work.set()


def _post(events: Events, name: str, event: Event) -> None:
    if not (isinstance(event, StatusEvent) and events.qsize() > STATUS_BACKLOG):
        events.put((name, event))
