"""The one rule for what a summary may be written over."""

import os
from collections.abc import Iterable
from pathlib import Path

from musum_stream.errors import SourceError
from musum_stream.formats.files import NameTakenError, StrPath, check_distinct
from musum_stream.formats.result_cache import is_recorded
from musum_stream.formats.tags import NotSummaryError, Origin, load


def check_replaceable(
    path: StrPath,
    *,
    sources: Iterable[StrPath | int | None] = (),
    overwrite: bool = False,
    only_of: Origin | None = None,
) -> None:
    """Raise `NameTakenError` if writing a summary to `path` would destroy something.

    Only a summary may be replaced. If the user did not choose the name, pass `only_of`: the old
    summary must then come from the same file or state. With `overwrite`, any file may be replaced
    except the `sources`, which are paths or descriptors.
    """
    if not os.path.exists(path):
        return
    for source in sources:
        check_distinct(path, source)
    if overwrite or not _holds_data(path):
        return
    try:
        origin = load(path).origin
    except SourceError as error:
        if not is_recorded(path):
            why = error.reason if isinstance(error, NotSummaryError) else "it cannot be read"
            raise _in_the_way(path, f"is not known to be a summary ({why})") from None
        origin = Origin()
    if only_of is not None and not _is_same(origin, only_of):
        named = f" ({origin.name})" if origin.name else ""
        raise _in_the_way(path, f"is the summary of other audio{named}")


def _in_the_way(path: StrPath, why: str) -> NameTakenError:
    return NameTakenError(
        f"{path} is in the way, and {why}. Choose another name with -o, or add --overwrite."
    )


def _holds_data(path: StrPath) -> bool:
    """Devices, named pipes and empty files have nothing to lose."""
    return Path(path).is_block_device() or (os.path.isfile(path) and os.path.getsize(path) > 0)


def _is_same(found: Origin, wanted: Origin) -> bool:
    if found.state and found.state == wanted.state:
        return True
    return found.digest is not None and found.digest == wanted.digest
