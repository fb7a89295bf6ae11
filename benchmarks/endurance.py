"""Long runs, on Linux: the share of a core that a live source takes, and a week of audio."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import musum_stream as ms
from benchmarks.inputs import HOUR, Inputs
from benchmarks.measure import MUSUM


def start_run(folder: str, rate: int, *options: str) -> subprocess.Popen[bytes]:
    command = [*MUSUM, "summarize", "-", "--rate", str(rate), "--channels", "2", *options]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=folder)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory(pid: int) -> str:
    status = Path(f"/proc/{pid}/status").read_text()
    peak, now = (int(kib) // 1024 for kib in re.findall(r"Vm(?:HWM|RSS):\s+(\d+)", status))
    return f"{now} MiB (peak {peak})"


def live(pcm: Path, minutes: float) -> None:
    """Pipe 48 kHz stereo at its own pace, 20 ms at a time, with and without the extras."""
    extras = ["--window", "1h", "-o", "{index}.wav", "--state", "{index}.musum", "--serve", "0"]
    with tempfile.TemporaryDirectory() as folder, pcm.open("rb") as music:
        runs = {
            "plain": start_run(folder, 48000),
            " ".join(extras): start_run(folder, 48000, *extras),
        }
        warm_up = 3 * 60 * 50
        start = time.monotonic()
        for number in range(warm_up + round(minutes * 60 * 50)):
            if number == warm_up:
                warm = [cpu_seconds(run.pid) for run in runs.values()]
            block = music.read(960 * 4)
            for run in runs.values():
                os.write(run.stdin.fileno(), block)
            time.sleep(max(start + (number + 1) / 50 - time.monotonic(), 0))
        for (name, run), before in zip(runs.items(), warm, strict=True):
            share = (cpu_seconds(run.pid) - before) / (minutes * 60)
            print(f"{name}: {share:.1%} of one core after three minutes, in {memory(run.pid)}")
            run.communicate()


def week(pcm: Path, hours: int) -> None:
    """Pipe an hour of music over and over, as fast as it goes, each time at another level."""
    import librosa

    # Whole frames at the analysis rate, so that the reference needs only one hour's spectra.
    samples = np.fromfile(pcm, "<i2", HOUR * 22050 // 1102 * 1102 * 2).reshape(-1, 2)
    frames = samples.mean(axis=1).reshape(-1, 1102) / 32768
    y = (frames - frames.mean(axis=1, keepdims=True)).ravel()
    options = {"n_fft": 1102, "hop_length": 1102, "n_mels": 26, "center": False}
    mel = librosa.feature.melspectrogram(y=y, sr=22050, dtype=np.float64, **options).T
    features = np.log(mel + 1e-10 * mel.sum(axis=1, keepdims=True) + 1e-30)
    deviations = frames.std(axis=1)
    gains = np.random.default_rng(0).uniform(1, 2, hours)

    def each_hour() -> Iterator[np.ndarray]:
        return (features[deviations * gain >= 1e-5] + np.log(gain**2) for gain in gains)

    count = sum(map(len, each_hour()))
    mean = sum(rows.sum(axis=0) for rows in each_hour()) / count
    covariance = sum((rows - mean).T @ (rows - mean) for rows in each_hour()) / count

    with tempfile.TemporaryDirectory() as folder:
        run = start_run(folder, 22050, "--format", "f32le", "--state", "week.musum")
        for hour, gain in enumerate(gains, 1):
            for part in np.array_split(samples, 600):
                run.stdin.write(part * np.float32(gain / 32768))
            if hour in (1, hours) or hour % 24 == 0:
                print(f"After {hour} h: {memory(run.pid)}", flush=True)
        run.communicate()
        model = ms.Summarizer.load(Path(folder, "week.musum")).model
    print(
        f"{model.count:,} frames, against {count:,} in the float64 reference. "
        f"Largest difference: {np.abs(model.mean - mean).max():.1e} in the mean, "
        f"{np.abs(model.covariance - covariance).max():.1e} in the covariance."
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark endurance", description=__doc__)
    parser.add_argument("run", choices=["live", "week"])
    parser.add_argument("music", type=Path, help="a folder of music")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmark"))
    parser.add_argument(
        "--minutes", type=float, default=6, help="of the live run, after its warm-up"
    )
    parser.add_argument("--hours", type=int, default=168)
    arguments = parser.parse_args(argv)
    pcm = Inputs(arguments.music, arguments.cache).get(HOUR, ".pcm")
    if arguments.run == "live":
        live(pcm, arguments.minutes)
    else:
        week(pcm, arguments.hours)


if __name__ == "__main__":
    main(sys.argv[1:])
