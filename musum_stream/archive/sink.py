"""The sink of a run that writes to an archive.

An open window has a row and a checkpoint. The row is written more often, so a run that resumes the
window takes the statistics from the row, and only the audio from the checkpoint.

A closed window has a row and a summary. If *late audio* comes for it, as when a file is copied a
day after the others, that audio is summarized alone. Its statistics are then added to the row, and
the two summaries are pooled into one. Its highlights compete with those that the window has.
"""

from __future__ import annotations

import io
import math
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from musum_stream.archive import version1
from musum_stream.archive.card import split_card, stored_sources
from musum_stream.archive.database import reading
from musum_stream.archive.faults import unended_faults
from musum_stream.archive.highlight_audio import (
    best_of,
    join_highlights,
    new_highlights,
    stored_highlights,
)
from musum_stream.archive.names import check_name
from musum_stream.archive.pooling import (
    PoolInput,
    audio_and_segments,
    has_excerpts,
    summarize_pool,
    with_segments,
)
from musum_stream.archive.reader import Archive, ArchivedSource
from musum_stream.archive.recordings import ArchiveCatalog
from musum_stream.archive.summaries import (
    EncodedSummary,
    check_max_disk,
    free_space,
    newest_summary,
    stamp,
)
from musum_stream.archive.windows import WindowStats
from musum_stream.archive.writer import (
    ArchiveWriter,
    Checkpoint,
    LostCheckpointError,
    Options,
    WindowHighlights,
    check_settings,
)
from musum_stream.compose import default_duration, make_summary
from musum_stream.core.intervals import TOUCH, IntervalSet
from musum_stream.core.locations import Placement, Segment, segments_of
from musum_stream.core.settings import Settings
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import MusumError, OutputError, SilenceError, StateError, UsageError
from musum_stream.events import ArchivedEvent, Emit, ErrorEvent, Event, NoticeEvent, SummaryEvent
from musum_stream.formats.tags import StoredSummary, read_tags
from musum_stream.logs import get_logger
from musum_stream.methods.table import DEFAULT_METHOD, METHODS
from musum_stream.run.jobs import Job, Step, Window
from musum_stream.run.plan import Plan
from musum_stream.run.sinks.base import Beginning
from musum_stream.sources import Recordings, Source
from musum_stream.sources.files.dates import zone_name, zone_of
from musum_stream.summary import Origin, Summary
from musum_stream.times import from_unix
from musum_stream.units import format_size

log = get_logger(__name__)

ENCODINGS = ("flac", "flac16")
_serial = count()


