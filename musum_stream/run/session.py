"""A session: one source with its reader thread, its engine and its writer."""

import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial

from musum_stream.alerts.dispatcher import AlertDispatcher, down_at_the_start
from musum_stream.core.gaussian import Gaussian
from musum_stream.errors import SourceError, ThreadError, is_bug
from musum_stream.events import AlertEvent, BugReporter, Emit, Event, Fault, GapEvent, TitleEvent
from musum_stream.library.rereading import check_rates
from musum_stream.library.single_pass import until_stop
from musum_stream.logs import get_logger, log_failure
from musum_stream.redaction import without_secrets
from musum_stream.run.clock import Now
from musum_stream.run.engine import Engine, Output
from musum_stream.run.jobs import Job, Window
from musum_stream.run.plan import Plan
from musum_stream.run.provenance import EngineInput, Provenance
from musum_stream.run.sinks.base import Sink
from musum_stream.run.window_audio import WindowAudio
from musum_stream.run.writer import Writer
from musum_stream.runtime.threads import Threads
from musum_stream.sources import Block, Source
from musum_stream.summarizer import Summarizer

log = get_logger(__name__)

QUEUE_SIZE = 8  # items between the reader and the engine
TICK = 0.2  # seconds; no thread waits longer than this before it checks for other work
CATCH_UP = 1.0  # seconds for which a request or a stop waits for audio that is on its way
FASTEST_READ = 100  # times real time, so that a server that is too fast cannot use up a core


