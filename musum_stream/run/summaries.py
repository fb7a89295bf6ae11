"""Making the summaries that a run's jobs ask for."""

from dataclasses import replace

from musum_stream.compose import check_sound, make_summary
from musum_stream.core.locations import locations_of, segments_of
from musum_stream.errors import SilenceError
from musum_stream.run.analyse import planned_summary
from musum_stream.run.channels import check_rereadable
from musum_stream.run.jobs import Job, Step
from musum_stream.run.plan import Plan
from musum_stream.run.skimming import check_skimmed_sound
from musum_stream.sources import Source
from musum_stream.summary import Origin, Summary

LONGEST_SKETCH = 30.0  # seconds


class SummaryMaker:
    """Turns one source's jobs into summaries. A job with no sound gives None."""

    def __init__(self, source: Source, plan: Plan, origin: Origin) -> None:
        self._source, self._plan, self._origin = source, plan, origin
        if plan.keep_channels:
            check_rereadable(source)
        self._had_sound = plan.archive is not None  # an archive records silent windows too
        self._last: tuple[int, Summary] | None = None  # with its window's number

    def check_sound(self, job: Job) -> None:
        """Raise if the job has too little sound. A silent window among others is no error."""
        name = self._source.name
        if job.state and job.step == Step.END:
            check_skimmed_sound(job.state.snapshot, self._source, self._plan)
        may_be_silent = self._plan.window and (self._had_sound or self._source.live)
        if job.state is None or not job.state.snapshot.model.count:
            if job.step != Step.END or may_be_silent:
                return
            if job.state is None:
                raise SilenceError(f"nothing but silence came from {name}: no audio arrived.")
        check_sound(job.state.snapshot, name, self._source.advice)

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
        summary = planned_summary(job.state.snapshot, self._source, self._plan, self._plan.lean)
        file = self._source.file if isinstance(self._source.file, str) else None
        locations = locations_of(segments_of(summary.spans, job.placements))
        summary = summary.delayed(job.offset)
        summary = replace(summary, locations=locations, origin=self._origin, source=file)
        self._last = (job.number, summary) if job.step == Step.SUMMARY else None
        self._had_sound = True
        return summary
