"""Every interface, on a small and a large input, beside its peer in the same run."""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.inputs import CD, DATED, HOUR, Inputs
from benchmarks.measure import (
    MUSUM,
    Cost,
    ffmpeg_decode,
    measure,
    print_header,
    print_row,
    side_by_side,
)

SONG = 240
METHODS = ("gaussian", "refined", "excerpts")
LENGTHS = {SONG: "4 min", HOUR: "1 h", 10 * HOUR: "10 h"}
FORMATS = {".mp3": "MP3", ".opus": "Opus", ".m4a": "AAC", ".flac": "FLAC", ".wav": "WAV"}
ENCODINGS = {"wav": ".wav", "flac": ".flac", "flac16": ".flac", "opus": ".opus"}
# With --quick: the jobs that the project has targets for, with the methods that those hold for.
QUICK_METHODS = ("refined", "excerpts")
QUICK_ROWS = (
    "MP3 file, 1 h",
    "AAC file, 1 h",
    "FLAC file, 1 h",
    "`--skim`, MP3",
    "`--skim`, AAC",
    "`--skim`, FLAC",
    "`--skim` from",
    "Raw PCM on stdin, 1 h",
    "MP3 on stdin, 1 h",
    "MP3 from process start, 4 min",
    "`summarize` on an array, 1 h",
    "The last 4 min of MP3, 1 h",
    "A folder of 60 MP3",
)

Job = Callable[[], Cost]


@dataclass(frozen=True)
class Row:
    name: str
    peer_name: str
    # Called only for rows that are run, since long inputs take minutes to make.
    jobs: Callable[[], dict[str, Job]]  # the peer, then ours by method


