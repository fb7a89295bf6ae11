"""Expanding * and ? in the names of files, which Windows' shells leave to each program.

click can do so too, but it changes every argument: %H% in a template would become a variable's
value, and the [ ] in a recorder's names would match nothing.
"""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from musum_stream.errors import SourceError


def expand_wildcards(names: Iterable[str | Path]) -> tuple[str | Path, ...]:
    """Replace each pattern by its matches, in order."""
    return tuple(type(name)(match) for name in names for match in _matches(str(name)))


def _matches(name: str) -> list[str]:
    signs = set(os.path.splitdrive(name)[1])
    if ":" in signs or signs.isdisjoint("*?"):  # only a URL or a microphone has a colon
        return [name]
    if not (matches := glob.glob(name.replace("[", "[[]"))):
        raise SourceError(f"no file matches {name}.")
    return sorted(matches)
