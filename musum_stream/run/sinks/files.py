"""The sink of a run that writes to the paths in `out` and `state`."""

import glob
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from musum_stream.core.intervals import IntervalSet, key_of
from musum_stream.errors import MusumError, StateError, UsageError
from musum_stream.events import Emit, Event, SummaryEvent
from musum_stream.formats import state
from musum_stream.formats.files import (
    NameTakenError,
    check_distinct,
    check_writable,
    make_folder,
    remove_drafts,
)
from musum_stream.formats.locks import StateLock, locked_states
from musum_stream.formats.replacing import check_replaceable
from musum_stream.formats.tags import StoredSummary, load
from musum_stream.library.finish import origin_of
from musum_stream.logs import get_logger
from musum_stream.run.catalog.base import StateCatalog
from musum_stream.run.jobs import Job, Step, Window
from musum_stream.run.names import Names, Template, WindowNamer, numbered
from musum_stream.run.plan import Plan
from musum_stream.run.sinks.base import Beginning
from musum_stream.run.sinks.stdout import NAME, StandardOutput
from musum_stream.sources import Source
from musum_stream.summary import Origin, Summary

log = get_logger(__name__)


@dataclass(frozen=True)
class Destination:
    """What the files of all of a run's windows have in common."""

    plan: Plan
    origin: Origin
    inputs: list[str | int | None]  # the source's files, which are never overwritten
    is_default: bool  # the user did not choose the summary's name, so less may be overwritten
    may_renumber: bool  # a summary whose name is taken gets -2, -3 and so on
    folder: str  # the working folder when the run began
    stdout: StandardOutput | None  # takes the summaries, in place of files
    series: WindowNamer | None  # names each summary, if `out` is a template and there is no window

    def prepare(self, path: str) -> str:
        """Make a file's folder if it has been deleted, and return the path to write to."""
        path = self.locate(path)
        make_folder(os.path.dirname(path))
        return path

    def locate(self, path: str) -> str:
        """Return `path`, made absolute if the working folder has been changed or deleted."""
        with suppress(FileNotFoundError):
            if os.getcwd() == self.folder:
                return path
        return os.path.join(self.folder, path)


