"""What a run reports. The command line prints these, and with --json writes one a line."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

from musum_stream.errors import StateError
from musum_stream.logs import cause_of, get_logger
from musum_stream.sources.base import GapKind
from musum_stream.summary import Summary

log = get_logger(__name__)

T = TypeVar("T")


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def bare_cause(cause: str) -> str:
    """Return a cause as part of a sentence, without what musum is doing about it."""
    return cause.removeprefix("reconnecting: ").rstrip(".")


@dataclass(frozen=True, kw_only=True)
class Event:
    event: ClassVar[str]
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    def to_dict(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {"event": self.event, **values, "time": _iso(self.time)}

    def to_json(self, source: str) -> str:
        return json.dumps({"event": self.event, "source": source} | self.to_dict(), allow_nan=False)


Emit: TypeAlias = Callable[[Event], None]


@dataclass(frozen=True)
class SummaryEvent(Event):
    """A summary was made and, if it has a path, written there."""

    event = "summary"
    summary: Summary
    path: str | None
    period: tuple[float, float] | None = None  # its window's Unix start and end, once that is over

    def to_dict(self) -> dict[str, Any]:
        values = super().to_dict()
        del values["summary"], values["period"]
        names = ["method", "seed", "sr", "kl", "kl_random", "duration", "heard", "silent", "steady"]
        if self.summary.skimmed:
            names += ["skimmed", "length"]
        if self.summary.embedder:
            names += ["embedding_loss", "embedding_loss_crops", "embedding_loss_estimated"]
        if self.summary.method in ("excerpts", "highlights"):
            values["spans"] = [list(span) for span in self.summary.spans]
        if self.summary.method == "highlights":
            values["highlights"] = [each.as_dict() for each in self.summary.highlights]
        return values | {name: getattr(self.summary, name) for name in names}


@dataclass(frozen=True)
class StateEvent(Event):
    """States were merged into one."""

    event = "state"
    path: str
    heard: float


@dataclass(frozen=True)
class ArchivedEvent(Event):
    """What a run has done with the files of one source of an archive. These events come last."""

    event = "archived"
    name: str
    files: int
    added: int  # files that gave new audio, and were read to their end
    known: int  # files that the archive already had
    left_out: tuple[str, ...]  # the names of those that were refused, or that failed partway
    first: datetime | None = None  # when the first file begins; None if the files have no dates
    last: datetime | None = None
    zone: str | None = None
    zone_from: str | None = None  # in words, such as "--tz" or "the metadata"
    damaged: tuple[str, ...] = ()  # the names of archived files that are cut off or damaged

    def to_dict(self) -> dict[str, Any]:
        times = {"first": self.first and _iso(self.first), "last": self.last and _iso(self.last)}
        return super().to_dict() | times


@dataclass(frozen=True)
class Fault:
    """A fault in progress."""

    kind: str
    since: datetime
    causes: tuple[str, ...] = ()  # the present one is the last
    unwatched: float = 0.0  # seconds since it began for which musum was not listening
    is_announced: bool = False  # this process has raised its alert

    @property
    def cause(self) -> str | None:
        return ", then ".join(map(bare_cause, self.causes)) or None

    def after_break(self, seconds: float) -> Self:
        """Return the fault as it stands once nobody has listened for so long."""
        return replace(self, unwatched=self.unwatched + max(seconds, 0))


@dataclass(frozen=True)
class StatusEvent(Event):
    """About once a second on a live source."""

    event = "status"
    heard: float  # seconds of audio that the next summary will cover
    kl: float | None  # the online KL
    drift: float | None
    level: float  # dBFS, without DC
    trouble: str | None  # why the source is down, while it is
    faults: tuple[Fault, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"faults": {fault.kind: fault.cause for fault in self.faults}}


@dataclass(frozen=True)
class GapEvent(Event):
    """Audio was missed, damaged or left unread."""

    event = "gap"
    seconds: float | None
    reason: str
    kind: GapKind = "lost"  # as a source's Gap has it


@dataclass(frozen=True)
class NoticeEvent(Event):
    """Something was not done as asked. For example, a file was skipped."""

    event = "notice"
    message: str


@dataclass(frozen=True)
class TitleEvent(Event):
    """A station said what is playing."""

    event = "title"
    title: str


@dataclass(frozen=True)
class AlertEvent(Event):
    """A fault began or ended, or the sound changed."""

    event = "alert"
    kind: str  # see alerts/kinds.py
    at: float  # seconds into the stream
    level: float
    seconds: float | None = None  # for which the fault has been seen
    cause: str | None = None  # in words; an alert that ends a fault gives all its causes
    since: datetime | None = None  # when the fault began; by default `seconds` ago
    fault: str | None = None  # of a `cleared` alert: the kind that has ended
    unwatched: float = 0.0  # seconds since the fault began for which musum was not listening
    zone: tzinfo | None = None  # in which people are told its times; None is the computer's

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Rebuild an alert from a row of `Archive.events`."""
        try:
            since = row.get("since") and datetime.fromisoformat(row["since"]).astimezone(UTC)
            cause, fault = (row.get(key) and str(row[key]) for key in ("cause", "fault"))
            figures = float(row.get("at", 0)), float(row["level"]), row.get("seconds")
            unwatched = float(row.get("unwatched", 0))
            return cls(str(row["kind"]), *figures, cause, since, fault, unwatched, time=row["time"])
        except (KeyError, TypeError, ValueError, OverflowError):
            raise StateError("an alert in the archive is damaged.") from None

    def to_fault(self, is_announced: bool = False) -> Fault:
        causes = (self.cause,) if self.cause else ()
        return Fault(self.kind, self.since or self.time, causes, self.unwatched, is_announced)

    def __post_init__(self) -> None:
        if self.since is None and self.seconds is not None:
            object.__setattr__(self, "since", self.time - timedelta(seconds=self.seconds))

    def to_dict(self) -> dict[str, Any]:
        values = super().to_dict() | {"since": self.since and _iso(self.since)}
        del values["zone"]
        return values


@dataclass(frozen=True)
class SilenceEvent(Event):
    """A summary was due, but there was no sound to make it from."""

    event = "silence"
    path: str | None
    heard: float


@dataclass(frozen=True)
class ErrorEvent(Event):
    """Something failed that a live run can go on without, such as a write."""

    event = "error"
    message: str


class BugEvent(ErrorEvent):
    """A programming error, which cost no file or window."""


class BugReporter:
    """Turns the programming errors that a run can outlast into error events.

    Each kind is reported once, since it would come again with every block of audio.
    """

    def __init__(self) -> None:
        self._seen: set[tuple[str, type]] = set()

    def report(self, what: str, error: Exception) -> Iterator[ErrorEvent]:
        if (what, type(error)) not in self._seen:
            self._seen.add((what, type(error)))
            log.error("A programming error in %s:", what, exc_info=error)
            yield BugEvent(f"{what} failed: {cause_of(error)} The log has the traceback.")

    def guard(self, what: str, events: Iterator[T]) -> Iterator[T | ErrorEvent]:
        """Yield the events. If making them raises, report that instead of passing it on."""
        try:
            yield from events
        except Exception as error:
            yield from self.report(what, error)
