"""Where a run's threads leave their events, for the caller and for the alert command."""

import queue
from contextlib import suppress

from musum_stream.run.events import AlertEvent, Event, StatusEvent
from musum_stream.run.hook import Hook, check_program
from musum_stream.run.reader import PATIENCE

STATUS_BACKLOG = 64  # events; a caller further behind than this is spared the statuses


class Mailbox:
    def __init__(self, source: str, on_alert: str | None) -> None:
        self._source = source
        self._on_alert = on_alert
        self._hook: Hook | None = None
        self._events: queue.SimpleQueue[Event | Exception | None] = queue.SimpleQueue()
        if on_alert:
            check_program(on_alert, self._events.put)

    def emit(self, event: Event) -> None:
        if not isinstance(event, StatusEvent) or self._events.qsize() < STATUS_BACKLOG:
            self._events.put(event)
        if isinstance(event, AlertEvent) and self._on_alert:
            self._hook = self._hook or Hook(self._on_alert, self._events.put)
            self._hook.send(event.to_json(self._source))

    def close(self, error: Exception | None) -> None:
        if self._hook:
            self._hook.close()
        self._events.put(error)

    def take(self) -> Event | None:
        """Wait for the next event. At the end, return None or raise what ended the run."""
        while True:
            # A signal that lands on another thread is handled only when this one wakes.
            with suppress(queue.Empty):
                event = self._events.get(timeout=PATIENCE)
                break
        if isinstance(event, Exception):
            raise event
        return event
