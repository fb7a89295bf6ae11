"""How many rare sounds a summary of 30 s holds, when they are mixed into long real recordings."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from sklearn.mixture import GaussianMixture

from benchmarks.measure import print_header, print_row
from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.frames import measure
from musum_stream.core.render import Spans
from musum_stream.core.settings import Settings
from musum_stream.summarizer import Summarizer

SETTINGS = Settings()
SR, FRAME = SETTINGS.target_sr, SETTINGS.frame_length
SUMMARY, BACKGROUND, SLOT = 30, 900, 20  # seconds; each sound is placed in a slot of its own
RARE, REPEATS = 6, 10  # kinds that occur once, and occurrences of one more kind
PIECE = 30  # frames in a piece of the baselines: the shortest that `highlights` cuts
# The dB by which a sound's loudest 0.25 s exceeds the audio around it, and its longest length.
SORTS = {"clear": (10, 25, 5.0), "faint": (0, 10, 5.0), "brief": (10, 25, 0.3)}


@dataclass(frozen=True)
class Scene:
    y: Audio
    edges: list[int]  # where each of its files begins
    audible: list[Floats]  # for each rare sound, the times of its frames within 10 dB of its peak

    def share(self, spans: Spans) -> float:
        """Return the share of the rare sounds of which the spans hold three frames, or all."""
        starts, ends = np.array(spans).T[:, :, None]
        held = (((starts <= times) & (times < ends)).sum() for times in self.audible)
        needed = (min(len(times), 3) for times in self.audible)
        return float(np.mean([got >= need for got, need in zip(held, needed, strict=True)]))


def read(path: Path) -> Audio:
    y, sr = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(y.mean(axis=1) - y.mean(), sr, SR)


def audio_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.suffix in (".wav", ".flac", ".ogg", ".opus"))


def frame_powers(y: Audio) -> Floats:
    """Differencing keeps rumble, which nobody hears, from setting the level."""
    return np.diff(y[: len(y) // FRAME * FRAME].reshape(-1, FRAME)).var(axis=1)


def background_files(folder: Path, rng: Generator) -> Iterator[Audio]:
    """Yield consecutive files from a random one on, until there is enough audio."""
    paths, left = audio_files(folder), BACKGROUND * SR
    first = rng.integers(len(paths))
    for path in paths[first:] + paths[:first]:
        if left > 0:
            yield (y := read(path)[:left])
            left -= len(y)


def make_scene(files: list[Audio], events: Path, sort: str, rng: Generator) -> Scene:
    background = np.concatenate(files)
    y, audible = background.copy(), []
    kinds = sorted(folder for folder in events.iterdir() if folder.is_dir())
    clips = [
        read(rng.choice(np.array(audio_files(kind))))
        for kind in rng.permutation(np.array(kinds))[: RARE + 1]
    ]
    slots = rng.choice(len(y) // (SLOT * SR), RARE + REPEATS, replace=False)
    least, most, seconds = SORTS[sort]
    for number, slot in enumerate(slots):
        clip = soxr.resample(clips[min(number, RARE)], SR, SR * rng.uniform(0.97, 1.03))
        size = min(round(seconds * SR), len(clip))
        first = np.clip((frame_powers(clip).argmax() - 1) * FRAME, 0, len(clip) - size)
        fades = np.minimum(np.minimum(np.arange(size), np.arange(size)[::-1]) / 200, 1)
        sound = clip[first : first + size] * fades
        powers, at = frame_powers(sound), round((slot * SLOT + rng.uniform(3, 12)) * SR)
        around = frame_powers(background[slot * SLOT * SR :][: SLOT * SR]).mean()
        power = around * 10 ** (rng.uniform(least, most) / 10)
        y[at : at + size] += sound * np.sqrt(power / np.convolve(powers, [0.2] * 5).max())
        if number < RARE:
            audible.append((at + (np.flatnonzero(powers > powers.max() / 10) + 0.5) * FRAME) / SR)
    return Scene(y, np.cumsum([0, *map(len, files[:-1])]).tolist(), audible)


def summarized(method: str) -> Callable[[Scene], Spans]:
    def spans(scene: Scene) -> Spans:
        summarizer = Summarizer(SR, method=method)
        for y in np.split(scene.y, scene.edges[1:]):
            summarizer.mark_edge()
            summarizer.update(y)
        return summarizer.summary(SUMMARY).spans

    return spans


def best_pieces(scores: Floats) -> Spans:
    """Take the pieces, laid end to end, that hold the frames with the highest scores."""
    smooth = np.convolve(scores, np.ones(3), "same")
    peaks = smooth[: len(smooth) // PIECE * PIECE].reshape(-1, PIECE).max(axis=1)
    seconds = PIECE * SETTINGS.frame_seconds
    return tuple(
        (n * seconds, (n + 1) * seconds) for n in np.argsort(-peaks)[: round(SUMMARY / seconds)]
    )


def loudest(scene: Scene) -> Spans:
    return best_pieces(scene.y[: len(scene.y) // FRAME * FRAME].reshape(-1, FRAME).var(axis=1))


def least_likely(scene: Scene) -> Spans:
    """A standard detector of anomalies. Unlike `highlights`, it sees all the audio at once."""
    found, scores = measure(scene.y, SETTINGS), np.full(len(scene.y) // FRAME, -1e9)
    features = found.features.astype(np.float64)
    mixture = GaussianMixture(8, random_state=0, tol=0.01).fit(features[::4])
    scores[found.sounding] = -mixture.score_samples(features)
    return best_pieces(scores)


CHOOSERS = {
    "Crops": summarized("crops"),
    "The loudest pieces": loudest,
    "The least likely under a Gaussian mixture": least_likely,
    "`highlights`": summarized("highlights"),
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark quality_highlights", description=__doc__
    )
    parser.add_argument("events", type=Path, help="a folder with a folder of clips for each kind")
    parser.add_argument("backgrounds", type=Path, nargs="+", help="folders of 6 minutes or more")
    parser.add_argument("--count", type=int, default=4, help="scenes for each background and sort")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    rng = np.random.default_rng(options.seed)
    shares: dict[tuple[str, str], list[float]] = defaultdict(list)
    for folder, number in product(options.backgrounds, range(options.count)):
        print(f"{folder} {number + 1}/{options.count}", file=sys.stderr)
        files = list(background_files(folder, rng))
        for sort in SORTS:
            scene = make_scene(files, options.events, sort, rng)
            for name, choose in CHOOSERS.items():
                share = scene.share(choose(scene))
                for column in "all", folder.name, sort:
                    shares[name, column].append(share)
    columns = ["all", *(folder.name for folder in options.backgrounds), *SORTS]
    print_header("Choice", *columns)
    for name in CHOOSERS:
        print_row(name, *(f"{np.mean(shares[name, column]):.2f}" for column in columns))


if __name__ == "__main__":
    main()
