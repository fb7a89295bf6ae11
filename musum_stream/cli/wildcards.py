"""Expanding * and ? in the names of files, which Windows' shells leave to each program.

click can do so too, but it changes every argument: %H% in a template would become a variable's
value, and the [ ] in a recorder's names would match nothing.
"""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

WILDCARD = re.compile(r"[*?]")


def expand_wildcards(names: Iterable[str | Path]) -> tuple[str | Path, ...]:
    """Replace each pattern by its matches, in order. Keep one that has none, such as a URL."""
    return tuple(
        type(name)(match) for name in names for match in _matches(str(name)) or [str(name)]
    )


def _matches(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern.replace("[", "[[]"))) if WILDCARD.search(pattern) else []
