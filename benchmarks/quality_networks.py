"""What a pretrained network, MFCCs and a tempo estimator lose on each kind of summary."""

import argparse
import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import librosa
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from benchmarks.inputs import tracks_in
from benchmarks.measure import print_header, print_row
from benchmarks.quality import typical
from benchmarks.quality_analyses import SR, Original
from musum_stream import Embedder, Summarizer
from musum_stream.compose import make_summary
from musum_stream.core.arrays import Audio, Floats
from musum_stream.methods.embedder import load_embedder
from musum_stream.methods.table import METHODS

SECONDS = (6, 15, 30)
SHORTEST, LONGEST = 90, 270  # seconds: of the tracks that are taken, and heard of each
COLOURS = {
    "refined": "tab:blue",
    "the middle": "tab:gray",
    "even excerpts": "tan",
    "excerpts": "tab:orange",
    "excerpts, given the network": "tab:red",
}

# By (seconds, method, measure): a value for each track.
Results = defaultdict[tuple[int, str, str], list[float]]


def remembering(network: Embedder) -> Embedder:
    """Return the same network, which hears no window twice."""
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


def summaries(y: Audio, network: Embedder) -> Iterator[tuple[int, str, Audio]]:
    summarizer = Summarizer(SR, method="excerpts")
    summarizer.update(y)
    snapshot = summarizer.snapshot()
    methods = "refined", "middle", METHODS["excerpts"].sketch, "excerpts", "excerpts"
    for seconds in SECONDS:
        for name, method in zip(COLOURS, methods, strict=True):
            given = network if name.endswith("network") else None
            yield seconds, name, make_summary(snapshot, seconds, method, embedder=given).y


def measure_track(y: Audio, network: Embedder, into: Results) -> Floats:
    """Add a track's losses, and return its mean embedding."""
    original, tempo = Original(y, ["mfcc"]), librosa.feature.tempo(y=y, sr=SR)[0]
    embedding = mean_embedding(network, y, network.length(SR))
    for seconds, name, summary in summaries(y, network):
        found = original.losses(summary)
        found["tempo"] = abs(librosa.feature.tempo(y=summary, sr=SR)[0] / tempo - 1) < 0.04
        for measure, hop in ("grid", network.length(SR)), ("sliding", SR):
            found[measure] = ((mean_embedding(network, summary, hop) - embedding) ** 2).sum()
        for measure, value in found.items():
            into[seconds, name, measure].append(float(value))
    return embedding


def print_table(results: Results, spread: float) -> None:
    print_header("Seconds", "Method", "sliding", "grid", "tempo kept", "mfcc")
    for seconds in SECONDS:
        for name in COLOURS:
            sliding, grid, tempo, mfcc = (
                results[seconds, name, measure] for measure in ("sliding", "grid", "tempo", "mfcc")
            )
            losses = (f"{typical(each) / spread:.2g}" for each in (sliding, grid))
            print_row(str(seconds), name, *losses, f"{np.mean(tempo):.0%}", f"{typical(mfcc):.2g}")


def draw(results: Results, spread: float, network: str, path: Path) -> None:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = {
        "mfcc": ("Frame statistics (MFCCs)", "KL in nats", 1.0),
        "sliding": (f"A network ({network})", "Squared shift of the mean embedding", spread),
    }
    for panel, measure in zip(figure.subplots(1, 2), panels, strict=True):
        title, label, unit = panels[measure]
        for name, colour in COLOURS.items():
            losses = [typical(results[seconds, name, measure]) / unit for seconds in SECONDS]
            panel.loglog(SECONDS, losses, "o-", label=name, color=colour)
        panel.set(title=title, xlabel="Length of the summary (s)", ylabel=label)
        panel.set_xticks(SECONDS, map(str, SECONDS))
        panel.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    figure.suptitle("What a summary loses (lower is better)")
    figure.legend(panel.lines, COLOURS, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=130)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark quality_networks", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embedder", default="hf:openai/whisper-tiny")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth track")
    parser.add_argument("--figure", type=Path, help="draw loss against length in this PNG")
    options = parser.parse_args(argv)
    files = [path for path in tracks_in(options.folder) if not path.is_symlink()]
    tracks = [path for path in files if librosa.get_duration(path=path) >= SHORTEST]
    if len(tracks := tracks[:: options.every]) < 2:
        raise SystemExit(f"It takes two tracks of {SHORTEST} s or more in {options.folder}.")
    network = load_embedder(options.embedder)
    results: Results = defaultdict(list)
    embeddings = []
    for number, track in enumerate(tracks, 1):
        print(f"{number}/{len(tracks)} {track.name}", file=sys.stderr)
        y, _ = librosa.load(track, sr=SR, duration=LONGEST)
        embeddings.append(measure_track(y, remembering(network), results))
    # So 1 is as bad as giving the average of all the tracks.
    spread = float(np.var(embeddings, axis=0).sum())
    print(f"{len(tracks)} tracks under {network.name}\n")
    print_table(results, spread)
    if options.figure:
        draw(results, spread, network.name.rpartition("/")[2], options.figure)


if __name__ == "__main__":
    main()
