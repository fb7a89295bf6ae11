"""The stretches that a run is cut into, their files, and resuming the first from its state.

A run without --window is one window with no end.
"""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from musum_stream.core.settings import Settings
from musum_stream.errors import MusumError, StateError, UsageError
from musum_stream.run.checkpoint import Checkpoint
from musum_stream.run.plan import Plan
from musum_stream.run.templates import Template
from musum_stream.sources import Source
from musum_stream.store.files import check_distinct, check_writable, make_folder, remove_drafts
from musum_stream.summarizer import Summarizer

MOST_SILENT = 1000  # windows in a row that left no file, past which a restart still looks


@dataclass(eq=False)
class Window:
    end: float  # in seconds since the run began
    out: str | None
    checkpoint: Checkpoint | None
    summarizer: Summarizer | None = None  # made when the first audio says what its rate is
    offset: float = 0.0  # seconds into the source at which that audio came
    fresh: float = 0.0  # seconds heard in this run


class Windows:
    def __init__(self, source: Source, plan: Plan, start: float) -> None:
        self._source = source
        self._plan = plan
        self._start = start
        self._length = plan.window or math.inf
        # Live windows follow the UTC clock, so the first began before the run did.
        self._head = start % self._length if source.live and plan.window else 0.0
        self._templates = [None if t is None else Template(t) for t in (plan.out, plan.state)]
        self._index = -1

    def first(self) -> Window:
        """Return the first window, having raised whatever can be known to fail."""
        plan = self._plan
        if plan.window is None:
            out, state = (
                None if path is None else os.fspath(path) for path in (plan.out, plan.state)
            )
            window = Window(math.inf, out, Checkpoint(state) if state else None)
        else:
            horizon = self._head + (plan.stop_after or math.inf)
            for template in filter(None, self._templates):
                template.check_unique(self._start - self._head, plan.window, horizon)
            window = self._at(0, may_resume=self._source.live)
        paths = [window.out, window.checkpoint.path if window.checkpoint else None]
        if len({os.path.realpath(path) for path in paths if path}) < sum(map(bool, paths)):
            raise UsageError("the summary and the state need different names.")
        for path in filter(None, paths):
            check_distinct(path, self._source.file)
            if plan.window:
                make_folder(os.path.dirname(path))
            check_writable(path)
        if window.checkpoint:
            window.checkpoint.claim()
            try:
                window.summarizer = self._resume(window.checkpoint.path)
            except BaseException:
                window.checkpoint.release()
                raise
            for path in filter(None, paths):  # with the lock held, nobody else is writing them
                remove_drafts(path)
        return window

    def _at(self, elapsed: float, may_resume: bool = False) -> Window:
        """Return the window that holds this moment, under names that no earlier one has."""
        number = math.floor((elapsed + self._head) / self._length)
        begins = number * self._length - self._head
        moment = round(self._start + begins, 3)
        numbered = [each for each in self._templates if each and each.has_index]
        reach = 1 if self._index >= 0 else MOST_SILENT
        probe = self._index = self._index + 1
        while probe < self._index + reach:
            if _any_exists([each.name(probe, moment) for each in numbered]):
                self._index = probe + 1
            probe += 1
        for attempt in count(1):
            out, state = self._names(moment, attempt)
            # A state named after this very window is what a restart goes on from.
            is_resumed = may_resume and not numbered and self._is_unfinished(moment, attempt)
            if is_resumed or not _any_exists([out, state]):
                break
        return Window(begins + self._length, out, Checkpoint(state) if state else None)

    def turn(self, elapsed: float) -> Window:
        """Return a later window, with its state claimed before another run can take it."""
        window = self._at(elapsed)
        if window.checkpoint:
            with suppress(MusumError):  # its first write will try again, and report
                make_folder(os.path.dirname(window.checkpoint.path))
                window.checkpoint.claim()
        return window

    def check_resumed(self, window: Window, sr: int) -> None:
        """Check a resumed window's settings again, now that the source's rate is known."""
        if window.checkpoint and window.summarizer:
            self._check_settings(window.checkpoint.path, window.summarizer, sr)

    def _names(self, moment: float, attempt: int) -> list[str | None]:
        return [
            each.name(self._index, moment, attempt) if each else None for each in self._templates
        ]

    def _is_unfinished(self, moment: float, attempt: int) -> bool:
        """Has this window a state, and no successor, as it would if the clock were set back?"""
        _, state = self._names(moment, attempt)
        return _any_exists([state]) and not _any_exists(self._names(moment + self._length, attempt))

    def _resume(self, path: str) -> Summarizer | None:
        if not os.path.exists(path):
            return None
        saved = Summarizer.load(path)
        # Until audio comes, "native" may be whatever the state has.
        self._check_settings(path, saved, sr=saved.settings.target_sr)
        summarizer = self._plan.new_summarizer(saved.sr, like=saved).merge(saved)
        try:
            summarizer.check_duration(self._plan.duration)
        except UsageError as error:
            raise StateError(f"cannot resume from {path}: {error}") from error
        return summarizer

    def _check_settings(self, path: str, summarizer: Summarizer, sr: int) -> None:
        saved = summarizer.settings
        if saved != (wanted := Settings.for_input(sr, self._plan.target_sr, self._plan.frame)):
            raise StateError(
                f"{path} has other settings: frames of {saved}, not {wanted}. "
                f"Use --frame {saved.frame:g} --target-sr {saved.target_sr}, or another state."
            )


def _any_exists(names: list[str | None]) -> bool:
    return any(name and os.path.lexists(name) for name in names)
