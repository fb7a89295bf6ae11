"""Making the summary, or the sketch, that a job asks for."""

from musum_stream.compose import check_sound, make_summary
from musum_stream.errors import TooShortError
from musum_stream.library.finish import summary_of
from musum_stream.library.single_pass import no_audio
from musum_stream.library.skimming import check_skimmed_sound
from musum_stream.run.jobs import Job, Step
from musum_stream.run.plan import Plan
from musum_stream.sources import Source
from musum_stream.summary import Summary

LONGEST_SKETCH = 30.0  # seconds


class SummaryMaker:
    """Turns one source's jobs into summaries. A job with no sound gives None."""

    def __init__(self, source: Source, plan: Plan, allows_silence: bool) -> None:
        self._source, self._plan = source, plan
        self._allows_silence = allows_silence or source.live
        self._last: tuple[int, Summary] | None = None  # with its window's number

    def check_sound(self, job: Job) -> None:
        """Raise if the job has too little sound. A silent window among others is no error."""
        if job.state and job.step == Step.END:
            check_skimmed_sound(job.state.snapshot, self._source, self._plan)
        if job.state is None or not job.state.snapshot.model.count:
            if self._may_be_silent(job):
                return
            if job.state is None:
                raise no_audio(self._source)
        check_sound(job.state.snapshot, self._source.name, self._source.advice)

    def _may_be_silent(self, job: Job) -> bool:
        return job.step != Step.END or bool(self._plan.window and self._allows_silence)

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
        snapshot, plan = job.state.snapshot, self._plan
        try:
            summary = summary_of(
                snapshot, self._source, plan, job.offset, job.placements, plan.lean
            )
        except TooShortError:
            if self._may_be_silent(job):
                return None
            raise
        self._last = (job.number, summary) if job.step == Step.SUMMARY else None
        self._allows_silence = True  # the source as a whole has had sound
        return summary
