"""Archiving a recorder's card, and running again on the same card, which should decode nothing.

The first run is also made with no highlights, to show what they cost.
"""

import argparse
import random
import tempfile
import wave
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.measure import MUSUM, measure, print_header, print_row

PATTERN = "%Y%m%d_%H%M%S"
SR = 48000


def write_card(folder: Path, files: int, seconds: float) -> None:
    """Write a file of noise for each minute."""
    folder.mkdir()
    noise = random.Random(0)
    for number in range(files):
        start = datetime(2026, 5, 3) + timedelta(minutes=number)
        with wave.open(str(folder / f"SITE1_{start:{PATTERN}}.WAV"), "wb") as file:
            file.setparams((1, 2, SR, 0, "NONE", ""))
            file.writeframes(noise.randbytes(2 * round(seconds * SR)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=1, help="in each file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        card, archive = Path(temporary, "card"), Path(temporary, "archive")
        write_card(card, options.files, options.seconds)
        command = [*MUSUM, "summarize", card, "--time-from-name", PATTERN, "--archive", archive]
        first, second = measure(command), measure(command)
        plain = measure([*command[:-1], Path(temporary, "plain"), "--highlights", "0"])
    print_header("Run", "Time", "CPU", "Peak", "CPU against the first")
    for name, cost in ("First", first), ("Second", second), ("First, with --highlights 0", plain):
        times = f"{cost.wall:.1f} s", f"{cost.cpu:.1f} s"
        print_row(name, *times, f"{cost.peak:.0f} MiB", f"{cost.cpu / first.cpu:.3f}")


if __name__ == "__main__":
    main()
