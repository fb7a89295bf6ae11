"""How much each choice of frames loses, on a folder of music, under librosa's analyses."""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import librosa

from benchmarks.inputs import tracks_in
from benchmarks.measure import print_header, print_row
from benchmarks.quality_analyses import ANALYSES, SR, Original, delta_deviations, delta_error
from benchmarks.quality_selectors import OUTSIDE
from musum_stream.compose import make_summary
from musum_stream.core.arrays import Audio
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.table import METHODS, Method
from musum_stream.summarizer import Summarizer

SECONDS = (5, 30)
DELTAS = "deltas, %"
COLUMNS = [*ANALYSES, DELTAS]

# By (seconds, method, an analysis or "cpu"): a value for each track.
Results = defaultdict[tuple[int, str, str], list[float]]


def snapshot_of(y: Audio, method: str) -> Snapshot:
    summarizer = Summarizer(SR, method=method)
    summarizer.update(y)
    return summarizer.snapshot()


def measure_track(path: Path, methods: list[Method], into: Results) -> None:
    y, _ = librosa.load(path, sr=SR)
    original, deltas = Original(y), delta_deviations(y)
    snapshot, passages = (snapshot_of(y, method) for method in ("refined", "crops"))
    for seconds in SECONDS:
        if seconds >= snapshot.sound:
            continue
        for method in methods:
            start = time.process_time()
            summary = make_summary(passages if method.passages else snapshot, seconds, method)
            into[seconds, method.name, "cpu"].append(time.process_time() - start)
            for analysis, loss in original.losses(summary.y).items():
                into[seconds, method.name, analysis].append(loss)
            into[seconds, method.name, DELTAS].append(delta_error(deltas, summary.y))


def typical(losses: list[float]) -> float:
    """The geometric mean, since losses differ between tracks by orders of magnitude."""
    return statistics.geometric_mean(max(loss, 1e-12) for loss in losses)


def print_tables(results: Results, methods: list[Method]) -> None:
    for seconds in SECONDS:
        if not (cpu := results[seconds, "refined", "cpu"]):
            continue
        print(f"\n{seconds} s summaries of {len(cpu)} tracks: the geometric mean of KL, in nats\n")
        print_header("Method", *COLUMNS)
        for method in methods:
            losses = (typical(results[seconds, method.name, analysis]) for analysis in COLUMNS)
            print_row(method.name, *(f"{loss:.3g}" for loss in losses))
        print(
            f"\nrefined took {statistics.median(cpu):.2f} s of CPU, and at most {max(cpu):.2f} s."
        )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark quality", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ours-only", action="store_true", help="leave out the outside selectors")
    options = parser.parse_args(argv)
    tracks = tracks_in(options.folder)
    if not tracks:
        raise SystemExit(f"There is no music in {options.folder}.")
    methods = [METHODS[name] for name in ("refined", "gaussian", "random", "crops")]
    methods += [] if options.ours_only else OUTSIDE
    results: Results = defaultdict(list)
    for number, track in enumerate(tracks, 1):
        print(f"{number}/{len(tracks)} {track.name}", file=sys.stderr)
        measure_track(track, methods, results)
    print_tables(results, methods)


if __name__ == "__main__":
    main()
