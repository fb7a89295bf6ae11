"""How much more a summary loses with the smaller reservoir of a `watch` station."""

import argparse
from pathlib import Path

import librosa
import numpy as np

import musum_stream as ms
from benchmarks.measure import print_header, print_row
from musum_stream.core.arrays import Audio

SR = 22050


def summarize(y: Audio, method: str, is_station: bool, seconds: float, seed: int) -> ms.Summary:
    summarizer = ms.Plan(method=method, lean=is_station).new_summarizer(SR)
    # A reservoir is seeded by its audio, so each run starts a second later than the last.
    summarizer.update(y[seed * SR :])
    return summarizer.summary(seconds, seed=seed)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark reservoir", description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="recordings of about an hour")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    print_header("File", "Method", "summarize", "watch", "Ratio")
    for file in options.files:
        y = librosa.load(file, sr=SR)[0]
        for method in "refined", "excerpts":
            usual, station = losses = [
                [
                    summarize(y, method, is_station, options.seconds, seed).kl
                    for seed in range(options.seeds)
                ]
                for is_station in (False, True)
            ]
            cells = (f"{np.mean(each):.3g} ± {np.std(each, ddof=1):.2g}" for each in losses)
            print_row(file.name, method, *cells, f"{np.mean(station) / np.mean(usual):.2f}")


if __name__ == "__main__":
    main()
