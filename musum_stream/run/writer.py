"""The writer: it queues a source's jobs, does them, and retries the writes that fail."""

import math
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import TypeAlias

from musum_stream.compose import check_sound, make_summary
from musum_stream.errors import MusumError, OutputError, SilenceError
from musum_stream.events import Emit, ErrorEvent, Event, SilenceEvent, SummaryEvent
from musum_stream.formats import state
from musum_stream.formats.files import TemporaryOutputError
from musum_stream.library.channels import check_rereadable
from musum_stream.library.finish import summary_of
from musum_stream.library.single_pass import no_audio
from musum_stream.library.skimming import check_skimmed_sound
from musum_stream.logs import get_logger, log_failure
from musum_stream.run.jobs import Job, Recovery, Step
from musum_stream.run.plan import Plan
from musum_stream.run.sinks.base import Sink, WindowOutput
from musum_stream.sources import Source
from musum_stream.summary import Summary

log = get_logger(__name__)

Task: TypeAlias = Job | Event | Recovery

RETRY_SECONDS = 5.0
# The memory budget. Each queued job holds a reservoir, and so may each failed write.
MAX_JOBS = 16
LARGE_JOB = 80 * 2**20  # bytes; more than the usual reservoir
MAX_PENDING_BYTES = 100 * 2**20  # in the failed writes and the current job together
SMALL = 1000  # roughly the bytes of memory in a write that holds no audio
LONGEST_SKETCH = 30.0  # seconds


@dataclass(frozen=True)
class PendingWrite:
    """One call to a sink. A newer write with the same name replaces a failed one."""

    name: str
    save: Callable[[], None]
    content: state.State | Summary | None = None  # None for an event or a silent window

    @property
    def is_state(self) -> bool:
        return isinstance(self.content, state.State)

    @property
    def nbytes(self) -> int:
        if isinstance(self.content, Summary):
            return self.content.y.nbytes
        return self.content.nbytes if self.content else SMALL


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
        self._queue_lock, self._write_lock = threading.Lock(), threading.Lock()
        self._results: deque[tuple[int, Summary] | BaseException] = deque()
        self._failed: dict[str, tuple[PendingWrite, OutputError]] = {}
        self._retried_at = time.monotonic()
        self._serial = count(1)
        self._rescue_folder = RescueFolder(sink.plan.encoding)
        self._last_report: tuple[WindowOutput, float] | None = None
        self._last_error: type[Exception] | None = None

    @property
    def has_work(self) -> bool:
        return bool(self._queue)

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
        if can_wait:
            return len(jobs) < 2 and sum(job.nbytes for job in jobs) < LARGE_JOB
        return len(jobs) < MAX_JOBS

    def results(self) -> Iterator[tuple[int, Summary]]:
        """Yield each new summary with its window's number, or raise what stopped the writer."""
        while self._results:
            if isinstance(result := self._results.popleft(), BaseException):
                raise result
            yield result

    def work(self) -> bool:
        """Retry failed writes if that is due, and do one task. Return whether there was one."""
        if time.monotonic() - self._retried_at >= RETRY_SECONDS:
            self._retried_at = time.monotonic()
            for write, error in list(self._failed.values()):
                if isinstance(error, TemporaryOutputError):
                    self._try(write)
        with self._queue_lock:
            if self.is_done or not self._queue:
                return False
            task = self._current = self._queue.popleft()
        try:
            self._do_or_report(task)
            if isinstance(task, Job) and task.step == Step.END:
                self.is_done = True
        except BaseException as error:
            self._results.append(error)
            self.is_done = True
        self._current = None
        return True

    def close(self) -> None:
        """Write nothing more. A file that is being written is finished first."""
        with self._write_lock:
            self.is_done = True
        self._sink.release()

    def _do_or_report(self, task: Task) -> None:
        try:
            match task:
                case Job():
                    if summary := self._do(task):
                        self._results.append((task.number, summary))
                case Event():
                    name = f"{task.event} {next(self._serial)}"
                    self._write(PendingWrite(name, partial(self._sink.save_event, task)))
                case Recovery():
                    for output, job in self._sink.unfinished():
                        self._summarize(output, job)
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

    def _do(self, job: Job) -> Summary | None:
        if job.number != self._number:
            self._number, self._output = job.number, self._sink.open(job.window)
        self._make_room(job.nbytes)
        if job.step == Step.SKETCH:
            return self._maker.sketch(job)
        if not (self._is_live or self._sink.keeps_silent_windows) and job.step >= Step.SUMMARY:
            self._maker.check_sound(job)  # so that a refused file leaves no state behind
        # The state goes first: it is quick to write, and a summary can be made from it later.
        if job.state and (name := self._output.state_name):
            self._write(PendingWrite(name, partial(self._output.save_state, job), job.state))
        try:
            return self._summarize(self._output, job) if job.step >= Step.SUMMARY else None
        finally:
            if job.step == Step.END or not self._is_live:
                self._flush()

    def _summarize(self, output: WindowOutput, job: Job) -> Summary | None:
        summary = None
        try:
            summary = self._maker.summary(job)
            if summary is None and (job.state or job.step != Step.END):
                self._report(output, job, SilenceEvent(output.path, job.heard))
        finally:
            save = partial(self._save_summary, output, job.without_audio(), summary)
            self._write(PendingWrite(output.summary_name, save, summary))
        return summary

    def _save_summary(self, output: WindowOutput, job: Job, summary: Summary | None) -> None:
        if event := output.save_summary(job, summary):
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

    def _write(self, write: PendingWrite) -> None:
        if (error := self._try(write)) and self._is_live:
            again = ", and will try again" if isinstance(error, TemporaryOutputError) else ""
            self._emit(ErrorEvent(f"{error} Still listening{again}."))

    def _try(self, write: PendingWrite) -> OutputError | None:
        """Write once. If that fails, keep the write for later and return the error."""
        try:
            with self._write_lock:
                if not self.is_done:
                    write.save()
        except Exception as error:
            if write.name not in self._failed:
                log_failure(log, f"Cannot write {write.name}", error)
            # The error is copied, because its traceback would keep a reservoir in memory.
            kind = TemporaryOutputError if isinstance(error, TemporaryOutputError) else OutputError
            is_ours = isinstance(error, MusumError)
            failure = kind(str(error) if is_ours else f"cannot write {write.name}: {error!r}.")
            self._failed[write.name] = write, failure
            return failure
        self._failed.pop(write.name, None)
        return None

    def _make_room(self, nbytes: int) -> None:
        """Give up failed writes, states first, until a job of this size fits in the budget."""
        writes = [write for write, _ in self._failed.values()]
        excess = nbytes + sum(write.nbytes for write in writes) - MAX_PENDING_BYTES
        for write in sorted(writes, key=lambda write: not write.is_state):
            if excess <= 0:
                return
            excess -= write.nbytes
            del self._failed[write.name]
            # States are large, and would soon fill the other disk too.
            path = None if write.is_state else self._rescue_folder.save(write)
            instead = f" It is saved as {path}." if path else ""
            self._emit(ErrorEvent(f"gave up on {write.name}: too much is waiting.{instead}"))

    def _flush(self) -> None:
        """Try each failed write once more. If any still fails, rescue what is live and raise."""
        writes = [write for write, _ in self._failed.values()]
        writes.sort(key=lambda write: write.is_state)  # the disk may have room for only a summary
        failures = [(write, error) for write in writes if (error := self._try(write))]
        self._failed.clear()
        if not failures:
            return
        message = str(failures[0][1])
        paths = [self._rescue_folder.save(write) for write, _ in failures if self._is_live]
        if saved := [path for path in paths if path]:
            what = "Everything is" if all(paths) else f"{len(saved)} of {len(paths)} files are"
            message += f"\n{what} saved in {os.path.dirname(saved[0])} instead."
        raise OutputError(message)


