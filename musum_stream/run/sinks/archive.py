"""The keeper of a run that writes to an archive.

A window's row is written with each checkpoint. So a later run goes on from the row, and takes only
audio from the checkpoint. Where a window has no checkpoint any more, what comes is added to it.
"""

import math
import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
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
from musum_stream.run.sinks.delivery import PendingWrite
from musum_stream.run.sinks.entries import Entry, brought_up_to, raw_model, window_of
from musum_stream.run.sinks.joining import join_summaries
from musum_stream.sources import Recordings, Source
from musum_stream.sources.files.dates import zone_of
from musum_stream.store.archive.windows import Figures
from musum_stream.store.archive.writer import ArchiveWriter, Checkpoint, EncodedSummary
from musum_stream.store.tags import StoredSummary, load
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Origin, Summary

ENCODINGS = ("flac", "flac16")
EVENT_BYTES = 1000  # of memory, about, while one waits for the disk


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
        # A late file, or a clock that is set back, makes a run visit a window again. Its row is
        # the sum of each visit's figures, by the jobs' numbers, and of what it had before (None).
        self._visits: dict[float, dict[int | None, Figures]] = {}
        self._saved: dict[int, tuple[float, int]] = {}  # seconds and frames in each checkpoint
        self._left: list[float] = []  # the starts of open windows that will not be resumed
        self._additions: set[int] = set()  # the numbers of those that are to join a summary
        self._events = count()

    def begin(self, window: Window) -> Beginning:
        plan, writer = self._plan, self._writer
        if newest := writer.newest():
            self._check_options(newest.until)
        writer.configure(self._length, _zone_name(plan.tz), plan.keep, plan.max_disk)
        held = IntervalSet() if self._source.live else writer.contents()
        self._left = writer.open_windows()
        if self._left and (resumed := self._resume(self._left[-1])):
            self._left.pop()
            return Beginning(*resumed, held=held)
        if newest:  # files go on from where the last run ended, if only to jump from there
            time = window.since if self._source.live else newest.until
            window = Window.holding(time, self._length, grid=newest.start)
        elif not (self._source.live or any(part.time is not None for part in self._source.parts)):
            window = Window.holding(time := math.floor(window.start), self._length, grid=time)
        return Beginning(window, held=held)

    def unfinished(self) -> Iterator[Job]:
        for index, start in enumerate(self._left, 1):
            row, checkpoint = self._writer.figures(start), self._writer.checkpoint(start)
            if not (row and checkpoint):
                continue
            if checkpoint.is_addition:
                self._additions.add(-index)
            job = Job(Step.CLOSE, -index, window_of(row), checkpoint.state)
            snapshot = checkpoint.state.snapshot
            if snapshot.model.count and snapshot.passages is None and self._plan.chosen.passages:
                self.summary(job, make_summary(snapshot, self._plan.duration)).write()
            else:
                yield job

    def state(self, job: Job) -> PendingWrite | None:
        if job.step in (Step.OPEN, Step.CLOSE) or job.state is None:
            return None
        entry, snapshot = Entry.of(job, self._source.live), job.state.snapshot
        state = job.state if self._is_audio_due(job, snapshot) else None
        saved = snapshot.heard, snapshot.model.count

        def write() -> None:
            row = self._row(entry)
            is_addition = row.model.count > entry.figures.model.count
            checkpoint = Checkpoint(state, is_addition) if state else None
            self._writer.save(row, entry.contents, entry.settings, checkpoint=checkpoint)
            if state:
                self._saved[entry.number] = saved

        return PendingWrite(entry.name, write, state.nbytes if state else 0, is_state=True)

    def summary(self, job: Job, summary: Summary | None) -> PendingWrite:
        entry, step = Entry.of(job, self._source.live), job.step
        if summary and job.state:
            # Its spans count from the start of its window, whichever run heard them.
            lead = job.window.until - job.window.start - summary.heard - job.state.snapshot.missed
            summary = summary.delayed(max(lead, 0) - job.offset)
            summary = replace(summary, origin=Origin(self._writer.name), source=None)

        def rescue(path: str) -> None:
            if summary:
                summary.write(path)

        size = summary.y.nbytes if summary else EVENT_BYTES
        write = partial(self._conclude, entry, step, summary)
        return PendingWrite(entry.name, write, size, rescue if summary else None)

    def event(self, event: Event) -> PendingWrite:
        # `at` counts from the start of one run, which an archive does not know.
        details = {
            key: value
            for key, value in event.to_dict().items()
            if key not in ("event", "time", "at")
        }
        return PendingWrite(
            f"{event.event} {next(self._events)}",
            lambda: self._writer.add_event(event.event, event.time.timestamp(), details),
            EVENT_BYTES,
        )

    def path(self, job: Job) -> None:
        return None

    def release(self) -> None:
        self._writer.release()

    def _check_options(self, time: float) -> None:
        """Refuse what would not add up with the source's earlier windows."""
        plan, writer = self._plan, self._writer
        if writer.window != self._length:
            raise self._refusal(f"--window {writer.window:.12g}")
        if earlier := writer.settings:
            self._check_settings(plan.settings(earlier.target_sr))
        if plan.time_from_name and _offset(writer.tz, time) != _offset(plan.tz, time):
            raise self._refusal(f"--tz {writer.tz or 'UTC'}")

    def _check_settings(self, settings: Settings) -> None:
        if (earlier := self._writer.settings) and settings != earlier:
            raise self._refusal(f"--frame {earlier.frame:g} --target-sr {earlier.target_sr}")

    def _refusal(self, options: str) -> StateError:
        return StateError(
            f"{self._writer.folder} has {self._writer.name!r} with {options}. "
            "Give the same, or another --name."
        )

    def _resume(self, start: float) -> tuple[Window, Summarizer] | None:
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
        self._visits[start] = {0: row}
        self._saved[0] = old.heard, old.model.count
        return window_of(row), summarizer

    def _is_audio_due(self, job: Job, snapshot: Snapshot) -> bool:
        """A full reservoir is tens of megabytes, and changes ever more slowly.

        So a station's is written again only once it has heard twice as much, and in between a
        checkpoint is the row alone. A crash then costs the summary some choice, and no figure.
        """
        heard, frames = self._saved.get(job.number, (-1.0, 0))
        if abs(snapshot.heard - heard) < 1e-6:
            return False
        may_wait = self._source.live and job.step != Step.END and len(snapshot.frames) < frames
        return not may_wait or snapshot.model.count >= 2 * frames

    def _row(self, entry: Entry) -> Figures:
        start = entry.figures.start
        if entry.number < 0:  # an earlier run has entered it
            return self._writer.figures(start) or entry.figures
        if entry.settings:
            self._check_settings(entry.settings)  # what "native" means is known only now
        if not entry.figures.heard:
            return entry.figures
        if start not in self._visits:
            earlier = self._writer.figures(start)
            self._visits[start] = {None: earlier} if earlier and earlier.heard else {}
        self._visits[start][entry.number] = entry.figures
        return reduce(operator.add, self._visits[start].values())

    def _conclude(self, entry: Entry, step: Step, summary: Summary | None) -> SummaryEvent | None:
        row, frames = self._row(entry), entry.figures.model.count
        is_left = entry.number < 0
        is_addition = entry.number in self._additions if is_left else row.model.count > frames
        # An addition joins the window's summary only once, so that ends its visit for good.
        closes = step == Step.CLOSE or (step == Step.END and is_addition)
        if frames and not (summary or is_left):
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
                if self._source.live:  # a row may fit where a file does not
                    with suppress(OutputError):
                        save()
                raise
            event = SummaryEvent(written, self._writer.summary_path(row.start))
        if step >= Step.CLOSE:
            self._saved.pop(entry.number, None)
            if set(self._visits.get(row.start, ())) <= {None, entry.number}:
                self._visits.pop(row.start, None)
        return event

    def _earlier_summary(self, start: float) -> StoredSummary | None:
        with suppress(MusumError):  # somebody has changed it
            if path := self._writer.summary_path(start):
                return load(path)
        return None

    def _for_whole(self, summary: Summary, earlier: StoredSummary | None, row: Figures) -> Summary:
        """Return a summary that stands for all of a window, and is measured against all of it."""
        if earlier:
            summary = join_summaries(
                earlier.y / earlier.gain, summary, row.model, self._plan.chosen
            )
        raw = raw_model(row, summary.original_raw, summary.settings)
        return replace(
            summary, original=row.model, original_raw=raw, heard=row.heard, silent=row.silent
        )

    def _encode(self, summary: Summary) -> tuple[bytes, Summary]:
        try:
            return summary.encode(self._encoding)
        except OutputError:  # 16 bits would hold only silence
            return summary.encode(ENCODINGS[0])


def _zone_name(tz: tzinfo | str | None) -> str | None:
    if tz is None:
        return None
    zone = zone_of(tz)
    with suppress(UsageError):
        return str(zone_of(str(zone)))
    return f"UTC{datetime.now(zone):%z}"  # a zone of the caller's own making


def _offset(tz: tzinfo | str | None, time: float) -> object:
    return datetime.fromtimestamp(time, zone_of(tz)).utcoffset()
