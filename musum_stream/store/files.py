"""Files that appear whole or not at all, and never in place of their source."""

import os
import secrets
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from musum_stream.errors import OutputError

StrPath: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_write(path: StrPath, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a hidden file beside `path`, then sync it and move it into place.

    A device or a named pipe cannot be replaced, so it is written to directly.
    """
    with _reporting_failure(path):
        if _is_stream(path):
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        with _draft(target, mode) as (draft, file):
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            os.replace(draft, target)
        _sync_folder(target.parent)


def check_writable(path: StrPath) -> None:
    """Raise now what writing to `path` would raise after the work is done."""
    with _reporting_failure(path):
        if os.path.isdir(path):
            raise OutputError(f"cannot write {path}: it is a folder. Name a file in it.")
        if not _is_stream(path):
            with _draft(Path(os.path.realpath(path)), 0o600):
                pass


def check_distinct(path: StrPath, source: StrPath | int | None) -> None:
    """Refuse an output that is the source (a path or a descriptor) under any name."""
    with suppress(OSError):  # a file that does not exist is not the source
        if source is not None and os.path.samestat(os.stat(path), os.stat(source)):
            raise OutputError(f"cannot write {path}: it is the source. Choose another name.")


def remove_drafts(path: StrPath) -> None:
    """Delete what a run that was killed while writing `path` left behind."""
    target = Path(os.path.realpath(path))
    with suppress(OSError):
        for draft in target.parent.glob(_draft_name(target, "*")):
            draft.unlink()


def make_folder(folder: StrPath) -> None:
    with _reporting_failure(folder):
        os.makedirs(os.path.abspath(folder), exist_ok=True)


@contextmanager
def _reporting_failure(path: StrPath) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise OutputError(f"cannot write {path}: its folder does not exist.") from error
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _draft(target: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    draft = target.with_name(_draft_name(target, secrets.token_hex(6)))
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield draft, file
    finally:
        with suppress(OSError):
            draft.unlink()


def _draft_name(target: Path, tag: str) -> str:
    # Of fixed length: the target's own name may already be as long as names can be.
    return f".musum-{zlib.crc32(os.fsencode(target.name)):08x}-{tag}.part"


def _is_stream(path: StrPath) -> bool:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return False
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)


def _sync_folder(folder: Path) -> None:
    """Make the rename survive a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
