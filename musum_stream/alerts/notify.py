"""Alerts to people, through Apprise: never waited for, retried, and few however much goes wrong."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, TypeAlias

from musum_stream.errors import UsageError
from musum_stream.events import AlertEvent
from musum_stream.units import format_time

if TYPE_CHECKING:
    from apprise import NotifyBase

OnError: TypeAlias = Callable[[str, str], None]  # a station's name, and a message

GATHER = 1.5  # seconds that an alert waits for others to share its message
LONGEST_PAUSE = 60.0  # between messages to one URL, which double up to this while they keep coming
PAUSE_MEMORY = 300.0
PROMPT_MENTIONS = 3  # of a station in an hour; after those, it must hold steady to be mentioned
FLAP_MEMORY = 3600.0
STEADY = 10.0  # seconds, doubled by each further mention
LONGEST_HOLD = 900.0
PARTING_SECONDS = 6.0
PARTING_TRIES = 3
HEADLINES = {"dead_air": "dead air", "change": "the sound changed", "recovered": "sound is back"}
TYPES = {"dead_air": "failure", "change": "warning", "recovered": "success"}  # the gravest first


def check_urls(urls: Iterable[str]) -> None:
    """Refuse a URL that Apprise cannot send to, without quoting it."""
    for number, url in enumerate(urls, 1):
        _service(url, f"notify URL number {number}")


class Notifier:
    """Sends the alerts of any number of stations. Each URL has a thread, so none delays another."""

    def __init__(self, on_error: OnError) -> None:
        self._on_error = on_error
        self._couriers: dict[str, Sender] = {}

    def send(self, station: str, alert: AlertEvent, urls: Iterable[str]) -> None:
        """Queue an alert for URLs that `check_urls` has passed, and return at once."""
        for url in dict.fromkeys(urls):
            if url not in self._couriers:
                self._couriers[url] = Sender(url, self._on_error)
            self._couriers[url].take(station, alert)

    def close(self) -> None:
        """Send all that is still held, within a few seconds."""
        couriers, self._couriers = self._couriers.values(), {}
        deadline = time.monotonic() + PARTING_SECONDS
        for sender in couriers:
            sender.hurry()
        for sender in couriers:
            sender.finish(deadline)


@dataclass(frozen=True)
class PendingAlert:
    """A station's latest alert on one subject, which stands for those that were not told."""

    station: str
    alert: AlertEvent
    first: float  # when the oldest of them came
    last: float
    count: int = 1

    @property
    def subject(self) -> tuple[str, bool]:
        return self.station, self.alert.kind == "change"


class Outbox:
    """What one URL has yet to be told, and when to tell it. It has no clock and no thread."""

    def __init__(self) -> None:
        self.waiting: dict[tuple[str, bool], PendingAlert] = {}
        self._tries: deque[float] = deque(maxlen=10)
        self._mentions: dict[tuple[str, bool], deque[float]] = defaultdict(lambda: deque(maxlen=10))

    def add(self, station: str, alert: AlertEvent, now: float) -> None:
        news = PendingAlert(station, alert, now, now)
        if earlier := self.waiting.get(news.subject):
            news = replace(news, first=earlier.first, count=earlier.count + 1)
        self.waiting[news.subject] = news

    def next_time(self) -> float | None:
        """Return when the next message is due, if there is anything to tell."""
        if not self.waiting:
            return None
        due = min(map(self._ripe_at, self.waiting.values())) + GATHER
        if not self._tries:
            return due
        last = self._tries[-1]
        return max(due, last + min(2 ** _since(self._tries, last - PAUSE_MEMORY), LONGEST_PAUSE))

    def ripe(self, now: float) -> list[PendingAlert]:
        return [news for news in self.waiting.values() if self._ripe_at(news) <= now]

    def tried(self, told: Iterable[PendingAlert], now: float) -> None:
        """Note an attempt, and the news that it got through."""
        self._tries.append(now)
        for news in told:
            self._mentions[news.subject].append(now)
            latest = self.waiting.pop(news.subject)
            if untold := latest.count - news.count:  # these came while it was being sent
                self.waiting[news.subject] = replace(latest, first=latest.last, count=untold)

    def _ripe_at(self, news: PendingAlert) -> float:
        excess = _since(self._mentions[news.subject], news.last - FLAP_MEMORY) - PROMPT_MENTIONS
        if excess < 0:
            return news.first
        return min(news.last + STEADY * 2**excess, news.first + LONGEST_HOLD)


