"""How much each method's summaries lose, on a folder of music, under librosa's analyses."""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import librosa
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from benchmarks.inputs import tracks_in
from benchmarks.measure import print_header, print_row
from benchmarks.quality_analyses import ANALYSES, SR, Original
from benchmarks.quality_selectors import OUTSIDE
from musum_stream.compose import make_summary
from musum_stream.methods import METHODS, Method
from musum_stream.summarizer import Summarizer

TABLE_SECONDS = (5, 30)
FIGURE_SECONDS = (3, 5, 10, 30, 60)
FIGURE_ANALYSES = {"logmel": "Log-mel, the paper's measure", "mfcc": "librosa's MFCCs"}
FIGURE_METHODS = {
    "gaussian": ("the paper's sampler", "tab:orange"),
    "random": ("a random pick", "tab:gray"),
    "refined": ("refined (the default)", "tab:blue"),
}

# By (seconds, method, an analysis or "cpu"): a value for each track.
Results = defaultdict[tuple[int, str, str], list[float]]


def measure_track(path: Path, methods: list[Method], lengths: Sequence[int], into: Results) -> None:
    y, _ = librosa.load(path, sr=SR)
    original = Original(y)
    summarizer = Summarizer(SR)
    summarizer.update(y)
    snapshot = summarizer.snapshot()
    for seconds in lengths:
        in_table = seconds in TABLE_SECONDS
        for method in methods:
            if seconds >= snapshot.sound or not (in_table or method.name in FIGURE_METHODS):
                continue
            start = time.process_time()
            summary = make_summary(snapshot, seconds, method)
            into[seconds, method.name, "cpu"].append(time.process_time() - start)
            losses = original.losses(summary.y, ANALYSES if in_table else FIGURE_ANALYSES)
            for analysis, loss in losses.items():
                into[seconds, method.name, analysis].append(loss)


def typical(losses: list[float]) -> float:
    """The geometric mean, since losses differ between tracks by orders of magnitude."""
    return statistics.geometric_mean(max(loss, 1e-12) for loss in losses)


def print_tables(results: Results, methods: list[Method]) -> None:
    for seconds in TABLE_SECONDS:
        if not (cpu := results[seconds, "refined", "cpu"]):
            continue
        print(f"\n{seconds} s summaries of {len(cpu)} tracks: the geometric mean of KL, in nats\n")
        print_header("Method", *ANALYSES)
        for method in methods:
            losses = (typical(results[seconds, method.name, analysis]) for analysis in ANALYSES)
            print_row(method.name, *(f"{loss:.3g}" for loss in losses))
        print(
            f"\nrefined took {statistics.median(cpu):.2f} s of CPU, and at most {max(cpu):.2f} s."
        )


def draw(results: Results, path: Path) -> None:
    lengths = [seconds for seconds in FIGURE_SECONDS if results[seconds, "refined", "cpu"]]
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = figure.subplots(1, len(FIGURE_ANALYSES), sharey=True)
    for panel, (analysis, title) in zip(panels, FIGURE_ANALYSES.items(), strict=True):
        for method, (label, colour) in FIGURE_METHODS.items():
            losses = [typical(results[seconds, method, analysis]) for seconds in lengths]
            panel.loglog(lengths, losses, "o-", label=label, color=colour)
        panel.set(title=title, xlabel="Length of the summary (s)")
        panel.set_xticks(lengths, map(str, lengths))
        panel.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Loss: KL in nats (lower is better)")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=130)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark quality", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--figure", type=Path, help="draw loss against length in this PNG")
    parser.add_argument("--ours-only", action="store_true", help="leave out the outside selectors")
    options = parser.parse_args(argv)
    tracks = tracks_in(options.folder)
    if not tracks:
        raise SystemExit(f"There is no music in {options.folder}.")
    methods = [METHODS[name] for name in ("refined", "gaussian", "random")]
    methods += [] if options.ours_only else OUTSIDE
    results: Results = defaultdict(list)
    for number, track in enumerate(tracks, 1):
        print(f"{number}/{len(tracks)} {track.name}", file=sys.stderr)
        measure_track(track, methods, FIGURE_SECONDS if options.figure else TABLE_SECONDS, results)
    print_tables(results, methods)
    if options.figure:
        draw(results, options.figure)


if __name__ == "__main__":
    main()
