"""How much more a skimmed summary loses than one of the whole file."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import librosa
import numpy as np

import musum_stream as ms
from benchmarks.measure import print_header, print_row
from benchmarks.quality_analyses import SR, Original
from benchmarks.quality_networks import mean_embedding
from musum_stream.core.arrays import Audio
from musum_stream.methods.embedder import load_embedder

Loss = Callable[[Audio], float]


def mfcc_loss(y: Audio) -> Loss:
    original = Original(y, ["mfcc"])
    return lambda summary: original.losses(summary)["mfcc"]


def network_loss(network: ms.Embedder, y: Audio) -> Loss:
    original = mean_embedding(network, y, network.length(SR))
    return lambda summary: ((mean_embedding(network, summary, SR) - original) ** 2).sum()


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark skim", description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="recordings of about an hour")
    parser.add_argument("--embedder", default="hf:openai/whisper-tiny")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    judges = {
        "refined": mfcc_loss,
        "excerpts": partial(network_loss, load_embedder(options.embedder)),
    }
    print_header("File", "Method", "Whole", "Skimmed", "Ratio")
    for method, judge in judges.items():
        ratios = []
        for file in options.files:
            loss = judge(librosa.load(file, sr=SR)[0])
            summarize = partial(ms.summarize, file, options.seconds, method)
            whole, skimmed = (
                np.mean([loss(summarize(seed, skim=skim).y) for seed in range(options.seeds)])
                for skim in (False, True)
            )
            ratios.append(skimmed / whole)
            print_row(file.name, method, f"{whole:.3g}", f"{skimmed:.3g}", f"{ratios[-1]:.2f}")
        print_row("Geometric mean", method, "", "", f"{np.exp(np.log(ratios).mean()):.2f}")


if __name__ == "__main__":
    main()
