"""Sending alerts to a notify URL through Apprise: in the background, in batches, with retries."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from musum_stream.alerts.kinds import is_end, kind_of
from musum_stream.alerts.wording import compose
from musum_stream.errors import UsageError
from musum_stream.events import AlertEvent
from musum_stream.runtime.threads import Threads
from musum_stream.sources.live import backoff

if TYPE_CHECKING:
    from apprise import NotifyBase

Subject: TypeAlias = tuple[str, str]  # a station's name, and the name of a kind

BATCH_DELAY = 1.5  # seconds that an alert waits for others to share its message
LONGEST_PAUSE = 60.0  # between messages to one URL, which double up to this while they keep coming
PAUSE_MEMORY = 300.0
# A subject that is in more than three messages an hour is flapping. It is then held back until it
# has been steady for STEADY seconds, a time that doubles with each further message.
PROMPT_MESSAGES = 3
FLAP_MEMORY = 3600.0
STEADY = 10.0
LONGEST_HOLD = 900.0
CLOSING_SECONDS = 6.0  # for the messages that are left when the run ends
CLOSING_TRIES = 3
TARGET_RETRIES = 2


def check_urls(urls: Iterable[str]) -> None:
    """Refuse a URL that Apprise cannot send to, without quoting it."""
    for number, url in enumerate(urls, 1):
        _service(url, f"notify URL number {number}")


class PendingAlert(NamedTuple):
    """The latest alert on a subject. It replaces the earlier ones that have not been sent."""

    alert: AlertEvent
    first: float  # when the oldest of them came
    last: float
    total: int


class Outbox:
    """The alerts that wait for one URL, and when to send them. It has no clock and no thread."""

    def __init__(self) -> None:
        self.waiting: dict[Subject, PendingAlert] = {}
        self._tries: deque[float] = deque(maxlen=10)
        self._sent: dict[Subject, deque[float]] = defaultdict(lambda: deque(maxlen=10))

    def add(self, station: str, alert: AlertEvent, now: float) -> None:
        subject = station, kind_of(alert).name
        earlier = self.waiting.get(subject, PendingAlert(alert, now, now, 0))
        self.waiting[subject] = PendingAlert(alert, earlier.first, now, earlier.total + 1)

    def next_time(self) -> float | None:
        """Return when the next message is due, if there is anything to send."""
        if not self.waiting:
            return None
        due = min(map(self._ready_at, self.waiting)) + BATCH_DELAY
        if not self._tries:
            return due
        last = self._tries[-1]
        tries = _since(self._tries, last - PAUSE_MEMORY)
        return max(due, last + backoff(tries + 3, LONGEST_PAUSE))  # from 2 s up

    def ready(self, now: float) -> dict[Subject, PendingAlert]:
        return {key: each for key, each in self.waiting.items() if self._ready_at(key) <= now}

    def record_try(self, sent: dict[Subject, PendingAlert], now: float) -> None:
        """Note an attempt, and remove the alerts that it delivered."""
        self._tries.append(now)
        for subject, pending in sent.items():
            self._sent[subject].append(now)
            latest = self.waiting.pop(subject)
            if newer := latest.total - pending.total:  # these came while it was being sent
                self.waiting[subject] = latest._replace(first=latest.last, total=newer)

    def _ready_at(self, subject: Subject) -> float:
        _, first, last, _ = self.waiting[subject]
        excess = _since(self._sent[subject], last - FLAP_MEMORY) - PROMPT_MESSAGES
        return first if excess < 0 else min(last + STEADY * 2**excess, first + LONGEST_HOLD)


class Sender:
    """Sends one outbox to its URL from a thread of its own, so that no URL delays another."""

    def __init__(self, url: str, on_error: Callable[[str, str], None], threads: Threads) -> None:
        """`on_error` is called with a station's name and a message."""
        self._service = _service(url, "the notify URL")
        if len(self._service) > 1:
            # Apprise's result does not say whether some of a URL's targets were reached. Its own
            # retries, within one call, go only to the targets that failed.
            self._service.mark_delivered = self._note_delivery
            self._service.retry = self._service.retry or TARGET_RETRIES
        self._on_error = on_error
        self._outbox = Outbox()
        self._changed = threading.Condition()
        self._has_reached_some = False
        self._deadline = 0.0  # set by `close`
        self._thread = threads.start("notify", self._run)

    def send(self, station: str, alert: AlertEvent) -> None:
        with self._changed:
            self._outbox.add(station, alert, time.monotonic())
            self._changed.notify()

    def close(self) -> None:
        """Begin to send all that is held back."""
        with self._changed:
            self._deadline = time.monotonic() + CLOSING_SECONDS
            self._changed.notify()

    def join(self) -> None:
        if self._thread:
            self._thread.join(max(self._deadline - time.monotonic(), 0))
        if unsent := dict(self._outbox.waiting):
            self._report(unsent, "It was not sent.")

    def _run(self) -> None:
        was_sent = True
        while batch := self._next_batch():
            is_sent = self._deliver(batch)
            if was_sent and not (is_sent or self._deadline):
                self._report(batch, "It will be tried again until it does.")
            was_sent = is_sent
        for _ in range(CLOSING_TRIES):  # Apprise leaves a second between them
            if batch := dict(self._outbox.waiting):
                self._deliver(batch)

    def _next_batch(self) -> dict[Subject, PendingAlert]:
        with self._changed:
            while not self._deadline:
                due, now = self._outbox.next_time(), time.monotonic()
                if due is not None and due <= now:
                    return self._outbox.ready(now)
                self._changed.wait(None if due is None else due - now)
        return {}

    def _deliver(self, batch: dict[Subject, PendingAlert]) -> bool:
        from apprise import Apprise

        alerts = [(station, each.alert, each.total) for (station, _), each in batch.items()]
        title, body = compose(alerts, self._service.body_maxlen)
        raised = [kind_of(alert).is_fault for _, alert, _ in alerts if not is_end(alert)]
        severity = "failure" if any(raised) else "warning" if raised else "success"
        # Said to be text, it is escaped for services that take HTML or Markdown.
        self._has_reached_some = False
        is_sent = bool(Apprise(self._service).notify(body, title, severity, body_format="text"))
        if self._has_reached_some and not is_sent:
            # Another call would send it again to the targets that already have it.
            self._report(batch, "It reached the URL's other targets, so it is not sent again.")
            is_sent = True
        with self._changed:
            self._outbox.record_try(batch if is_sent else {}, time.monotonic())
        return is_sent

    def _note_delivery(self, target: object, per_message: bool = False) -> None:
        type(self._service).mark_delivered(self._service, target, per_message)
        self._has_reached_some |= not per_message  # which marks such things as an icon's upload

    def _report(self, batch: dict[Subject, PendingAlert], outcome: str) -> None:
        # Not Apprise's own reason, which can quote the URL.
        (station, _), name = next(iter(batch)), self._service.service_name
        self._on_error(station, f"an alert did not reach its {name} notify URL. {outcome}")


def _since(moments: Iterable[float], start: float) -> int:
    return sum(moment > start for moment in moments)


def _service(url: str, what: str) -> "NotifyBase":
    try:
        from apprise import Apprise, AppriseAsset, OverflowMode
    except ModuleNotFoundError as error:
        raise UsageError(
            f"notify needs {error.name}. Install musum-stream with its notify extra: "
            "pip install '.[notify]' in a clone."
        ) from error
    # With a deadline of its own, Apprise sends from threads that Python waits for at exit.
    asset = AppriseAsset(app_id="musum", app_desc="musum", async_mode=False, service_timeout=0)
    try:
        service = Apprise.instantiate(url, asset)
    except (ValueError, TypeError):  # from its parsers, with words that may quote the URL
        service = None
    if service is None:
        raise UsageError(
            f"{what} is not one that Apprise can send to. It is a secret, so it is not shown. "
            "See Apprise's manual for the form of each scheme, such as slack, ntfys or json."
        )
    if service.overflow_mode == "upstream":  # by which the service would refuse a long message
        service.overflow_mode = OverflowMode.TRUNCATE
    return service
