"""The package's loggers, whose records hold no password or token.

| Level | What is logged |
|---|---|
| ERROR | A programming error, with its traceback |
| INFO | What was opened, each decision that a user might question, and other errors' tracebacks |
"""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import NamedTuple

from musum_stream.errors import MusumError, is_bug
from musum_stream.redaction import without_secrets

PACKAGE = "musum_stream"
# These handle secrets, which another library's message may quote in any form.
SECRET_MODULES = tuple(
    f"{PACKAGE}.{name}"
    for name in ("sources.net", "alerts.notify", "alerts.command", "monitor.station_list")
)

_station: ContextVar[str | None] = ContextVar("station", default=None)


class LogLine(NamedTuple):
    """A record that can be sent from one process to another."""

    logger: str
    level: int
    text: str

    def log(self) -> None:
        logging.getLogger(self.logger).log(self.level, "%s", self.text)


def get_logger(name: str) -> logging.Logger:
    logger = logging.getLogger(name)
    logger.addFilter(_hide_secrets)
    logger.addFilter(_name_station)
    return logger


def current_station() -> str | None:
    return _station.get()


@contextmanager
def about_station(name: str | None) -> Iterator[None]:
    """Put a station's name before all that is logged here, and on threads that are started here."""
    token = _station.set(name)
    try:
        yield
    finally:
        _station.reset(token)


def log_level() -> int:
    return logging.getLogger(PACKAGE).getEffectiveLevel()


def is_quiet() -> bool:
    """Say whether only errors are wanted, and so no progress bar either."""
    return logging.getLogger(PACKAGE).level >= logging.ERROR


def log_failure(log: logging.Logger, what: str, error: BaseException) -> None:
    """Log a traceback: that of a programming error always, and any other only on request."""
    log.log(logging.ERROR if is_bug(error) else logging.INFO, "%s:", what, exc_info=error)


def cause_of(error: BaseException) -> str:
    """Describe an error without secrets. Another library's message could hold one."""
    if isinstance(error, MusumError):
        return without_secrets(str(error))
    if isinstance(error, Exception):
        return f"an unexpected {type(error).__name__}."
    return "it was interrupted."


def send_logs(level: int, send: Callable[[LogLine], None]) -> None:
    """In a child process, have what is logged from `level` up sent to the parent instead."""

    class Forwarder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send(LogLine(record.name, record.levelno, self.format(record)))

    logger = logging.getLogger(PACKAGE)
    logger.setLevel(level)
    logger.handlers, logger.propagate = [Forwarder()], False


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    if record.exc_info and (error := record.exc_info[1]):
        # A formatter shows `exc_text`. One that read `exc_info` would get past the hiding.
        record.exc_text, record.exc_info = without_secrets(_traceback_of(error)), None
    return True


def _name_station(record: logging.LogRecord) -> bool:
    if (name := _station.get()) and not record.msg.startswith((f"{name} ", f"{name}:")):
        record.msg = f"{name}: {record.msg}"
    return True


def _traceback_of(error: BaseException) -> str:
    """Format an error and its causes as Python does, but without messages that may hold secrets."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.insert(0, cause)
        cause = cause.__cause__ or cause.__context__
    is_secret = any(_passes_secrets(each.__traceback__) for each in chain)
    parts = []
    for each in chain:
        frames = "".join(traceback.format_tb(each.__traceback__))
        is_shown = isinstance(each, MusumError) or not is_secret
        message = each if is_shown else "(not shown, since it may hold a secret)"
        parts.append(
            f"Traceback (most recent call last):\n{frames}{type(each).__name__}: {message}"
        )
    return "\n\nThat led to this error:\n\n".join(parts)


def _passes_secrets(frames: TracebackType | None) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(frames))
    return any(module.startswith(SECRET_MODULES) for module in modules)
