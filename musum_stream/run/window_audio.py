"""The audio of a run's current window, and where in the source it came from."""

from dataclasses import replace

from musum_stream.core.gaussian import Gaussian
from musum_stream.core.intervals import TOUCH, Interval, IntervalSet
from musum_stream.core.locations import Placement
from musum_stream.core.statistics import Statistics
from musum_stream.run.jobs import Job, Step, Window
from musum_stream.run.online_kl import OnlineKl
from musum_stream.run.plan import Plan
from musum_stream.sources import Block, Source
from musum_stream.summarizer import Summarizer


class WindowAudio:
    """Feeds each window's summarizer in turn. `summarizer` and `contents` resume the first."""

    def __init__(
        self,
        source: Source,
        plan: Plan,
        summarizer: Summarizer | None,
        contents: IntervalSet,
        keeps_timeline: bool = False,
    ) -> None:
        self.number = 0  # of the window
        self.summarizer = summarizer  # None until the window's first audio gives the sample rate
        self.kl = OnlineKl(summarizer, plan) if summarizer else None
        self.heard = 0.0  # seconds, over all windows
        self.position = source.parts[0].start if source.parts else plan.start  # in the source
        self._source = source
        self._plan, self._keeps_timeline = plan, keeps_timeline
        self._offset = 0.0  # the position of the window's first audio
        self._contents = contents  # the finished parts of files in the window
        self._interval: Interval | None = None  # the part that is being read
        self._file: str | None = None  # that it is from
        self._delay = 0.0  # seconds into that file at which the interval's recording starts
        self._placements: list[Placement] = []
        self._previous_placements: list[Placement] = []  # of the last window that had audio
        self._is_placed = False  # the last placement also holds for the next audio
        self._previous = summarizer  # the last to get audio; it fixes what "native" means
        self._is_continuous = False  # the next audio directly follows the last

    @property
    def latest_model(self) -> Gaussian | None:
        """The model that this window's online KL is measured against."""
        return kl.model if (kl := self.kl) else None

    def next_window(self) -> None:
        self.number += 1
        self.summarizer = self.kl = None
        self._offset, self._contents = self.position, IntervalSet()
        self._previous_placements = self._placements or self._previous_placements
        self._placements = []
        if self._interval:
            self._interval = self._interval._replace(start=self._interval.end)

    def add(self, block: Block, time: float) -> Summarizer:
        """Add audio that begins at this Unix time."""
        if self.summarizer is None:
            previous = self._previous
            first_sr = previous.sr if previous else self._plan.starting_sr(self._source, block)
            self.summarizer = self._plan.new_summarizer(first_sr, previous)
            if previous and self._keeps_timeline and self._is_continuous:
                self._follow(self.summarizer, previous, time)
            self._offset, self.kl = self.position, OnlineKl(self.summarizer, self._plan)
        if not self.heard and self._plan.is_checkpointed:
            self._plan.check_settings(self.summarizer.settings, block.sr)
        if not (self._is_placed and self._placements):
            at = _stream_time(self.summarizer)
            key, _, offset = self._interval or Interval("", 0, 0)
            self._placements.append(Placement(at, time, self._file, self._delay + offset, key))
        self._previous, self._is_continuous, self._is_placed = self.summarizer, True, True
        self.summarizer.update(block.samples, block.sr)
        self.heard += block.seconds
        self._advance(block.seconds)
        return self.summarizer

    def _follow(self, summarizer: Summarizer, previous: Summarizer, time: float) -> None:
        """Begin with the last window's unfinished frame, and note where that came from."""
        summarizer.follow(previous)
        now = _stream_time(summarizer)
        start = _stream_time(previous) - now  # of that frame, in the last window's stream
        for each in self._previous_placements:
            if each.at < start + TOUCH:  # it replaces all the earlier ones
                self._placements = [each._replace(at=0, offset=each.offset + start - each.at)]
            else:
                self._placements.append(each._replace(at=each.at - start))
        self._placements = [each._replace(time=time - now + each.at) for each in self._placements]

    def skip(self, seconds: float) -> None:
        self._is_continuous &= not seconds
        self._is_placed = False
        if self.summarizer:
            self.summarizer.skip(seconds)
        self._advance(seconds)

    def cut(self) -> None:
        """Mark a seam, which no excerpt may span."""
        self._is_continuous = False
        self.skip(0)

    def read_from(
        self, interval: Interval | None, file: str | None = None, delay: float = 0
    ) -> None:
        """End the part of a file that was being read, and start another."""
        self._contents, self._interval = self._all_contents(), interval
        self._file, self._delay, self._is_placed = file, delay, False
        if self._previous:  # the next window may begin here, and follow it
            self._previous.mark_edge()

    def add_contents(self, interval: Interval) -> None:
        self._contents |= IntervalSet.of([interval])

    def job(self, step: Step, window: Window) -> Job:
        contents = self._all_contents()
        state = replace(self.summarizer.freeze(), contents=contents) if self.summarizer else None
        return Job(
            step, self.number, window, state, contents, self._offset, tuple(self._placements)
        )

    def statistics(self) -> Statistics | None:
        """Return the statistics that the online KL was last measured on, if they have sound."""
        if self.kl is None:
            return None
        stream = self.kl.stream(is_exact=False)
        return stream if stream.model.count else None

    def _advance(self, seconds: float) -> None:
        self.position += seconds
        if self._interval:
            self._interval = self._interval._replace(end=self._interval.end + seconds)

    def _all_contents(self) -> IntervalSet:
        if self._interval and self._interval.key and self._interval.end > self._interval.start:
            return self._contents | IntervalSet.of([self._interval])
        return self._contents


def _stream_time(summarizer: Summarizer) -> float:
    """Return the time that the next sample will have in a summary's spans."""
    return summarizer.heard + summarizer.statistics.missed
