"""Draw the online KL of a real run: some tracks go through a pipe to `musum summarize --max-kl`."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.measure import FFMPEG, MUSUM

TRACK_SECONDS = 150
SPEED = 5  # times real time. A status comes every second, so this is the audio between two points.
MAX_KL = 2


def listen(tracks: list[Path], out: Path) -> list[dict[str, Any]]:
    inputs = [word for track in tracks for word in ("-t", TRACK_SECONDS, "-i", track)]
    filters = f"concat=n={len(tracks)}:v=0:a=1,arealtime=speed={SPEED}"
    play = [*FFMPEG, *inputs, "-filter_complex", filters, "-f", "wav", "-"]
    summarize = [*MUSUM, "summarize", "-", "-d", 10, "--max-kl", MAX_KL, "-o", out, "--json"]
    with subprocess.Popen([*map(str, play)], stdout=subprocess.PIPE) as player:
        lines = subprocess.check_output([*map(str, summarize)], stdin=player.stdout).splitlines()
    return [json.loads(line) for line in lines]


def draw(events: list[dict[str, Any]], tracks: int, path: Path) -> None:
    def points(events: list[dict[str, Any]]) -> tuple[list[float], list[float]]:
        return [event["heard"] / 60 for event in events], [event["kl"] for event in events]

    *summaries, last = (event for event in events if event["event"] == "summary")
    followed = [event for event in events[events.index(summaries[0]) :] if event.get("kl")]
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes = figure.subplots()
    for number in range(tracks):
        start, end = (n * TRACK_SECONDS / 60 for n in (number, number + 1))
        axes.axvspan(start, end, color="#f2f2f2" if number % 2 else "white", linewidth=0)
        place = axes.get_xaxis_transform()
        axes.text((start + end) / 2, 0.92, f"track {number + 1}", ha="center", transform=place)
    curve = sorted(followed[: followed.index(last)], key=lambda event: event["heard"])
    axes.plot(*points(curve), label="online KL")
    axes.plot(*points(summaries), "o", color="tab:orange", label="a new summary")
    axes.axhline(MAX_KL, color="gray", linestyle="--", linewidth=1, label=f"--max-kl {MAX_KL}")
    axes.set(xlabel="Minutes of audio", ylabel="KL (nats)", xlim=(0, end))
    axes.set_ylim(0, 1.2 * axes.get_ylim()[1])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark online_kl", description=__doc__)
    parser.add_argument("tracks", type=Path, nargs="+", help=f"of {TRACK_SECONDS} s or more")
    parser.add_argument("-o", "--out", type=Path, default=Path("docs/figures/online-kl.png"))
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        events = listen(arguments.tracks, Path(folder, "now.wav"))
    draw(events, len(arguments.tracks), arguments.out)


if __name__ == "__main__":
    main(sys.argv[1:])
