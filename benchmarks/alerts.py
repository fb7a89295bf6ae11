"""Are planted faults named in time, and is healthy audio left alone?

Each fault is planted in ten tracks and sent through MP3. The audio goes through a whole run, as a
file with windows, so it is checked far faster than it plays.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

import musum_stream as ms
from benchmarks.inputs import tracks_in
from benchmarks.measure import FFMPEG, print_header, print_row
from musum_stream.run import AlertEvent

SR = 44100
BEFORE, DURING, AFTER = 40, 95, 55  # seconds
DEADLINES = {"stuck": 90, "channel": 60, "clipping": 60}
PERIODS = [0.1, 0.237, 0.5, 1.0, 2.113, 4.0, 7.77, 13.1, 21.5, 30.0]  # one for each track


def loop(y: np.ndarray, number: int) -> np.ndarray:
    return np.resize(y[: round(PERIODS[number % 10] * SR)], y.shape)


def silence_channel(y: np.ndarray, number: int) -> np.ndarray:
    hiss = np.random.default_rng(number).normal(0, 1e-4, len(y))
    return np.where(np.arange(2) == number % 2, hiss[:, None], y)


def reverse_channel(y: np.ndarray, number: int) -> np.ndarray:
    return y * np.roll([1, -1], number)


def clip(y: np.ndarray, number: int) -> np.ndarray:
    """Raise the level until a tenth, a fifth or three tenths of the samples are clipped."""
    return np.clip(y / np.quantile(np.abs(y), 0.9 - number % 3 / 10), -1, 1)


FAULTS: dict[str, tuple[str, Callable[[np.ndarray, int], np.ndarray]]] = {
    "loop": ("stuck", loop),
    "silent": ("channel", silence_channel),
    "reversed": ("channel", reverse_channel),
    "clipped": ("clipping", clip),
}


def alerts_of(source: Path | list[Path]) -> tuple[list[AlertEvent], float]:
    """Return the alerts of the three kinds and their ends, and the seconds of audio."""
    run = ms.Run(source, ms.Plan(method="random", duration=1, window=86400, lean=True))
    alerts = [event for event in run if isinstance(event, AlertEvent)]
    return [alert for alert in alerts if (alert.fault or alert.kind) in DEADLINES], run.heard


def long_tracks(folder: Path) -> Iterator[np.ndarray]:
    """Yield the start of each track that is long enough."""
    length = BEFORE + DURING
    for path in tracks_in(folder):
        form = ["-t", str(length), "-ar", str(SR), "-ac", "2", "-f", "f32le", "-"]
        pcm = subprocess.run([*FFMPEG, "-i", path, *form], capture_output=True, check=True).stdout
        if len(y := np.frombuffer(pcm, np.float32).reshape(-1, 2)) == length * SR:
            yield y


def planted(y: np.ndarray, fault: str, number: int, path: Path) -> list[AlertEvent]:
    """Plant a fault in a track, encode it at 64 or 128 kbit/s, and return the alerts."""
    before, during = y[: BEFORE * SR], y[BEFORE * SR :]
    audio = np.concatenate([before, FAULTS[fault][1](during, number), y[-AFTER * SR :]])
    source = ["-f", "f32le", "-ar", str(SR), "-ac", "2", "-i", "-"]
    codec = ["-b:a", "64k" if number % 4 < 2 else "128k", "-compression_level", "7"]
    subprocess.run([*FFMPEG, *source, *codec, path], input=audio.astype("f4").tobytes(), check=True)
    return alerts_of(path)[0]


def check_faults(music: Path, faults: list[str], count: int, skip: int) -> bool:
    delays: dict[str, list[tuple[float, float]]] = {fault: [] for fault in faults}
    with tempfile.TemporaryDirectory() as folder:
        for number, y in enumerate(islice(long_tracks(music), skip, skip + count)):
            for fault in faults:
                kind, alerts = FAULTS[fault][0], planted(y, fault, number, Path(folder, "a.mp3"))
                # A looped fragment can also have, say, its channels in opposite phase.
                if others := [alert for alert in alerts if (alert.fault or alert.kind) != kind]:
                    print(
                        f"Also, with {fault} in track {number}: {others[0].cause}", file=sys.stderr
                    )
                alerts = [alert for alert in alerts if alert not in others]
                is_named = [alert.kind for alert in alerts] == [kind, "cleared"]
                if is_named and 0 < (delay := alerts[0].at - BEFORE) <= DEADLINES[kind]:
                    delays[fault].append((delay, alerts[1].at - BEFORE - DURING))
                else:
                    print(
                        f"Wrong: {fault} in track {number}: {[(a.kind, a.at) for a in alerts]}",
                        file=sys.stderr,
                    )
    print_header("Fault", "Named in time and cleared", "Latest alert", "Largest error of its end")
    for fault, found in delays.items():
        latest, error = np.abs(found or [(np.nan, np.nan)]).max(axis=0)
        print_row(fault, f"{len(found)} of {count}", f"{latest:.0f} s", f"{error:.0f} s")
    return all(len(found) == count for found in delays.values())


def check_healthy(folders: list[Path]) -> bool:
    print_header("Played end to end", "Hours", "False alarms")
    total = 0
    for folder in folders:
        alerts, heard = alerts_of(tracks_in(folder))
        raised = [alert for alert in alerts if alert.kind != "cleared"]
        print_row(folder.name, f"{heard / 3600:.1f}", len(raised))
        for alert in raised:
            print(f"Wrong: {alert}", file=sys.stderr)
        total += len(raised)
    return not total


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark alerts", description=__doc__)
    parser.add_argument("--music", type=Path, help="a folder of music to plant faults in")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--tracks", type=int, default=10)
    parser.add_argument("--skip", type=int, default=0, help="leave out the first so many tracks")
    parser.add_argument("--healthy", type=Path, nargs="+", help="folders that have no fault")
    options = parser.parse_args(argv)
    results = []
    if options.music:
        results.append(check_faults(options.music, options.faults, options.tracks, options.skip))
    if options.healthy:
        results.append(check_healthy(options.healthy))
    if not results:
        parser.error("give --music, --healthy or both")
    sys.exit(not all(results))


if __name__ == "__main__":
    main(sys.argv[1:])
