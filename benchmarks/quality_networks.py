"""What pretrained networks, MFCCs and a tempo estimator lose on summaries, against crops."""

import argparse
import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import librosa
import numpy as np
from matplotlib.figure import Figure

from benchmarks.inputs import tracks_in
from benchmarks.measure import print_header, print_row
from benchmarks.quality import typical
from benchmarks.quality_analyses import SR, Original
from musum_stream import Embedder, Summarizer
from musum_stream.compose import make_summary
from musum_stream.core.arrays import Audio, Floats
from musum_stream.methods.embedder import load_embedder

SECONDS = (15, 30)
SHORTEST, LONGEST = 90, 270  # seconds: shorter recordings are skipped, and longer ones are cut
AIDED = "excerpts+embedder"

# For each (seconds, method, measure), a value for each recording and seed.
Results = defaultdict[tuple[int, str, str], list[float]]


def remembering(network: Embedder) -> Embedder:
    """Return the same network, with a cache so that no window is embedded twice."""
    known: dict[bytes, Floats] = {}

    def embed(windows: Audio) -> Floats:
        keys = [hashlib.sha256(window.tobytes()).digest() for window in windows]
        if new := [number for number, key in enumerate(keys) if key not in known]:
            known.update(zip([keys[n] for n in new], network(windows[new]), strict=True))
        return np.stack([known[key] for key in keys])

    return Embedder(embed, network.sr, network.window, network.name)


def mean_embedding(network: Embedder, y: Audio, hop: int) -> Floats:
    size = network.length(SR)
    y = np.pad(y, (0, SR // 40), mode="reflect")  # a length is rounded to frames
    windows = (y[start : start + size] for start in range(0, max(len(y) - size, 0) + 1, hop))
    return np.concatenate(list(network.batches(windows, SR))).mean(axis=0)


def summaries(
    y: Audio, network: Embedder, methods: Sequence[str], seeds: int
) -> Iterator[tuple[int, str, Audio]]:
    summarizer = Summarizer(SR, method="excerpts")
    summarizer.update(y)
    snapshot = summarizer.snapshot()
    for seconds, name, seed in product(SECONDS, methods, range(seeds)):
        method, embedder = ("excerpts", network) if name == AIDED else (name, None)
        yield seconds, name, make_summary(snapshot, seconds, method, seed, embedder=embedder).y


def measure(
    files: Sequence[Path], network: Embedder, methods: Sequence[str], seeds: int
) -> Results:
    results: Results = defaultdict(list)
    for number, path in enumerate(files, 1):
        print(f"{number}/{len(files)} {path.name}", file=sys.stderr)
        y, cached = librosa.load(path, sr=SR, duration=LONGEST)[0], remembering(network)
        original, tempo = Original(y, ["mfcc"]), librosa.feature.tempo(y=y, sr=SR)[0]
        target = mean_embedding(cached, y, cached.length(SR))
        for seconds, method, summary in summaries(y, cached, methods, seeds):
            found = original.losses(summary)
            found["tempo"] = abs(librosa.feature.tempo(y=summary, sr=SR)[0] / tempo - 1) < 0.04
            for name, hop in ("grid", cached.length(SR)), ("sliding", SR):
                found[name] = ((mean_embedding(cached, summary, hop) - target) ** 2).sum()
            for name, value in found.items():
                results[seconds, method, name].append(float(value))
    return results


def over_crops(results: Results, seconds: int, method: str, name: str = "sliding") -> float:
    return typical(results[seconds, method, name]) / typical(results[seconds, "crops", name])


def print_table(results: Results, methods: Sequence[str]) -> None:
    print_header("Seconds", "Method", "sliding / crops", "grid / crops", "tempo kept", "mfcc")
    for seconds, method in product(SECONDS, methods):
        ratios = (f"{over_crops(results, seconds, method, n):.2f}" for n in ("sliding", "grid"))
        tempo, mfcc = results[seconds, method, "tempo"], results[seconds, method, "mfcc"]
        print_row(str(seconds), method, *ratios, f"{np.mean(tempo):.0%}", f"{typical(mfcc):.2g}")


def draw(ratios: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """Draw the loss of excerpts over that of crops, given by network and then by folder."""
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(ratios)
    for number, (network, by_folder) in enumerate(ratios.items()):
        places = np.arange(len(by_folder))
        offset = (number + 0.5) * width - 0.4
        bars = axes.bar(places + offset, list(by_folder.values()), width, label=network)
        axes.bar_label(bars, fmt="%.2f", padding=-14, color="white")
        axes.set_xticks(places, list(by_folder))
    axes.axhline(1, color="black", linestyle="--", label="evenly spaced crops")
    axes.set(title="What a network loses on excerpts (lower is better)", ylabel="Ratio of losses")
    axes.margins(y=0.12)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=130)


def recordings_in(folder: Path, every: int) -> list[Path]:
    files = [path for path in tracks_in(folder) if not path.is_symlink()]
    files = [path for path in files if librosa.get_duration(path=path) >= SHORTEST]
    if not files:
        raise SystemExit(f"{folder} has no recording of {SHORTEST} s or more.")
    return files[::every]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark quality_networks", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="one for each kind of audio")
    parser.add_argument("--embedder", action="append", help="may be repeated; by default, Whisper")
    parser.add_argument("--also", nargs="+", default=[], help=f"more methods, such as {AIDED}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth file")
    parser.add_argument("--figure", type=Path, help="draw the ratios in this PNG")
    options = parser.parse_args(argv)
    methods = list(dict.fromkeys(["crops", "excerpts", *options.also]))
    ratios: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for spec, folder in product(options.embedder or ["hf:openai/whisper-tiny"], options.folders):
        files, network = recordings_in(folder, options.every), load_embedder(spec)
        results = measure(files, network, methods, options.seeds)
        print(f"\n{len(files)} recordings in {folder}, under {network.name}\n")
        print_table(results, methods)
        ratio = typical([over_crops(results, seconds, "excerpts") for seconds in SECONDS])
        ratios[network.name.rpartition("/")[2]][folder.name] = ratio
    if options.figure:
        draw(ratios, options.figure)


if __name__ == "__main__":
    main()
