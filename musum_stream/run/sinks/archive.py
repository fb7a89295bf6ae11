"""The sink of a run that writes to an archive.

A window's row is written with each checkpoint. So a later run goes on from the row, and takes only
audio from the checkpoint. Where a window has no checkpoint any more, what comes is added to it.
"""

import math
import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from functools import partial, reduce
from itertools import count

from musum_stream.compose import make_summary
from musum_stream.core.intervals import TOUCH, IntervalSet
from musum_stream.core.settings import Settings
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import MusumError, OutputError, StateError, UsageError
from musum_stream.events import Event, SummaryEvent
from musum_stream.run.jobs import Job, Step, Window
from musum_stream.run.plan import Plan
from musum_stream.run.sinks.base import Beginning
from musum_stream.run.sinks.entries import Entry, brought_up_to, raw_model, window_of
from musum_stream.run.sinks.joining import join_summaries
from musum_stream.sources import Recordings, Source
from musum_stream.sources.files.dates import zone_of
from musum_stream.store.archive.summaries import stamp
from musum_stream.store.archive.windows import Figures
from musum_stream.store.archive.writer import ArchiveWriter, Checkpoint, EncodedSummary
from musum_stream.store.tags import StoredSummary, load
from musum_stream.summary import Origin, Summary

ENCODINGS = ("flac", "flac16")


@dataclass
class Rows:
    """One source's rows in the archive, shared by all the visits to its windows."""

    writer: ArchiveWriter
    plan: Plan
    encoding: str
    is_live: bool
    # A late file, or a clock that is set back, makes a run visit a window again. Its row is the
    # sum of each visit's figures, by the visit's name, and of what the row had before (None).
    visits: dict[float, dict[str | None, Figures]] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=count)

    def total(self, visit: str, entry: Entry) -> Figures:
        """Return a window's row, given the latest figures of one visit to it."""
        start = entry.figures.start
        if entry.settings:
            self.check_settings(entry.settings)  # what "native" means is known only now
        if not entry.figures.heard:
            return entry.figures
        if start not in self.visits:
            earlier = self.writer.figures(start)
            self.visits[start] = {None: earlier} if earlier and earlier.heard else {}
        self.visits[start][visit] = entry.figures
        return reduce(operator.add, self.visits[start].values())

    def leave(self, visit: str, start: float) -> None:
        if set(self.visits.get(start, ())) <= {None, visit}:
            self.visits.pop(start, None)

    def check_settings(self, settings: Settings) -> None:
        if (earlier := self.writer.settings) and settings != earlier:
            raise self.refusal(f"--frame {earlier.frame:g} --target-sr {earlier.target_sr}")

    def refusal(self, options: str) -> StateError:
        return StateError(
            f"{self.writer.folder} has {self.writer.name!r} with {options}. "
            "Give the same, or another --name."
        )


