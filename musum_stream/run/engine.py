"""The state machine of a run. It has no thread, reads no clock and touches no file.

It is given items and the time, and yields events and jobs, so a test can run a month in a second.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TypeAlias

from musum_stream.alerts.detectors.base import INTERVAL
from musum_stream.alerts.kinds import DEAD_AIR
from musum_stream.alerts.tracker import FaultTracker, Place
from musum_stream.core.intervals import Interval
from musum_stream.events import (
    BugReporter,
    Event,
    Fault,
    GapEvent,
    NoticeEvent,
    StatusEvent,
    TitleEvent,
)
from musum_stream.library.single_pass import check_length
from musum_stream.logs import get_logger
from musum_stream.run.clock import SLACK, Now, StreamClock, WallClock
from musum_stream.run.jobs import Job, Result, Step, Window
from musum_stream.run.plan import Plan
from musum_stream.run.provenance import EngineInput, SourcePosition
from musum_stream.run.rate_limit import FirstAudio, RateLimit, Seam
from musum_stream.run.window_audio import WindowAudio
from musum_stream.sources import Block, Gap, Notice, Source
from musum_stream.sources.timeline import NEGLIGIBLE
from musum_stream.times import from_unix

log = get_logger(__name__)

Output: TypeAlias = Iterator[Event | Job]

NAME_RESOLUTION = 0.999  # seconds; files are named to the second, so a smaller jump means nothing
SET_BACK = 5  # a live clock that goes back by up to so many times its slack keeps its window
EPSILON = 1e-6  # seconds; less than one sample at any rate
CHECKPOINT_SECONDS = 300.0
CHECKPOINT_SPACING = 10.0  # least seconds of uptime between two, for a very fast pipe
FIRST_SKETCH = 2.0  # seconds of audio
SKETCH_SPACING = 90.0  # seconds of uptime to which the wait between sketches grows
# The causes of the gap between two runs. When a run is killed, nothing records the moment.
NOT_WATCHED = "the source was not watched"
NOT_SAVED = "musum ended abruptly, so this time was not saved, or not watched"


class Engine:
    """Cuts a source into windows, feeds each one's summarizer, and issues the jobs that are due.

    It reads only the source's attributes. `audio` holds what the first `window` has so far.
    `keeps_timeline` is as the sink has it.
    """

    def __init__(
        self,
        source: Source,
        plan: Plan,
        now: Now,
        window: Window,
        audio: WindowAudio,
        keeps_timeline: bool = False,
    ) -> None:
        self._source, self._plan, self._keeps_timeline = source, plan, keeps_timeline
        self._wall, self._clock = WallClock(now), StreamClock(window, plan.window)
        self._audio = audio
        self._timer = JobTimer(plan.every, uptime=0)
        self._is_dated = any(part.time is not None for part in source.parts)
        self._tracker: FaultTracker | None = None
        if source.live or plan.window:
            zone = plan.zone or (UTC if self._is_dated else None)
            self._tracker = FaultTracker(plan.dead_air, plan.alert_level(self._is_dated), zone)
        self._limit, self._bugs = RateLimit(source), BugReporter()
        self._first: FirstAudio | None = None
        self._is_after_gap = self._follows_crash = False
        self._skipped = 0.0  # seconds between the last run and the first window
        self._title: str | None = None
        self._trouble: str | None = None  # as in the last status
        self._next_status = 0.5
        self._has_missed_max_kl = False

    @property
    def is_ahead(self) -> bool:
        """True if the audio is ahead of the clock, so that it can wait and nothing is lost."""
        slack = SLACK + self._source.burst
        return not self._source.live or self._clock.until(self._wall.time) < -slack

    @property
    def is_dead(self) -> bool:
        """True during dead air that has been alerted."""
        return self._tracker is not None and DEAD_AIR.name in self._tracker.faults

    @property
    def is_dropping(self) -> bool:
        """True while a source's surplus audio is being dropped."""
        return self._limit.is_dropping

    def start(
        self, faults: Sequence[Fault] = (), follows_crash: bool = False, skipped: float = 0.0
    ) -> Output:
        """Go on from where the first window ends so far, if an earlier run left it open."""
        self._follows_crash, self._skipped = follows_crash, skipped
        if faults and self._tracker:
            self._tracker.resume(faults, self._wall.time)
        if self._plan.window and self._source.live:
            self._first = FirstAudio(away=self._clock.until(self._wall.time))
            if not self._source.paced:
                yield from self._place_first_audio()

    def take(self, item: EngineInput, now: Now) -> Output:
        yield from self._update_time(now)
        if self._source.paced:
            self._limit.add(item, self._wall.uptime)
            if self._first:
                self._first.arrived_at = self._wall.uptime
        else:
            yield from self._take(item)
        yield from self._do_what_is_due()

    def tick(self, now: Now) -> Output:
        """Let time pass while no item is waiting."""
        yield from self._update_time(now)
        if self._source.live and self._tracker and not (self._first and self._first.items):
            wall, burst = self._wall, self._source.burst
            alerts = self._tracker.wait(wall.passed, wall.awake, burst, self._place())
            yield from self._bugs.guard("the detector of dead air", alerts)
        yield from self._do_what_is_due()

    def summarize(self) -> Output:
        yield from self._place_first_audio()
        yield self._job(Step.SUMMARY)

    def take_result(self, result: Result) -> Iterator[Event]:
        """Measure the online KL against what the writer has made, if its window is still open."""
        summary, max_kl = result.summary, self._plan.max_kl
        if result.number != self._audio.number or not (kl := self._audio.kl):
            return
        if result.step == Step.SKETCH:
            kl.sketch = summary.model
            return
        kl.set_written(summary)
        if max_kl and kl.limit > max_kl and not self._has_missed_max_kl:
            self._has_missed_max_kl = True
            yield NoticeEvent(
                f"even a fresh summary has a KL of {summary.kl:.3g}, which is over --max-kl "
                f"{max_kl:g}. Such a summary is rewritten only when its KL has doubled. A longer "
                "--duration loses less.",
                time=self._time(),
            )

    def finish(self) -> Output:
        yield from self._take_or_hold(self._limit.flush())
        yield from self._place_first_audio()
        yield self._job(Step.END)

    def close(self) -> None:
        """Free the detectors, or soxr warns of a leak if a daemon thread holds them at exit."""
        self._tracker = None

    def _take_or_hold(self, items: Iterable[EngineInput | Seam]) -> Output:
        for item in items:
            if self._first:
                self._first.items.append(item)
            else:
                yield from self._take(item)

    def _place_first_audio(self) -> Output:
        """Set the clock to the time of the first audio, which an opening burst puts in the past."""
        first, self._first, clock = self._first, None, self._clock
        if first is None:
            return
        away, repeated = first.away - first.lead, 0.0
        if away > 0:
            yield from self._miss(away, is_gap=True)
        elif self._audio.summarizer:  # the run that left this window open has read the overlap
            repeated = min(-away, first.lead)
            yield from self._jump(away + repeated)
        else:
            clock.jump(away)
            if clock.until(clock.window.start) > EPSILON:
                yield from self._open_window()  # in place of the first, which is still empty
            clock.advance(0)
        if self._keeps_timeline and (lost := self._skipped + away) > SLACK:
            cause = NOT_SAVED if self._follows_crash else NOT_WATCHED
            yield GapEvent(lost, cause, time=self._time())
        yield from self._take_or_hold(first.after(repeated))

    def _rewind_for_backlog(self) -> Output:
        """Set the clock back for audio that was counted as missed, but is about to arrive.

        Suppose that a station is down for 10 s, and on reconnecting sends its last 4 s at once.
        The clock has counted 10 s as missed, but the Gap is only 6 s, so it goes back by 4 s. That
        may take it into a window that has closed.
        """
        clock = self._clock
        late = clock.expect_backlog()
        if self._audio.summarizer or late <= clock.window.missed + NEGLIGIBLE:
            clock.advance(-late, missed=-late)
            return
        clock.jump(-late)
        yield from self._open_window()
        missed = -clock.until(clock.window.start)
        clock.jump(-missed)
        clock.advance(0)
        clock.advance(missed, missed)

    def _take(self, item: EngineInput | Seam) -> Output:
        match item:
            case Block():
                if self._is_after_gap:
                    self._is_after_gap = False
                    yield from self._rewind_for_backlog()
                if self._tracker:
                    self._tracker.add_probe(item.probe)
                yield from self._add(item)
                if self._audio.summarizer:
                    limit = min(self._plan.window or math.inf, self._plan.stop_after or math.inf)
                    check_length(self._source, self._audio.summarizer, limit, self._audio.heard)
            case Gap(seconds, _, "skipped"):
                yield from self._miss(seconds or 0, is_gap=True)
            case Gap(seconds, reason, kind):
                if kind == "lost":
                    self._is_after_gap = True
                    self._audio.skip(known := self._clock.already_missed(seconds or 0))
                    yield from self._miss((seconds or 0) - known, is_gap=True)
                yield GapEvent(seconds, reason, kind, time=self._time())
            case Seam():
                self._audio.cut()
            case Notice(message):
                yield NoticeEvent(message, time=self._time())
            case SourcePosition():
                yield from self._go_to(item)
            case Event():
                yield item
            case Interval():
                self._audio.add_contents(item)

    def _add(self, block: Block) -> Output:
        """Add audio in pieces, so that no piece crosses the end of a window or a summary's time."""
        clock, longest = self._clock, max(INTERVAL, self._source.burst)
        y, sr = block.samples, block.sr
        while len(y):
            if clock.room < 0.5 / sr:
                clock.advance(max(clock.room, 0))
                yield from self._close_window()
            # Each piece has a fixed cost, so a block that is only a little longer stays whole.
            most = longest if len(y) > 1.25 * longest * sr else math.inf
            size = max(round(min(clock.room, self._timer.until_summary, most, len(y) / sr) * sr), 1)
            piece, y = y[:size], y[size:]
            summarizer = self._audio.add(Block(piece, sr, None, block.encoded_sr), clock.time)
            clock.advance(len(piece) / sr)
            if self._tracker:
                alerts = self._tracker.add(piece, sr, summarizer.statistics, self._place())
                yield from self._bugs.guard("watching for faults", alerts)
            if self._timer.add(len(piece) / sr, sr):
                yield self._job(Step.SUMMARY)
            else:
                yield from self._check_max_kl()

    def _check_max_kl(self) -> Output:
        if self._audio.kl and self._audio.kl.is_summary_due():
            log.info("--max-kl calls for a summary.")
            yield self._job(Step.SUMMARY)

    def _miss(self, seconds: float, is_gap: bool) -> Output:
        """Advance the clock with no audio. Unless it `is_gap`, the audio may only be late."""
        while True:
            if self._audio.summarizer is None:
                self._clock.join_empty_windows(seconds)
            part = max(min(seconds, self._clock.room), 0)
            self._clock.advance(part, missed=part)
            if is_gap:
                self._audio.skip(part)
            if (seconds := seconds - part) < EPSILON:
                return
            yield from self._close_window()

    def _go_to(self, position: SourcePosition) -> Output:
        self._audio.read_from(None)
        jump = 0.0 if position.time is None else self._clock.until(position.time)
        if jump >= NAME_RESOLUTION:
            yield from self._miss(jump, is_gap=True)
            if not position.is_past_held:
                yield GapEvent(jump, "nothing was recorded", "unrecorded", time=self._time())
        elif jump <= -NAME_RESOLUTION:
            yield from self._jump(jump)
            self._audio.cut()
        self._audio.read_from(
            Interval(position.key, position.offset, position.offset), position.file, position.delay
        )

    def _jump(self, seconds: float) -> Output:
        """Set the stream's clock, with no time passing."""
        self._clock.jump(seconds)
        yield from self._find_window()
        self._clock.advance(0)

    def _find_window(self) -> Output:
        """Close the window if the clock has left it."""
        clock, slack = self._clock, SLACK + self._source.burst
        tolerance = SET_BACK * slack if self._source.live else NAME_RESOLUTION
        is_before = clock.until(clock.window.start) > tolerance
        if self._plan.window and (is_before or clock.room < -EPSILON):
            yield from self._close_window()

    def _close_window(self) -> Output:
        """Close the window, and open the one that the clock is now in."""
        job = self._job(Step.CLOSE)
        if job.state and self._tracker:
            self._tracker.close_window(job.state.snapshot)
        yield job
        yield from self._open_window()

    def _open_window(self) -> Output:
        self._clock.next_window()
        self._audio.next_window()
        self._timer = JobTimer(self._plan.every, self._wall.uptime)
        yield self._audio.job(Step.OPEN, self._clock.window)

    def _update_time(self, now: Now) -> Output:
        step = self._wall.update(now, self._source.burst)
        if step and self._source.live:
            yield from self._jump(step)

    def _do_what_is_due(self) -> Output:
        source, uptime = self._source, self._wall.uptime
        if source.paced:
            yield from self._take_or_hold(self._limit.release(uptime))
        if self._first:
            is_connecting = not (self._first.items or source.trouble)
            if self._limit.is_opening or (is_connecting and uptime < SLACK + source.burst):
                return
            yield from self._place_first_audio()
        if source.live and self._tracker:
            if missed := self._clock.follow(self._wall, source.burst):
                yield from self._miss(missed, is_gap=False)
            yield from self._find_window()
            if source.bug:
                yield from self._bugs.report("reading the source", source.bug)
            if source.title != self._title:
                self._title = source.title
                yield TitleEvent(self._title or "", time=self._time())
            # The page counts an outage until a status says that it is over, so say so at once.
            if uptime >= self._next_status or (self._trouble and not source.trouble):
                self._next_status = max(min(self._next_status, uptime) + 1, uptime)
                self._trouble = source.trouble
                yield self._status(self._tracker)
                yield from self._check_max_kl()  # a status brings the KL up to date
                has_summary = self._audio.latest_model is not None
                is_due = self._timer.is_sketch_due(uptime, has_summary, self.is_ahead)
                if is_due and self._audio.kl and not self._audio.kl.held:
                    yield self._job(Step.SKETCH)
        if self._plan.is_checkpointed and self._timer.is_checkpoint_due(uptime, source.live):
            yield self._job(Step.CHECKPOINT)

    def _job(self, step: Step) -> Job:
        self._timer.record(
            step, self._wall.uptime, has_summary=self._audio.latest_model is not None
        )
        return self._audio.job(step, self._clock.window)

    def _status(self, tracker: FaultTracker) -> StatusEvent:
        return StatusEvent(
            heard=self._audio.summarizer.heard if self._audio.summarizer else 0.0,
            kl=self._audio.kl.value() if self._audio.kl else None,
            drift=tracker.drift(self._audio.statistics()),
            level=tracker.level(self._source.burst),
            trouble=self._source.trouble,
            faults=tuple(tracker.faults.values()),
            time=self._time(),
        )

    def _place(self) -> Place:
        # A timeline gives undated files times too, and their events must lie in their windows.
        is_placed = self._is_dated or (self._keeps_timeline and not self._source.live)
        time = self._clock.time if is_placed else self._wall.time
        return Place(self._audio.position, time, is_placed, self._source.trouble)

    def _time(self) -> datetime:
        return from_unix(self._place().time)


