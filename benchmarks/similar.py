"""Similarity search: its precision, whether altered copies find their originals, and its cost."""

import argparse
import csv
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.archive import fill as fill_archive
from benchmarks.measure import FFMPEG, MUSUM, measure, print_header, print_row

NEIGHBOURS = 5
LOW_RATES = 8000, 16000
COPIES = {
    "12 dB quieter": ("copy.flac", "-af volume=-12dB"),
    "MP3 at 128 kbit/s": ("copy.mp3", "-ac 2 -b:a 128k"),
    "MP3 at 32 kbit/s": ("copy.mp3", "-ar 44100 -b:a 32k"),
    "AAC at 48 kbit/s": ("copy.m4a", "-b:a 48k"),
    "Half as long": ("copy.flac", "-t {half}"),
    "At 16 kHz": ("copy.wav", "-ar 16000"),
    "At 8 kHz": ("copy.wav", "-ar 8000"),
}
# The least that any search could do: start Python, load the vectors and take one product.
TRACKS_PEER = "import numpy, sys; v = numpy.load(sys.argv[1])['vector']; (v @ v[0]).argmax()"
ARCHIVE_PEER = """
import numpy, sqlite3, sys
models = sqlite3.connect(sys.argv[1]).execute("SELECT model FROM windows WHERE frames")
numpy.array([numpy.frombuffer(model) for (model,) in models]).sum()
"""


def development_artists(rows: list[dict[str, Any]]) -> set[str]:
    """Return the artists on whom the distance was chosen: about half of each genre's clips."""
    clips, seen, chosen = Counter(row["artist"] for row in rows), set(), set()
    for genre in sorted({row["genre"] for row in rows}):
        artists = {row["artist"] for row in rows if row["genre"] == genre} - seen
        ranked = sorted(artists, key=lambda artist: (-clips[artist], artist))
        chosen |= {artist for rank, artist in enumerate(ranked) if rank % 4 in (0, 3)}
        seen |= artists
    return chosen


def print_precision(index: Any) -> None:
    from musum_stream.core.similarity import nearest

    development = development_artists(index.rows)
    print_header("Clips", "Count", "Same genre", "Most returned", "Uncorrected", "Most returned")
    for title, is_chosen in [
        ("All", lambda artist: True),
        ("Development artists", development.__contains__),
        ("Held-out artists", lambda artist: artist not in development),
    ]:
        chosen = [i for i, row in enumerate(index.rows) if is_chosen(row["artist"])]
        rows, vectors = [index.rows[i] for i in chosen], index.vectors[chosen]
        lengths = index._contents.lengths[chosen]
        corrected = [
            nearest(vectors, v[: lengths[i]], [i], lengths)[0] for i, v in enumerate(vectors)
        ]
        plain = [((vectors - vector) ** 2).sum(axis=1).argsort() for vector in vectors]
        print_row(title, len(rows), *score(rows, corrected), *score(rows, plain))
    print()


def score(rows: list[dict[str, Any]], rankings: list[Any]) -> tuple[str, int]:
    """Return how often the nearest clips by other artists share the genre, and the worst hub."""
    same, returned = 0, Counter[int]()
    for row, ranking in zip(rows, rankings, strict=True):
        found = [i for i in ranking if rows[i]["artist"] != row["artist"]][:NEIGHBOURS]
        same += sum(rows[i]["genre"] == row["genre"] for i in found)
        returned.update(found)
    return f"{same / returned.total():.1%}", max(returned.values())


def print_copies(index: Any, originals: list[dict[str, Any]], scratch: Path) -> None:
    print_header("Copy", "Finds its original first")
    for title, (name, options) in COPIES.items():
        found = 0
        for row in originals:
            arguments = options.format(half=row["heard"] / 2).split()
            command = [*FFMPEG, "-i", index.folder / row["path"], *arguments, scratch / name]
            subprocess.run(command, check=True)
            found += index.similar(scratch / name, 1)[0]["output"] == row["output"]
        print_row(title, f"{found} of {len(originals)}")
    print()


