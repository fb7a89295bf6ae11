"""The writer: it queues a source's jobs, and does them one at a time."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TypeAlias, TypeVar

from musum_stream.errors import MusumError, SilenceError
from musum_stream.events import Emit, ErrorEvent, Event, SilenceEvent, SummaryEvent
from musum_stream.logs import get_logger, log_failure
from musum_stream.run.blocking import BlockedError, Calls, Waiting
from musum_stream.run.jobs import Job, Recovery, Result, Step
from musum_stream.run.sinks.base import Sink, WindowOutput
from musum_stream.run.sinks.late import Opener
from musum_stream.run.summary_maker import SummaryMaker
from musum_stream.run.writes import PendingWrite, Writes
from musum_stream.sources import Source
from musum_stream.summary import Summary

log = get_logger(__name__)

T = TypeVar("T")
Task: TypeAlias = Job | Event | Recovery

# The memory budget. Each queued job holds a reservoir.
MAX_JOBS = 16
LARGE_JOB = 80 * 2**20  # bytes; more than the usual reservoir


class Writer:
    """Gets one source's results to its sink. `work` runs on a different thread from the rest.

    On a live source a failure is reported and the run goes on, because the audio cannot be read
    again. On any other source it ends the run.
    """

    def __init__(self, source: Source, sink: Sink, first: WindowOutput, emit: Emit) -> None:
        self.is_done = False  # the last job has been done, or has failed
        self._sink, self._emit, self._is_live = sink, emit, source.live
        self._maker = SummaryMaker(source, sink.plan, sink.keeps_silent_windows)
        self._number, self._output = 0, first  # of the current window
        self._queue: deque[Task] = deque([Recovery()])
        self._current: Task | None = None
        self._progress: Waiting[bool] | None = None  # of work that is waiting for an output
        self._queue_lock = threading.Lock()
        self._results: deque[Result | BaseException] = deque()
        self._calls = Calls(emit, sink.plan.archive)
        self._writes = Writes(self._calls, emit, source.live, sink.plan.encoding)
        self._opener = Opener(sink)
        self._serial = count(1)
        self._last_report: tuple[WindowOutput, float] | None = None
        self._last_error: type[Exception] | None = None

    @property
    def has_work(self) -> bool:
        return bool(self._queue or self._progress)

    @property
    def has_lost_reader(self) -> bool:
        """True once the output can never be written again, so that the run should end."""
        return self._writes.has_lost_reader

    def start(self, wake: Callable[[], object]) -> None:
        """`wake` is called when there is work again, after a wait for an output."""
        self._calls.wake = wake

    def stop(self) -> None:
        """Give up on blocked outputs from now on. Safe in a signal handler."""
        self._calls.stop()

    def submit(self, task: Job | Event, can_wait: bool) -> None:
        """Queue a task. A job replaces the last one queued, if that is for the same window.

        Audio that `can_wait` is held back instead, so that every summary it asks for is made.
        """
        with self._queue_lock:
            old = next((each for each in reversed(self._queue) if isinstance(each, Job)), None)
            is_kept = old and can_wait and old.step == Step.SUMMARY
            if old and not is_kept and isinstance(task, Job) and old.number == task.number:
                self._queue = deque(each for each in self._queue if each is not old)
                task = replace(task, step=max(task.step, old.step))
            self._queue.append(task)

    def has_room(self, can_wait: bool) -> bool:
        """Say whether to accept more audio. Audio that `can_wait` gets a smaller budget."""
        with self._queue_lock:
            tasks = [self._current, *self._queue]
        jobs = [task for task in tasks if isinstance(task, Job) and task.state]
        if can_wait and self._sink.plan.max_kl:  # the next audio is measured against the result
            return not (jobs or self._results)
        if can_wait:
            return len(jobs) < 2 and sum(job.nbytes for job in jobs) < LARGE_JOB
        return len(jobs) < MAX_JOBS

    def results(self) -> Iterator[Result]:
        """Yield each new sketch and stored summary, or raise what stopped the writer."""
        while self._results:
            if isinstance(result := self._results.popleft(), BaseException):
                raise result
            yield result

    def work(self) -> bool:
        """Work until a task is done or must wait for an output. Return whether one was done."""
        if self.is_done:
            return False
        self._progress = progress = self._progress or self._do_next()
        try:
            next(progress)
        except StopIteration as end:
            self._progress = None
            return end.value
        return False

    def close(self) -> None:
        """Write nothing more. A file that is being written is finished first, unless it blocks."""
        self.is_done = True
        self.stop()
        for _ in self._release():
            time.sleep(0.01)
        self._calls.wake = lambda: None  # it refers to the session, which could then not be freed

    def _do_next(self) -> Waiting[bool]:
        yield from self._writes.retry()
        with self._queue_lock:
            if not self._queue:
                return False
            task = self._current = self._queue.popleft()
        failure = None
        try:
            yield from self._do_or_report(task)
        except GeneratorExit:
            raise
        except BaseException as error:
            failure = error
        if failure or (isinstance(task, Job) and task.step == Step.END):
            yield from self._release()
            self._results.extend([failure] if failure else [])
            self.is_done = True
        self._current = None
        return True

    def _release(self) -> Waiting[None]:
        def release() -> None:
            self._calls.join("state")  # no other run may have a state that is still being written
            self._sink.release()

        if not self._writes.is_closed:
            self._writes.is_closed = True
            yield from self._calls.finish()
            try:
                yield from self._calls.call("release", "", release)
            except Exception as error:  # all that was asked for has been written, or reported
                log_failure(log, "Cannot release the outputs", error)

    def _do_or_report(self, task: Task) -> Waiting[None]:
        try:
            match task:
                case Job():
                    yield from self._do(task)
                case Event():
                    name = f"{task.event} {next(self._serial)}"
                    save = partial(self._sink.save_event, task)
                    yield from self._writes.write(PendingWrite("event", name, save))
                case Recovery():
                    find = partial(next, self._sink.unfinished(), None)
                    while found := (yield from self._open(find)):
                        yield from self._summarize(*found)
        except Exception as error:
            step = task.step if isinstance(task, Job) else None
            is_saved = isinstance(error, SilenceError) and self._sink.keeps_silent_windows
            if is_saved and not self._is_live:
                self._emit(ErrorEvent(f"one window has no summary: {error}"))
                return
            if step == Step.END or (step is not None and not self._is_live):
                raise
            # A sketch would fail in the same way every few seconds, so it is reported once.
            if step != Step.SKETCH or self._last_error is not type(error):
                self._last_error = type(error)
                what = "finish an earlier window" if step is None else "make a summary"
                cause = str(error) if isinstance(error, MusumError) else f"{error!r}."
                log_failure(log, f"Cannot {what}", error)
                self._emit(ErrorEvent(f"cannot {what}: {cause} Still listening."))

    def _do(self, job: Job) -> Waiting[None]:
        if job.number != self._number:
            self._number, self._output = job.number, (late := self._opener.later(job.window))
            with suppress(BlockedError):
                self._output = yield from self._open(late.open)
        yield from self._writes.make_room(job.nbytes)
        if job.step == Step.SKETCH:
            if sketch := self._maker.sketch(job):
                self._results.append(Result(job.step, job.number, sketch))
            return
        if not (self._is_live or self._sink.keeps_silent_windows) and job.step >= Step.SUMMARY:
            self._maker.check_sound(job)  # so that a refused file leaves no state behind
        # The state goes first: it is quick to write, and a summary can be made from it later.
        if job.state and (name := self._output.state_name):
            save = partial(self._output.save_state, job)
            yield from self._writes.write(PendingWrite("state", name, save, job.state))
        if job.step >= Step.SUMMARY:
            yield from self._summarize(self._output, job)
        elif not self._is_live:
            yield from self._writes.flush()

    def _open(self, function: Callable[[], T]) -> Waiting[T]:
        plan = self._sink.plan
        name = os.path.dirname(plan.state or plan.out or "") or "the working folder"
        return self._calls.call("open", name, function, is_patient=not self._is_live)

    def _summarize(self, output: WindowOutput, job: Job) -> Waiting[None]:
        try:
            summary = self._maker.summary(job)
        except Exception:
            yield from self._write_summary(output, job, None)  # its window may be closing
            raise
        if summary is None and (job.state or job.step != Step.END):
            self._report(output, job, SilenceEvent(output.path, job.heard))
        yield from self._write_summary(output, job, summary)

    def _write_summary(
        self, output: WindowOutput, job: Job, summary: Summary | None
    ) -> Waiting[None]:
        small = job.without_audio(self._sink.plan.highlights or 0)
        save = partial(self._save_summary, output, small, summary)
        serial = next(self._serial) if self._sink.keeps_each_summary else 0
        write = PendingWrite("summary", output.summary_name, save, summary, serial)
        yield from self._writes.write(write)
        if job.step == Step.END or not self._is_live:
            yield from self._writes.flush()

    def _save_summary(self, output: WindowOutput, job: Job, summary: Summary | None) -> None:
        if event := output.save_summary(job, summary):
            if job.step == Step.SUMMARY:  # after any later step, the window has no online KL
                self._results.append(Result(job.step, job.number, event.summary))
            self._report(output, job, event)

    def _report(self, output: WindowOutput, job: Job, event: SummaryEvent | SilenceEvent) -> None:
        """Emit a job's result, unless a closing window has had no audio since its last one."""
        is_last = job.step >= Step.CLOSE
        if is_last and self._last_report == (output, job.heard):
            return
        self._last_report = output, job.heard
        is_full = math.isclose(job.window.until, job.window.end, rel_tol=0, abs_tol=1e-3)
        if isinstance(event, SummaryEvent) and (is_full or job.step == Step.CLOSE):
            event = replace(event, period=(job.window.start, job.window.end))
        self._emit(event)
