"""Decoding a long file in child processes, with the same decoder.

PyAV releases and retakes the GIL six times for each packet. Beside a thread that analyses, that
makes decoding 50% slower, and decoding is the slowest stage for a long file.
"""

import os
import pickle
import queue
import re
import subprocess
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import IO, Any, Protocol, TypeAlias, cast

from musum_stream.errors import SourceError
from musum_stream.logs import LogLine, cause_of, get_logger, log_level, send_logs
from musum_stream.runtime.allocator import keep_freed_memory
from musum_stream.runtime.cores import has_spare_cores
from musum_stream.runtime.forking import fork_safe_lock
from musum_stream.runtime.processes import OWN_SESSION
from musum_stream.runtime.threads import start_thread
from musum_stream.sources.base import Block, Gap, Part
from musum_stream.sources.decoding.shards import SHAREABLE_HEAD, Shard
from musum_stream.sources.files.pipes import widen

log = get_logger(__name__)


class Readable(Protocol):
    advice: str

    @property
    def progress(self) -> float | None: ...

    def read_here(self, shard: Shard | None) -> Iterator[Block | Gap | Part]: ...


@dataclass(frozen=True)
class Handover:
    """A child's message that the other child goes on from this byte."""

    position: int | None


Opener: TypeAlias = Callable[[IO[bytes]], Readable]  # it is pickled, and given a child's stdin
Message: TypeAlias = tuple[Any, float | None, str]  # an item, and the progress and advice by then

UNCOMPRESSED = re.compile(rb"RIF[FX]|RF64|BW64|riff|FORM|caff|\.snd")
LONG_BYTES = 10_000_000  # about ten minutes of a lossy format; less is not worth a child
FLAC_RATIO = 6  # a byte of FLAC decodes this many times faster than a byte of a lossy format
MOST_READY_BLOCKS = 7  # blocks that a child may have ready, which is more than one chunk

PROGRAM = "from musum_stream.sources.files.child import serve; serve()"

# A forked process must close its copies of these pipes, or the child would never see them end.
_starting = fork_safe_lock()
_fed_pipes: set[IO[bytes]] = set()


def _close_fed_pipes() -> None:
    while _fed_pipes:
        cast(Any, _fed_pipes.pop()).raw.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_fed_pipes)


def how_many(files: Iterable[tuple[bytes, int]], is_live: bool = False) -> int:
    """Return how many children are worth starting, given each file's first bytes and size.

    Two keep up with the analysis, so a third would only take memory. A live source's
    detectors and analysis keep a whole core busy, so its second child needs a third core.
    """
    if not os.path.basename(sys.executable or "").lower().startswith("python"):
        return 0  # a frozen program, or one that embeds Python
    work = shared = 0.0
    for head, size in files:
        share = 0 if UNCOMPRESSED.match(head) else size / (FLAC_RATIO if head[:4] == b"fLaC" else 1)
        work += share
        shared += share if SHAREABLE_HEAD.match(head) else 0
    if work < LONG_BYTES:
        return 0
    return 2 if shared > 0.9 * work and has_spare_cores(2 if is_live else 1) else 1


def read(
    opener: Opener, stdins: Sequence[IO[bytes] | None], name: str, feed: Iterable[bytes] = ()
) -> Generator[Message]:
    """Yield the items of `opener`'s source, decoded by one child or by two that alternate.

    Each of `stdins` is an open file, read from its current position, or None to send `feed`.
    """
    log.info("%s is long, so it is decoded in %d child processes.", name, len(stdins))
    with ExitStack() as stack:
        goes_first = [None] if len(stdins) == 1 else [True, False]
        children = [_start(stack, opener, *each) for each in zip(goes_first, stdins, strict=True)]
        if pipes := [child.stdin for child in children if child.stdin]:
            start_thread("feed", partial(_feed, pipes, feed))
        while message := _receive(children[0], name):
            if not isinstance(message[0], Handover):
                yield message
                continue
            children.reverse()
            if not (answer := _receive(children[0], name)):
                return  # the file has grown since this one came to its end
            if answer[0] != message[0]:
                raise SourceError(f"cannot read {name}: it changed while it was being read.")


def _start(
    stack: ExitStack, opener: Opener, goes_first: bool | None, stdin: IO[bytes] | None
) -> "subprocess.Popen[bytes]":
    task = pickle.dumps((opener, goes_first, log_level()))
    with _starting:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM, task.hex()],
            stdin=stdin or subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            **OWN_SESSION,  # the parent handles Ctrl-C, and a child ends when its pipe closes
        )
        if child.stdin:
            _fed_pipes.add(child.stdin)
    widen(stack.enter_context(cast(IO[bytes], child.stdout)))
    stack.callback(child.wait)
    stack.callback(child.kill)
    return child


def _receive(child: "subprocess.Popen[bytes]", name: str) -> Message | None:
    try:
        while isinstance(message := pickle.load(cast(IO[bytes], child.stdout)), LogLine):
            message.log()
    except (EOFError, pickle.UnpicklingError):
        raise SourceError(f"cannot read {name}: its decoder died.") from None
    if isinstance(message, Exception):
        raise message
    return message


def _feed(pipes: list[IO[bytes]], pieces: Iterable[bytes]) -> None:
    with suppress(OSError), ExitStack() as stack:  # a child may end first
        # No more at once than a pipe holds, or a child that is ahead would starve the other.
        room = min([widen(stack.enter_context(pipe)) for pipe in pipes])
        for piece in pieces:
            for start, pipe in product(range(0, len(piece), room), pipes):
                pipe.write(piece[start : start + room])
                pipe.flush()
    _fed_pipes.difference_update(pipes)


def serve() -> None:
    """Run as a child. One thread decodes and another sends, so that neither waits."""
    keep_freed_memory()
    ready: queue.Queue[Message | LogLine | Exception | None] = queue.Queue(MOST_READY_BLOCKS)
    start_thread("decoder", partial(_decode, ready.put))
    with open(1, "wb") as out:
        while True:
            pickle.dump(message := ready.get(), out, protocol=5)
            out.flush()
            if message is None or isinstance(message, Exception):
                os._exit(0)


def _decode(put: Callable[[Message | LogLine | Exception | None], None]) -> None:
    try:
        opener, goes_first, level = pickle.loads(bytes.fromhex(sys.argv[1]))
        send_logs(level, put)
        source = opener(open(0, "rb", buffering=0))  # noqa: SIM115

        def send(item: object) -> None:
            put((item, source.progress, source.advice))

        shard = None if goes_first is None else Shard(goes_first, lambda at: send(Handover(at)))
        for item in source.read_here(shard):
            if shard is None or shard.is_active or (isinstance(item, Gap) and item.is_read_error):
                send(item)
        put(None)
    except SourceError as error:
        put(error)
    except MemoryError:
        os._exit(1)
    except BaseException as error:
        log.exception("A programming error in the decoder:")
        put(RuntimeError(f"the decoder failed: {cause_of(error)}"))