def batch_with_low_rates(index: Any, originals: list[dict[str, Any]], scratch: Path) -> Path:
    """Summarize the collection again, with copies of some of its clips at each low rate."""
    import musum_stream as ms

    def path_of(row: dict[str, Any]) -> Path:
        return (index.folder / row["path"]).resolve()

    lines = [[path_of(row), row["genre"], row["artist"], "", row["output"]] for row in index.rows]
    for number, row in enumerate(originals):
        for sr in LOW_RATES:
            copy = scratch / f"{number}_{sr}.wav"
            subprocess.run([*FFMPEG, "-i", path_of(row), "-ar", str(sr), copy], check=True)
            lines.append([copy, row["genre"], row["artist"], sr, row["output"]])
    with open(scratch / "mixed.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["path", "genre", "artist", "copy_sr", "clip"], *lines])
    ms.batch(scratch / "mixed.csv", scratch / "mixed", 3, method="random")
    return scratch / "mixed"


def print_low_rates(index: Any) -> None:
    """Say how often a copy that is part of the collection has its original as nearest other row."""
    rows = index.rows
    numbers = {row["output"]: number for number, row in enumerate(rows)}
    originals = {row["clip"]: numbers[row["output"]] for row in rows if not row["copy_sr"]}

    def others(query: Any, own: int) -> list[int]:
        found = (numbers[row["output"]] for row in index.similar(query, 100))
        return [number for number in found if number != own]

    by_name = [others(row, number) for number, row in enumerate(rows)]
    print_header("Copy in the collection", "Finds its original first, by name", "By file")
    for sr in LOW_RATES:
        copies = {
            i: originals[row["clip"]] for i, row in enumerate(rows) if row["copy_sr"] == str(sr)
        }
        by_file = {i: others(index.folder / rows[i]["path"], i) for i in copies}
        found = [sum(each[i][0] == copies[i] for i in copies) for each in (by_name, by_file)]
        print_row(f"At {sr // 1000} kHz", *(f"{count} of {len(copies)}" for count in found))
    print(f"\nSame genre among these {len(rows)} clips: {score(rows, by_name)[0]}\n")


def quality(arguments: argparse.Namespace, scratch: Path) -> None:
    import musum_stream as ms

    out = arguments.out or scratch / "small"
    method = None if arguments.embedder else "random"  # the models do not depend on the method
    ms.batch(arguments.table, out, 3, method=method, embedder=arguments.embedder)
    index = ms.Index(out)
    print_precision(index)
    if arguments.copies and not arguments.embedder:
        originals = index.rows[:: max(len(index) // arguments.copies, 1)][: arguments.copies]
        print_copies(index, originals, scratch)
        print_low_rates(ms.Index(batch_with_low_rates(index, originals, scratch)))


def fill_folder(folder: Path, tracks: int) -> float:
    """Write a batch's files for made-up tracks. Return the CPU seconds that a model took."""
    from dataclasses import replace

    import numpy as np

    from musum_stream import Gaussian, Settings
    from musum_stream.core.statistics import Statistics
    from musum_stream.datasets.batch.manifest import COLUMNS, MANIFEST
    from musum_stream.datasets.batch.models import MODELS, pack_model, write_models
    from musum_stream.formats.result_cache import open_cache

    rng, empty = np.random.default_rng(0), Statistics.empty(Settings())
    names = [f"genre {n % 20}/artist {n // 20}/{n} - a song's title.flac" for n in range(tracks)]
    cost = 0.0
    with open_cache(folder / "cache.db") as cache:
        for name in names:
            rows = rng.normal(size=(60, 26)).cumsum(axis=1) + rng.normal(size=26)
            source = replace(empty, model=Gaussian.fit(rows))
            began = time.process_time()
            cache.put(name, pack_model(source, None))
            cost += time.process_time() - began
        began = time.process_time()
        models = ((name, cache.get(name)) for name in names)
        write_models(folder / MODELS, models, max(map(len, names)), {"frame": 0.05})
        cost += time.process_time() - began
    with open(folder / MANIFEST, "w", newline="") as file:
        figures = "ok", 0.5517712349, 3.3612345678, 215.213, 4.998, "", "", "", "a label"
        rows = ([f"../music/{name}", name, *figures] for name in names)
        csv.writer(file).writerows([[*COLUMNS, "label"], *rows])
    return cost / tracks


def elsewhere(function: Callable[..., float], *arguments: object) -> float:
    """Call it in another process, because a command's peak would count this one's memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def speed(arguments: argparse.Namespace, scratch: Path) -> None:
    folder, archive, music = scratch / "small", scratch / "archive", scratch / "music"
    music.mkdir()
    for number in range(20):
        noise = f"anoisesrc=d=30:r=44100:c=pink:seed={number}"
        subprocess.run([*FFMPEG, "-f", "lavfi", "-i", noise, music / f"{number}.mp3"], check=True)
    model_cost = elsewhere(fill_folder, folder, arguments.tracks)
    elsewhere(fill_archive, archive, round(8766 * arguments.years), None)

    print_header("A 30 s query over", "Wall s", "CPU s", "Peak MiB", "CPU over the peer's")
    for title, collection, peer in [
        (f"{arguments.tracks:,} tracks", folder, [TRACKS_PEER, folder / "models.npz"]),
        (
            f"{arguments.years:g} years of hours",
            archive,
            [ARCHIVE_PEER, archive / "archive.sqlite"],
        ),
    ]:
        cost = measure([*MUSUM, "similar", collection, music / "0.mp3", "--json"])
        assert len([*map(json.loads, cost.output.splitlines())]) == 10
        ratio = cost.cpu / measure([sys.executable, "-c", *peer]).cpu
        print_row(title, f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{cost.peak:.0f}", f"{ratio:.1f}")

    batch = measure([*MUSUM, "batch", music, "-o", scratch / "out", "-d", "5", "--jobs", "1"])
    share = 20 * model_cost / batch.cpu
    print(f"\nKeeping a model takes {1000 * model_cost:.2f} ms of CPU.")
    print(f"That is {share:.2%} of `batch -d 5` on twenty MP3s of 30 s.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark similar", description=__doc__)
    commands = parser.add_subparsers(required=True)
    first = commands.add_parser("quality", help="precision, hubs and altered copies")
    first.add_argument("table", type=Path, help="with the columns path, genre and artist")
    first.add_argument("--embedder")
    first.add_argument("--copies", type=int, default=100, help="of each kind")
    first.add_argument("--out", type=Path, help="keep the batch's folder here, for the next run")
    first.set_defaults(run=quality)
    second = commands.add_parser("speed", help="a query's time and memory, and a model's cost")
    second.add_argument("--tracks", type=int, default=100_000)
    second.add_argument("--years", type=float, default=10)
    second.set_defaults(run=speed)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.run(arguments, Path(scratch))


if __name__ == "__main__":
    main()
