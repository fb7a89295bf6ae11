"""A run on a live source that the test feeds."""

import queue
import time

from programs import TIMEOUT

import musum_stream as ms
from musum_stream.run import StatusEvent
from musum_stream.sources import Block, Source

SR = 8000


class Fed(Source):
    name = stem = "fed"
    live = True

    def __init__(self):
        self.blocks = queue.SimpleQueue()

    def __iter__(self):
        while (y := self.blocks.get()) is not None:
            yield Block(y, SR)

    def close(self):
        self.blocks.put(None)


class FedRun:
    def __init__(self, **options):
        plan = ms.Plan(**{"method": "random", "duration": 4, "target_sr": SR} | options)
        self.run = ms.Run(Fed(), plan)
        self.seen, self._events = [], iter(self.run)

    def feed(self, y):
        self.run.source.blocks.put(y)

    def next(self, kind, where=lambda event: True):
        deadline = time.monotonic() + TIMEOUT
        while True:
            self.seen.append(event := next(self._events))
            if isinstance(event, kind) and where(event):
                return event
            assert time.monotonic() < deadline, f"no {kind.__name__} came"

    def kl_at(self, heard):
        return self.next(StatusEvent, lambda status: abs(status.heard - heard) < 0.01).kl

    def finish(self):
        self.run.stop()
        self.seen.extend(self._events)
