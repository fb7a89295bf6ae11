"""The parent's side of the process that runs `capture.py`."""

import contextlib
import json
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block
from musum_stream.sources.microphone.devices import Device
from musum_stream.sources.timeline import now


@dataclass(frozen=True)
class Capture:
    """One block from the device, and any loss that came just before it."""

    block: Block
    arrival: float
    dropped: float  # seconds that were dropped because the queue was full
    overflowed: bool  # the device lost an unknown amount


class Recorder:
    """One run of PortAudio, from listing the devices to the end of one recording."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("capture.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._messages = cast(IO[bytes], self._process.stdout)
        self._has_audio = False

    def list_inputs(self) -> list[Device]:
        return [Device(**fields) for fields in self._receive()]

    def record(self, device: Device, channels: int, backlog: float) -> Iterator[Capture]:
        """Yield audio until stopped. Up to `backlog` seconds of it may wait to be read."""
        choice = {"number": device.number, "sr": device.sr, "channels": channels}
        with contextlib.suppress(OSError, ValueError):  # it has ended, as its next message says
            self._requests.write(json.dumps(choice | {"backlog": backlog}).encode() + b"\n")
            self._requests.flush()
        while audio := self._receive():
            self._has_audio = True
            data, stamp, dropped, overflowed = audio
            block = Block(np.frombuffer(data, np.float32).reshape(-1, channels), device.sr)
            yield Capture(
                block, now() - (time.monotonic() - stamp), dropped / device.sr, overflowed
            )

    def stop(self) -> None:
        """End the recording, from any thread. What is queued can still be read."""
        with contextlib.suppress(OSError):
            self._requests.close()
        if not self._has_audio:  # it may be stuck opening a frozen device, and not read stdin
            self._process.kill()

    def kill(self) -> None:
        self.stop()
        self._process.kill()
        self._process.wait()
        self._messages.close()

    def _receive(self) -> Any:
        try:
            kind, value = pickle.load(self._messages)
        except (EOFError, pickle.UnpicklingError):
            raise SourceError("PortAudio has crashed") from None
        if kind == "error":
            raise SourceError(value)
        return value
