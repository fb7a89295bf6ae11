"""Outputs for the windows that begin while the file system hangs."""

import threading
from collections import deque

from musum_stream.events import SummaryEvent
from musum_stream.formats.audio import find_encoding
from musum_stream.run.jobs import Job, Window
from musum_stream.run.names import Template
from musum_stream.run.sinks.base import Sink, WindowOutput
from musum_stream.summary import Summary


class Opener:
    """Opens a sink's windows in their order, whichever of them is needed first."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._lock = sink, threading.Lock()
        self._unopened: deque[LateOutput] = deque()

    def later(self, window: Window) -> "LateOutput":
        plan = self._sink.plan
        stamp = Template("%Y%m%dT%H%M%SZ").name(0, window.start)
        summary_name = stamp + find_encoding(plan.encoding, plan.out).suffix
        state_name = f"{stamp}.musum" if plan.state else None
        late = LateOutput(self, window, summary_name, state_name)
        self._unopened.append(late)
        return late

    def open(self, late: "LateOutput") -> WindowOutput:
        with self._lock:
            while late.output is None:
                first = self._unopened[0]
                first.output = self._sink.open(first.window)
                self._unopened.popleft()
            return late.output


class LateOutput:
    """Stands in for a window's output, so that its writes can wait or be saved elsewhere."""

    path = None

    def __init__(
        self, opener: Opener, window: Window, summary_name: str, state_name: str | None
    ) -> None:
        self.window, self.summary_name, self.state_name = window, summary_name, state_name
        self.output: WindowOutput | None = None
        self._opener = opener

    def open(self) -> WindowOutput:
        return self._opener.open(self)

    def save_state(self, job: Job) -> None:
        self.open().save_state(job)

    def save_summary(self, job: Job, summary: Summary | None) -> SummaryEvent | None:
        return self.open().save_summary(job, summary)
