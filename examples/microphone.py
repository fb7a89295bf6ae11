"""Feed a Summarizer from a sounddevice callback, and write a summary of the room as it goes.

python examples/microphone.py [SECONDS]
"""

import sys
import time

import sounddevice

import musum_stream as ms

seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 60
sr = int(sounddevice.query_devices(kind="input")["default_samplerate"])
summarizer = ms.Summarizer(sr=sr)


def on_audio(block, frames, times, status):
    if status.input_overflow:
        print("Some audio was lost.", file=sys.stderr)
    summarizer.update(block)  # it copies the block, and never waits for a summary


# Half a second of buffer covers the moments when a summary keeps the interpreter busy.
with sounddevice.InputStream(samplerate=sr, channels=1, latency=0.5, callback=on_audio):
    while summarizer.heard < seconds:
        time.sleep(min(seconds, 10))
        if summarizer.model.count:  # silence is left out of the model
            summary = summarizer.summary(duration=3)
            summary.write("room.wav")
            print(f"room.wav stands for {summary.heard:.0f} s, with a KL of {summary.kl:.2f}")