class Session:
    """Making a session checks and claims the outputs of its sink.

    A scheduler then calls `step` on one thread, and `writer.work` on another.
    """

    def __init__(
        self,
        name: str,
        source: Source,
        sink: Sink,
        now: Now,
        emit: Emit,
        dispatcher: AlertDispatcher,
        faults: Sequence[Fault] = (),
    ) -> None:
        """`faults` are those that were in progress when this process last read the source."""
        plan = sink.plan
        self.name, self.source, self.plan = name, source, plan
        self.station: str | None = None  # its name in the log, if it is one of many
        self.error: BaseException | None = None  # that ended the session
        self.is_finished = False
        self.has_failed = False  # a programming error ended its source, but its audio was saved
        self._bugs = BugReporter()
        self._reader: threading.Thread | None = None
        self._emit, self._dispatcher = emit, dispatcher
        begun = sink.begin(_first_window(source, plan, now))
        self._provenance = Provenance(source, plan, begun.catalog)
        self.writer = Writer(source, sink, begun.output, emit)
        self._audio = WindowAudio(
            source, plan, begun.summarizer, begun.contents, sink.keeps_timeline
        )
        if begun.summary and self._audio.kl:
            self._audio.kl.set_written(begun.summary)
        self._engine = Engine(source, plan, now, begun.window, self._audio, sink.keeps_timeline)
        self._items: queue.Queue[EngineInput | Exception | None] = queue.Queue(QUEUE_SIZE)
        self._outputs = self._engine.start(
            faults or begun.faults, begun.follows_crash, begun.skipped
        )
        self._is_requested = self._is_stopping = self._input_has_ended = False
        self._asked_at = math.inf  # when a request or a stop was first seen
        self._arrived_at = now.steady

    @property
    def heard(self) -> float:
        """Seconds of audio in this session, over all its windows."""
        return self._audio.heard

    @property
    def summarizer(self) -> Summarizer | None:
        """The current window's summarizer, once audio has come. Any thread may use it."""
        return self._audio.summarizer

    @property
    def latest_model(self) -> Gaussian | None:
        return self._audio.latest_model

    def request_summary(self) -> None:
        """Write a summary of all that has arrived, and go on. Safe in a signal handler."""
        self._is_requested = True

    def stop(self) -> None:
        """Write the last summary, and end. Safe in a signal handler."""
        self._is_stopping = True
        self.writer.stop()

    def start(self, threads: Threads, wake: "Callable[[Session], None]") -> None:
        """Start reading on a new thread, so that a stalled source blocks no other."""
        self._dispatcher.add(self.name, self.plan, self._emit)
        self.writer.start(partial(wake, self))
        self._reader = threads.start("reader", partial(self._read, threads, wake))

    def join(self) -> None:
        """Once closed, wait for the reader of a file, which may be resampling it for a scan."""
        if self._reader and not self.source.live:
            self._reader.join(timeout=1)  # it may also be waiting for a pipe, for ever

    def step(self, now: Now, is_tick: bool) -> None:
        """Give the engine what has arrived, and pass on its events and jobs."""
        try:
            is_done = self.writer.is_done  # read first, so that no last result is missed
            for result in self.writer.results():
                for event in self._engine.take_result(result):
                    self._route(event)
            if self.writer.has_lost_reader:
                self.stop()
            if is_done:
                self.close()
            for output in self._advance(now, is_tick):
                self._route(output)
            self._dispatcher.poll(self.name)
        except BaseException as error:
            if self.source.paced and isinstance(error, SourceError) and not self._engine.is_dead:
                self._route(down_at_the_start(error, self.plan.zone))
            self.error = error
            self.close()

    def close(self) -> None:
        """Read and write nothing more."""
        self._input_has_ended, self._outputs = True, iter(())
        self._provenance.close()
        self._close_source()
        self._engine.close()
        self.writer.close()
        self.is_finished = True

    def _close_source(self) -> None:
        with suppress(Exception):  # the reader closes it too, and reports any error
            self.source.close()

    def _read(self, threads: Threads, wake: "Callable[[Session], None]") -> None:
        """Queue the source's items, and then None, or the error that ended them."""
        try:
            with closing(self.source):
                items = until_stop(self._provenance.items(), plan := self.plan)
                may_reread = not plan.writes_on_the_way
                for item in check_rates(items, self.source, plan, may_reread):
                    if self._input_has_ended or (self._is_stopping and not self.source.live):
                        break
                    self._put(item)
                    if isinstance(item, Block) and self._engine.is_dropping:
                        time.sleep(item.seconds / FASTEST_READ)
                    # Audio that comes in bursts can wait for the next tick, which saves CPU time.
                    if not self.source.burst or self._items.qsize() >= QUEUE_SIZE / 2:
                        wake(self)
        except ThreadError as error:
            threads.fail(error)
        except Exception as error:
            self._put(error)
        else:
            self._put(None)
        wake(self)

    def _put(self, item: EngineInput | Exception | None) -> None:
        while not self._input_has_ended:
            with suppress(queue.Full):
                self._items.put(item, timeout=TICK)
                return

    def _route(self, output: Event | Job) -> None:
        if isinstance(output, Event):
            self._emit(output)
        if isinstance(output, AlertEvent):
            self._dispatcher.send(self.name, output)
        if isinstance(output, Job | AlertEvent | GapEvent | TitleEvent):
            self.writer.submit(output, can_wait=self._engine.is_ahead)

    def _advance(self, now: Now, is_tick: bool) -> Output:
        """Yield the engine's output for the queued items, pausing while the writer is full."""
        waiting = self._items.qsize()  # and no more, or a fast source would starve the others
        while self._is_stopping or self.writer.has_room(can_wait=self._engine.is_ahead):
            if (output := self._next_output()) is not None:
                yield output
            elif self._input_has_ended:
                return
            elif waiting:
                waiting, self._arrived_at = waiting - 1, now.steady
                self._outputs = self._take(self._items.get(), now)
            elif is_tick:
                is_tick, self._outputs = False, self._tick(now)
            else:
                return

    def _next_output(self) -> Event | Job | None:
        try:
            return next(self._outputs, None)
        except Exception as error:
            if self._input_has_ended or not (self.source.live and self.heard):
                raise
            if is_bug(error):
                self._outputs = self._bugs.report("the analysis", error)
                return self._next_output()
            return GapEvent(None, f"some audio could not be analysed ({error})")

    def _take(self, item: EngineInput | Exception | None, now: Now) -> Output:
        if not (item is None or isinstance(item, Exception)):
            yield from self._engine.take(item, now)
            return
        if item is not None:
            # A live source that fails for good must not lose the hours already analysed.
            if not (self.source.live and self.heard):
                raise item
            if is_bug(item):
                self.has_failed = True
                yield from self._bugs.report("reading the source", item)
            else:
                log_failure(log, f"{self.name} failed", item)
                yield GapEvent(None, f"the source failed: {without_secrets(str(item))}".rstrip("."))
        yield from self._finish()

    def _tick(self, now: Now) -> Output:
        if self._items.empty():
            yield from self._engine.tick(now)
        if not (self._is_stopping or self._is_requested):
            return
        if self._is_stopping:
            self._close_source()  # it then yields the audio that it still holds, and ends
        self._asked_at = min(self._asked_at, now.steady)
        is_idle = now.steady - max(self._arrived_at, self._asked_at) > TICK / 2
        waited = now.steady - self._asked_at
        if self._is_stopping and not 0 <= waited < 2 * CATCH_UP:
            yield from self._finish()
        elif self._is_requested and (is_idle or waited > CATCH_UP):
            self._is_requested, self._asked_at = False, math.inf
            yield from self._engine.summarize()

    def _finish(self) -> Output:
        self._input_has_ended = True
        yield from self._engine.finish()


def _first_window(source: Source, plan: Plan, now: Now) -> Window:
    """Windows are aligned to UTC if the audio's time is known, and otherwise to the run's start."""
    first = source.parts[0] if source.parts else None
    if first and first.time is not None:
        return Window.holding(first.time + first.start, plan.window)
    return Window.holding(now.wall, plan.window, grid=0 if source.live else now.wall)
