"""Jobs on arrays, timed from inside their process so that imports and loading do not count.

Each prints its wall time, its CPU time, and the MiB of the array that it was handed.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import soxr

import musum_stream as ms


def report(job: Callable[[], object], held: np.ndarray) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    print(time.perf_counter() - wall, time.process_time() - cpu, held.nbytes / 2**20)


def load_mono(path: str, seconds: int) -> np.ndarray:
    """Read CD-quality PCM as 22,050 Hz floats, a second at a time so that the peak stays true."""
    y = np.zeros(seconds * 22050, np.float32)
    resampler = soxr.ResampleStream(44100, 22050, 1)
    filled = 0
    with open(path, "rb") as file:
        for _ in range(seconds):
            pcm = np.fromfile(file, "<i2", 2 * 44100).astype(np.float32) / 65536
            part = resampler.resample_chunk(pcm[::2] + pcm[1::2])
            y[filled : filled + len(part)] = part
            filled += len(part)
    return y


def summarize_array(path: str, seconds: str, method: str) -> None:
    y = load_mono(path, int(seconds))
    if method == "librosa":
        from benchmarks.librosa_script import summarize

        summarize(y[: 22050 * 2], 1)  # librosa imports on first use
        report(lambda: summarize(y), y)
    else:
        ms.summarize(y[: 22050 * 2], 1, method, sr=22050)
        report(lambda: ms.summarize(y, 30, method, sr=22050), y)


def update(path: str, seconds: str, size: str) -> None:
    """Feed 48 kHz stereo floats, as a sound card's callback does."""
    pcm = np.fromfile(path, "<i2", 2 * 48000 * 60).reshape(-1, 2).astype(np.float32) / 32768
    blocks = [pcm[start : start + int(size)] for start in range(0, len(pcm), int(size))]
    summarizer = ms.Summarizer(sr=48000)

    def feed() -> None:
        for _ in range(int(seconds) // 60):
            for block in blocks:
                summarizer.update(block)

    report(feed, pcm)


if __name__ == "__main__":
    {"array": summarize_array, "update": update}[sys.argv[1]](*sys.argv[2:])
