"""One source at work: its reader's thread, its engine, and how it ends."""

import math
import queue
from collections.abc import Callable
from contextlib import closing, suppress

from musum_stream.core.gaussian import Gaussian
from musum_stream.events import Event, GapEvent
from musum_stream.run.analyse import first_seconds
from musum_stream.run.clock import Now
from musum_stream.run.engine import Engine, Output
from musum_stream.run.jobs import Job, Window
from musum_stream.run.plan import Plan
from musum_stream.run.provenance import Marked, Provenance, origin_of
from musum_stream.run.sinks.base import Sink
from musum_stream.run.sinks.delivery import Delivery
from musum_stream.run.sinks.files import FileSink
from musum_stream.run.writer import Writer
from musum_stream.sources import Source
from musum_stream.summarizer import Summarizer

BACKLOG = 8  # items between the reader and the engine
MOST_JOBS = 16
LARGE_JOB = 80 * 2**20  # bytes; more than the usual reservoir
PATIENCE = 0.2  # seconds that a thread waits before it looks at anything else
CATCH_UP = 1.0  # seconds that a request or a stop waits for audio that is on its way


class Session:
    """Making one checks its outputs, and claims them. A driver does the rest."""

    def __init__(
        self,
        name: str,
        source: Source,
        plan: Plan,
        now: Now,
        emit: Callable[[Event | None], None],
        default_out: bool = False,
    ) -> None:
        if source.live and plan.whole_track:
            raise plan.refuse_whole_track("a live source")
        self.name, self.source, self.plan, self.emit = name, source, plan, emit
        self.error: BaseException | None = None  # that ended it
        self.is_finished = False
        self.backlog: list[int] = []  # the bytes of audio in each job that waits or is being done
        origin = origin_of(source)
        if plan.archive is None:
            self._sink: Sink = FileSink(source, plan, origin, default_out)
        else:
            from musum_stream.run.sinks.archive import ArchiveSink

            self._sink = ArchiveSink(source, plan)
        try:
            begun = self._sink.begin(_first_window(source, plan, now))
            self._provenance = Provenance(source, plan, begun.held)
        except BaseException:
            self._sink.release()
            raise
        self.engine = Engine(source, plan, now, begun.window, begun.summarizer, begun.contents)
        self.delivery = Delivery(emit, patient=source.live)
        self.writer = Writer(source, plan, origin, self._sink, self.delivery, emit)
        self._items: queue.Queue[Marked | Exception | None] = queue.Queue(BACKLOG)
        self._outputs = self.engine.start()
        self._is_requested = self._is_stopping = self._has_ended = False
        self._asked_at = math.inf
        self._arrived_at = now.steady

    @property
    def heard(self) -> float:
        """Seconds of audio in this run, over all its windows."""
        return self.engine.heard

    @property
    def summarizer(self) -> Summarizer | None:
        """That of the current window, once audio has come. Any thread may ask it for a summary."""
        return self.engine.summarizer

    @property
    def latest_model(self) -> Gaussian | None:
        return self.engine.latest_model

    def request_summary(self) -> None:
        """Write a summary of all that has arrived, and go on. Safe in a signal handler."""
        self._is_requested = True

    def stop(self) -> None:
        """Write the last summary, and end. Safe in a signal handler."""
        self._is_stopping = True

    def read(self, wake: Callable[[], None]) -> None:
        """Run on a thread of its own: decoding gets a core, and a stalled source blocks nobody."""

        def put(item: Marked | Exception | None) -> None:
            while not self._has_ended:
                with suppress(queue.Full):
                    self._items.put(item, timeout=PATIENCE)
                    # What comes in bursts can wait for the next tick, and not contend for the GIL.
                    may_wait = self.source.burst and self._items.qsize() < BACKLOG / 2
                    return None if may_wait else wake()
            return None

        try:
            with closing(self.source):
                for item in first_seconds(self._provenance.items(), self.plan.stop_after):
                    if self._has_ended or (self._is_stopping and not self.source.live):
                        break
                    put(item)
        except Exception as error:
            put(error)
        else:
            put(None)

    def advance(self, now: Now, is_tick: bool) -> Output:
        """Yield what the engine makes of the items that wait, for as long as its jobs keep up."""
        waiting = self._items.qsize()  # and no more, or a flood would keep the others waiting
        while self._is_stopping or self._has_room():
            if (output := self._next_output()) is not None:
                yield output
            elif self._has_ended:
                return
            elif waiting:
                waiting, self._arrived_at = waiting - 1, now.steady
                self._outputs = self._take(self._items.get(), now)
            elif is_tick:
                is_tick, self._outputs = False, self._tick(now)
            else:
                return

    def close(self) -> None:
        """Hear and write nothing more."""
        self._has_ended, self._outputs = True, iter(())
        with suppress(Exception):  # its reader closes it too, and reports what goes wrong
            self.source.close()
        self.delivery.close()
        self._sink.release()

    def _has_room(self) -> bool:
        """Each job holds a reservoir. Audio that can wait does so, rather than let them pile up."""
        if self.engine.is_ahead:
            return len(self.backlog) < 2 and sum(self.backlog) < LARGE_JOB
        return len(self.backlog) < MOST_JOBS

    def _next_output(self) -> Event | Job | None:
        try:
            return next(self._outputs, None)
        except Exception as error:
            if self._has_ended or not (self.source.live and self.heard):
                raise
            return GapEvent(None, f"some audio could not be analysed ({error})")

    def _take(self, item: Marked | Exception | None, now: Now) -> Output:
        if not (item is None or isinstance(item, Exception)):
            yield from self.engine.take(item, now)
            return
        if item is not None:
            # A source that fails for good must not take hours of listening with it.
            if not (self.source.live and self.heard):
                raise item
            yield GapEvent(None, f"the source failed: {item}".rstrip("."))
        yield from self._finish()

    def _tick(self, now: Now) -> Output:
        if self._items.empty():
            yield from self.engine.tick(now)
        if not (self._is_stopping or self._is_requested):
            return
        if self._is_stopping:
            with suppress(Exception):
                self.source.close()  # it then gives up what it holds, and ends
        self._asked_at = min(self._asked_at, now.steady)
        is_idle = now.steady - max(self._arrived_at, self._asked_at) > PATIENCE / 2
        waited = now.steady - self._asked_at
        if self._is_stopping and not 0 <= waited < 2 * CATCH_UP:
            yield from self._finish()
        elif self._is_requested and (is_idle or waited > CATCH_UP):
            self._is_requested, self._asked_at = False, math.inf
            yield from self.engine.summarize()

    def _finish(self) -> Output:
        self._has_ended = True
        yield from self.engine.finish()


def _first_window(source: Source, plan: Plan, now: Now) -> Window:
    """Windows follow UTC wherever the time is known. Otherwise they count from the start."""
    first = source.parts[0] if source.parts else None
    if first and first.time is not None:
        return Window.holding(first.time + first.start, plan.window)
    return Window.holding(now.wall, plan.window, grid=0 if source.live else now.wall)