class JobTimer:
    """One window's timer. `uptime` is always seconds on a clock that only runs forward."""

    def __init__(self, every: float | None, uptime: float) -> None:
        self._every = self.until_summary = every or math.inf  # in seconds of audio
        self._heard = self._saved = self._sketched = 0.0  # seconds of audio in this run
        self._opened_at = self._saved_at = self._next_sketch = uptime

    def add(self, seconds: float, sr: int) -> bool:
        """Count audio, and return whether a summary is now due."""
        self._heard += seconds
        self.until_summary -= seconds
        if is_due := self.until_summary <= 0.5 / sr:
            self.until_summary += self._every
        return is_due

    def is_checkpoint_due(self, uptime: float, is_live: bool) -> bool:
        unsaved, waited = self._heard - self._saved, uptime - self._saved_at
        if is_live and unsaved >= CHECKPOINT_SECONDS:
            return waited >= CHECKPOINT_SPACING or not self._saved
        return unsaved > 0 and waited >= CHECKPOINT_SECONDS

    def is_sketch_due(self, uptime: float, has_summary: bool, is_ahead: bool) -> bool:
        """The first is due soon after the first sound, and later ones ever more rarely."""
        if uptime < self._next_sketch:
            return False
        if has_summary:
            return self._heard > min(1.2 * self._sketched, self._sketched + CHECKPOINT_SECONDS)
        # A fast pipe may end soon, and its last summary should not have to wait for a sketch.
        is_early = uptime - self._opened_at < FIRST_SKETCH + 1
        return not is_early or (self._heard >= FIRST_SKETCH and not is_ahead)

    def record(self, step: Step, uptime: float, has_summary: bool) -> None:
        """Note that a job has been issued."""
        if step >= Step.CHECKPOINT:
            self._saved, self._saved_at = self._heard, uptime
        if step != Step.CHECKPOINT:
            age = uptime - self._opened_at if has_summary else 0
            self._sketched = self._heard
            self._next_sketch = uptime + min(max(age, FIRST_SKETCH), SKETCH_SPACING)
