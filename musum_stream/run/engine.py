"""The state machine of a run, with no thread, no clock and no file.

It is given items and the time, and yields events and jobs. So a month can be run in a second.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeAlias

from musum_stream.alerts.detectors.base import INTERVAL
from musum_stream.alerts.monitor import Monitor, Place
from musum_stream.core.arrays import Audio
from musum_stream.core.capacity import check_whole_track
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.intervals import Interval, IntervalSet
from musum_stream.core.statistics import Statistics
from musum_stream.events import (
    Event,
    Fault,
    GapEvent,
    NoticeEvent,
    StatusEvent,
    TitleEvent,
)
from musum_stream.run.clock import SET, SLACK, Now, StreamClock
from musum_stream.run.jobs import Job, Step, Window
from musum_stream.run.plan import Plan
from musum_stream.run.provenance import Marked, SourcePosition
from musum_stream.sources import Block, Gap, Notice, Source
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary

Output: TypeAlias = Iterator[Event | Job]

CHECKPOINT_SECONDS = 300.0
CHECKPOINT_SPACING = 10.0  # of wall time, for a pipe that brings five minutes every moment
FIRST_SKETCH = 2.0  # seconds of audio
SKETCH_SPACING = 90.0  # of wall time, at most
NAME_RESOLUTION = 0.999  # seconds; files are named to the second, so less tells nothing
SET_BACK = 5  # times a source's slack, by which a clock may slip out of its window and come back
EPSILON = 1e-6  # seconds; less than a sample at any rate


class Engine:
    """Cuts a source into windows, feeds each one's summarizer, and says what falls due.

    Of the source it reads attributes alone. `summarizer` and `contents` resume the `window`.
    """

    def __init__(
        self,
        source: Source,
        plan: Plan,
        now: Now,
        window: Window,
        summarizer: Summarizer | None = None,
        contents: IntervalSet = IntervalSet(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.heard = 0.0  # over all windows
        self._source, self._plan, self._now = source, plan, now
        self._uptime = 0.0  # on a clock that only runs forward
        self._passed = self._awake = 0.0  # since the last item or tick
        self._clock = StreamClock(window.until)
        self._grid = window.start
        self._is_dated = any(part.time is not None for part in source.parts)
        is_watched = source.live or plan.window is not None
        dead_level = plan.alert_level(self._is_dated)
        zone = plan.zone or (UTC if self._is_dated else None)
        self.monitor = Monitor(plan.dead_air, dead_level, zone) if is_watched else None
        self._position = source.parts[0].start if source.parts else plan.start  # in the source
        self._title: str | None = None
        self._next_status = 0.5
        self._stretch: Interval | None = None  # what is being heard, so far
        self._like = summarizer  # the latest, which fixes what "native" means
        self._latest_model: Gaussian | None
        self._follows_on = False  # the next audio, from the last
        self._number = -1
        self._open(window)
        self.summarizer, self._contents, self._offset = summarizer, contents, 0.0

    def start(self, faults: Sequence[Fault] = ()) -> Output:
        """Go on from the end of the first window's coverage, which an earlier run may have left."""
        if faults and self.monitor:
            self.monitor.resume(faults, self._now.wall)
        if self._plan.window and self._source.live:
            away = self._clock.until(self._now.wall)
            yield from self._miss(away, is_gap=True) if away > 0 else self._set_clock(away)

    def take(self, item: Marked, now: Now) -> Output:
        yield from self._pass_time(now)
        match item:
            case Block(samples, sr):
                yield from self._hear(samples, sr)
                self._refuse_early()
            case Gap(seconds, reason, kind):
                yield from self._lose(seconds or 0.0, kind)
                yield GapEvent(seconds, reason, kind, time=self._time())
            case Notice(message):
                yield NoticeEvent(message, time=self._time())
            case SourcePosition():
                yield from self._go_to(item)
            case GapEvent():
                yield item
            case Interval():
                self._contents |= IntervalSet.of([item])
        yield from self._do_what_is_due()

    def tick(self, now: Now) -> Output:
        """Let time pass while no item is waiting."""
        yield from self._pass_time(now)
        if self._source.live and (monitor := self.monitor):
            yield from monitor.wait(self._passed, self._awake, self._source.burst, self._place())
        yield from self._do_what_is_due()

    def summarize(self) -> Output:
        yield self._job(Step.SUMMARY)

    def finish(self) -> Output:
        yield self._job(Step.END)

    def made(self, number: int, summary: Summary) -> None:
        """Take a job's summary as the one that the online KL is measured against."""
        if number == self._number and self.summarizer:
            self._latest_model = summary.model
            self.summarizer.latest = None if self._plan.lean else summary  # fifty would add up

    @property
    def latest_model(self) -> Gaussian | None:
        """That of this window's latest summary, whoever asked for it."""
        latest = self.summarizer.latest if self.summarizer else None
        return latest.model if latest else self._latest_model

    @property
    def is_ahead(self) -> bool:
        """Is the audio ahead of the clock? Then it can be kept waiting, and nothing is lost."""
        return not self._source.live or self._clock.until(self._now.wall) < -self._slack

    @property
    def _slack(self) -> float:
        return SLACK + self._source.burst

    def _open(self, window: Window) -> None:
        self._number += 1
        self._window = window
        self.summarizer = None  # made when the first audio says what its rate is
        self._contents = IntervalSet()
        self._offset = self._position
        self._fresh = self._saved = self._sketched = 0.0  # seconds of this window heard in this run
        self._opened_at = self._saved_at = self._sketch_at = self._uptime
        self._next_every = self._plan.every or math.inf
        self._latest_model = None
        self._kl: tuple[object, object, float | None] = (None, None, None)

    def _turn(self, until: float) -> Output:
        """Close the window at `until`, and open the one that the clock is in."""
        job = self._job(Step.CLOSE, until)
        if job.state and self.monitor:
            self.monitor.close_window(job.state.snapshot)
        yield job
        if self._stretch:
            self._stretch = self._stretch._replace(start=self._stretch.end)
        self._open(Window.holding(self._clock.time, self._plan.window, self._grid))
        yield Job(Step.OPEN, self._number, self._window)

    def _room(self) -> float:
        return self._clock.until(self._window.end)

    def _hear(self, y: Audio, sr: int) -> Output:
        while len(y):
            if self._room() < 0.5 / sr:
                self._clock.elapsed += max(self._room(), 0)
                yield from self._turn(self._window.end)
            due = min(self._room(), self._next_every - self._fresh)
            # The monitor looks between pieces.
            taken = max(round(min(due, max(INTERVAL, self._source.burst)) * sr), 1)
            piece, y = y[:taken], y[taken:]
            if self.summarizer is None:
                like = self._like
                self.summarizer = self._plan.new_summarizer(like.sr if like else sr, like)
                if like and self._plan.archive and self._follows_on:
                    self.summarizer.follow(like)
                self._offset = self._position
            if not self.heard:
                self._plan.check_settings(self.summarizer.settings, sr)
            self._like, self._follows_on = self.summarizer, True
            self.summarizer.update(piece, sr)
            seconds = len(piece) / sr
            self.heard += seconds
            self._fresh += seconds
            self._clock.elapsed += seconds
            self._advance(seconds)
            if self.monitor:
                yield from self.monitor.add(piece, sr, self.summarizer.settled, self._place())
            if self._plan.every and self._fresh >= self._next_every - 0.5 / sr:
                self._next_every += self._plan.every
                yield self._job(Step.SUMMARY)

    def _refuse_early(self) -> None:
        """Ten minutes into a file, its size tells if it is far too long to keep whole."""
        plan, summarizer = self._plan, self.summarizer
        if summarizer and self.heard > 600 and plan.whole_track and (done := self._source.progress):
            most = min(plan.window or math.inf, plan.stop_after or math.inf)
            check_whole_track(min(self.heard / done / 1.5, most), summarizer.settings)

    def _advance(self, seconds: float) -> None:
        self._position += seconds
        if self._stretch:
            self._stretch = self._stretch._replace(end=self._stretch.end + seconds)

    def _lose(self, seconds: float, kind: str) -> Output:
        if kind == "lost":
            news = self._clock.account(seconds)
            self._skip(seconds - news)
            self._advance(seconds - news)
            yield from self._miss(news, is_gap=True)

    def _skip(self, seconds: float) -> None:
        self._follows_on &= not seconds
        if self.summarizer:
            self.summarizer.skip(seconds)

    def _miss(self, seconds: float, is_gap: bool) -> Output:
        """Move the clock on with no audio. Until a gap says so, none need have been lost."""
        while True:
            part = max(min(seconds, self._room()), 0)
            if not self.summarizer and self._plan.window and seconds - part > self._plan.window:
                # However many windows go by empty, they are one job.
                last = Window.holding(self._clock.time + seconds, self._plan.window, self._grid)
                self._window = replace(self._window, end=last.start)
                part = self._room()
            self._clock.elapsed += part
            self._window = self._window.covered(self._clock.time, part)
            if is_gap:
                self._skip(part)
                self._advance(part)
            if (seconds := seconds - part) < EPSILON:
                return
            yield from self._turn(self._window.end)

    def _set_clock(self, step: float) -> Output:
        """Move the clock with no time passing."""
        before = self._clock.time
        self._clock.origin += step
        yield from self._find_window(before)
        self._window = self._window.covered(self._clock.time)

    def _find_window(self, before: float) -> Output:
        self._window = self._window.covered(before)
        early = self._clock.until(self._window.start)
        patience = SET_BACK * self._slack if self._source.live else NAME_RESOLUTION
        if self._plan.window and (early > patience or self._room() < -EPSILON):
            yield from self._turn(before)

    def _go_to(self, place: SourcePosition) -> Output:
        time = place.time
        self._contents = self._heard_stretches()
        self._stretch = None
        jump = 0.0 if time is None else self._clock.until(time)
        if jump >= NAME_RESOLUTION:
            yield from self._miss(jump, is_gap=True)
            if not place.is_past_held:
                yield GapEvent(jump, "nothing was recorded", "unrecorded", time=self._time())
        elif jump <= -NAME_RESOLUTION:
            self._follows_on = False
            yield from self._set_clock(jump)
            self._skip(0)  # no excerpt may span the seam
        self._stretch = Interval(place.key, place.offset, place.offset)

    def _pass_time(self, now: Now) -> Output:
        self._passed = max(now.steady - self._now.steady, 0)
        # Ticks are frequent, so a long silence between them means that we were suspended.
        self._awake = min(self._passed, self._slack / 2)
        step = now.wall - self._now.wall - self._passed
        self._now, self._uptime = now, self._uptime + self._passed
        if self._source.live and abs(step) > SET:
            yield from self._set_clock(step)

    def _do_what_is_due(self) -> Output:
        if self._source.live and self.monitor:
            before = self._clock.time
            missed = self._clock.follow(self._now.wall, self._awake, self._source.burst)
            if missed > 0:
                yield from self._miss(missed, is_gap=False)
            elif missed < 0:
                self._clock.elapsed += missed
                self._window = self._window.covered(self._clock.time, missed)
            yield from self._find_window(before)
            if self._source.title != self._title:
                self._title = self._source.title
                yield TitleEvent(self._title or "", time=self._time())
            if self._uptime >= self._next_status:
                self._next_status = max(self._next_status + 1, self._uptime)
                yield self._status(self.monitor)
                if self._is_sketch_due():
                    yield self._job(Step.SKETCH)
        if self._plan.is_checkpointed and self._is_checkpoint_due():
            yield self._job(Step.CHECKPOINT)

    def _is_checkpoint_due(self) -> bool:
        unsaved, waited = self._fresh - self._saved, self._uptime - self._saved_at
        if self._source.live and unsaved >= CHECKPOINT_SECONDS:
            return waited >= CHECKPOINT_SPACING or not self._saved
        return unsaved > 0 and waited >= CHECKPOINT_SECONDS

    def _is_sketch_due(self) -> bool:
        """Soon after the first sound; then as the stream grows, ever more rarely."""
        if self.summarizer is None or self._uptime < self._sketch_at:
            return False
        if self.latest_model is None:
            is_early = self._uptime - self._opened_at < FIRST_SKETCH + 1
            # A pipe in a hurry may well end soon, and its last summary should not have to queue.
            return not is_early or (self._fresh >= FIRST_SKETCH and not self.is_ahead)
        return self._fresh > min(1.2 * self._sketched, self._sketched + CHECKPOINT_SECONDS)

    def _job(self, step: Step, until: float | None = None) -> Job:
        window = self._window.covered(self._clock.time if until is None else until)
        contents, state = self._heard_stretches(), None
        if summarizer := self.summarizer:
            state = replace(summarizer.freeze(), contents=contents)
        if step >= Step.CHECKPOINT:
            self._saved, self._saved_at = self._fresh, self._uptime
        if step != Step.CHECKPOINT:
            age = self._uptime - self._opened_at if self.latest_model else 0
            self._sketched = self._fresh
            self._sketch_at = self._uptime + min(max(age, FIRST_SKETCH), SKETCH_SPACING)
        return Job(step, self._number, window, state, contents, self._offset)

    def _heard_stretches(self) -> IntervalSet:
        if self._stretch and self._stretch.end > self._stretch.start:
            return self._contents | IntervalSet.of([self._stretch])
        return self._contents

    def _status(self, monitor: Monitor) -> StatusEvent:
        summarizer, stream = self.summarizer, self._statistics()
        latest = self.latest_model
        if stream and latest and (stream, latest) != self._kl[:2]:
            self._kl = stream, latest, kl_divergence(stream.model, latest)
        return StatusEvent(
            heard=summarizer.heard if summarizer else 0.0,
            kl=self._kl[2],
            drift=monitor.drift(stream),
            level=monitor.level(self._source.burst),
            trouble=self._source.trouble,
            faults=tuple(monitor.faults.values()),
            time=self._time(),
        )

    def _statistics(self) -> Statistics | None:
        """The last whole batch's cost nothing. Only before it has sound is a snapshot needed."""
        if self.summarizer is None:
            return None
        stream = self.summarizer.settled
        if not stream.model.count and self.latest_model:
            stream = self.summarizer.snapshot()
        return stream if stream.model.count else None

    def _place(self) -> Place:
        time = self._clock.time if self._is_dated else self._now.wall
        return Place(self._position, time, self._is_dated, self._source.trouble)

    def _time(self) -> datetime:
        return datetime.fromtimestamp(self._place().time, UTC)
