"""The keeper of a run that writes to `out` and `state`."""

import glob
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from musum_stream.errors import MusumError, StateError, UsageError
from musum_stream.events import Event, SummaryEvent
from musum_stream.run.jobs import Job, Step, Window
from musum_stream.run.plan import Plan
from musum_stream.run.provenance import key_of
from musum_stream.run.sinks.base import Beginning
from musum_stream.run.sinks.delivery import PendingWrite
from musum_stream.sources import Source
from musum_stream.store import state
from musum_stream.store.files import (
    NameTakenError,
    check_distinct,
    check_writable,
    make_folder,
    remove_drafts,
)
from musum_stream.store.locks import StateLock, locked_states
from musum_stream.store.names import Names, Template, WindowNamer, numbered
from musum_stream.store.replacing import check_replaceable
from musum_stream.summary import Origin, Summary


@dataclass
class _Files:
    """One window's."""

    names: Names
    lock: StateLock | None
    is_resumed: bool = False
    has_written: bool = False  # its summary
    is_closed: bool = False


class FileSink:
    """`is_default` says that nobody chose the name in `plan.out`, so it may replace less."""

    def __init__(self, source: Source, plan: Plan, origin: Origin, is_default: bool) -> None:
        self._source, self._plan, self._origin = source, plan, origin
        self._is_default = is_default
        self._inputs = [source.file, *(part.path for part in source.parts)]
        out, saved = (None if path is None else os.fspath(path) for path in (plan.out, plan.state))
        self._given = Names(out, saved)
        self._namer = WindowNamer(out, saved, plan.overwrite) if plan.window else None
        self._home = os.getcwd()
        self._files: dict[int, _Files] = {}

    def begin(self, window: Window) -> Beginning:
        plan = self._plan
        if self._namer and plan.window:
            horizon = window.since - window.start + (plan.stop_after or math.inf)
            for template in self._namer.templates:
                template.check_unique(window.start, plan.window, horizon)
            names = self._namer.next(window.start, window.end if self._source.live else None)
        else:
            names = self._given
        paths = [path for path in (names.out, names.state) if path]
        if len({os.path.realpath(path) for path in paths}) < len(paths):
            raise UsageError("the summary and the state need different names.")
        for path in paths:
            for each in self._inputs:
                check_distinct(path, each)
            if plan.window:
                make_folder(os.path.dirname(path))
            check_writable(path)
        files = self._files[0] = _Files(names, StateLock(names.state) if names.state else None)
        saved = None
        if files.lock:
            files.lock.claim()
            # Any other window's state is in the way only if it is to be overwritten.
            is_ours = self._namer is None or (self._source.live and self._namer.is_dated)
            if is_ours and os.path.exists(files.lock.path):
                saved, files.is_resumed = state.read(files.lock.path), True
        self._settle_name(files)
        for path in paths:
            remove_drafts(path)
        if not (saved and names.state):
            return Beginning(window)
        left = _window_in(saved.note)
        if left and (left.start, left.end) == (window.start, window.end):
            window = left
        return Beginning(window, plan.resume(saved, names.state), saved.contents, saved.contents)

    def unfinished(self) -> Iterator[Job]:
        if self._namer is None:
            return
        for template in self._namer.templates:
            for folder in glob.glob(os.path.dirname(template.pattern) or os.curdir):
                remove_drafts(folder)
        paths = locked_states(Template(self._given.state).pattern) if self._given.state else ()
        for number, path in enumerate(paths, 1):
            # Its run may be alive. And a state that is damaged is left for people to find.
            with suppress(StateError):
                yield from self._last_job(-number, path, self._namer)

    def _last_job(self, number: int, path: str, namer: WindowNamer) -> Iterator[Job]:
        note = state.read_header(path).note if os.path.exists(path) else {}
        window = _window_in(note)
        names = window and namer.names(window.start, note["index"], note["attempt"])
        if names and os.path.normpath(names.state or "") != os.path.normpath(path):
            return  # another template's, which only looks like ours
        lock = StateLock(path)
        lock.claim()
        try:
            if window and names:
                self._files[number] = _Files(names, lock, is_resumed=True)
                yield Job(Step.CLOSE, number, window, state.read(path))
        finally:
            lock.release()

    def state(self, job: Job) -> PendingWrite | None:
        files = self._open(job)
        if not (job.state and (lock := files.lock)):
            return None
        note = {"index": files.names.index, "attempt": files.names.attempt}
        frozen = replace(job.state, note=note | asdict(job.window) if self._namer else {})

        def write() -> None:
            self._make_folder(lock.path)
            lock.claim()
            state.write(lock.path, frozen)
            if files.is_closed:
                lock.release()

        def rescue(path: str) -> None:
            state.write(path, frozen)

        return PendingWrite(lock.path, write, frozen.nbytes, rescue, is_state=True)

    def summary(self, job: Job, summary: Summary | None) -> PendingWrite | None:
        files, encoding = self._open(job), self._plan.encoding
        if job.step >= Step.CLOSE:
            del self._files[job.number]
            files.is_closed = True

        def write() -> SummaryEvent | None:
            event = SummaryEvent(summary, None) if summary else None
            if summary and files.names.out:
                self._make_folder(files.names.out)
                path = self._settle_name(files)
                marked = replace(summary, origin=self._origin_for(files.names))
                event = SummaryEvent(marked.write(path, encoding), path)
                files.has_written = True
            if files.is_closed and files.lock:  # until now, it showed the window to be unfinished
                files.lock.release()
            return event

        def rescue(path: str) -> None:
            if summary:
                summary.write(path, encoding)

        return PendingWrite(
            files.names.out or "", write, summary.y.nbytes if summary else 0, rescue
        )

    def event(self, event: Event) -> None:
        return None

    def path(self, job: Job) -> str | None:
        return self._open(job).names.out

    def release(self) -> None:
        for files in self._files.values():
            if files.lock:
                files.lock.release()

    def _open(self, job: Job) -> _Files:
        if job.number not in self._files:
            assert self._namer is not None
            with suppress(MusumError):
                self._make_folder("")
            names = self._namer.next(job.window.start)
            lock = StateLock(names.state) if names.state else None
            self._files[job.number] = _Files(names, lock)
            if lock:
                with suppress(MusumError):  # its first write will try again, and report
                    self._make_folder(lock.path)
                    lock.claim()
        return self._files[job.number]

    def _make_folder(self, path: str) -> None:
        """Make a file's folder again if it was deleted, even if it is the one that we are in."""
        try:
            os.getcwd()
        except FileNotFoundError:
            make_folder(self._home)
            os.chdir(self._home)
        make_folder(os.path.dirname(path))

    def _origin_for(self, names: Names) -> Origin:
        if not (names.out and names.state):
            return self._origin
        # Relative, so that the two can move together, and the tag tells nothing of their folders.
        folder = os.path.dirname(os.path.realpath(names.out))
        with suppress(ValueError):  # Windows has no path from one drive to another
            way = os.path.relpath(os.path.realpath(names.state), folder)
            return replace(self._origin, state=key_of(way))
        return self._origin

    def _settle_name(self, files: _Files) -> str:
        """Return where a summary may be written now, or raise. Some names give way to the next."""
        wanted, overwrite = files.names.out, self._plan.overwrite
        if wanted is None:
            return ""
        gives_way = self._namer or (self._is_default and not self._source.parts)
        only_of = None
        if (self._is_default or self._namer) and not files.has_written:
            mark = self._origin_for(files.names).state if files.is_resumed else None
            only_of = Origin(digest=None if self._namer else self._origin.digest, state=mark)
        for path in numbered(wanted):
            try:
                check_replaceable(path, sources=self._inputs, overwrite=overwrite, only_of=only_of)
                break
            except NameTakenError:
                if not gives_way:
                    raise
                only_of = only_of or Origin()
        files.names = replace(files.names, out=path)
        return path


def _window_in(note: dict[str, object]) -> Window | None:
    times = [note.get(name) for name in ("start", "end", "since", "until", "missed")]
    numbers = [time for time in times if isinstance(time, int | float) and abs(time) < 1e11]
    return Window(*numbers) if len(numbers) == len(times) else None
