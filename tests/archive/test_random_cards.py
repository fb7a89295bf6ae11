"""Cards with random schedules and losses, copied in a random order over several runs.

Some runs meet a read error, or a file that changes while they read it. Some files hold a whistle.
"""

import csv
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cards import PATTERN, archive, assert_highlights_are_whole, at, calls, mishap
from click.testing import CliRunner

import musum_stream as ms
from musum_stream.cli.app import app
from musum_stream.errors import SourceError
from musum_stream.run.catalog import spool

SR = 4000
HEADER = 44  # bytes
SEEDS = 0, 1, 2, 12  # in the last two, a copy is first read when it has only just begun
pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.slow]


def schedule(rng):
    """Return the start of each recording in seconds, and their length."""
    seconds = int(rng.integers(2, 5))
    period, offset = int(rng.choice([1200, 1800, 3600])), int(rng.choice([0, 600, -1]))
    first_hour = int(rng.integers(1, 20))
    daily = range(3600 * first_hour + offset, 3600 * (first_hour + 2) + offset, period)
    return [86400 * day + time for day in range(5) for time in daily], seconds


def copies_of(data, rng):
    """Return the states that a file goes through on the disk. The last is the file itself."""
    cut = int(rng.integers(HEADER + SR, len(data) - SR // 2))
    interrupted = [data[:cut], data[:cut].ljust(len(data), b"\0")]
    return [interrupted[rng.integers(2)], data] if rng.random() < 0.3 else [data]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_second_counts_once_and_what_was_removed_is_lost(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    starts, seconds = schedule(rng)
    # Losses at the very ends could not be told from a later start or an earlier end.
    missing, cut = map(int, rng.choice(starts[1:-1], 2, replace=False))
    heard, lost, runs = Counter(), Counter(), [{} for _ in range(4)]
    whistles, originals = [], {}
    for number, start in enumerate(starts):
        kept = {missing: 0, cut: 1}.get(start, seconds)
        for second in range(seconds):
            (heard if second < kept else lost)[(start + second) // 3600] += 1
        # The files of one window differ in pitch, so each whistle is a kind of its own there.
        sounds = [(0.5, 200 * 1.6 ** (number % 4), 0.3)] * int(kept > 1 and rng.random() < 0.5)
        whistles += [start + 0.65] * len(sounds)
        soundfile.write("new.wav", calls(seconds, *sounds, seed=rng.integers(2**32), sr=SR), SR)
        data = Path("new.wav").read_bytes()[: HEADER + 2 * SR * kept]
        copies = copies_of(data, rng) if kept == seconds else [data] * bool(kept)
        originals[path := Path(f"card/S_{at(start):{PATTERN}}.wav")] = data
        numbers = sorted(rng.choice(len(runs), len(copies), replace=False))
        for run_number, copy in zip(numbers, copies, strict=True):
            runs[run_number][path] = copy

    def run():
        archive("card", "archive", window=3600, target_sr=SR, duration=0.5, highlights=6)

    Path("card").mkdir()
    for files in filter(None, runs):
        if rng.random() < 0.3:  # the card was wiped
            for path in Path("card").iterdir():
                path.unlink()
        for path, data in files.items():
            path.write_bytes(data)
        for _ in range(rng.integers(1, 4)):
            with ExitStack() as stack, suppress(SourceError):
                monkeypatch.setattr(spool, "MEMORY_BYTES", int(rng.choice([1, 2**25])))
                for path in (path for path in files if rng.random() < 0.4):
                    kind = rng.choice(["error", "cut", "zeros", "finish"])
                    stack.enter_context(mishap(path, kind, rng.integers(1, 3), rng.uniform(0, 1)))
                run()
        for _ in range(rng.integers(1, 3)):
            run()

    def by_hour(rows, key):
        hours = ((int((start - at(0)).total_seconds()) // 3600, row) for start, row in rows)
        return {hour: value for hour, row in hours if (value := round(float(row[key] or 0), 2))}

    stored = ms.Archive("archive")
    assert by_hour([(row["start"], row) for row in stored.windows()], "heard") == heard
    # Where a file came in two parts, the frame that spans the cut may be dropped.
    assert stored.model().count == pytest.approx(20 * heard.total(), abs=len(starts) / 2)
    assert sum(row["heard"] for row in stored.recordings()) == pytest.approx(heard.total())
    assert CliRunner().invoke(app, ["report", "archive"]).exit_code == 0
    with open("report.csv", encoding="utf-8-sig") as file:
        table = [(datetime.fromisoformat(row["start"]), row) for row in csv.DictReader(file)]
    assert by_hour(table, "lost") == lost

    for path, data in originals.items():
        path.write_bytes(data)
    assert_highlights_are_whole("archive")
    pieces = [((row["time"] - at(0)).total_seconds(), row["length"]) for row in stored.highlights()]
    counts = [sum(0 < time - start < length for start, length in pieces) for time in whistles]
    # A whistle is no highlight if a read stopped beside it, since a cut may cause a click.
    assert max(counts) == 1
    assert np.mean(counts) > 0.7
