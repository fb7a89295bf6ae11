"""Making and writing summaries and checkpoints, on a thread that the audio never waits for."""

import os
import threading
from collections import deque
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import partial

from musum_stream.compose import make_summary
from musum_stream.core.snapshot import Snapshot
from musum_stream.run.delivery import Delivery, Parcel
from musum_stream.run.events import Emit, SilenceEvent, SummaryEvent
from musum_stream.run.plan import Plan
from musum_stream.run.windows import Window
from musum_stream.sources import Source
from musum_stream.store import state
from musum_stream.summary import Summary


class Task(Flag):
    REFRESH = auto()  # make a summary for the online KL alone
    SKETCH = auto()  # the same by the sampler, which takes no time
    SUMMARY = auto()  # make one, write it and report it
    STATE = auto()
    CLOSE = auto()  # the window's last job


@dataclass(frozen=True)
class Job:
    window: Window
    snapshot: Snapshot | None  # None if no audio has come
    tasks: Task


class Writer:
    def __init__(self, source: Source, plan: Plan, emit: Emit) -> None:
        self.summaries = 0
        self._source = source
        self._plan = plan
        self._emit = emit
        self._delivery = Delivery(emit, patient=source.live, make_folders=bool(plan.window))
        self._jobs: deque[Job] = deque()  # the first is the one being done
        self._changed = threading.Condition()
        self._writing = threading.Lock()
        self._closed = self._abandoned = False
        self._error: Exception | None = None
        self._reported: tuple[Window, float] | None = None
        self._thread = threading.Thread(target=self._work, name="musum-writer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    def submit(self, job: Job, may_wait: bool) -> None:
        """Queue a job. If the audio cannot wait, it takes the place of one that it outdates."""
        with self._changed:
            if may_wait:
                self._changed.wait_for(lambda: len(self._jobs) < 2 or self._closed)
            if len(self._jobs) > 1 and self._jobs[-1].window is job.window:
                job = replace(job, tasks=job.tasks | self._jobs.pop().tasks)
            self._jobs.append(job)
            self._changed.notify_all()

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def finish(self) -> None:
        """Do the jobs that are left."""
        self._close()
        self._thread.join()
        self.check()

    def abandon(self) -> None:
        """Write nothing more. A file that is being written is finished first."""
        with self._writing:
            self._abandoned = True
        self._close()

    def _close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _work(self) -> None:
        try:
            while (self._jobs or not self._closed) and not self._abandoned:
                if self._jobs:
                    self._do(self._jobs[0])
                    self._pop()
                else:
                    with self._changed:
                        self._changed.wait_for(lambda: self._jobs or self._closed, timeout=1)
                self._delivery.retry()
            if not self._abandoned:
                self._delivery.finish()
        except Exception as error:
            self._error = error
            self._close()

    def _pop(self) -> None:
        with self._changed:
            self._jobs.popleft()
            self._changed.notify_all()

    def _do(self, job: Job) -> None:
        window, snapshot, plan = job.window, job.snapshot, self._plan
        # On a live source the state goes first: it is quick, and a summary can be made from it.
        if self._source.live:
            self._save_state(job)
        heard = snapshot.heard if snapshot else 0.0
        is_repeat = Task.CLOSE in job.tasks and self._reported == (window, heard)
        is_wanted = Task.SUMMARY in job.tasks and not is_repeat
        if snapshot is None or window.summarizer is None or not snapshot.model.count:
            if is_wanted:
                self._emit(SilenceEvent(window.out, heard))
        elif is_wanted or job.tasks & (Task.REFRESH | Task.SKETCH):
            method = plan.method if is_wanted or Task.REFRESH in job.tasks else "gaussian"
            summary = make_summary(snapshot, plan.duration, method, plan.seed)
            summary = replace(summary, times=summary.times + window.offset, source=self._file())
            window.summarizer.latest = summary
            if is_wanted:
                self._save_summary(summary, window)
                self._reported = (window, heard)
        if not self._source.live:
            self._save_state(job)

    def _file(self) -> str | None:
        return self._source.file if isinstance(self._source.file, str) else None

    def _save_summary(self, summary: Summary, window: Window) -> None:
        self.summaries += 1
        if (path := window.out) is None:
            self._emit(SummaryEvent(summary, None))
            return

        def write() -> None:
            self._emit(SummaryEvent(summary.write(path), path))

        def rescue(elsewhere: str) -> None:
            summary.write(os.path.splitext(elsewhere)[0] + ".wav")

        self._send(Parcel(path, write, rescue, summary.y.nbytes))

    def _save_state(self, job: Job) -> None:
        checkpoint, summarizer = job.window.checkpoint, job.window.summarizer
        if checkpoint is None or Task.STATE not in job.tasks:
            return
        if job.snapshot is None or summarizer is None:
            if Task.CLOSE in job.tasks:
                checkpoint.release()
            return
        frozen = state.State(job.snapshot, summarizer.sr, summarizer.max_duration)

        def write() -> None:
            checkpoint.write(frozen)
            if Task.CLOSE in job.tasks:
                checkpoint.release()

        size = 4 * len(job.snapshot.frames) * summarizer.settings.snippet_length
        self._send(Parcel(checkpoint.path, write, partial(state.write, state=frozen), size))

    def _send(self, parcel: Parcel) -> None:
        with self._writing:
            if not self._abandoned:
                self._delivery.send(parcel)
