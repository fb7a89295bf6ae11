"""`batch` and `evaluate` beside FFmpeg: on music, on stretches, and on very many files and rows."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.inputs import Inputs, tracks_in
from benchmarks.measure import (
    FFMPEG,
    MUSUM,
    Cost,
    ffmpeg_decode,
    measure,
    print_header,
    print_row,
    side_by_side,
)

Job = Callable[[], Cost]

FOLDERS = 4  # which stand for classes
LONG = 1200  # seconds
SCRIPT = """
import sys, pathlib, numpy as np, pandas as pd, musum_stream as ms
files, out = sorted(pathlib.Path(sys.argv[1]).glob("*/*")), sys.argv[2]
table = pd.DataFrame({"path": files, "label": [file.parent.name for file in files]})
bands = ms.Embedder(lambda y: np.log1p(np.abs(np.fft.rfft(y[:, :2048]))), sr=16000, window=3)
"""
# Ends at the moment that the work would begin.
UNTIL_WORK = """
import os, sys, musum_stream as ms
from musum_stream.progress import Progress
class Stop(Progress):
    def begin(self, stage, total):
        os._exit(0)
"""


def decode_two_at_a_time(tracks: list[Path]) -> Cost:
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        costs = list(pool.map(measure, map(ffmpeg_decode, tracks)))
    wall = time.perf_counter() - start
    return Cost(wall, sum(cost.cpu for cost in costs), max(cost.peak for cost in costs))


def command(name: str, table: Path, out: Path, options: str, afresh: bool = True) -> Cost:
    if afresh:
        shutil.rmtree(out, ignore_errors=True)
    return measure([*MUSUM, name, table, "-o", out, "--jobs", "2", *options.split()])


def python(call: str, music: Path, out: Path) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    return measure([sys.executable, "-c", SCRIPT + call, music, out])


def link_all(folder: Path, tracks: list[Path]) -> Path:
    """Make a collection of just these tracks, in which one may stand many times."""
    for number, track in enumerate(tracks):
        link = folder / str(number % FOLDERS) / f"{number}{track.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(track.resolve())
    return folder


def figures(cost: Cost) -> list[str]:
    return [f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.peak:.0f}"]


def print_beside(title: str, peer: Job, jobs: dict[str, Job], repeats: int) -> None:
    decoding, *costs = side_by_side([peer, *jobs.values()], repeats)
    print_header(title, "Wall s", "CPU s", "Peak MiB", "Over FFmpeg")
    print_row("FFmpeg", *figures(decoding), "")
    for name, cost in zip(jobs, costs, strict=True):
        print_row(name, *figures(cost), f"{cost.wall / decoding.wall:.2f}×")
    print()


def compare_speed(tracks: list[Path], scratch: Path, repeats: int) -> None:
    places = link_all(scratch / "music", tracks), scratch / "out"
    jobs: dict[str, Job] = {}
    for name, options in [
        ("batch", "-d 5"),
        ("batch", "-d 5 --jobs 1"),
        ("batch", "-d 5 --encoding flac16"),
        ("batch", "-d 5 --method excerpts"),
        ("batch", "-d 5 --method excerpts --encoding opus"),
        ("batch", "-d 5 --method gaussian"),
        ("evaluate", "--methods excerpts,middle --durations 5"),
    ]:
        jobs[f"`{name} {options}`"] = partial(command, name, *places, options)
    for call in [
        "ms.batch(table, out, 5, jobs=2)",
        "ms.batch(table, out, 5, embedder=bands, jobs=2)",
        "ms.evaluate(table, classify='label', embedder=bands, "
        "methods='excerpts', durations=5, jobs=2)",
    ]:
        jobs[f"`{call}`"] = partial(python, call, *places)
    peer = partial(decode_two_at_a_time, tracks)
    print_beside(f"{len(tracks)} files, two at a time", peer, jobs, repeats)


def compare_long(music: Path, scratch: Path, repeats: int) -> None:
    track = Inputs(music, scratch / "inputs").get(LONG, ".mp3")
    out, jobs = scratch / "out", {}
    for rows in 12, 120:
        table, step = scratch / f"{rows}.csv", LONG // rows
        lines = (f"{track},{start},{start + step}\n" for start in range(0, LONG, step))
        table.write_text("".join(["path,start,end\n", *lines]))
        options = "-d 3 --method gaussian"
        jobs[f"`batch {options}`, {rows} stretches"] = partial(
            command, "batch", table, out, options
        )
    whole = link_all(scratch / "long", [track]) / "0"
    jobs["`evaluate`, every method"] = partial(command, "evaluate", whole, out, "")
    print_beside("A 20-minute MP3", partial(measure, ffmpeg_decode(track)), jobs, repeats)


def compare_tables(scratch: Path, most: int) -> None:
    print_header("Until the work begins", "Rows", "Wall s", "CPU s", "Peak MiB")
    table = scratch / "table.csv"
    for count in most // 10, most:
        with table.open("w") as file:
            file.write("path,genre,artist,title\n")
            file.writelines(
                f"{n // 1000}/{n}.mp3,{n % 10},{n // 20},Song {n}\n" for n in range(count)
            )
        for name, options in ("batch", ""), ("evaluate", "classify='genre', group='artist'"):
            call = f"ms.{name}(*sys.argv[1:], progress=Stop(), {options})"
            cost = measure([sys.executable, "-c", UNTIL_WORK + call, table, scratch / name])
            print_row(f"`{name}`", f"{count:,}", *figures(cost))
    print()


def compare_sizes(scratch: Path, most: int) -> None:
    clip = scratch / "clip.wav"
    subprocess.run([*FFMPEG, "-f", "lavfi", "-i", "anoisesrc=d=0.5:seed=0", clip], check=True)
    print_header("Half-second files", "Run", "Wall s", "CPU s", "Peak MiB")
    for count in most // 10, most:
        music = link_all(scratch / str(count), [clip] * count)
        for run in "first", "second":
            cost = command("batch", music, scratch / "out", "--method gaussian", run == "first")
            print_row(f"{count:,}", run, *figures(cost))


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark batch", description=__doc__)
    parser.add_argument("music", type=Path, help="a folder of music")
    parser.add_argument("--tracks", type=int, help="time only so many, evenly spread")
    parser.add_argument("--files", type=int, default=10_000, help="in the large collection")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the large table")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args(argv)
    tracks = tracks_in(arguments.music)
    if not tracks:
        parser.error(f"there is no music in {arguments.music}")
    wanted = min(arguments.tracks or len(tracks), len(tracks))
    tracks = [tracks[i * len(tracks) // wanted] for i in range(wanted)]
    with tempfile.TemporaryDirectory() as scratch:
        compare_speed(tracks, Path(scratch), arguments.repeats)
        compare_long(arguments.music, Path(scratch), arguments.repeats)
        compare_tables(Path(scratch), arguments.rows)
        compare_sizes(Path(scratch), arguments.files)


if __name__ == "__main__":
    main(sys.argv[1:])
