"""The run loop: a source and a plan in, events out."""

import threading
from collections.abc import Iterator

from musum_stream.compose import check_sound
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import SilenceError
from musum_stream.run.events import Event, GapEvent
from musum_stream.run.listener import Listener
from musum_stream.run.mailbox import Mailbox
from musum_stream.run.monitor import Monitor
from musum_stream.run.plan import Plan
from musum_stream.run.reader import Reader
from musum_stream.run.writer import Task, Writer
from musum_stream.sources import SourceLike, open_source
from musum_stream.summarizer import Summarizer

CATCH_UP_SECONDS = 0.5


class Run:
    """Listens to a source, and yields events until it ends or is stopped.

    Reading, analysing and summarizing each have a thread, so a slow consumer loses no audio.
    To finish early, call `stop`. What a live source said cannot be heard again, so there Ctrl-C
    or leaving the loop also writes the last files. On any other source they abandon the run.

        for event in Run("http://station.example/live.mp3", Plan(out="now.wav", every=600)):
            print(event)
    """

    def __init__(
        self, source: SourceLike, plan: Plan | None = None, listen_only: bool = False
    ) -> None:
        """Open the source and check the outputs. With `listen_only`, nothing is summarized."""
        self.plan = plan = plan or Plan()
        self.source = open_source(source, channel=plan.channel)
        self._listen_only = listen_only
        self._mailbox = Mailbox(self.source.name, plan.on_alert)
        emit = self._mailbox.emit
        self._is_requested = self._is_stopping = self._is_abandoned = False
        try:
            if self.source.live and plan.whole_track:
                raise plan.refuse_whole_track("a live source")
            self._writer = Writer(self.source, plan, emit)
            is_monitored = (self.source.live or bool(plan.window)) and not listen_only
            monitor = Monitor(plan, emit) if is_monitored else None
            self._listener = Listener(self.source, plan, self._writer, monitor, emit)
        except BaseException:
            self.source.close()
            raise
        self._reader = Reader(self.source, plan, measure_levels=is_monitored)

    @property
    def heard(self) -> float:
        """Seconds of audio in this run, over all its windows."""
        return self._listener.heard

    @property
    def summarizer(self) -> Summarizer | None:
        """That of the current window, once audio has come. Any thread may ask it for a summary."""
        return self._listener.window.summarizer

    def request_summary(self) -> None:
        """Write a summary of all that has arrived, and go on. Safe in a signal handler."""
        self._is_requested = True

    def stop(self) -> None:
        """Write the last summary, and end. Safe in a signal handler."""
        self._is_stopping = self._listener.is_stopping = True

    def snapshot(self) -> Snapshot:
        """Return what the current window has heard, or raise if that holds no sound."""
        name = self.source.name
        if self.summarizer is None:
            raise SilenceError(f"nothing but silence came from {name}: no audio arrived.")
        snapshot = self.summarizer.snapshot()
        if not snapshot.model.count and self._reader.channels_cancel:
            raise SilenceError(
                f"the channels of {name} cancel each other, so their mean is silence. "
                "Choose one, with --channel 1."
            )
        check_sound(snapshot, name)
        return snapshot

    def __iter__(self) -> Iterator[Event]:
        self._reader.start()
        self._writer.start()
        listening = threading.Thread(target=self._listen, name="musum-listener", daemon=True)
        listening.start()
        try:
            while (event := self._next_event()) is not None:
                yield event
        except GeneratorExit:
            if self.source.live and (self.plan.out or self.plan.state):
                self.stop()
                listening.join()
            raise
        finally:
            self._is_abandoned = True
            self._reader.abandon()
            self._writer.abandon()
            listening.join()  # a thread that is inside soxr when Python exits aborts the process
            if checkpoint := self._listener.window.checkpoint:
                checkpoint.release()

    def _next_event(self) -> Event | None:
        try:
            return self._mailbox.take()
        except KeyboardInterrupt:
            if self._is_stopping or not self.source.live:
                raise
            self.stop()
            return self._mailbox.take()

    def _listen(self) -> None:
        outcome = None
        try:
            self._follow_source()
            if not self._is_abandoned:
                self._finish()
        except Exception as error:
            outcome = error
        self._mailbox.close(outcome)

    def _follow_source(self) -> None:
        reader, listener = self._reader, self._listener
        try:
            while not (reader.ended or self._is_stopping or self._is_abandoned):
                if item := reader.take():
                    listener.take(item)
                listener.tick(is_idle=item is None and not reader.ended)
                self._writer.check()
                if self._is_requested:
                    self._is_requested = False
                    self._catch_up()
                    listener.submit(Task.SUMMARY)
            if self._is_stopping:
                self.source.close()
                self._catch_up()
        except Exception as error:
            # A source that fails for good must not take hours of listening with it.
            if not (reader.ended and self.source.live and listener.heard):
                raise
            self._mailbox.emit(GapEvent(None, f"the source failed: {error}".rstrip(".")))

    def _catch_up(self) -> None:
        for item in self._reader.catch_up(CATCH_UP_SECONDS):
            self._listener.take(item)

    def _finish(self) -> None:
        listener, has_windows = self._listener, self.plan.window is not None
        listener.finish()
        if not has_windows:
            self.snapshot()
        if not self._listen_only and (listener.window.fresh or not has_windows):
            listener.submit(Task.SUMMARY | Task.STATE | Task.CLOSE)
        self._writer.finish()
        if has_windows and not self.source.live and not self._writer.summaries:
            self.snapshot()
