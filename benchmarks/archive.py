"""The size of an archive, and the cost of its report: for a year of hours, and for ten.

The peer is the least that any reader could do: load the same rows with sqlite3 and numpy.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measure import MUSUM, measure, print_header, print_row

HOUR = 3600.0
FIRST = 1767225600.0  # 2026 begins
ODD_HOURS = 20
PEER = """
import numpy, sqlite3, sys
rows = sqlite3.connect(sys.argv[1]).execute("SELECT * FROM windows").fetchall()
models = [numpy.frombuffer(row[-1] or b"") for row in rows]
"""


def fill(folder: Path, hours: int) -> float:
    """Write a field with a daily rhythm, outages and odd hours. Return the CPU seconds it took."""
    import numpy as np

    from musum_stream import Gaussian, Settings, Summarizer
    from musum_stream.core.intervals import Interval, IntervalSet
    from musum_stream.store.archive.summaries import EncodedSummary
    from musum_stream.store.archive.windows import Figures
    from musum_stream.store.archive.writer import ArchiveWriter, Options

    rng = np.random.default_rng(0)
    summarizer = Summarizer(22050)
    summarizer.update(rng.normal(0, 0.05, 30 * 22050))
    flac = EncodedSummary(summarizer.summary(30, "random").encode("flac")[0], kl=0.03)
    bands = np.arange(26)
    odd = set(rng.integers(hours, size=ODD_HOURS).tolist())
    writer = ArchiveWriter(folder, "meadow", Options(HOUR, tz="Europe/Lisbon"))
    writer.configure()
    cost = 0.0
    for hour in range(hours):
        if 1000 <= hour % 3001 < 1030:
            continue
        spring = np.cos(2 * np.pi * (hour / 8766 - 0.35))
        chorus = (1.2 + spring) * np.exp(-((hour % 24 - 6.5 + 1.5 * spring) ** 2) / 3)
        birds = rng.exponential(chorus + 0.05, (200, 1)) * np.exp(-((bands - 17) ** 2) / 18)
        rows = rng.normal(0, 0.4, (200, 26)) - bands / 5 + 2 * birds + rng.normal(0, 0.3)
        if hour in odd:
            rows[:, rng.integers(26) :] += rng.choice([-4, 3])
        sample = Gaussian.fit(rows)
        model = Gaussian(360 * sample.count, sample.mean, 360 * sample.scatter)
        start, end = FIRST + hour * HOUR, FIRST + (hour + 1) * HOUR
        figures = Figures(start, end, start, end, HOUR, 0, 0, -40.0, model)
        # Each file is noted by its time, and again by its size.
        contents = IntervalSet.of(Interval(rng.bytes(16).hex(), 0, HOUR) for _ in range(2))
        began = time.process_time()
        writer.save(figures, contents, Settings(), summary=flac if hour in odd else None)
        cost += time.process_time() - began
    writer.release()
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=float, nargs="+", default=[1, 10])
    print_header(
        "Years", "Index", "CPU for a row", "Report", "Its CPU", "× peer", "Its peak", "Page", "CSV"
    )
    for years in parser.parse_args().years:
        hours = round(8760 * years)
        with tempfile.TemporaryDirectory() as temporary:
            folder, page = Path(temporary, "archive"), Path(temporary, "report.html")
            # In another process, because a child's peak would count this one's memory.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                writing = pool.submit(fill, folder, hours).result()
            report = measure([*MUSUM, "report", folder, "-o", page])
            peer = measure([sys.executable, "-c", PEER, folder / "archive.sqlite"])
            index, html, csv = (
                f"{path.stat().st_size / 1e6:.1f} MB"
                for path in (folder / "archive.sqlite", page, page.with_suffix(".csv"))
            )
            print_row(
                f"{years:g}",
                index,
                f"{1000 * writing / hours:.2f} ms",
                f"{report.wall:.1f} s",
                f"{report.cpu:.1f} s",
                f"{report.cpu / peer.cpu:.0f}",
                f"{report.peak:.0f} MiB",
                html,
                csv,
            )


if __name__ == "__main__":
    main()
