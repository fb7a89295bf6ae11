"""Words for people, on stderr."""

import re
import sys
from contextlib import suppress

from musum_stream.redaction import without_secrets

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Keep a file name or a tag from being taken for commands to the terminal."""
    return CONTROL.sub("?", text.encode(errors="replace").decode())


def say(message: str) -> None:
    with suppress(OSError):  # nobody is reading
        print(printable(message), file=sys.stderr, flush=True)


def report_error(message: str) -> None:
    # A URL may have been given where only a file will do, and be quoted as one.
    say(f"Error: {without_secrets(message)}")


def is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
