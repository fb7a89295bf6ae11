"""The size of an archive, and the cost of its report: for a year of hours, and for ten.

Every window has a summary and six highlights.
The peer is the least that any reader could do: load the same rows with sqlite3 and numpy.
"""

import argparse
import hashlib
import multiprocessing
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from benchmarks.measure import MUSUM, measure, print_header, print_row

HOUR = 3600.0
FIRST = 1767225600.0  # 2026 begins
ODD_HOURS = 20
MOST_LINKS = 1000  # to one file
HIGHLIGHTS, SOUND_KINDS = 6, 200
# The seconds from one recording's start to the next, and the length of each.
SCHEDULES = {"live": None, "a minute in ten": (600, 60), "hourly files": (3600, 3600)}
PEER = """
import numpy, sqlite3, sys
rows = sqlite3.connect(sys.argv[1]).execute("SELECT * FROM windows").fetchall()
models = [numpy.frombuffer(row[-1] or b"") for row in rows]
"""


def fill(folder: Path, hours: int, schedule: tuple[int, int] | None) -> float:
    """Write a field with a daily rhythm, outages and odd hours. Return the CPU seconds it took."""
    import numpy as np

    from musum_stream import Gaussian, Settings, Summarizer
    from musum_stream.archive.highlights import DESCRIPTOR_TYPE, ArchivedHighlight
    from musum_stream.archive.summaries import EncodedSummary
    from musum_stream.archive.windows import WindowStats
    from musum_stream.archive.writer import ArchiveWriter, Options, WindowHighlights
    from musum_stream.core.highlights import DESCRIPTOR_SIZE
    from musum_stream.core.intervals import IntervalSet

    rng = np.random.default_rng(0)
    summarizer = Summarizer(22050)
    summarizer.update(rng.normal(0, 0.05, 30 * 22050))
    flac = EncodedSummary(summarizer.summary(30, "random").encode("flac")[0], kl=0.03)
    sounds = EncodedSummary(summarizer.summary(2 * HIGHLIGHTS, "random").encode("flac16")[0], 0)
    empty = flac._replace(data=b"")
    kinds = rng.normal(0, 0.2, (SOUND_KINDS, DESCRIPTOR_SIZE))

    def highlight(start: float, number: int) -> ArchivedHighlight:
        at = start + 600 * number + rng.uniform(0, 58)
        low, high = np.sort(rng.integers(100, 11000, 2)).tolist()
        descriptor = rng.normal(rng.choice(kinds), 0.04).astype(DESCRIPTOR_TYPE).tobytes()
        row = ArchivedHighlight("meadow", start, at, 2, rng.lognormal(2), low, high, descriptor)
        if schedule:
            offset = (at - start) % schedule[0]
            row = row._replace(key=key_at(at - offset), file=file_at(at - offset), offset=offset)
        return row._replace(position=2 * number)

    bands = np.arange(26)
    odd = set(rng.integers(hours, size=ODD_HOURS).tolist())
    kind = "dated" if schedule else "live"
    writer = ArchiveWriter(
        folder, "meadow", Options(HOUR, kind, tz="Europe/Lisbon", highlights=HIGHLIGHTS)
    )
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
        figures = WindowStats(start, end, start, end, HOUR, 0, 0, -40.0, model)
        own = [highlight(start, number) for number in range(HIGHLIGHTS)]
        began = time.process_time()
        writer.save(
            figures,
            IntervalSet(),
            Settings(),
            summary=empty,
            highlights=WindowHighlights(own, empty),
        )
        cost += time.process_time() - began
    writer.release()
    # Every window has both files. They are links to two, or ten years would take 200 GB.
    for subfolder, audio in ("summaries", flac), ("highlights", sounds):
        for number, path in enumerate(list(folder.glob(f"{subfolder}/*/*/*.flac"))):
            if not number % MOST_LINKS:
                (original := path).write_bytes(audio.data)
            else:
                path.unlink()
                path.hardlink_to(original)
    if schedule:
        add_recordings(folder, *schedule)
    return cost


def key_at(start: float) -> str:
    return hashlib.md5(f"{start:.0f}".encode()).hexdigest()


def file_at(start: float) -> str:
    return f"/media/card/MEADOW_{datetime.fromtimestamp(round(start), UTC):%Y%m%d_%H%M%S}.wav"


def add_recordings(folder: Path, interval: int, length: int) -> None:
    """Give the windows the rows of a recorder's files, of which a few are missing."""
    import numpy as np

    rng = np.random.default_rng(0)
    with closing(sqlite3.connect(folder / "archive.sqlite")) as db, db:
        for (hour,) in db.execute("SELECT start FROM windows WHERE heard > 0").fetchall():
            starts = [hour + at for at in range(0, 3600, interval) if not at or rng.random() > 0.01]
            for start in starts:
                key, bytes_key, digest = key_at(start), rng.bytes(16).hex(), rng.bytes(16).hex()
                levels = rng.integers(-60, -40, length, np.int8).tobytes()
                fingerprint = rng.bytes(150 if length < 600 else 340).hex()  # a real one's size
                db.execute(
                    "INSERT INTO recordings (name, key, file, start, length, heard, digest, "
                    "fingerprint, levels) VALUES ('meadow', ?, ?, ?, ?, ?, ?, ?, ?)",
                    (key, file_at(start), start, length, length, digest, fingerprint, levels),
                )
                for each in key, bytes_key:  # a file is noted by its audio, and by its bytes
                    db.execute("INSERT INTO contents VALUES ('meadow', ?, 0, ?)", (each, length))
            heard = len(starts) * length
            query = "UPDATE windows SET heard = ?, missed = ? WHERE name = 'meadow' AND start = ?"
            db.execute(query, (heard, HOUR - heard, hour))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=float, nargs="+", default=[1, 10])
    print_header(
        "Source",
        "Years",
        "Index",
        "CPU for a row",
        "Report",
        "Its CPU",
        "× peer",
        "Its peak",
        "Page",
        "CSV",
    )
    for years, source in product(parser.parse_args().years, SCHEDULES):
        hours = round(8760 * years)
        with tempfile.TemporaryDirectory() as temporary:
            folder, page = Path(temporary, "archive"), Path(temporary, "report.html")
            # In another process, because a child's peak would count this one's memory.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                writing = pool.submit(fill, folder, hours, SCHEDULES[source]).result()
            report = measure([*MUSUM, "report", folder, "-o", page])
            peer = measure([sys.executable, "-c", PEER, folder / "archive.sqlite"])
            index, html, csv = (
                f"{path.stat().st_size / 1e6:.1f} MB"
                for path in (folder / "archive.sqlite", page, page.with_suffix(".csv"))
            )
            print_row(
                source,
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
