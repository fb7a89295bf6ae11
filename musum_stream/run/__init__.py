"""The one loop from a source to events, for files, pipes, radio and microphones alike."""

from musum_stream.events import (
    AlertEvent,
    ArchivedEvent,
    ErrorEvent,
    Event,
    GapEvent,
    NoticeEvent,
    SilenceEvent,
    StatusEvent,
    SummaryEvent,
    TitleEvent,
)
from musum_stream.run.plan import Plan
from musum_stream.run.run import Run

__all__ = [
    "AlertEvent",
    "ArchivedEvent",
    "ErrorEvent",
    "Event",
    "GapEvent",
    "NoticeEvent",
    "Plan",
    "Run",
    "SilenceEvent",
    "StatusEvent",
    "SummaryEvent",
    "TitleEvent",
]