class Sender:
    """Carries one outbox to its URL."""

    def __init__(self, url: str, on_error: OnError) -> None:
        self._service = _service(url, "the notify URL")
        self._on_error = on_error
        self._outbox = Outbox()
        self._changed = threading.Condition()
        self._is_hurried = self._is_failing = False
        self._thread = threading.Thread(target=self._carry, name="musum-notify", daemon=True)
        self._thread.start()

    def take(self, station: str, alert: AlertEvent) -> None:
        with self._changed:
            self._outbox.add(station, alert, time.monotonic())
            self._changed.notify()

    def hurry(self) -> None:
        with self._changed:
            self._is_hurried = True
            self._changed.notify()

    def finish(self, deadline: float) -> None:
        self._thread.join(max(deadline - time.monotonic(), 0))
        if untold := list(self._outbox.waiting.values()):
            self._report(untold, "It was not sent.")

    def _carry(self) -> None:
        while batch := self._wait():
            is_sent = self._deliver(batch)
            if not (is_sent or self._is_failing or self._is_hurried):
                self._report(batch, "It will be tried again until it does.")
            self._is_failing = not is_sent
        for _ in range(PARTING_TRIES):  # Apprise leaves a second between them
            if batch := list(self._outbox.waiting.values()):
                self._deliver(batch)

    def _wait(self) -> list[PendingAlert]:
        with self._changed:
            while not self._is_hurried:
                due, now = self._outbox.next_time(), time.monotonic()
                if due is not None and due <= now:
                    return self._outbox.ripe(now)
                self._changed.wait(None if due is None else due - now)
        return []

    def _deliver(self, batch: list[PendingAlert]) -> bool:
        from apprise import Apprise

        title, body = compose(batch, self._service.body_maxlen)
        kinds = {news.alert.kind for news in batch}
        gravest = next(TYPES[kind] for kind in TYPES if kind in kinds)
        # Said to be text, it is escaped for services that take HTML or Markdown.
        is_sent = bool(Apprise(self._service).notify(body, title, gravest, body_format="text"))
        with self._changed:
            self._outbox.tried(batch if is_sent else (), time.monotonic())
        return is_sent

    def _report(self, batch: list[PendingAlert], outcome: str) -> None:
        # Not Apprise's own reason, which can quote the URL.
        name = self._service.service_name
        self._on_error(batch[0].station, f"an alert did not reach its {name} notify URL. {outcome}")


def compose(batch: list[PendingAlert], limit: int) -> tuple[str, str]:
    """Return a message's title, and a body of at most `limit` characters."""
    counts = Counter(news.alert.kind for news in batch)
    if len(batch) == 1:
        title = f"{batch[0].station}: {HEADLINES[batch[0].alert.kind]}"
    else:
        title = "; ".join(
            f"{count} station{'s' * (count > 1)}: {HEADLINES[kind]}"
            for kind, count in counts.items()
        )
    body = "\n".join(map(_line, batch))
    if len(body) > limit:
        body = "\n".join(_roll([n for n in batch if n.alert.kind == kind]) for kind in counts)
    # A server chooses the words of its errors, and must not call @everyone with them.
    title, body = (text.replace("@", "＠") for text in (title, body))
    return title, body if len(body) <= limit else f"{body[: limit - 1]}…"


def _line(news: PendingAlert) -> str:
    alert = news.alert
    line = f"{news.station}: {HEADLINES[alert.kind]}"
    if alert.kind == "recovered" and alert.seconds is not None:
        line += f" after {_length(alert.seconds)} of dead air"
    line += f"{' at' if alert.kind == 'change' else ' since'} {_moment(alert.since or alert.time)}"
    if alert.kind == "dead_air":
        line += f" ({(alert.cause or f'the level is {alert.level:.0f} dBFS').rstrip('.')})"
    if news.count > 2:
        line += f". It is flapping: {news.count} alerts came since the last message"
    return f"{line}."


def _roll(alike: list[PendingAlert]) -> str:
    """Name many stations in little room."""
    first = min(
        (n.alert.since if n.alert.kind == "dead_air" else None) or n.alert.time for n in alike
    )
    names = ", ".join(news.station for news in alike)
    return f"Since {_moment(first)}, {HEADLINES[alike[0].alert.kind]}: {names}."


def _length(seconds: float) -> str:
    """Beside a time of day, 3:20 would be taken for another."""
    hours, minutes = divmod(round(seconds) // 60, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {round(seconds) % 60} s" if minutes else format_time(seconds)


def _moment(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _since(moments: Iterable[float], start: float) -> int:
    return sum(moment > start for moment in moments)


def _service(url: str, what: str) -> "NotifyBase":
    try:
        from apprise import Apprise, AppriseAsset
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
    return service
