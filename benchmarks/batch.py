"""`musum batch` beside FFmpeg, on one job and two, and on very many files."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.inputs import tracks_in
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

FILES_A_FOLDER = 100


def decode_two_at_a_time(tracks: list[Path]) -> Cost:
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        costs = list(pool.map(measure, map(ffmpeg_decode, tracks)))
    wall = time.perf_counter() - start
    return Cost(wall, sum(cost.cpu for cost in costs), max(cost.peak for cost in costs))


def batch(music: Path, out: Path, method: str, jobs: int, afresh: bool = True) -> Cost:
    if afresh:
        shutil.rmtree(out, ignore_errors=True)
    options = ["-d", "5", "--method", method, "--jobs", str(jobs)]
    return measure([*MUSUM, "batch", music, "-o", out, *options])


def link_all(folder: Path, tracks: list[Path]) -> Path:
    """Make a collection of just these tracks, in which one may stand many times."""
    for number, track in enumerate(tracks):
        link = folder / str(number // FILES_A_FOLDER) / f"{number}{track.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(track.resolve())
    return folder


def figures(cost: Cost) -> list[str]:
    return [f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.peak:.0f}"]


def compare_speed(tracks: list[Path], scratch: Path, repeats: int) -> None:
    ours = partial(batch, link_all(scratch / "music", tracks), scratch / "out")
    runs = [(method, jobs) for method in ("gaussian", "refined") for jobs in (1, 2)]
    peer, *found = side_by_side(
        [partial(decode_two_at_a_time, tracks), *(partial(ours, *run) for run in runs)], repeats
    )
    costs = dict(zip(runs, found, strict=True))
    titles = ["Wall s", "CPU s", "Peak MiB", "Over FFmpeg", "Speed over one job"]
    print_header(f"{len(tracks)} files", "Jobs", *titles)
    print_row("FFmpeg", 2, *figures(peer), "", "")
    for (method, jobs), cost in costs.items():
        ratios = [f"{cost.wall / peer.wall:.2f}×", f"{costs[method, 1].wall / cost.wall:.2f}×"]
        print_row(method, jobs, *figures(cost), *(ratios if jobs > 1 else ["", ""]))


def compare_sizes(scratch: Path, most: int) -> None:
    clip = scratch / "clip.wav"
    subprocess.run([*FFMPEG, "-f", "lavfi", "-i", "anoisesrc=d=0.5:seed=0", clip], check=True)
    print_header("Half-second files", "Run", "Wall s", "CPU s", "Peak MiB")
    for count in most // 10, most:
        music = link_all(scratch / str(count), [clip] * count)
        for run in "first", "second":
            cost = batch(music, scratch / "out", "gaussian", 2, afresh=run == "first")
            print_row(f"{count:,}", run, *figures(cost))


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark batch", description=__doc__)
    parser.add_argument("music", type=Path, help="a folder of music")
    parser.add_argument("--tracks", type=int, help="time only so many, evenly spread")
    parser.add_argument("--files", type=int, default=10_000, help="in the large collection")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args(argv)
    tracks = tracks_in(arguments.music)
    if not tracks:
        parser.error(f"there is no music in {arguments.music}")
    wanted = min(arguments.tracks or len(tracks), len(tracks))
    tracks = [tracks[i * len(tracks) // wanted] for i in range(wanted)]
    with tempfile.TemporaryDirectory() as scratch:
        compare_speed(tracks, Path(scratch), arguments.repeats)
        print()
        compare_sizes(Path(scratch), arguments.files)


if __name__ == "__main__":
    main(sys.argv[1:])
