"""What pretrained networks lose on clips of 3 s, against evenly spaced crops.

Each clip and each crop is embedded by itself. The recordings are summarized one by one, and then
shuffled into an hour of varied audio.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import librosa
import numpy as np

from benchmarks.measure import print_header, print_row
from benchmarks.quality import typical
from benchmarks.quality_analyses import SR
from benchmarks.quality_networks import LONGEST, SECONDS, recordings_in, remembering
from musum_stream import Embedder, Summarizer
from musum_stream.core.arrays import Audio, Floats
from musum_stream.methods.embedder import load_embedder

CLIP = 3  # seconds
SIZE = CLIP * SR
HOUR, HOUR_SECONDS = 3600, (30, 360)
# "crops" are cut from the whole source, wherever the middle of each equal part lies.
BASELINES = "crops", "crops with --clip"

Losses = defaultdict[tuple[int, str], list[float]]  # by the summary's seconds and its kind


def read(path: Path) -> Audio:
    """Read whole clips, so that the hour has the same windows, which are embedded only once."""
    y = librosa.load(path, sr=SR, duration=LONGEST)[0]
    return y[: len(y) // SIZE * SIZE]


def mean_embedding(network: Embedder, clips: Iterable[Audio]) -> Floats:
    return np.concatenate(list(network.batches(clips, SR))).mean(axis=0)


def choices(y: Audio, seconds: int, seeds: int) -> Iterator[tuple[str, list[Audio]]]:
    count = seconds // CLIP
    starts = (2 * np.arange(count) + 1) * len(y) // (2 * count) - SIZE // 2
    yield "crops", [y[start : start + SIZE] for start in starts]
    summarizer = Summarizer(SR, clip=CLIP, max_duration=max(seconds, 100))
    summarizer.update(y)
    yield "crops with --clip", summarizer.summary(seconds, "crops").clips
    for seed in range(seeds):
        yield "excerpts", summarizer.summary(seconds, seed=seed).clips


def measure(
    sources: Iterable[Audio], network: Embedder, lengths: Sequence[int], seeds: int
) -> Losses:
    losses: Losses = defaultdict(list)
    for y in sources:
        target = mean_embedding(network, y.reshape(-1, SIZE))
        for seconds in lengths:
            for name, clips in choices(y, seconds, seeds):
                loss = ((mean_embedding(network, clips) - target) ** 2).sum()
                losses[seconds, name].append(float(loss))
    return losses


def hours(recordings: Sequence[Audio], shuffles: int) -> Iterator[Audio]:
    for shuffle in range(shuffles):
        order = np.random.default_rng(shuffle).permutation(len(recordings))
        yield np.concatenate([recordings[number] for number in order])[: HOUR * SR]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark quality_clips", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="one for each kind of audio")
    parser.add_argument("--embedder", action="append", help="may be repeated; by default, Whisper")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shuffles", type=int, default=5, help="of the hour")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth file")
    options = parser.parse_args(argv)
    kinds = {
        folder.name: [*map(read, recordings_in(folder, options.every))]
        for folder in options.folders
    }
    recordings = [y for kind in kinds.values() for y in kind]
    for spec in options.embedder or ["hf:openai/whisper-tiny"]:
        network = remembering(load_embedder(spec))
        print(f"\nThe loss of excerpts with --clip {CLIP}, under {network.name}\n")
        print_header("Audio", "Seconds", *(f"/ {name}" for name in BASELINES))
        # Recordings differ by orders of magnitude, but the shuffles of an hour do not.
        rows = [(name, kind, SECONDS, typical) for name, kind in kinds.items()]
        rows.append(("an hour", hours(recordings, options.shuffles), HOUR_SECONDS, np.mean))
        for name, sources, lengths, average in rows:
            losses = measure(sources, network, lengths, options.seeds)
            for seconds in lengths:
                ours = average(losses[seconds, "excerpts"])
                ratios = (ours / average(losses[seconds, other]) for other in BASELINES)
                print_row(name, str(seconds), *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
