"""Watch a station: keep a fresh summary in station.wav, and log outages and alerts.

python examples/radio_monitor.py http://station.example/live.mp3 [SECONDS_BETWEEN_SUMMARIES]
"""

import signal
import sys

from musum_stream.run import AlertEvent, ErrorEvent, GapEvent, Plan, Run, StatusEvent, SummaryEvent

every = float(sys.argv[2]) if len(sys.argv) > 2 else 600
run = Run(sys.argv[1], Plan(out="station.wav", duration=10, every=every))
signal.signal(signal.SIGINT, lambda *_: run.stop())  # Ctrl-C writes a last summary

trouble = None
for event in run:
    match event:
        case SummaryEvent(summary=summary):
            message = f"{event.path} stands for {summary.heard:.0f} s"
        case StatusEvent() if event.trouble != trouble:
            trouble = event.trouble
            message = trouble or "on the air again"
        case GapEvent():
            length = "some audio" if event.seconds is None else f"{event.seconds:.1f} s"
            message = f"missed {length}: {event.reason}"
        case AlertEvent():
            message = f"{event.kind}: {event.cause or f'{event.level:.0f} dBFS'}"
        case ErrorEvent():
            message = event.message
        case _:
            continue
    print(f"{event.time:%H:%M:%S} {message}", flush=True)
