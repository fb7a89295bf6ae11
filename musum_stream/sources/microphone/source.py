"""Audio from a microphone or a line-in, through sounddevice."""

import threading
from collections.abc import Iterator
from itertools import chain, islice

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.live import ReconnectingSource
from musum_stream.sources.microphone.devices import Device, channels_to_open, choose, find_again
from musum_stream.sources.microphone.recorder import Recorder
from musum_stream.sources.timeline import Timeline

SLACK = 0.5  # seconds by which a healthy device's blocks may come late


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
    """An input device at its own rate. If it vanishes or freezes, it is waited for.

    Args:
        device: Its number, its name or part of its name. None is the default input.
        channel: A channel, from 1, that the blocks must include.
        backlog: The seconds of audio that may wait to be taken. More is dropped, as a Gap.
    """

    live = paced = True
    burst = SLACK
    stem = "mic"
    longest_pause = 4.0

    def __init__(
        self, device: str | int | None = None, channel: int | None = None, backlog: float = 60
    ) -> None:
        self.name = "mic" if device is None else f"mic:{device}"
        self._follows_default = device is None
        self._channel = channel
        self._backlog = backlog
        self._closed = threading.Event()
        self._timeline = Timeline(SLACK)
        self._recorder = Recorder()
        try:
            self._devices = self._recorder.list_inputs()
            self.device = choose(self._devices, None if device is None else str(device))
            self._start(self.device)
        except SourceError as error:
            self._recorder.kill()
            raise SourceError(f"cannot read {self.name}: {error}.") from None

    def __iter__(self) -> Iterator[Block | Gap]:
        try:
            yield from super().__iter__()
        finally:
            self._recorder.kill()

    def close(self) -> None:
        self._closed.set()
        self._recorder.stop()

    def _start(self, device: Device) -> None:
        channels = channels_to_open(device, self._channel)
        captures = self._recorder.record(device, channels, self._backlog)
        # Only a first block proves that the device works.
        self._captures = chain(list(islice(captures, 1)), captures)

    def _reopen(self) -> None:
        self._recorder.kill()
        try:
            self._recorder = Recorder()
        except OSError as error:
            raise SourceError(f"PortAudio cannot be started ({error.strerror})") from None
        if self._closed.is_set():  # `close` may have stopped the old one
            self._recorder.stop()
        devices = self._recorder.list_inputs()
        defaults = [device for device in devices if device.default and self._follows_default]
        self._start(defaults[0] if defaults else find_again(devices, self.device, self._devices))

    def _listen(self) -> Iterator[Block | Gap]:
        for capture in self._captures:
            if capture.dropped:
                gap = Gap(capture.dropped, "audio came faster than it was taken")
                yield from self._timeline.add(gap, capture.arrival)
            if capture.overflowed:
                yield from self._timeline.interrupt("the device's buffer overflowed")
            yield from self._timeline.add(capture.block, capture.arrival)