class SummaryMaker:
    """Turns one source's jobs into summaries. A job with no sound gives None."""

    def __init__(self, source: Source, plan: Plan, allows_silence: bool) -> None:
        self._source, self._plan = source, plan
        if plan.keep_channels:
            check_rereadable(source)
        self._allows_silence = allows_silence or source.live
        self._last: tuple[int, Summary] | None = None  # with its window's number

    def check_sound(self, job: Job) -> None:
        """Raise if the job has too little sound. A silent window among others is no error."""
        if job.state and job.step == Step.END:
            check_skimmed_sound(job.state.snapshot, self._source, self._plan)
        may_be_silent = self._plan.window and self._allows_silence
        if job.state is None or not job.state.snapshot.model.count:
            if job.step != Step.END or may_be_silent:
                return
            if job.state is None:
                raise no_audio(self._source)
        check_sound(job.state.snapshot, self._source.name, self._source.advice)

    def sketch(self, job: Job) -> Summary | None:
        if job.state is None or not job.state.snapshot.model.count:
            return None
        plan = self._plan
        duration = plan.duration and min(plan.duration, LONGEST_SKETCH)
        return make_summary(job.state.snapshot, duration, plan.chosen.sketch, plan.seed)

    def summary(self, job: Job) -> Summary | None:
        self.check_sound(job)
        if job.state is None or not job.state.snapshot.model.count:
            return None
        if self._last and (self._last[0], self._last[1].heard) == (job.number, job.heard):
            return self._last[1]
        # A lean plan is one station of many, which must not each draw a progress bar.
        snapshot, quiet = job.state.snapshot, self._plan.lean
        summary = summary_of(snapshot, self._source, self._plan, job.offset, job.placements, quiet)
        self._last = (job.number, summary) if job.step == Step.SUMMARY else None
        self._allows_silence = True  # the source as a whole has had sound
        return summary


class RescueFolder:
    """A temporary folder for results that cannot be written where they belong."""

    def __init__(self, encoding: str | None) -> None:
        self._encoding = encoding
        self._folder = ""
        self._serial = count(1)

    def save(self, write: PendingWrite) -> str | None:
        """Return the path of the saved copy, or None if there is none."""
        try:
            if isinstance(write.content, state.State):
                state.write(path := self._new_path(write.name), write.content)
                return path
            if write.content:
                write.content.write(path := self._new_path(write.name), self._encoding)
                return path
        except (OSError, MusumError):
            with suppress(OSError):
                os.rmdir(self._folder)  # succeeds only if it is empty
                self._folder = ""
        return None

    def _new_path(self, name: str) -> str:
        self._folder = self._folder or tempfile.mkdtemp(prefix="musum-rescued-")
        return os.path.join(self._folder, f"{next(self._serial)}-{os.path.basename(name)}")