class WindowFiles:
    """One window's summary and state. The state's lock file marks the window as unfinished."""

    def __init__(self, destination: Destination, names: Names, is_resumed: bool = False) -> None:
        self.path, self.state_name = names.out, names.state
        self.names, self.is_closed = names, False
        self._destination, self._is_resumed = destination, is_resumed
        self._note = {"index": names.index, "attempt": names.attempt}
        self._lock = StateLock(destination.locate(names.state)) if names.state else None
        self._summarized: float | None = None  # the seconds of audio in its last summary

    @property
    def summary_name(self) -> str:
        if series := self._destination.series:
            return series.templates[0].text
        return NAME if self._destination.stdout else self.path or ""

    def claim(self) -> None:
        if self._lock:
            self._destination.prepare(self._lock.path)
            self._lock.claim()

    def release(self) -> None:
        if self._lock:
            self._lock.release()

    def save_state(self, job: Job) -> None:
        assert job.state is not None
        assert self.state_name is not None
        note = self._note | asdict(job.window) if self._destination.plan.window else {}
        self.claim()
        state.write(self._destination.locate(self.state_name), replace(job.state, note=note))
        if self.is_closed:
            self.release()

    def save_summary(self, job: Job, summary: Summary | None) -> SummaryEvent | None:
        self.is_closed |= job.step >= Step.CLOSE
        is_repeat = job.step >= Step.CLOSE and job.heard == self._summarized
        event = None
        if summary and not (is_repeat and (self._destination.series or self._destination.stdout)):
            event = self._write(job, summary)
        if event:
            self._summarized = job.heard
        if self.is_closed:
            self.release()
        return event

    def earlier_summary(self) -> StoredSummary | None:
        """Return the last summary that an earlier run wrote with this state, if it is there."""
        path = self.path
        with suppress(OSError, MusumError):
            if series := self._destination.series:
                path = max(
                    glob.glob(series.templates[0].pattern), key=os.path.getmtime, default=None
                )
            if path and (summary := load(path)).origin.state == self._origin(path).state:
                return summary
        return None

    def _write(self, job: Job, summary: Summary) -> SummaryEvent | None:
        stdout, series = self._destination.stdout, self._destination.series
        if stdout:
            summary = replace(summary, origin=self._destination.origin)
            written = stdout.write(summary, is_last=job.step == Step.END)
            return SummaryEvent(written, "-") if written else None
        if series:
            self.path = (names := series.next(job.window.until)).out
        try:
            summary = replace(summary, origin=self._origin(path := self.choose_path()))
            if path:
                summary = summary.write(path, self._destination.plan.encoding)
        except MusumError:
            if series:
                series.take_back(names)
            raise
        return SummaryEvent(summary, path)

    def choose_path(self) -> str | None:
        """Return a path at which the summary may be written now, or raise."""
        if self.path is None:
            return None
        destination, plan = self._destination, self._destination.plan
        only_of = None  # if set, only a summary with this origin may be overwritten
        if destination.series:
            only_of = Origin()
        elif (destination.is_default or plan.window) and self._summarized is None:
            digest = None if plan.window else destination.origin.digest
            only_of = Origin(
                digest=digest, state=self._origin(self.path).state if self._is_resumed else None
            )
        for path in numbered(destination.prepare(self.path)):
            try:
                check_replaceable(
                    path, sources=destination.inputs, overwrite=plan.overwrite, only_of=only_of
                )
                break
            except NameTakenError:
                if not destination.may_renumber:
                    raise
                log.info("%s holds something else, so the next number is tried.", path)
                only_of = only_of or Origin()
        self.path = path
        return path

    def _origin(self, path: str | None) -> Origin:
        """Return the origin of a summary at `path`, with a mark that ties it to its state."""
        destination = self._destination
        if not (path and self.state_name):
            return destination.origin
        # The mark is of a relative path, so the two files can be moved together.
        out, saved = (os.path.realpath(destination.locate(p)) for p in (path, self.state_name))
        with suppress(ValueError):  # Windows has no relative path from one drive to another
            mark = key_of(os.path.relpath(saved, os.path.dirname(out)))
            return replace(destination.origin, state=mark)
        return destination.origin


