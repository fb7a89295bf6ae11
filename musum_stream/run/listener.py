"""What happens to each block and each passing second of a run."""

import math
import time

from musum_stream.core.arrays import Audio
from musum_stream.core.gaussian import kl_divergence
from musum_stream.run.clock import StreamClock
from musum_stream.run.events import Emit, GapEvent, StatusEvent
from musum_stream.run.monitor import Monitor
from musum_stream.run.plan import Plan
from musum_stream.run.reader import Arrival
from musum_stream.run.schedule import Schedule
from musum_stream.run.windows import Windows
from musum_stream.run.writer import Job, Task, Writer
from musum_stream.sources import Gap, Source
from musum_stream.summarizer import Summarizer, check_whole_track

STATUS_SECONDS = 1.0
INVALID_REPORT_SECONDS = 60.0  # of audio, so that a source full of NaNs floods nobody
RACING = 100  # times real time
EPSILON = 1e-6  # seconds; less than a sample at any rate


class Listener:
    """Feeds the current window's summarizer, and hands the writer what falls due."""

    def __init__(
        self, source: Source, plan: Plan, writer: Writer, monitor: Monitor | None, emit: Emit
    ) -> None:
        self.heard = 0.0
        self.is_stopping = False
        self._source = source
        self._plan = plan
        self._writer = writer
        self._emit = emit
        self._clock = StreamClock(source.live)
        self._windows = Windows(source, plan, self._clock.start)
        self.window = self._windows.first()
        self._monitor = monitor
        self._schedule = Schedule(source.live)
        self._last_summarizer: Summarizer | None = None
        self._position = 0.0  # in the source: heard and missed
        self._next_every = plan.every or math.inf
        self._began = time.monotonic()
        self._next_status = self._began + STATUS_SECONDS / 2
        self._invalid = 0.0  # seconds, not yet reported
        self._next_invalid_report = 0.0

    def take(self, item: Arrival | Gap) -> None:
        if isinstance(item, Gap):
            self._miss(item)
            return
        y, sr = item.y, item.sr
        while len(y):
            self._turn_window(0.5 / sr)
            until_due = min(
                self.window.end - self._clock.elapsed, self._next_every - self.window.fresh
            )
            taken = max(round(min(until_due * sr, len(y))), 1)
            self._hear(y[:taken], sr)
            y = y[taken:]
        if self._monitor:
            self._monitor.hear(item.levels, self.window.summarizer)
        self._invalid += item.invalid / sr
        if self.heard >= self._next_invalid_report:
            self._report_invalid()
        if self._plan.whole_track:
            self._refuse_early()

    def tick(self, is_idle: bool) -> None:
        """Do what the passing of time calls for, whether or not audio has come."""
        if self._source.live and self._monitor:
            self._clock.sync()
            if is_idle:
                self._monitor.idle()
                self._turn_window(EPSILON)
            if time.monotonic() >= self._next_status:
                self._next_status = max(self._next_status + STATUS_SECONDS, time.monotonic())
                self._report_status(self._monitor)
        if self.window.checkpoint and self._schedule.is_checkpoint_due(self.window.fresh):
            self.submit(Task.STATE)

    def submit(self, tasks: Task) -> None:
        window = self.window
        snapshot = window.summarizer.snapshot() if window.summarizer else None
        if Task.STATE in tasks:
            self._schedule.saved(window.fresh)
        if snapshot and snapshot.sound and tasks & (Task.SUMMARY | Task.REFRESH | Task.SKETCH):
            self._schedule.refreshed(snapshot.sound)
        if snapshot and Task.CLOSE in tasks and self._monitor:
            self._monitor.close_window(snapshot.drift)
        may_wait = self._is_rushing() and not self.is_stopping and tasks != Task.STATE
        self._writer.submit(Job(window, snapshot, tasks), may_wait)

    def finish(self) -> None:
        self._report_invalid()

    def _is_rushing(self) -> bool:
        """Is audio coming faster than it plays? Then it can wait for us, and nothing is lost."""
        return not self._source.live or self.heard > 1.1 * (time.monotonic() - self._began) + 1

    def _hear(self, y: Audio, sr: int) -> None:
        window, seconds = self.window, len(y) / sr
        self._summarizer(sr).update(y, sr)
        self.heard += seconds
        self._position += seconds
        self._clock.advance(seconds)
        window.fresh += seconds
        if self._plan.every and window.fresh >= self._next_every - 0.5 / sr:
            self._next_every += self._plan.every
            self.submit(Task.SUMMARY | Task.STATE)

    def _summarizer(self, sr: int) -> Summarizer:
        window = self.window
        if window.summarizer is None:
            window.summarizer = self._plan.new_summarizer(sr, like=self._last_summarizer)
            window.offset = self._position
        elif self._last_summarizer is None:
            self._windows.check_resumed(window, sr)
        self._last_summarizer = window.summarizer
        return window.summarizer

    def _miss(self, gap: Gap) -> None:
        self._emit(GapEvent(gap.seconds, gap.reason))
        if seconds := gap.seconds:
            self._position += seconds
            self._clock.miss(seconds)
            if self._monitor:
                self._monitor.miss(seconds)
            if self.window.summarizer:
                self.window.summarizer.skip(seconds)

    def _turn_window(self, tolerance: float) -> None:
        moment = self._clock.elapsed + tolerance
        if moment >= self.window.end:
            self.submit(Task.SUMMARY | Task.STATE | Task.CLOSE)
            self.window = self._windows.turn(moment + EPSILON)
            self._schedule = Schedule(self._source.live)
            self._next_every = self._plan.every or math.inf

    def _report_status(self, monitor: Monitor) -> None:
        summarizer = self.window.summarizer
        snapshot = summarizer.snapshot() if summarizer else None
        latest = summarizer.latest if summarizer else None
        self._emit(
            StatusEvent(
                heard=snapshot.heard if snapshot else 0.0,
                kl=kl_divergence(snapshot.model, latest.model) if snapshot and latest else None,
                drift=monitor.drift(snapshot.drift if snapshot else None),
                level=monitor.level,
                trouble=self._source.trouble,
            )
        )
        is_due = snapshot and self._schedule.is_refresh_due(snapshot.sound, self._is_rushing())
        if is_due and self._writer.is_idle:
            # In a race, a search would be out of date when done, and pin frames long replaced.
            is_racing = self.heard > RACING * (time.monotonic() - self._began)
            self.submit(Task.SKETCH if is_racing else Task.REFRESH)

    def _report_invalid(self) -> None:
        if self._invalid:
            reason = f"NaN or infinite samples before {self._position:.1f} s were taken as zero"
            self._emit(GapEvent(self._invalid, reason))
            self._invalid = 0.0
            self._next_invalid_report = self.heard + INVALID_REPORT_SECONDS

    def _refuse_early(self) -> None:
        """Ten minutes into a file, its size tells if it is far too long to keep whole."""
        progress = self._source.progress
        if progress and self.heard > 600:
            expected = min(self._plan.window or math.inf, self._plan.stop_after or math.inf)
            check_whole_track(min(self.heard / progress / 1.5, expected))
