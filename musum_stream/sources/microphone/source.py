"""Audio from a microphone or a line-in, through sounddevice."""

import threading
from collections.abc import Iterator
from itertools import chain, islice

from musum_stream.errors import SourceError
from musum_stream.logs import get_logger
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.live import ReconnectingSource
from musum_stream.sources.microphone.devices import Device, channels_to_open, choose, find_again
from musum_stream.sources.microphone.recorder import Recorder

log = get_logger(__name__)


def input_devices() -> list[Device]:
    """Return the microphones and line-ins that there are now."""
    recorder = Recorder()
    try:
        return recorder.list_inputs()
    except SourceError as error:
        raise SourceError(f"cannot list the input devices: {error}.") from None
    finally:
        recorder.kill()


class MicrophoneSource(ReconnectingSource):
    """An input device at its own sample rate. If it vanishes or freezes, it is waited for.

    Args:
        device: Its number, its name or part of its name. None is the default input.
        channel: A channel, from 1, that the blocks must include.
        backlog: The seconds of audio that may wait to be read. More is dropped, as a Gap.
        wait: Wait for a device that is missing at the start, instead of raising.
    """

    burst = 0.5
    stem = "mic"
    longest_pause = 4.0
    device: Device

    def __init__(
        self,
        device: str | int | None = None,
        channel: int | None = None,
        backlog: float = 60,
        *,
        wait: bool = False,
    ) -> None:
        self.name = "mic" if device is None else f"mic:{device}"
        self._wanted = None if device is None else str(device)
        self._channel, self._backlog = channel, backlog
        self._recorder: Recorder | None = None
        self._first_devices: list[Device] = []  # those that there were when ours first worked
        super().__init__(threading.Event(), wait)

    def __iter__(self) -> Iterator[Block | Gap]:
        try:
            yield from super().__iter__()
        finally:
            self._kill_recorder()

    def close(self) -> None:
        self._closed.set()
        if self._recorder:
            self._recorder.stop()

    def _kill_recorder(self) -> None:
        if self._recorder:
            self._recorder.kill()

    def _connect(self) -> None:
        self._kill_recorder()
        try:
            recorder = self._recorder = Recorder()
        except OSError as error:
            raise SourceError(f"PortAudio cannot be started ({error.strerror})") from None
        if self._closed.is_set():  # `close` may have stopped only the old one
            recorder.stop()
        try:
            devices = recorder.list_inputs()
            device = self._choose(devices)
            channels = channels_to_open(device, self._channel)
            log.info(f"Recording {device.name}: {device.sr} Hz, {channels} channels.")
            captures = recorder.record(device, channels, self._backlog)
            # Only a first block proves that the device works.
            self._captures = chain(list(islice(captures, 1)), captures)
        except SourceError:
            recorder.kill()
            raise
        if not self._first_devices:
            self._first_devices, self.device = devices, device

    def _choose(self, devices: list[Device]) -> Device:
        follows_default = self._wanted is None and any(device.default for device in devices)
        if follows_default or not self._first_devices:
            return choose(devices, self._wanted)
        return find_again(devices, self.device, self._first_devices)

    def _read(self) -> Iterator[Block | Gap]:
        for capture in self._captures:
            if capture.dropped:
                gap = Gap(capture.dropped, "audio came faster than it was taken")
                yield from self._timeline.add(gap, capture.arrival)
            if capture.overflowed:
                yield from self._timeline.interrupt("the device's buffer overflowed")
            yield from self._timeline.add(capture.block, capture.arrival)
