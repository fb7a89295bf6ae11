"""Timing whole commands, and printing what was found."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

MUSUM = [sys.executable, "-m", "musum_stream"]
FFMPEG = ["ffmpeg", "-nostdin", "-v", "error", "-y"]


@dataclass(frozen=True)
class Cost:
    wall: float  # seconds
    cpu: float  # seconds, on all cores
    peak: float  # MiB, of the largest process
    output: str = ""


def ffmpeg_decode(path: str | Path, *input_options: str) -> Command:
    """The peer that every reading job is held to."""
    return [*FFMPEG, *input_options, "-i", path, "-ac", "1", "-ar", "22050", "-f", "null", "-"]


def measure(command: Command, feed: Command | None = None) -> Cost:
    """Run a command, with the output of `feed` piped to it. The feed's own cost is left out.

    Linux counts the caller's memory in a child's peak, so call this from a small process.
    """
    start = time.perf_counter()
    feeder = subprocess.Popen(feed, stdout=subprocess.PIPE) if feed else None
    stdin = feeder.stdout if feeder else subprocess.DEVNULL
    process = subprocess.Popen(
        command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert process.stdout is not None
    output = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if feeder:
        feeder.kill()
        feeder.communicate()
    if process.returncode:
        sys.exit(f"{command} failed:\n{output}")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(wall, usage.ru_utime + usage.ru_stime, peak, output)


def side_by_side(jobs: Sequence[Callable[[], Cost]], repeats: int) -> list[Cost]:
    """Alternate the jobs, so that other load slows all alike. Give median times and top peaks."""
    rounds = [[job() for job in jobs] for _ in range(repeats)]
    return [
        Cost(
            statistics.median(cost.wall for cost in costs),
            statistics.median(cost.cpu for cost in costs),
            max(cost.peak for cost in costs),
        )
        for costs in zip(*rounds, strict=True)
    ]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))