class ArchiveOutput:
    """Stores what one summarizer hears of a window.

    If `is_recovered`, no new audio will come: it only closes a window that a crash left open.
    """

    path = None

    def __init__(
        self,
        sink: ArchiveSink,
        window: Window,
        checkpoint: Checkpoint | None = None,
        is_recovered: bool = False,
    ) -> None:
        # A failed write is dropped once a newer one has the same name. Sharing the name keeps an
        # old checkpoint from being retried after the summary has closed the window.
        self.state_name = self.summary_name = f"{stamp(window.start)}-{next(_serial)}.flac"
        self._sink, self._writer, self._plan = sink, sink.writer, sink.plan
        self._is_live, self._is_recovered = sink.is_live, is_recovered
        self._was_late = bool(checkpoint and checkpoint.is_late)
        self._saved = -1.0, 0  # the seconds and frames in its checkpoint
        self._placements: list[Placement] = []  # where the checkpoint's audio came from
        # A summary of the late audio that is as long as the whole window's will be.
        self._longer: Summary | None = None
        if checkpoint:
            old = checkpoint.state.snapshot
            self._saved = old.heard, old.model.count
            stored = checkpoint.state.note.get("placements", version1.placements(old, window.until))
            self._placements = [Placement(*each) for each in stored]

    def save_state(self, job: Job) -> None:
        assert job.state is not None
        snapshot, placements = job.state.snapshot, [*self._placements, *job.placements]
        with self._sink.writing():
            row, is_late = self._row(job)
            if is_late and job.step >= Step.CLOSE and not self._plan.duration:
                duration = default_duration(row.applied_to(snapshot), self._plan.clip)
                with suppress(SilenceError):
                    self._longer = make_summary(
                        snapshot, duration, self._plan.chosen, clip=self._plan.clip
                    )
            if job.step == Step.CLOSE:
                return
            if self._is_audio_due(job, snapshot):
                state = replace(job.state, note={"placements": placements})
                self._save(job, row, checkpoint=Checkpoint(state, is_late))
                self._saved = snapshot.heard, snapshot.model.count
            else:
                self._save(job, row)

    def save_summary(self, job: Job, summary: Summary | None) -> SummaryEvent | None:
        with self._sink.writing():
            row, is_late = self._row(job)
            # Late audio is never left open. Resuming it would pool the same audio a second time.
            closes = job.step == Step.CLOSE or (job.step == Step.END and is_late)
            earlier, event = self._writer.summary(row.start), None
            if not summary or (earlier and _is_up_to_date(earlier[0], row)):
                self._save(job, row, closes=closes)
            else:
                segments = self._segments(summary, job.offset, job)
                if is_late and not closes:
                    return SummaryEvent(with_segments(summary, segments, row.start), None)
                if is_late:
                    summary, segments = self._join(job, summary, earlier, row)
                event = self._store(job, row, summary, segments, closes)
            if job.step >= Step.CLOSE:
                self._writer.forget_output(self, row.start)
                self._longer = None
        if self._is_live or job.step == Step.END:
            self._sink.report_deletions()
        return event

    def _row(self, job: Job) -> tuple[WindowStats, bool]:
        """Return the window's row with this job in it, and whether the job is late audio."""
        window, snapshot = job.window, job.state.snapshot if job.state else None
        own = WindowStats.of(window.start, window.end, window.since, window.until, snapshot)
        if self._is_recovered:
            return self._writer.stats(own.start) or own, self._was_late
        if self._is_live and own.heard:  # live audio and the clock never agree exactly
            own = replace(own, missed=window.missed)
        writer = self._writer  # a live source's "native" rate is known only now
        check_settings(writer.name, writer.settings, _settings_of(job), writer.folder)
        row = writer.total(self, own)
        return row, row.model.count > own.model.count

    def _segments(self, summary: Summary, delay: float, job: Job) -> list[Segment]:
        return segments_of(summary.delayed(-delay).spans, [*self._placements, *job.placements])

    def _join(
        self,
        job: Job,
        summary: Summary,
        earlier: tuple[StoredSummary, list[Segment]] | None,
        row: WindowStats,
    ) -> tuple[Summary, list[Segment]]:
        """Summarize late audio together with the window's stored summary."""
        later, delay = (self._longer, 0.0) if self._longer else (summary, job.offset)
        segments, frames = self._segments(later, delay, job), later.original.count
        inputs = [PoolInput(later.duration, frames, lambda: (later.y, segments))]
        method = METHODS.get(summary.method, self._plan.chosen)
        if earlier:
            stored, read = earlier[0], partial(audio_and_segments, *earlier, row.start)
            inputs.insert(0, PoolInput(stored.duration, max(row.model.count - frames, 1), read))
            if method.passages and not has_excerpts(stored):  # single frames make no excerpts
                method = METHODS.get(stored.method, METHODS[DEFAULT_METHOD])
        return summarize_pool(inputs, row, later.settings, self._plan, method)

    def _save(self, job: Job, row: WindowStats, **changes: Any) -> None:
        contents = IntervalSet() if self._is_live else job.contents
        self._writer.save(row, contents, _settings_of(job), job.placements, **changes)

    def _store(
        self, job: Job, row: WindowStats, summary: Summary, segments: list[Segment], closes: bool
    ) -> SummaryEvent:
        """Store the window's summary, with its KL measured against all of the window's audio."""
        assert job.state is not None
        summary = replace(
            with_segments(summary, segments, row.start),
            original=row.model,
            original_raw=row.applied_to(job.state.snapshot).raw,
            heard=row.heard,
            silent=row.silent,
            origin=Origin(self._writer.name),
            source=None,
        )
        encoded, written = _encode(summary, segments, self._plan.encoding)
        encoding = read_tags(io.BytesIO(encoded.data), "the summary").encoding
        highlights = self._highlights(job, row.start, summary, encoding)
        size = len(encoded.data) + (highlights.size if highlights else 0)
        try:
            check_max_disk(self._plan.max_disk, size)
            self._save(job, row, summary=encoded, highlights=highlights, closes=closes)
        except MusumError:
            if self._is_live:  # a row may fit where a file does not
                with suppress(OutputError):
                    self._save(job, row, closes=closes)
            raise
        if not (path := self._writer.summary_path(row.start)):
            log.info("The summary of %s is too old for --keep or --max-disk.", stamp(row.start))
        return SummaryEvent(written, path)

    def _highlights(
        self, job: Job, start: float, summary: Summary, encoding: str
    ) -> WindowHighlights | None:
        """Return the window's highlights, or None if it is to keep those that it has."""
        assert job.state is not None
        writer, count = self._writer, self._writer.highlight_count
        placements = [*self._placements, *job.placements]
        new = list(new_highlights(job.state.snapshot, count, placements, writer.name, start))
        if not new:
            return None
        stored = stored_highlights(writer.folder, writer.highlights(start))
        joined, rows = join_highlights(best_of(stored, new, count), summary, start)
        segments = [each.segment for each in rows if each.position is not None]
        return WindowHighlights(rows, _encode(joined, segments, encoding)[0] if joined else None)

    def _is_audio_due(self, job: Job, snapshot: Snapshot) -> bool:
        """Return whether to write the reservoir to a checkpoint, and not only the row.

        A full reservoir is tens of megabytes, and changes ever more slowly. So for a live source
        it is written only when the window's sound has doubled: after 10, 20 and 40 minutes, say.
        After a crash the summary has less audio to choose from, but the statistics are complete.
        """
        heard, frames = self._saved
        if abs(snapshot.heard - heard) < 1e-6:
            return False
        may_wait = self._is_live and job.step != Step.END and len(snapshot.frames) < frames
        return not may_wait or snapshot.model.count >= 2 * frames


