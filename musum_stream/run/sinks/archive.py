"""The sink of a run that writes to an archive.

A window's row is written with each checkpoint, so a later run takes its figures from the row and
only its audio from the checkpoint. Audio for a window that has no checkpoint is an *addition*: it
is added to the row, and its summary is joined to the stored one.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from musum_stream.compose import make_summary
from musum_stream.core.intervals import TOUCH, IntervalSet
from musum_stream.core.settings import Settings
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import OutputError, StateError, UsageError
from musum_stream.events import Event, SummaryEvent
from musum_stream.run.jobs import Job, Step, Window
from musum_stream.run.plan import Plan
from musum_stream.run.sinks.base import Beginning
from musum_stream.run.sinks.joining import join_summaries
from musum_stream.sources import Recordings, Source
from musum_stream.sources.files.dates import zone_name, zone_of
from musum_stream.store.archive.summaries import stamp
from musum_stream.store.archive.windows import Figures
from musum_stream.store.archive.writer import ArchiveWriter, Checkpoint, EncodedSummary
from musum_stream.summary import Origin, Summary

ENCODINGS = ("flac", "flac16")
_serial = count()


class Visit:
    """One visit to a window. A `recovered` one closes what a crashed run left in a checkpoint."""

    path = None

    def __init__(
        self,
        writer: ArchiveWriter,
        plan: Plan,
        is_live: bool,
        window: Window,
        saved: tuple[float, int] = (-1.0, 0),
        recovered: Checkpoint | None = None,
    ) -> None:
        # One name for both, so that a failed checkpoint is never written after the summary.
        self.state_name = self.summary_name = f"{stamp(window.start)}-{next(_serial)}.flac"
        self._writer, self._plan, self._is_live = writer, plan, is_live
        self._saved = saved  # the seconds and frames in its checkpoint
        self._recovered_addition = recovered.is_addition if recovered else None

    def save_state(self, job: Job) -> None:
        if job.step == Step.CLOSE or job.state is None:
            return
        (row, is_addition), snapshot = self._row(job), job.state.snapshot
        if self._is_audio_due(job, snapshot):
            self._save(job, row, checkpoint=Checkpoint(job.state, is_addition))
            self._saved = snapshot.heard, snapshot.model.count
        else:
            self._save(job, row)

    def save_summary(self, job: Job, summary: Summary | None) -> SummaryEvent | None:
        row, is_addition = self._row(job)
        # An addition can be joined to the window's summary only once, so it always closes.
        closes = job.step == Step.CLOSE or (job.step == Step.END and is_addition)
        has_sound = job.state and job.state.snapshot.model.count
        if has_sound and not summary and self._recovered_addition is None:
            closes = False  # so that a later run can try to summarize it
        earlier, event = self._writer.summary(row.start), None
        if not (summary and job.state) or (earlier and abs(earlier.heard - row.heard) < TOUCH):
            self._save(job, row, closes=closes)
        else:
            # Its spans count from the start of its window, whichever run heard them.
            lead = job.window.until - job.window.start - summary.heard - job.state.snapshot.missed
            summary = summary.delayed(max(lead, 0) - job.offset)
            summary = replace(summary, origin=Origin(self._writer.name), source=None)
            if is_addition and not closes:
                return SummaryEvent(summary, None)
            if is_addition and earlier:
                y = earlier.y / earlier.gain
                summary = join_summaries(y, summary, row.model, self._plan.chosen)
            event = self._store(job, row, summary, closes)
        if job.step >= Step.CLOSE:
            self._writer.end_visit(self, row.start)
        return event

    def _row(self, job: Job) -> tuple[Figures, bool]:
        """Return the window's row with this job in it, and whether the job is an addition."""
        window, snapshot = job.window, job.state.snapshot if job.state else None
        own = Figures.of(window.start, window.end, window.since, window.until, snapshot)
        if self._recovered_addition is not None:
            return self._writer.figures(own.start) or own, self._recovered_addition
        if self._is_live and own.heard:  # live audio and the clock never agree exactly
            own = replace(own, missed=window.missed)
        self._writer.check_settings(_settings_of(job))  # "native" is known only now
        row = self._writer.total(self, own)
        return row, row.model.count > own.model.count

    def _save(self, job: Job, row: Figures, **changes: Any) -> None:
        contents = IntervalSet() if self._is_live else job.contents
        self._writer.save(row, contents, _settings_of(job), **changes)

    def _store(self, job: Job, row: Figures, summary: Summary, closes: bool) -> SummaryEvent:
        """Store a summary as that of the whole window, and measured against all of it."""
        assert job.state is not None
        raw = row.applied_to(job.state.snapshot).raw
        summary = replace(
            summary, original=row.model, original_raw=raw, heard=row.heard, silent=row.silent
        )
        try:
            data, written = summary.encode(self._plan.encoding or ENCODINGS[0])
        except OutputError:  # 16 bits would hold only silence
            data, written = summary.encode(ENCODINGS[0])
        try:
            self._save(job, row, summary=EncodedSummary(data, written.kl), closes=closes)
        except OutputError:
            if self._is_live:  # a row may fit where a file does not
                with suppress(OutputError):
                    self._save(job, row)
            raise
        return SummaryEvent(written, self._writer.summary_path(row.start))

    def _is_audio_due(self, job: Job, snapshot: Snapshot) -> bool:
        """A full reservoir is tens of megabytes, and changes ever more slowly.

        So a live source's is written again only when it has heard twice as much. In between, only
        the row is written. A crash then leaves the summary less to choose from, but loses no data.
        """
        heard, frames = self._saved
        if abs(snapshot.heard - heard) < 1e-6:
            return False
        may_wait = self._is_live and job.step != Step.END and len(snapshot.frames) < frames
        return not may_wait or snapshot.model.count >= 2 * frames


