"""The program that talks to PortAudio. It runs in a separate process, for two reasons.

Its audio callback never has to wait for the GIL while a summary is being made. And PortAudio,
which hangs on a frozen device and never notices a new one, can be killed and started again.

It writes pickled (kind, value) messages: first the list of input devices and then, once a line on
stdin has chosen one, that device's audio. It exits when stdin closes. It imports nothing from the
package, so that it starts quickly.
"""

import json
import os
import pickle
import queue
import signal
import sys
import threading
import time
from typing import Any

BLOCKS_A_SECOND = 10
DEVICE_BUFFER = 0.5  # seconds for which a busy computer may leave the callback waiting
OPENING_TIMEOUT = 10.0  # seconds
FROZEN_AFTER = 3.0
NO_PORTAUDIO = (
    "PortAudio is not installed. On Debian or Ubuntu: apt install libportaudio2; "
    "on Fedora: dnf install portaudio"
)

messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()


def list_inputs(sounddevice: Any) -> list[dict[str, Any]]:
    return [
        {
            "number": device["index"],
            "name": device["name"],
            "system": sounddevice.query_hostapis(device["hostapi"])["name"],
            "channels": device["max_input_channels"],
            "sr": round(device["default_samplerate"]),
            "default": device["index"] == sounddevice.default.device[0],
        }
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]


def record(sounddevice: Any, number: int, sr: int, channels: int, backlog: float) -> None:
    dropped = 0

    def enqueue(data: Any, frames: int, times: Any, status: Any) -> None:
        nonlocal dropped
        if messages.qsize() >= backlog * BLOCKS_A_SECOND:
            dropped += frames
        else:
            messages.put(("audio", (bytes(data), time.monotonic(), dropped, status.input_overflow)))
            dropped = 0

    stream = sounddevice.RawInputStream(
        device=number,
        samplerate=sr,
        channels=channels,
        dtype="float32",
        blocksize=sr // BLOCKS_A_SECOND,
        latency=DEVICE_BUFFER,
        callback=enqueue,
        finished_callback=lambda: messages.put(("error", "the device has gone")),
    )
    stream.start()
    sys.stdin.read()
    messages.put(("end", None))
    stream.abort()


def serve() -> None:
    try:
        import sounddevice

        messages.put(("devices", list_inputs(sounddevice)))
        if choice := sys.stdin.readline():
            record(sounddevice, **json.loads(choice))
        messages.put(("end", None))
    except OSError:
        messages.put(("error", NO_PORTAUDIO))
    except Exception as error:
        messages.put(("error", str(error)))


def main() -> None:
    # The parent handles signals to the process group, and it still needs our last audio.
    for name in ("SIGINT", "SIGBREAK", "SIGTERM", "SIGHUP", "SIGUSR1"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what sound drivers print must not mix with the messages
    threading.Thread(target=serve, daemon=True).start()
    kind = "devices"
    while kind not in ("error", "end"):
        try:
            kind, value = messages.get(timeout=FROZEN_AFTER if kind == "audio" else OPENING_TIMEOUT)
        except queue.Empty:
            kind, value = "error", "the device does not respond"
        pickle.dump((kind, value), output)
        output.flush()


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # PortAudio's own clean-up would wait for a frozen device
