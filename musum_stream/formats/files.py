"""Writing files atomically, and never over their source."""

import errno
import os
import re
import secrets
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import BinaryIO, TypeAlias

from musum_stream.errors import OutputError, UsageError

StrPath: TypeAlias = str | os.PathLike[str]

DRAFT = ".musum-{}.part"  # not based on the target's name, which may be of the maximum length
URL_START = re.compile(r"[a-z][\w+.:-]+:", re.IGNORECASE)  # "s3:", but not the drive "C:"
NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]')  # in the name of a file
LONGEST_ON_WINDOWS = 230  # characters: its limit of 259, less room for a draft's name
RENAME_PAUSES = 0.01, 0.04, 0.15, 0.3, 0.5  # seconds
PERMANENT_ERRORS = {errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.EISDIR, errno.EPIPE}


class NameTakenError(OutputError):
    """The output's name belongs to a file that may not be overwritten."""


class ClosedOutputError(OutputError):
    """Nothing more can ever be written, as when the reader of standard output has gone."""


class TemporaryOutputError(OutputError):
    """The same write may succeed later: for example, the disk is full or is not mounted."""


@contextmanager
def atomic_write(path: StrPath, mode: int = 0o666, *, replace: bool = True) -> Iterator[BinaryIO]:
    """Yield a hidden temporary file (a *draft*) beside `path`, then sync it and rename it.

    Without `replace`, a name that exists by then raises `NameTakenError`. A device or a named pipe
    cannot be replaced, so it is written to directly.
    """
    with _as_output_error(path):
        if _is_stream(path):
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        with _draft(target.parent, mode) as (draft, file):
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # Windows cannot rename an open file
                file.close()
            if replace:
                _rename(draft, target)
            elif not _link_if_free(draft, target):
                raise NameTakenError(f"cannot write {path}: that name has been taken.")
        _sync_folder(target.parent)


def check_writable(path: StrPath) -> None:
    """Raise any error that writing to `path` would, so that it comes before the work."""
    with _as_output_error(path):
        if os.path.isdir(path):
            raise OutputError(f"cannot write {path}: it is a folder. Name a file in it.")
        if not _is_stream(path):
            with _draft(Path(os.path.realpath(path)).parent, 0o600):
                pass


def check_local(path: StrPath) -> None:
    """Refuse a URL as an output, which would otherwise become a local folder such as "s3:"."""
    # The path may have been made absolute, so the scheme can be any part that does not exist yet.
    parts = Path(path).parts
    for number, part in enumerate(parts):
        if URL_START.fullmatch(part) and not (
            number and os.path.exists(Path(*parts[: number + 1]))
        ):
            raise UsageError(
                f"cannot write to a {part}// URL: an output must be a local path. Write to a "
                "local or mounted folder, and copy the result afterwards."
            )


def check_distinct(path: StrPath, source: StrPath | int | None) -> None:
    """Refuse an output that is the source (a path or a descriptor) under any name."""
    with suppress(OSError):  # a file that does not exist is not the source
        if source is not None and os.path.samestat(os.stat(path), os.stat(source)):
            raise NameTakenError(f"cannot write {path}: it is the source. Choose another name.")


def remove_drafts(place: StrPath) -> None:
    """Delete the drafts that killed runs left in a folder or beside a file, but none in use."""
    place = Path(os.path.realpath(place))
    with suppress(OSError):
        for draft in (place if place.is_dir() else place.parent).glob(DRAFT.format("*")):
            with suppress(OSError):
                if sys.platform == "win32":  # Windows refuses to delete a file that is in use
                    draft.unlink()
                else:
                    with open(draft, "r+b", buffering=0) as file:
                        _lock(file)
                        draft.unlink()


def sqlite_uri(path: PurePath, options: str) -> str:
    """Return the address of a database, given its absolute path."""
    # SQLite refuses file://server/share, the usual form for a Windows network drive.
    return f"{re.sub('^file://(?!/)', 'file:////', path.as_uri())}?{options}"


def make_folder(folder: StrPath) -> None:
    with _as_output_error(folder):
        os.makedirs(os.path.abspath(folder), exist_ok=True)


@contextmanager
def _as_output_error(path: StrPath) -> Iterator[None]:
    check_local(path)
    # NTFS would take a:b.wav for a hidden part of the file a.
    if sys.platform == "win32" and (sign := NOT_ON_WINDOWS.search(os.path.splitdrive(path)[1])):
        raise OutputError(f"cannot write {path}: Windows does not allow {sign[0]} in a name.")
    try:
        yield
    except OSError as error:
        kind = OutputError if error.errno in PERMANENT_ERRORS else TemporaryOutputError
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
        if sys.platform == "win32":  # its errors do not name these causes
            if error.errno == errno.EACCES and os.path.isfile(path):
                cause = "another program has it open, or it is read-only"
            elif error.errno == errno.ENOENT and _is_too_long(path):
                kind, cause = OutputError, "its path is too long for Windows"
        raise kind(f"cannot write {path}: {cause or error}.") from error


@contextmanager
def _draft(folder: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """Yield a new file, locked for as long as its writer lives."""
    while True:
        draft = folder / DRAFT.format(secrets.token_hex(8))
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                with suppress(OSError):  # without locks, `remove_drafts` removes nothing either
                    _lock(file, wait=True)
                if draft.exists():  # otherwise it was removed just before it was locked
                    yield draft, file
                    return
        finally:
            with suppress(OSError):
                draft.unlink()


def _lock(file: BinaryIO, wait: bool = False) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)


def _rename(draft: Path, target: Path) -> None:
    """Windows refuses while either file is open, as when a virus scanner looks at it. So wait."""
    for pause in RENAME_PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause)
    return os.replace(draft, target)


def _link_if_free(draft: Path, target: Path) -> bool:
    try:
        os.link(draft, target)
    except OSError:  # the name is taken, or this is FAT, which has no links
        try:
            target.touch(exist_ok=False)
        except FileExistsError:
            return False
        _rename(draft, target)
    return True


def _is_too_long(path: StrPath) -> bool:
    path = Path(os.path.abspath(path))
    return len(str(path)) > LONGEST_ON_WINDOWS and path.parent.is_dir()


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