class ArchiveSink:
    """Writes one source, whose name stays locked until `release`.

    If the run gives no method or no number of highlights, `plan` has that of the source.
    """

    keeps_timeline = keeps_silent_windows = True
    keeps_each_summary = False

    def __init__(self, source: Source, plan: Plan, emit: Emit) -> None:
        name = plan.name
        if name is None and source.parts:
            name = (source.stem if isinstance(source, Recordings) else source.site) or None
        if name is None:
            raise UsageError("an archive needs a name for this source. Give it one with --name.")
        if (plan.encoding or ENCODINGS[0]).lower() not in ENCODINGS:
            raise UsageError(f"an archive's summaries are flac or flac16, not {plan.encoding}.")
        self._source, self._emit, self.is_live = source, emit, source.live
        self._unfinished: list[float] = []  # the starts of open windows that will not be resumed
        self._catalog: ArchiveCatalog | None = None
        plan = _with_zone(source, plan)
        self._options = _options_of(source, plan)
        try:
            self.writer = self._claim(name, plan)
        except OutputError:
            if not (plan.max_disk and free_space(Path(plan.archive or ""), name, plan.max_disk)):
                raise
            self.writer = self._claim(name, plan)
        method, highlights = plan.method or self.writer.method, self.writer.highlight_count
        self.plan = replace(plan, method=method, highlights=highlights)
        log.info(
            f"The archive's source is {name!r}: {self._options.kind}, with windows of "
            f"{self._options.window:g} s, the method {self.plan.chosen.name}, and up to "
            f"{highlights} highlights in each window."
        )

    def _claim(self, name: str, plan: Plan) -> ArchiveWriter:
        check = partial(_check_plan, self._source, plan)
        writer = ArchiveWriter(plan.archive or "", name, self._options, check)
        try:
            writer.configure()
        except BaseException:
            writer.release()
            raise
        return writer

    def begin(self, window: Window) -> Beginning:
        writer, faults = self.writer, []
        if self.is_live:
            with suppress(StateError):  # a damaged alert is no reason to stop listening
                faults = unended_faults(
                    Archive(writer.folder), writer.name, self.plan.alert_level()
                )
        return replace(self._begin(window), faults=faults, follows_crash=writer.follows_crash)

    def _begin(self, window: Window) -> Beginning:
        writer, length = self.writer, self._options.window
        if self.is_live:
            self.report_deletions()
        if self._source.parts:
            rate = (writer.settings or self.plan).target_sr or self.plan.usual_sr
            band_sr, is_named = math.inf if rate == "native" else rate, self.plan.name is not None
            self._catalog = ArchiveCatalog(writer, self._source, band_sr, is_named)
        self._unfinished = writer.open_windows()
        if self._unfinished and (resumed := self._resume(self._unfinished[-1])):
            self._unfinished.pop()
            return replace(resumed, catalog=self._catalog)
        skipped = 0.0
        if newest := writer.newest():
            # Files start where the last run ended, and dated ones then jump to their own time.
            time = window.since if self.is_live else newest.until
            window = Window.holding(time, length, grid=newest.start)
            skipped = time - newest.until
        elif self._options.kind == "undated":
            window = Window.holding(time := math.floor(window.start), length, grid=time)
        return Beginning(self.open(window), window, catalog=self._catalog, skipped=skipped)

    def open(self, window: Window) -> ArchiveOutput:
        return ArchiveOutput(self, window)

    def unfinished(self) -> Iterator[tuple[ArchiveOutput, Job]]:
        for start in self._unfinished:
            try:
                row, checkpoint = self.writer.stats(start), self._checkpoint(start)
            except StateError as error:  # the window stays open, for a later run to finish
                self._emit(ErrorEvent(str(error)))
                continue
            if not (row and checkpoint):
                continue
            job = Job(Step.CLOSE, 0, _window_of(row), checkpoint.state)
            output = ArchiveOutput(self, job.window, checkpoint, is_recovered=True)
            snapshot = checkpoint.state.snapshot
            if snapshot.model.count and snapshot.passages is None and self.plan.chosen.passages:
                output.save_summary(job, make_summary(snapshot, self.plan.duration))
            else:
                yield output, job

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the writer's lock, having made sure that the archive is still there."""
        with self.writer.lock:
            gone = f"the archive {self.writer.folder} was moved or deleted during the run."
            if not self.is_live and self.writer.database.is_gone():
                raise OutputError(f"{gone} Run again, with its new place as --archive.")
            if self.writer.start_anew_if_gone():
                self._emit(ErrorEvent(f"{gone} A new one has been started in its place."))
            yield

    def report_deletions(self) -> None:
        if sizes := self.writer.deleted:
            self.writer.deleted = []
            what = "1 old summary" if len(sizes) == 1 else f"{len(sizes):,} old summaries"
            self._emit(NoticeEvent(f"deleted {what} ({format_size(sum(sizes))}) from the archive."))

    def save_event(self, event: Event) -> None:
        # `at` counts from the start of one run, which means nothing in an archive.
        details = {k: v for k, v in event.to_dict().items() if k not in ("event", "time", "at")}
        with self.writing():
            self.writer.add_event(event.event, event.time.timestamp(), details)

    def release(self) -> None:
        self.report_deletions()
        if not self.is_live:
            self.writer.remove_if_empty()
        if catalog := self._catalog:
            self._catalog = None
            with suppress(OutputError):  # the run has already failed on such an index
                self._emit(self._outcome(catalog))
        self.writer.release()

    def _outcome(self, catalog: ArchiveCatalog) -> ArchivedEvent:
        source, zone = self._source, zone_of(self.plan.tz)
        counts = len(source.parts), catalog.added_files, catalog.known_files
        left_out, damaged = tuple(catalog.left_out), catalog.damaged(source.parts)
        event = ArchivedEvent(self.writer.name, *counts, left_out, damaged=damaged)
        if not (times := [part.time for part in source.parts if part.time is not None]):
            return event
        first, last = (from_unix(time, zone) for time in (min(times), max(times)))
        origin = source.zone_origin if isinstance(source, Recordings) else "--start-time"
        return replace(event, first=first, last=last, zone=zone_name(zone), zone_from=origin)

    def _checkpoint(self, start: float) -> Checkpoint | None:
        try:
            return self.writer.checkpoint(start)
        except LostCheckpointError as error:
            # With files, an error would mean that some of them were left out.
            self._emit((ErrorEvent if self.is_live else NoticeEvent)(str(error)))
            return None

    def _resume(self, start: float) -> Beginning | None:
        """Raise if the checkpoint cannot be read for now, since new audio would replace it."""
        row, checkpoint = self.writer.stats(start), self._checkpoint(start)
        if not (row and checkpoint) or checkpoint.is_late:
            return None
        old = checkpoint.state.snapshot
        if old.model.count != row.model.count and old.is_whole:
            # The row counts frames that the checkpoint lacks. A random sample can still represent
            # them, but this reservoir claims to hold every frame.
            return None
        try:
            state = replace(checkpoint.state, snapshot=row.applied_to(old))
            summarizer = self.plan.resume(state, self.writer.name)
        except StateError:  # its reservoir suits another method, or only shorter summaries
            return None
        log.info("Resuming the window %s, which has %.1f s.", stamp(start), row.heard)
        output = ArchiveOutput(self, _window_of(row), checkpoint)
        self.writer.total(output, row, is_resumed=True)
        summary, _ = self.writer.summary(start) or (None, None)
        return Beginning(output, _window_of(row), summarizer, summary=summary)