class Visit:
    """One visit to a window. A `recovered` one closes what a crashed run left in a checkpoint."""

    path = None

    def __init__(
        self,
        rows: Rows,
        window: Window,
        saved: tuple[float, int] = (-1.0, 0),
        recovered: Checkpoint | None = None,
    ) -> None:
        # One name for both, so that a failed checkpoint is never written after the summary.
        name = f"{stamp(round(window.start, 3))}-{next(rows.numbers)}.flac"
        self.state_name = self.summary_name = name
        self._rows, self._writer = rows, rows.writer
        self._saved = saved  # the seconds and frames in its checkpoint
        self._is_recovered = recovered is not None
        self._was_addition = recovered is not None and recovered.is_addition

    def save_state(self, job: Job) -> None:
        if job.step == Step.CLOSE or job.state is None:
            return
        entry, snapshot = Entry.of(job, self._rows.is_live), job.state.snapshot
        row = self._rows.total(self.summary_name, entry)
        is_addition = row.model.count > entry.figures.model.count
        is_due = self._is_audio_due(job, snapshot)
        checkpoint = Checkpoint(job.state, is_addition) if is_due else None
        self._writer.save(row, entry.contents, entry.settings, checkpoint=checkpoint)
        if is_due:
            self._saved = snapshot.heard, snapshot.model.count

    def save_summary(self, job: Job, summary: Summary | None) -> SummaryEvent | None:
        if summary and job.state:
            # Its spans count from the start of its window, whichever run heard them.
            lead = job.window.until - job.window.start - summary.heard - job.state.snapshot.missed
            summary = summary.delayed(max(lead, 0) - job.offset)
            summary = replace(summary, origin=Origin(self._writer.name), source=None)
        entry, step = Entry.of(job, self._rows.is_live), job.step
        frames = entry.figures.model.count
        if self._is_recovered:
            row = self._writer.figures(entry.figures.start) or entry.figures
            is_addition = self._was_addition
        else:
            row = self._rows.total(self.summary_name, entry)
            is_addition = row.model.count > frames
        # An addition joins the window's summary only once, so that ends its visit for good.
        closes = step == Step.CLOSE or (step == Step.END and is_addition)
        if frames and not (summary or self._is_recovered):
            closes = False  # so that a later run can try to summarize it
        save = partial(self._writer.save, row, entry.contents, entry.settings)
        earlier = self._earlier_summary(row.start)
        event = None
        if not summary or (earlier and abs(earlier.heard - row.heard) < TOUCH):
            save(closes=closes)
        elif is_addition and not closes:
            event = SummaryEvent(summary, None)
        else:
            whole = self._for_whole(summary, earlier if is_addition else None, row)
            data, written = self._encode(whole)
            try:
                save(summary=EncodedSummary(data, written.kl), closes=closes)
            except OutputError:
                if self._rows.is_live:  # a row may fit where a file does not
                    with suppress(OutputError):
                        save()
                raise
            event = SummaryEvent(written, self._writer.summary_path(row.start))
        if step >= Step.CLOSE:
            self._rows.leave(self.summary_name, row.start)
        return event

    def _is_audio_due(self, job: Job, snapshot: Snapshot) -> bool:
        """A full reservoir is tens of megabytes, and changes ever more slowly.

        So a station's is written again only once it has heard twice as much, and in between a
        checkpoint is the row alone. A crash then costs the summary some choice, and no figure.
        """
        heard, frames = self._saved
        if abs(snapshot.heard - heard) < 1e-6:
            return False
        may_wait = self._rows.is_live and job.step != Step.END and len(snapshot.frames) < frames
        return not may_wait or snapshot.model.count >= 2 * frames

    def _earlier_summary(self, start: float) -> StoredSummary | None:
        with suppress(MusumError):  # somebody has changed it
            if path := self._writer.summary_path(start):
                return load(path)
        return None

    def _for_whole(self, summary: Summary, earlier: StoredSummary | None, row: Figures) -> Summary:
        """Return a summary that stands for all of a window, and is measured against all of it."""
        if earlier:
            summary = join_summaries(
                earlier.y / earlier.gain, summary, row.model, self._rows.plan.chosen
            )
        raw = raw_model(row, summary.original_raw, summary.settings)
        return replace(
            summary, original=row.model, original_raw=raw, heard=row.heard, silent=row.silent
        )

    def _encode(self, summary: Summary) -> tuple[bytes, Summary]:
        try:
            return summary.encode(self._rows.encoding)
        except OutputError:  # 16 bits would hold only silence
            return summary.encode(ENCODINGS[0])


