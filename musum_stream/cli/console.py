"""Words for people, on stderr."""

import io
import logging
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress

from musum_stream.errors import UsageError
from musum_stream.logs import PACKAGE, is_quiet
from musum_stream.redaction import without_secrets

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def write_utf8() -> None:
    """Redirected output would have the system's code page, which lacks most letters."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def printable(text: str) -> str:
    """Keep a file name or a tag from being taken for commands to the terminal."""
    return CONTROL.sub("?", text.encode(errors="replace").decode())


def say(message: str) -> None:
    """Print a message, unless --quiet was given."""
    if not is_quiet():
        say_always(message)


def say_always(message: str) -> None:
    with suppress(OSError):  # nobody is reading
        print(printable(message), file=sys.stderr, flush=True)


def report_error(message: str) -> None:
    # A URL may have been given where only a file will do, and be quoted as one.
    say_always(f"Error: {without_secrets(message)}")


def is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


class ConsoleLog(logging.Handler):
    """Shows the package's log. While a run goes on, `say` is replaced by its reporter's."""

    say: Callable[[str], None] = staticmethod(say_always)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(self.format(record))


CONSOLE_LOG = ConsoleLog()


def start_logging(verbose: bool, quiet: bool) -> None:
    if verbose and quiet:
        raise UsageError("--verbose and --quiet cannot be used together.")
    if verbose:
        CONSOLE_LOG.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    if quiet:
        warnings.simplefilter("ignore")
    logger = logging.getLogger(PACKAGE)
    logger.setLevel(logging.INFO if verbose else logging.ERROR if quiet else logging.WARNING)
    logger.handlers, logger.propagate = [CONSOLE_LOG], False
