"""A run takes one source and a plan, and yields events."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from musum_stream.alerts.dispatcher import AlertDispatcher, down_at_the_start
from musum_stream.alerts.notify import check_urls
from musum_stream.errors import SourceError
from musum_stream.events import (
    ArchivedEvent,
    ErrorEvent,
    Event,
    GapEvent,
    NoticeEvent,
    SummaryEvent,
)
from musum_stream.formats.audio import find_encoding
from musum_stream.library.channels import check_storable
from musum_stream.library.options import SummaryOptions
from musum_stream.library.rereading import Attempts
from musum_stream.library.skimming import start_skimming
from musum_stream.run.plan import Plan
from musum_stream.run.scheduler import Scheduler
from musum_stream.run.sinks.opening import split_source
from musum_stream.runtime.threads import Threads
from musum_stream.sources import (
    Gap,
    RawFormat,
    Recordings,
    Source,
    SourceLike,
    station_name,
)
from musum_stream.sources.files.audiomoth import refuse_triggered
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary


class StationDownError(SourceError):
    """A station or a microphone could not be opened. Its alert has been raised."""

    def __init__(self, message: str, name: str = "", events: Sequence[Event] = ()) -> None:
        super().__init__(message)
        self.name, self.events = name, events


class Run:
    """Reads a source, and yields events until it ends or is stopped.

    The work goes on in other threads, so a slow consumer loses no audio. To finish early, call
    `stop`. A live source cannot be read again, so its last files are also written on Ctrl-C or if
    you leave the loop. With any other source, those two abandon the run.

        for event in Run("http://station.example/live.mp3", Plan(out="now.wav", every=600)):
            print(event)
    """

    def __init__(
        self,
        source: SourceLike | Sequence[SourceLike],
        plan: Plan | None = None,
        raw: RawFormat | None = None,
        *,
        default_out: bool = False,
    ) -> None:
        """Open the source and check the outputs. `default_out` names them after the source."""
        plan = plan or Plan()
        check_urls(plan.notify)
        try:
            self.source = plan.open(source, raw, is_card=plan.archive is not None)
        except SourceError as error:
            if name := station_name(source):
                raise _alert_down(name, plan, error) from None
            raise
        self.plan = replace(plan, out=plan.default_out(self.source)) if default_out else plan
        self.name, self.live = self.source.name, self.source.live
        self.threads = Threads()  # if one of these fails, iterating raises
        self._default_out = default_out
        self._is_stopping, self._heard_before, self._errors = False, 0.0, 0
        self._outcomes: list[ArchivedEvent] = []  # held back until the end
        if plan.archive is None:  # an archive leaves such files out, and takes the rest
            refuse_triggered(part for part in self.source.parts if plan.window or part.time)
        self.source, *self._waiting = split_source(self.source, plan)
        self._notices: list[str] = []
        if plan.keep_channels:
            self._notices = check_storable(self.source, find_encoding(plan.encoding, plan.out))
        if plan.skim:
            start_skimming(self.source, plan)
        self._make_session()

    def _make_session(self) -> None:
        self._scheduler = Scheduler(self.threads)
        self.session = self._scheduler.open(self.name, self.source, self.plan, self._default_out)
        self._scheduler.add(self.session)
        if self._is_stopping:
            self.session.stop()

    @property
    def heard(self) -> float:
        """Seconds of audio in this run, over all its windows."""
        return self._heard_before + self.session.heard

    @property
    def has_failed(self) -> bool:
        """True if a programming error ended a live source. Its audio so far was summarized."""
        return self.session.has_failed

    @property
    def summarizer(self) -> Summarizer | None:
        """The current window's summarizer, once audio has come. Any thread may use it."""
        return self.session.summarizer

    def request_summary(self) -> None:
        """Write a summary of all that has arrived, and go on. Safe in a signal handler."""
        self.session.request_summary()

    def stop(self) -> None:
        """Write the last summary, and end. Safe in a signal handler."""
        self._is_stopping = True
        self.session.stop()

    def __iter__(self) -> Iterator[Event]:
        yield from map(NoticeEvent, self._notices)
        attempts = Attempts(self.source)
        for source in attempts:
            while attempts.notices:
                yield NoticeEvent(attempts.notices.pop())
            with attempts:
                yield from self._run_sources(source)
        yield from self._outcomes
        self._check_complete()

    def _check_complete(self) -> None:
        """Raise if anything was left out."""
        problems = [*self.source.unlisted.values()] if isinstance(self.source, Recordings) else []
        is_archived = self.plan.archive is not None and bool(self.source.parts)
        if self._errors and is_archived:
            what = "1 file or window" if self._errors == 1 else f"{self._errors:,} files or windows"
            problems.append(f"{what} could not be archived.")
        if problems:
            rest = "was archived" if is_archived else "was read"
            raise SourceError(f"{' '.join(problems)} Everything else {rest}.")

    def _run_sources(self, first: Source) -> Iterator[Event]:
        """Run a session for each source. The one for `self.source` has already been made."""
        for source in first, *self._waiting:
            if source is not self.source:
                if self._is_stopping and source is not first:
                    return
                self._heard_before = 0.0 if source is first else self.heard
                self.source = source
                self._make_session()
            yield from self._run_session()

    def _run_session(self) -> Iterator[Event]:
        plan = self.plan
        with closing(self._scheduler) as scheduler:
            try:
                for event in self._events():
                    self._errors += type(event) is ErrorEvent  # a BugEvent left nothing out
                    if isinstance(event, ArchivedEvent):
                        self._outcomes.append(event)
                    else:
                        yield event
                yield from (event for _, event in scheduler.finish())
            except GeneratorExit:
                if self.live and (plan.out or plan.is_checkpointed):
                    scheduler.remove(self.name)
                raise
        if self.session.error:
            raise self.session.error

    def _events(self) -> Iterator[Event]:
        try:
            yield from (event for _, event in self._scheduler)
        except KeyboardInterrupt:
            if not self.live:
                raise
            self.stop()
            yield from (event for _, event in self._scheduler)


def summarize_live(source: Source, options: SummaryOptions) -> tuple[Summary, list[str]]:
    """Listen until a source ends or Ctrl-C is pressed. Return its summary, and any notices."""
    # The source is open already, so the options for opening it are spent.
    plan = Plan(**vars(replace(options, start=0, track=None, header=())))
    gaps, notices, summary = [], [], None
    for event in Run(source, plan):
        match event:
            case GapEvent(seconds, reason, kind):
                gaps.append(Gap(seconds, reason, kind))
            case NoticeEvent(message) | ErrorEvent(message):
                notices.append(message)
            case SummaryEvent():
                summary = event.summary
    assert summary is not None  # a run with no sound raises
    return replace(summary.delayed(options.start), gaps=tuple(gaps)), notices


def _alert_down(name: str, plan: Plan, error: SourceError) -> StationDownError:
    """Send the alert for a station that could not be opened, and so has no session."""
    events: list[Event] = [alert := down_at_the_start(error, plan.zone)]
    with closing(AlertDispatcher()) as dispatcher:
        dispatcher.add(name, plan, events.append)
        dispatcher.send(name, alert)
    return StationDownError(str(error), name, events)