def sources_of(card: Recordings, plan: Plan) -> list[Recordings]:
    """Divide a card among sources. If the options do not suit one of them, refuse them all."""
    folder = Path(plan.archive or "")
    stored = stored_sources(folder)
    sources = split_card(card, plan, stored)
    for source in sources:
        check_name(source.stem)
        if earlier := stored.get(source.stem):
            _options_of(source, _with_zone(source, plan)).check(earlier, folder)
            with reading(folder) as db:
                _check_plan(source, plan, db, earlier)
    return sources


def _check_plan(source: Source, plan: Plan, db: sqlite3.Connection, stored: ArchivedSource) -> None:
    """Refuse other settings than a source has, or a --max-disk that none of its windows fits in."""
    if earlier := stored.settings:
        sr = earlier.target_sr
        if plan.target_sr == "native" and isinstance(source, Recordings):
            is_stated = any(rate == sr for rate, _ in source.stated_rates())
            sr = sr if is_stated else next((rate for rate, _ in source.stated_rates()), sr)
        check_settings(stored.name, earlier, plan.settings(sr), Path(plan.archive or ""))
    if newest := newest_summary(db, stored.name):
        check_max_disk(plan.max_disk, newest["bytes"])
    else:  # estimate the smallest summary, at one byte for each sample
        seconds = min(plan.duration or 1, plan.window or math.inf)
        check_max_disk(plan.max_disk, seconds * plan.settings(8000).target_sr)