def rows(inputs: Inputs, methods: Sequence[str]) -> Iterator[Row]:
    out = inputs.cache / "summary.wav"

    def ours(*source: str | Path, feed: list[str | Path] | None = None) -> dict[str, Job]:
        command = [*MUSUM, "summarize", *source, "-o", out, "--overwrite", "--method"]
        return {method: partial(measure, [*command, method], feed) for method in methods}

    def file(seconds: int, suffix: str) -> dict[str, Job]:
        path = inputs.get(seconds, suffix)
        return {"peer": partial(measure, ffmpeg_decode(path)), **ours(path)}

    def skim(seconds: int, suffix: str) -> dict[str, Job]:
        path = inputs.get(seconds, suffix)
        return {"peer": partial(measure, ffmpeg_decode(path)), **ours(path, "--skim")}

    def skim_from(interface: str) -> dict[str, Job]:
        path, folder = inputs.get(HOUR, ".mp3"), inputs.cache / "skimmed"
        table = inputs.cache / "hour.csv"
        table.write_text(f"path\n{path.name}\n")

        def batch(method: str) -> Cost:
            shutil.rmtree(folder, ignore_errors=True)
            return measure([*MUSUM, "batch", table, "-o", folder, "--skim", "--method", method])

        def python(method: str) -> Cost:
            call = f"summarize({str(path)!r}, method={method!r}, skim=True)"
            return measure([sys.executable, "-c", f"import musum_stream as ms; ms.{call}"])

        job = batch if interface == "`batch`" else python
        jobs = {method: partial(job, method) for method in methods}
        return {"peer": partial(measure, ffmpeg_decode(path)), **jobs}

    def pipe(seconds: int, suffix: str) -> dict[str, Job]:
        feed = ["cat", *[inputs.get(min(seconds, HOUR), suffix)] * max(seconds // HOUR, 1)]
        is_raw = suffix == ".pcm"
        peer = partial(measure, ffmpeg_decode("-", *(CD if is_raw else [])), feed)
        described = ["--rate", "44100", "--channels", "2"] if is_raw else []
        return {"peer": peer, **ours("-", *described, feed=feed)}

    def ending(seconds: int, suffix: str) -> dict[str, Job]:
        path, start = inputs.get(seconds, suffix), str(seconds - SONG)
        peer = partial(measure, ffmpeg_decode(path, "-ss", start))
        return {"peer": peer, **ours(path, "--start", start)}

    def folder(minutes: int, suffix: str) -> dict[str, Job]:
        whole, files = inputs.split(minutes, suffix)
        dated = ours(files, "--time-from-name", DATED)
        return {
            "peer": ours(whole)["refined"],
            "refined": ours(files)["refined"],
            "refined, dated": dated["refined"],
        }

    def encodings(seconds: int) -> dict[str, Job]:
        command = [*MUSUM, "summarize", inputs.get(seconds, ".mp3"), "--overwrite", "--encoding"]
        return {
            name: partial(measure, [*command, name, "-o", out.with_suffix(suffix)])
            for name, suffix in ENCODINGS.items()
        }

    def compare(seconds: int) -> dict[str, Job]:
        path = inputs.get(seconds, ".mp3")
        ours(inputs.get(SONG, ".mp3"))[methods[0]]()
        job = partial(measure, [*MUSUM, "compare", path, out])
        return {"peer": partial(measure, ffmpeg_decode(path)), "": job}

    def script(seconds: int) -> dict[str, Job]:
        path = inputs.get(seconds, ".mp3")
        peer = [sys.executable, "-m", "benchmarks.librosa_script", path, out]
        return {"peer": partial(measure, peer), **ours(path)}

    def array(seconds: int) -> dict[str, Job]:
        job = partial(in_memory, "array", inputs.get(HOUR, ".pcm"), str(seconds))
        return {name: partial(job, name) for name in ("librosa", *methods)}

    def update(size: int) -> dict[str, Job]:
        job = partial(in_memory, "update", inputs.get(HOUR, ".pcm"), str(HOUR), str(size))
        return {"peer": lambda: Cost(HOUR, 0, 0), "": job}

    def start() -> dict[str, Job]:
        peer = partial(measure, [sys.executable, "-c", "import numpy, click"])
        return {"peer": peer, "": partial(measure, [*MUSUM, "--help"])}

    for suffix, name in FORMATS.items():
        for seconds in (SONG, HOUR, 10 * HOUR) if suffix == ".wav" else (SONG, HOUR):
            yield Row(f"{name} file, {LENGTHS[seconds]}", "FFmpeg", partial(file, seconds, suffix))
    for seconds, suffix in *product([HOUR], FORMATS), (SONG, ".mp3"), (10 * HOUR, ".mp3"):
        name = f"`--skim`, {FORMATS[suffix]}, {LENGTHS[seconds]}"
        yield Row(name, "FFmpeg", partial(skim, seconds, suffix))
    for interface in "Python", "`batch`":
        yield Row(f"`--skim` from {interface}, MP3, 1 h", "FFmpeg", partial(skim_from, interface))
    for seconds, length in LENGTHS.items():
        yield Row(f"Raw PCM on stdin, {length}", "FFmpeg", partial(pipe, seconds, ".pcm"))
    for seconds in SONG, HOUR:
        length = LENGTHS[seconds]
        yield Row(f"MP3 on stdin, {length}", "FFmpeg", partial(pipe, seconds, ".mp3"))
        yield Row(f"`compare` on MP3, {length}", "FFmpeg", partial(compare, seconds))
        yield Row(f"MP3 from process start, {length}", "librosa", partial(script, seconds))
        yield Row(f"`summarize` on an array, {length}", "librosa", partial(array, seconds))
        yield Row(f"`--encoding` on MP3, {length}", "`wav`", partial(encodings, seconds))
    for suffix, name in FORMATS.items():
        yield Row(f"The last 4 min of {name}, 1 h", "FFmpeg", partial(ending, HOUR, suffix))
    for minutes, suffix in (60, ".mp3"), (1000, ".mp3"), (60, ".wav"), (1000, ".wav"):
        name = f"A folder of {minutes:,} {FORMATS[suffix]} minutes"
        yield Row(name, "one file", partial(folder, minutes, suffix))
    for size in 64, 256, 4096:
        yield Row(f"`update` by {size} samples, 1 h", "real time", partial(update, size))
    yield Row("`musum --help`", "importing numpy, click", start)


def in_memory(*arguments: str | Path) -> Cost:
    cost = measure([sys.executable, "-m", "benchmarks.in_memory", *arguments])
    wall, cpu, held = map(float, cost.output.split()[-3:])
    return Cost(wall, cpu, cost.peak - held)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark speed", description=__doc__)
    parser.add_argument("music", type=Path, help="a folder of music")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmark"), help="needs 16 GB")
    parser.add_argument("--only", nargs="+", default=[""], help="run rows whose name holds one")
    parser.add_argument("--quick", action="store_true", help="the main rows, once: five minutes")
    parser.add_argument("--repeats", type=int, help="3, or 1 with --quick")
    arguments = parser.parse_args(argv)
    methods, names, repeats = (
        (QUICK_METHODS, QUICK_ROWS, 1) if arguments.quick else (METHODS, ("",), 3)
    )
    print_header("Job", "Peer", "Its wall s", "Method", "Wall s", "Ratio", "CPU s", "Peak MiB")
    for row in rows(Inputs(arguments.music, arguments.cache), methods):
        is_asked = any(word.lower() in row.name.lower() for word in arguments.only)
        if not (is_asked and row.name.startswith(names)):
            continue
        jobs = row.jobs()
        peer, *costs = side_by_side(list(jobs.values()), arguments.repeats or repeats)
        lead = [row.name, row.peer_name, f"{peer.wall:.2f}"]
        for method, cost in zip(list(jobs)[1:], costs, strict=True):
            ratio = cost.wall / peer.wall
            shown = f"{ratio:.2f}×" if ratio > 0.01 else f"1/{1 / ratio:,.0f}"
            print_row(*lead, method, f"{cost.wall:.2f}", shown, f"{cost.cpu:.2f}", round(cost.peak))
            lead = [""] * 3


if __name__ == "__main__":
    main(sys.argv[1:])