class FileSink:
    keeps_timeline = keeps_silent_windows = False

    def __init__(self, source: Source, plan: Plan, emit: Emit, is_default: bool) -> None:
        """`is_default` says that `plan.out` was made from the source's name."""
        self.plan, self._is_live = plan, source.live
        inputs = [source.file, *(part.path for part in source.parts)]
        origin, folder = origin_of(source), os.getcwd()
        out, saved = (None if path is None else os.fspath(path) for path in (plan.out, plan.state))
        out, stdout = (None, StandardOutput(plan, emit)) if plan.is_to_stdout else (out, None)
        series = None
        if out and not (plan.window or is_default):
            template = Template(out)
            if template.has_index or (template.has_time and plan.writes_on_the_way):
                series = WindowNamer(out, None, plan.overwrite, folder)
            elif plan.writes_on_the_way:
                out = template.name(0, 0)  # it has no fields, but may have %%
        self.keeps_each_summary = bool(series or stdout)
        may_renumber = bool(plan.window or series or (is_default and not source.parts))
        self._destination = Destination(
            plan, origin, inputs, is_default, may_renumber, folder, stdout, series
        )
        self._given = Names(out, saved)
        self._namer = WindowNamer(out, saved, plan.overwrite, folder) if plan.window else None
        self._latest: WindowFiles | None = None
        self._start = 0.0  # of its window

    def begin(self, window: Window) -> Beginning:
        plan, namer, names = self.plan, self._namer, self._given
        if namer or self._destination.series:  # a default name may have a %, but is no template
            check_names(plan, window)
        if namer:
            names = namer.next(window.start, window.end if self._is_live else None)
        elif series := self._destination.series:
            series.take_back(first := series.next(window.start + (plan.every or 0)))
            names = replace(names, out=first.out)
        paths = [path for path in (names.out, names.state) if path]
        self._check_paths(paths)
        # Otherwise an existing state belongs to another window, and is about to be overwritten.
        may_resume = namer is None or (self._is_live and namer.is_dated)
        is_resumed = bool(may_resume and names.state and os.path.exists(names.state))
        files = self._latest = WindowFiles(self._destination, names, is_resumed)
        self._start = window.start
        files.claim()
        saved = state.read(names.state) if names.state and is_resumed else None
        files.choose_path()
        for path in paths:
            remove_drafts(path)
        if not (saved and names.state):
            catalog = StateCatalog(names.state, IntervalSet()) if names.state else None
            return Beginning(files, window, catalog=catalog)
        earlier = _window_in(saved.note)
        if earlier and (earlier.start, earlier.end) == (window.start, window.end):
            window = earlier
        log.info("Resuming from %s, which has %.1f s.", names.state, saved.snapshot.heard)
        summarizer = plan.resume(saved, names.state)
        catalog = StateCatalog(names.state, saved.contents)
        return Beginning(
            files, window, summarizer, saved.contents, catalog, summary=files.earlier_summary()
        )

    def open(self, window: Window) -> WindowFiles:
        assert self._namer is not None
        if self._latest and not self._latest.is_closed and window.start < self._start:
            # The audio began in an earlier window than the one that was opened for it.
            self._latest.release()
            self._namer.take_back(self._latest.names)
        self._start = window.start
        self._latest = WindowFiles(self._destination, self._namer.next(window.start))
        with suppress(MusumError):  # the first write will try again, and report the error
            self._latest.claim()
        return self._latest

    def unfinished(self) -> Iterator[tuple[WindowFiles, Job]]:
        if self._namer is None:
            return
        for template in self._namer.templates:
            for folder in glob.glob(os.path.dirname(template.pattern) or os.curdir):
                remove_drafts(folder)
        for path in locked_states(Template(self._given.state).pattern) if self._given.state else ():
            # Skip a state whose run is still alive, and leave a damaged one for the user to find.
            with suppress(StateError):
                yield from self._recover(path, self._namer)

    def save_event(self, event: Event) -> None:
        """Do nothing: only an archive stores events."""

    def release(self) -> None:
        # A closed window whose summary was never written keeps its lock file, for the next run.
        if self._latest and not self._latest.is_closed:
            self._latest.release()
        if self._destination.stdout:
            self._destination.stdout.close()

    def _check_paths(self, paths: list[str]) -> None:
        _check_different(paths)
        for path in paths:
            for each in self._destination.inputs:
                check_distinct(path, each)
            if self.plan.window or self._destination.series:
                make_folder(os.path.dirname(path))
            check_writable(path)

    def _recover(self, path: str, namer: WindowNamer) -> Iterator[tuple[WindowFiles, Job]]:
        note = state.read_header(path).note if os.path.exists(path) else {}
        window = _window_in(note)
        names = namer.names(window.start, note["index"], note["attempt"]) if window else None
        if names and os.path.normpath(names.state or "") != os.path.normpath(path):
            return  # it belongs to another template whose names look like ours
        files = WindowFiles(self._destination, names or Names(None, path), is_resumed=True)
        files.claim()
        try:
            if window:
                log.info("Finishing %s, which an earlier run left open.", path)
                yield files, Job(Step.CLOSE, 0, window, state.read(path))
        finally:
            files.release()


def check_names(plan: Plan, first: Window) -> None:
    """Refuse an `out` or a `state` that would give two files one name. It writes nothing."""
    out, saved = None if plan.is_to_stdout else plan.out, plan.state
    _check_different([os.fspath(path) for path in (out, saved) if path])
    horizon = first.since - first.start + (plan.stop_after or math.inf)
    if plan.window:
        for path in filter(None, (out, saved)):
            Template(path).check_unique(first.start, plan.window, horizon)
    elif out and plan.every and (template := Template(out)).has_time:
        template.check_unique(first.start, plan.every, horizon)


def _check_different(paths: list[str]) -> None:
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise UsageError("the summary and the state need different names.")


def _window_in(note: dict[str, object]) -> Window | None:
    times = [note.get(name) for name in ("start", "end", "since", "until", "missed")]
    numbers = [time for time in times if isinstance(time, int | float) and abs(time) < 1e11]
    return Window(*numbers) if len(numbers) == len(times) else None
