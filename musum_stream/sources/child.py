"""Decoding in a process of its own, with the same decoder.

PyAV takes and gives up the GIL six times a packet. Beside a thread that analyses, that makes
decoding half as slow again, and decoding is what a long file waits for.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import IO, Any, TypeAlias, cast

from musum_stream.core.allocator import keep_freed_memory
from musum_stream.core.forking import fork_safe_lock
from musum_stream.errors import SourceError
from musum_stream.sources.base import Source
from musum_stream.sources.pipes import widen

Opener: TypeAlias = Callable[[IO[bytes]], Source]  # it is pickled, and given the child's stdin

PROGRAM = "from musum_stream.sources.child import serve; serve()"
# Ctrl-C is ours to answer. A child ends when its pipe closes.
APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}

# A process that is forked meanwhile must keep no pipe open whose end we wait for.
_starting = fork_safe_lock()
_fed: set[IO[bytes]] = set()


def _let_go() -> None:
    while _fed:
        cast(Any, _fed.pop()).raw.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go)


def can_start() -> bool:
    """In a frozen or an embedding program, sys.executable is not a Python."""
    return os.path.basename(sys.executable or "").lower().startswith("python")


def read(
    opener: Opener, stdin: IO[bytes] | Iterable[bytes], name: str
) -> Generator[tuple[Any, float | None, str]]:
    """Yield each item of the source that `opener` makes, with its progress and advice by then.

    `stdin` is an open file, which is read from where it stands, or the bytes to pipe in.
    """
    is_file = hasattr(stdin, "fileno")
    with _starting:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM, pickle.dumps(opener).hex()],
            stdin=cast(IO[bytes], stdin) if is_file else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            **APART,
        )
        if process.stdin:
            _fed.add(process.stdin)
    try:
        if process.stdin:
            feeding = (process.stdin, stdin)
            threading.Thread(target=_feed, args=feeding, name="musum-feed", daemon=True).start()
        with cast(IO[bytes], process.stdout) as messages:
            widen(messages)
            while message := pickle.load(messages):
                if isinstance(message, SourceError):
                    raise message
                yield message
    except (EOFError, pickle.UnpicklingError):
        raise SourceError(f"cannot read {name}: its decoder died.") from None
    finally:
        process.kill()
        process.wait()


def _feed(pipe: IO[bytes], pieces: Iterable[bytes]) -> None:
    with suppress(OSError), pipe:  # the child may end first
        widen(pipe)
        for piece in pieces:
            pipe.write(piece)
            pipe.flush()
    _fed.discard(pipe)


def serve() -> None:
    keep_freed_memory()
    sys.executable = ""  # so that it starts no child of its own
    opener: Opener = pickle.loads(bytes.fromhex(sys.argv[1]))
    with open(0, "rb", buffering=0) as stdin, open(1, "wb") as out:
        try:
            source = opener(stdin)
            for item in source._items():
                pickle.dump((item, source.progress, source.advice), out, protocol=5)
                out.flush()
        except SourceError as error:
            pickle.dump(error, out)
        pickle.dump(None, out)
