"""Decoding a long file in a process of its own, with the same decoder.

PyAV takes and gives up the GIL six times a packet. Beside a thread that analyses, that makes
decoding half as slow again, and decoding is what a long file waits for.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, cast

from musum_stream.core.allocator import keep_freed_memory
from musum_stream.core.features import SILENCE
from musum_stream.core.pcm import mean_of
from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap, Source
from musum_stream.sources.decoding.packets import PlanarBlock
from musum_stream.sources.pipes import widen

PROGRAM = """
import sys
from musum_stream.sources.child import serve
from musum_stream.sources.file import FileSource
serve(FileSource(open(0, "rb", buffering=0), name=sys.argv[1]), may_mix=sys.argv[2] == "True")
"""


class Child:
    """Reads an open file from where it stands."""

    def __init__(self, file: IO[bytes], name: str, may_mix: bool) -> None:
        self.progress: float | None = 0
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM, name, str(may_mix)],
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is ours to answer; it ends when its pipe closes
        )
        self._name = name

    def __iter__(self) -> Iterator[Block | Gap]:
        with self._process as process:
            messages = cast(IO[bytes], process.stdout)
            widen(messages)
            try:
                while message := pickle.load(messages):
                    if isinstance(message, SourceError):
                        raise message
                    item, self.progress = message
                    yield item
            except (EOFError, pickle.UnpicklingError):
                raise SourceError(f"cannot read {self._name}: its decoder died.") from None
            finally:
                process.kill()


def serve(source: Source, may_mix: bool) -> None:
    keep_freed_memory()
    with open(1, "wb") as out:
        try:
            for item in _packed(source, may_mix):
                pickle.dump((item, source.progress), out, protocol=5)
        except SourceError as error:
            pickle.dump(error, out)
        pickle.dump(None, out)


def _packed(source: Source, may_mix: bool) -> Iterator[Block | Gap]:
    """Mixing here saves a copy and half of the pipe's traffic, a tenth of the whole time.

    It waits for sound, so that the reader can tell channels that cancel from silence.
    """
    is_mixing = False
    for item in source:
        if not isinstance(item, PlanarBlock):
            yield item
        elif is_mixing:
            yield Block(mean_of(item.channels), item.sr)
        else:
            yield Block(item.samples, item.sr)
            is_mixing = may_mix and bool(mean_of(item.channels).std() >= SILENCE)
