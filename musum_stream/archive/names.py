"""The names of sources. A name is never used as a path."""

import re
import unicodedata

from musum_stream.errors import UsageError

LONGEST_NAME = 200


def check_name(name: str) -> None:
    """Refuse a name that is blank, too long, or has control characters."""
    if not name.strip() or len(name) > LONGEST_NAME:
        raise UsageError(f"a source's name has from 1 to {LONGEST_NAME} characters.")
    if any(unicodedata.category(each) in ("Cc", "Cs") for each in name):
        raise UsageError(f"the name {name!r} has characters that cannot be shown. Give another.")


def folder_name(name: str, number: int) -> str:
    """Return a safe folder name. The number separates names that would otherwise be the same.

    >>> folder_name("../Rádio 3", 7), folder_name("東京", 8)
    ('Radio-3-7', '8')
    """
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "-".join([*re.findall(r"\w+", letters[:40]), str(number)])