class ArchiveSink:
    def __init__(self, source: Source, plan: Plan) -> None:
        name = plan.name
        if name is None and source.parts:
            name = (source.stem if isinstance(source, Recordings) else source.site) or None
        if name is None:
            raise UsageError("an archive needs a name for this source. Give it one with --name.")
        if (plan.encoding or ENCODINGS[0]).lower() not in ENCODINGS:
            raise UsageError(f"an archive's summaries are flac or flac16, not {plan.encoding}.")
        assert plan.archive is not None
        assert plan.window is not None
        self._source, self._plan, self._length = source, plan, plan.window
        self._writer = ArchiveWriter(plan.archive, name, plan.window)
        self._left: list[float] = []  # the starts of open windows that will not be resumed

    def begin(self, window: Window) -> Beginning:
        plan, writer = self._plan, self._writer
        if newest := writer.newest():
            zone = zone_of(plan.tz) if plan.time_from_name else None
            writer.check_options(self._length, zone, newest.until)
            writer.check_settings(writer.settings and plan.settings(writer.settings.target_sr))
        tz = None if plan.tz is None else zone_name(plan.tz)
        writer.configure(self._length, tz, plan.keep, plan.max_disk)
        held = IntervalSet() if self._source.live else writer.contents()
        self._left = writer.open_windows()
        if self._left and (resumed := self._resume(self._left[-1])):
            self._left.pop()
            return replace(resumed, held=held)
        if newest:  # files start where the last run ended, and dated ones then jump to their time
            time = window.since if self._source.live else newest.until
            window = Window.holding(time, self._length, grid=newest.start)
        elif not (self._source.live or any(part.time is not None for part in self._source.parts)):
            window = Window.holding(time := math.floor(window.start), self._length, grid=time)
        return Beginning(self.open(window), window, held=held)

    def open(self, window: Window, **history: Any) -> Visit:
        return Visit(self._writer, self._plan, self._source.live, window, **history)

    def unfinished(self) -> Iterator[tuple[Visit, Job]]:
        for start in self._left:
            row, checkpoint = self._writer.figures(start), self._writer.checkpoint(start)
            if not (row and checkpoint):
                continue
            job = Job(Step.CLOSE, 0, _window_of(row), checkpoint.state)
            visit = self.open(job.window, recovered=checkpoint)
            snapshot = checkpoint.state.snapshot
            if snapshot.model.count and snapshot.passages is None and self._plan.chosen.passages:
                visit.save_summary(job, make_summary(snapshot, self._plan.duration))
            else:
                yield visit, job

    def save_event(self, event: Event) -> None:
        # `at` counts from the start of one run, which means nothing in an archive.
        details = {k: v for k, v in event.to_dict().items() if k not in ("event", "time", "at")}
        self._writer.add_event(event.event, event.time.timestamp(), details)

    def release(self) -> None:
        self._writer.release()

    def _resume(self, start: float) -> Beginning | None:
        row, checkpoint = self._writer.figures(start), self._writer.checkpoint(start)
        if not (row and checkpoint) or checkpoint.is_addition:
            return None
        old = checkpoint.state.snapshot
        if old.model.count != row.model.count and old.is_whole:
            return None  # only a sample can stand for more audio than it was drawn from
        try:
            state = replace(checkpoint.state, snapshot=row.applied_to(old))
            summarizer = self._plan.resume(state, self._writer.name)
        except StateError:  # it was kept for another kind of method, or for shorter summaries
            return None
        visit = self.open(_window_of(row), saved=(old.heard, old.model.count))
        self._writer.total(visit, row, is_resumed=True)
        return Beginning(visit, _window_of(row), summarizer)


def _settings_of(job: Job) -> Settings | None:
    return job.state.snapshot.settings if job.state else None


def _window_of(row: Figures) -> Window:
    return Window(row.start, row.end, row.since, row.until, row.missed)