def _with_zone(source: Source, plan: Plan) -> Plan:
    """Give the plan the zone that a card's files were dated in."""
    if isinstance(source, Recordings) and source.is_dated:
        return replace(plan, tz=source.zone)
    return plan


def _options_of(source: Source, plan: Plan) -> Options:
    assert plan.window is not None
    is_dated = any(part.time is not None or part.error for part in source.parts)
    return Options(
        plan.window,
        kind="live" if source.live else "dated" if is_dated else "undated",
        tz=None if plan.tz is None else zone_name(plan.tz),
        method=plan.chosen.name if plan.method and plan.chosen.name in METHODS else None,
        keep=plan.keep,
        max_disk=plan.max_disk,
        highlights=plan.highlights,
    )


def _encode(
    summary: Summary, segments: list[Segment], encoding: str | None
) -> tuple[EncodedSummary, Summary]:
    """Return a file's contents, and the summary as it is stored there."""
    # Files' names hold places and times. They stay in the index, so that audio can be shared.
    nameless = replace(summary, locations=())
    try:
        data, written = nameless.encode(encoding, ".flac")
    except OutputError:  # 16 bits would hold only silence
        data, written = nameless.encode(ENCODINGS[0])
    return EncodedSummary(data, written.kl, segments), replace(written, locations=summary.locations)


def _is_up_to_date(summary: StoredSummary, row: WindowStats) -> bool:
    """Return whether a window has had no new audio since this summary was made."""
    return abs(summary.heard - row.heard) + abs(summary.silent - row.silent) < TOUCH


def _settings_of(job: Job) -> Settings | None:
    return job.state.snapshot.settings if job.state else None


def _window_of(row: WindowStats) -> Window:
    return Window(row.start, row.end, row.since, row.until, row.missed)
