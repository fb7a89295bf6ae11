"""Doing one source's jobs: making its summaries, and handing them and its states to a keeper."""

import math
from collections.abc import Callable
from dataclasses import replace

from musum_stream.compose import check_sound, make_summary
from musum_stream.errors import MusumError, SilenceError
from musum_stream.events import Emit, ErrorEvent, Event, SilenceEvent, SummaryEvent
from musum_stream.run.jobs import Job, Step
from musum_stream.run.plan import Plan
from musum_stream.run.sinks.base import Sink
from musum_stream.run.sinks.delivery import Delivery
from musum_stream.sources import Source
from musum_stream.summary import Origin, Summary

LONGEST_SKETCH = 30.0  # seconds


class Writer:
    """On a live source, what fails is reported and the run goes on. On any other it is raised."""

    def __init__(
        self,
        source: Source,
        plan: Plan,
        origin: Origin,
        sink: Sink,
        delivery: Delivery,
        emit: Emit,
    ) -> None:
        self._source, self._plan, self._origin = source, plan, origin
        self._sink, self._delivery, self._emit = sink, delivery, emit
        self._made: tuple[int, Summary] | None = None
        self._has_made = False
        self._reported: object = None
        self._complaint: type[Exception] | None = None

    def do(self, job: Job | Event | None) -> Summary | None:
        """Return the summary that was made, if any. The first job is None: to clear up."""
        try:
            if isinstance(job, Job):
                return self._do(job)
            if job is not None:
                self._delivery.send(self._sink.event(job))
            for unfinished in self._sink.unfinished() if job is None else ():
                self._summarize(unfinished)
        except Exception as error:
            step = job.step if isinstance(job, Job) else None
            if step == Step.END or (job and not self._source.live):
                raise
            # A sketch would fail in the same way every few seconds.
            if step != Step.SKETCH or self._complaint is not type(error):
                self._complaint = type(error)
                what = "make a summary" if job else "finish an earlier window"
                cause = str(error) if isinstance(error, MusumError) else f"{error!r}."
                self._emit(ErrorEvent(f"cannot {what}: {cause} Still listening."))
        return None

    def _do(self, job: Job) -> Summary | None:
        self._delivery.make_room(job.state.nbytes if job.state else 0)
        if job.step == Step.SKETCH:
            return self._sketch(job)
        if not self._source.live and job.step >= Step.SUMMARY:
            self._check_sound(job)  # a file that is refused leaves no state behind
        # The state goes first: it is quick, and a summary can be made from it.
        self._delivery.send(self._sink.state(job))
        try:
            return self._summarize(job) if job.step >= Step.SUMMARY else None
        finally:
            if job.step == Step.END or not self._source.live:
                self._delivery.finish()

    def _sketch(self, job: Job) -> Summary | None:
        if job.state is None or not job.state.snapshot.model.count:
            return None
        plan = self._plan
        duration = plan.duration and min(plan.duration, LONGEST_SKETCH)
        return make_summary(job.state.snapshot, duration, plan.chosen.sketch, plan.seed)

    def _check_sound(self, job: Job) -> None:
        """Raise if no summary can be made, unless that is only a silent window or moment."""
        plan, name = self._plan, self._source.name
        had_sound = self._has_made or plan.archive is not None
        may_be_silent = plan.window and (had_sound or self._source.live)
        if job.state is None or not job.state.snapshot.model.count:
            if job.step != Step.END or may_be_silent:
                return
            if job.state is None:
                raise SilenceError(f"nothing but silence came from {name}: no audio arrived.")
        check_sound(job.state.snapshot, name, self._source.advice)

    def _summarize(self, job: Job) -> Summary | None:
        summary = None
        try:
            summary = self._make(job)
        finally:
            if pending := self._sink.summary(job, summary):
                write, report = pending.write, self._reporter(job)
                self._delivery.send(replace(pending, write=lambda: report(write())))
        return summary

    def _make(self, job: Job) -> Summary | None:
        self._check_sound(job)
        plan, snapshot = self._plan, job.state.snapshot if job.state else None
        if snapshot is None or not snapshot.model.count:
            if snapshot or job.step != Step.END:
                heard = snapshot.heard if snapshot else 0.0
                self._reporter(job)(SilenceEvent(self._sink.path(job), heard))
            return None
        if self._made and (self._made[0], self._made[1].heard) == (job.number, snapshot.heard):
            return self._made[1]
        summary = make_summary(
            snapshot,
            plan.duration,
            plan.method,
            plan.seed,
            embedder=plan.embedder,
            progress=(lambda done, total: None) if plan.lean else None,  # not for each of fifty
        )
        file = self._source.file if isinstance(self._source.file, str) else None
        summary = replace(summary.delayed(job.offset), origin=self._origin, source=file)
        self._made = (job.number, summary) if job.step == Step.SUMMARY else None
        self._has_made = True
        return summary

    def _reporter(self, job: Job) -> Callable[[Event | None], None]:
        """Return what passes a job's event on, unless it repeats the last as the window closes."""
        covers = job.number, job.state.snapshot.heard if job.state else 0.0
        is_last = job.step >= Step.CLOSE
        is_final = is_last or math.isclose(
            job.window.until, job.window.end, rel_tol=0, abs_tol=1e-3
        )

        def report(event: Event | None) -> None:
            if event and not (is_last and covers == self._reported):
                self._reported = covers
                self._emit(
                    replace(event, final=is_final) if isinstance(event, SummaryEvent) else event
                )

        return report