class ArchiveSink:
    def __init__(self, source: Source, plan: Plan) -> None:
        name = plan.name
        if name is None and source.parts:
            name = (source.stem if isinstance(source, Recordings) else source.site) or None
        if name is None:
            raise UsageError("an archive needs a name for this source. Give it one with --name.")
        self._encoding = (plan.encoding or ENCODINGS[0]).lower()
        if self._encoding not in ENCODINGS:
            raise UsageError(f"an archive's summaries are flac or flac16, not {plan.encoding}.")
        assert plan.archive is not None
        assert plan.window is not None
        self._source, self._plan, self._length = source, plan, plan.window
        self._writer = ArchiveWriter(plan.archive, name, plan.window)
        self._left: list[float] = []  # the starts of open windows that will not be resumed
        self._rows = Rows(self._writer, plan, self._encoding, source.live)

    def begin(self, window: Window) -> Beginning:
        plan, writer = self._plan, self._writer
        if newest := writer.newest():
            self._check_options(newest.until)
        writer.configure(self._length, _zone_name(plan.tz), plan.keep, plan.max_disk)
        held = IntervalSet() if self._source.live else writer.contents()
        self._left = writer.open_windows()
        if self._left and (resumed := self._resume(self._left[-1])):
            self._left.pop()
            return replace(resumed, held=held)
        if newest:  # files go on from where the last run ended, if only to jump from there
            time = window.since if self._source.live else newest.until
            window = Window.holding(time, self._length, grid=newest.start)
        elif not (self._source.live or any(part.time is not None for part in self._source.parts)):
            window = Window.holding(time := math.floor(window.start), self._length, grid=time)
        return Beginning(self.open(window), window, held=held)

    def open(self, window: Window) -> Visit:
        return Visit(self._rows, window)

    def unfinished(self) -> Iterator[tuple[Visit, Job]]:
        for start in self._left:
            row, checkpoint = self._writer.figures(start), self._writer.checkpoint(start)
            if not (row and checkpoint):
                continue
            job = Job(Step.CLOSE, 0, window_of(row), checkpoint.state)
            visit = Visit(self._rows, job.window, recovered=checkpoint)
            snapshot = checkpoint.state.snapshot
            if snapshot.model.count and snapshot.passages is None and self._plan.chosen.passages:
                visit.save_summary(job, make_summary(snapshot, self._plan.duration))
            else:
                yield visit, job

    def save_event(self, event: Event) -> None:
        # `at` counts from the start of one run, which an archive does not know.
        details = {
            key: value
            for key, value in event.to_dict().items()
            if key not in ("event", "time", "at")
        }
        self._writer.add_event(event.event, event.time.timestamp(), details)

    def release(self) -> None:
        self._writer.release()

    def _check_options(self, time: float) -> None:
        """Refuse what would not add up with the source's earlier windows."""
        plan, writer = self._plan, self._writer
        if writer.window != self._length:
            raise self._rows.refusal(f"--window {writer.window:.12g}")
        if earlier := writer.settings:
            self._rows.check_settings(plan.settings(earlier.target_sr))
        if plan.time_from_name and _offset(writer.tz, time) != _offset(plan.tz, time):
            raise self._rows.refusal(f"--tz {writer.tz or 'UTC'}")

    def _resume(self, start: float) -> Beginning | None:
        row, checkpoint = self._writer.figures(start), self._writer.checkpoint(start)
        if not (row and checkpoint) or checkpoint.is_addition:
            return None
        old = checkpoint.state.snapshot
        if old.model.count != row.model.count and old.is_whole:
            return None  # only a sample can stand for more than it was drawn from
        try:
            state = replace(checkpoint.state, snapshot=brought_up_to(row, old))
            summarizer = self._plan.resume(state, self._writer.name)
        except StateError:  # it was heard for another kind of method, or for shorter summaries
            return None
        visit = Visit(self._rows, window_of(row), saved=(old.heard, old.model.count))
        self._rows.visits[start] = {visit.summary_name: row}
        return Beginning(visit, window_of(row), summarizer)


def _zone_name(tz: tzinfo | str | None) -> str | None:
    if tz is None:
        return None
    zone = zone_of(tz)
    with suppress(UsageError):
        return str(zone_of(str(zone)))
    return f"UTC{datetime.now(zone):%z}"  # a zone of the caller's own making


def _offset(tz: tzinfo | str | None, time: float) -> object:
    return datetime.fromtimestamp(time, zone_of(tz)).utcoffset()
