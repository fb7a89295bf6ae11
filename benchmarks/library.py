"""Transform, bytes and --keep-channels, each beside its peer in the same run."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.inputs import HOUR, Inputs
from benchmarks.measure import (
    MUSUM,
    Cost,
    ffmpeg_decode,
    measure,
    print_header,
    print_row,
    side_by_side,
)

CLIP, SONG = 30, 240  # seconds
CLIPS = 20  # that a Transform is timed on
BYTES = "import sys, musum_stream as ms; ms.summarize(open(sys.argv[1], 'rb').read(), 30)"
PATH = "import sys, musum_stream as ms; ms.summarize(sys.argv[1], 30)"


def time_clips(path: str, method: str) -> None:
    """Print the wall and CPU time of shortening clips to 5 s, without imports or loading."""
    import musum_stream as ms
    from benchmarks.in_memory import load_mono
    from benchmarks.librosa_script import summarize

    shorten: Callable[..., object] = partial(summarize, seconds=5)
    if method != "librosa":
        shorten = ms.Transform(5, method, sr=22050)
    first, *clips = load_mono(path, (CLIPS + 1) * CLIP).reshape(CLIPS + 1, -1)
    shorten(first)
    wall, cpu = time.perf_counter(), time.process_time()
    for clip in clips:
        shorten(clip)
    print(time.perf_counter() - wall, time.process_time() - cpu)


def measure_clips(path: Path, method: str) -> Cost:
    code = "import sys; from benchmarks.library import time_clips; time_clips(*sys.argv[1:])"
    cost = measure([sys.executable, "-c", code, path, method])
    wall, cpu = map(float, cost.output.split()[-2:])
    return Cost(wall, cpu, cost.peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("music", type=Path, help="a folder of music")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmark"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="leave out the hour")
    options = parser.parse_args()
    inputs = Inputs(options.music, options.cache)

    def row(name: str, peer_name: str, peer: Callable[[], Cost], job: Callable[[], Cost]) -> None:
        theirs, ours = side_by_side([peer, job], options.repeats)
        ratios = (f"{a / b:.2f}×" for a, b in [(ours.wall, theirs.wall), (ours.cpu, theirs.cpu)])
        print_row(name, peer_name, f"{ours.wall:.2f} s", *ratios, f"{ours.peak:.0f} MiB")

    print_header("Job", "Peer", "Time", "Time over peer", "CPU over peer", "Peak memory")
    clips = partial(measure_clips, inputs.get((CLIPS + 1) * CLIP, ".pcm"))
    for method in "refined", "excerpts":
        name = f"`Transform`, {CLIPS} clips of {CLIP} s, `{method}`"
        row(name, "the librosa script", partial(clips, "librosa"), partial(clips, method))
    for seconds in [SONG] if options.quick else [SONG, HOUR]:
        path, length = inputs.get(seconds, ".mp3"), f"{seconds // 60} min of MP3"
        by_path, by_bytes = (
            partial(measure, [sys.executable, "-c", c, path]) for c in (PATH, BYTES)
        )
        row(f"Bytes, {length}", "its path", by_path, by_bytes)
        command = [*MUSUM, "summarize", path, "-o", inputs.cache / "summary.wav", "--overwrite"]
        ours = partial(measure, [*command, "--keep-channels"])
        row(f"`--keep-channels`, {length}", "without it", partial(measure, command), ours)
        decode = partial(measure, ffmpeg_decode(path))
        row(f"`--keep-channels`, {length}", "FFmpeg's decode", decode, ours)


if __name__ == "__main__":
    main()
