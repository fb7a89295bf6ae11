"""A recorder's card of dated files, and a way to archive it."""

import errno
import io
import itertools
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
from signals import music

import musum_stream as ms
from musum_stream.archive.removal import remove_source
from musum_stream.cli.report import report as report_command
from musum_stream.sources import FileSource, Recordings

SR = 22050
PATTERN = "%Y%m%d_%H%M%S"
BEGIN = datetime(2026, 5, 3, tzinfo=UTC)
QUICK = {"window": 10, "duration": 1, "method": "random", "time_from_name": PATTERN}


def at(seconds):
    return BEGIN + timedelta(seconds=seconds)


def record(card, start, y, site="SITE1"):
    """Write a file that began `start` seconds after BEGIN. For `y`, a length will do."""
    y = music(y, seed=abs(start)) if isinstance(y, int | float) else y
    card.mkdir(exist_ok=True)
    soundfile.write(card / f"{site}_{at(start):{PATTERN}}.WAV", y, SR, "FLOAT", format="WAV")
    return y


def calls(seconds, *sounds, seed=0, sr=SR):
    """Return quiet noise with a whistle of 0.3 s for each (second, Hz, amplitude)."""
    y, time = np.random.default_rng(seed).normal(0, 0.003, seconds * sr), np.arange(0.3 * sr) / sr
    for second, hz, amplitude in sounds:
        whistle = amplitude * np.hanning(len(time)) * np.sin(2 * np.pi * hz * time)
        y[round(second * sr) :][: len(time)] += whistle
    return y


def assert_highlights_are_whole(folder):
    """Check that each stored highlight is the original's audio, and that no file is left over."""
    rows = [row for row in ms.Archive(folder).highlights() if row["path"]]
    files = Path(folder).absolute().glob("highlights/*/*/*")
    assert {row["path"] for row in rows} == set(map(str, files))
    for row in rows:
        stored, sr = soundfile.read(row["path"])
        # An unfinished copy may have ended within the last sample.
        piece = stored[round(row["position"] * sr) :][: round(row["length"] * sr) - 1]
        original, first = soundfile.read(row["file"])[0], round(row["offset"] * sr)
        assert abs(original[first:][: len(piece)] - piece).max() <= 2**-15
    with closing(sqlite3.connect(Path(folder, "archive.sqlite"))) as db:
        [counted] = db.execute("SELECT total(bytes) FROM sources").fetchone()
    assert counted == sum(path.stat().st_size for path in Path(folder).rglob("*.flac"))


def archive(card, folder, **options):
    """Return the events of a run into an archive."""
    return list(ms.Run(card, ms.Plan(archive=folder, **QUICK | options)))


def remove(card, folder, name):
    """Remove a source. The arguments are like those of `archive`, for `archive_and_kill`."""
    remove_source(ms.Archive(folder), name)


def figures(folder, *keys, name=None):
    """Return each window's start in seconds after BEGIN, with its figures."""
    return [
        ((row["start"] - BEGIN).total_seconds(), *(row[key] and round(row[key], 2) for key in keys))
        for row in ms.Archive(folder).windows(name)
    ]


@contextmanager
def mishap(path, kind, reading, share):
    """Disturb the first or second `reading` of a file's audio, after a `share` of its bytes.

    There is a read "error", or the file is "cut" there, or the rest turns into "zeros". To "finish"
    is the reverse of that. Afterwards the file is as it was.
    """
    data, readings, read_part = path.read_bytes(), itertools.count(1), Recordings.read_part
    size = int(share * len(data))
    padded = data[: max(size, 44)].ljust(len(data), b"\0")

    class Disturbed(io.FileIO):
        def read(self, count):
            if self.tell() < size:
                return super().read(min(count, size - self.tell()))
            if kind == "error":
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            if path.read_bytes() != (new := {"cut": data[:size], "zeros": padded}.get(kind, data)):
                path.write_bytes(new)
                os.utime(path, (0, 0))  # a fast test may not outlast one tick of the disk's clock
            return super().read(count)

    def read_disturbed(source, part, channel):
        if os.path.samefile(part.path, path) and next(readings) == reading:
            with Disturbed(path) as file:
                yield from FileSource(file, name=part.name).mono_blocks(channel)
        else:
            yield from read_part(source, part, channel)

    if kind == "finish":
        path.write_bytes(padded)
    try:
        with patch.object(Recordings, "read_part", read_disturbed):
            yield
    finally:
        path.write_bytes(data)


# Forks a run for each moment, and kills it just before its nth change to the disk or the index.
KILLER = """
import itertools, os, shutil, signal, sqlite3, sys
import musum_stream as ms, musum_stream.archive.sink
import cards

step, statements, original, options, action = eval(sys.argv[1])

def die_at(moment):
    changes = itertools.count()
    def note(*_):
        if next(changes) == moment:
            os.kill(os.getpid(), signal.SIGKILL)
    def connect(*arguments, connect=sqlite3.connect, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(lambda statement: statement.strip().startswith(statements) and note())
        return db
    sqlite3.connect = connect
    sys.addaudithook(lambda event, _: event in ("os.link", "os.rename", "os.remove") and note())

for moment in itertools.count(0, step):
    if original:
        shutil.copytree(original, f"killed-{moment}")
    if not (child := os.fork()):
        die_at(moment)
        getattr(cards, action)("card", f"killed-{moment}", **options)
        os._exit(0)
    if not os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
        sys.exit(os.WEXITSTATUS(status))
"""


def archive_and_kill(step, statements, original, options, action="archive"):
    """Return archives of "card" whose runs were killed at every `step`th change, in order.

    A change is a file operation or one of the SQL `statements`. Each starts from `original`.
    """
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = [sys.executable, "-c", KILLER, repr((step, statements, original, options, action))]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": paths})
    return sorted(Path().glob("killed-*"), key=lambda folder: int(folder.name[7:]))


def report(archive, out="report.html", **options):
    """Run `musum report` in this process, so that its errors are raised."""
    arguments = [str(archive), "-o", str(out)]
    for name, value in options.items():
        flag = {"start": "--from", "end": "--to"}.get(name, "--" + name.replace("_", "-"))
        values = value if isinstance(value, list) else [value]
        arguments += [flag if each is True else f"{flag}={each}" for each in values]
    report_command.main(arguments, standalone_mode=False)
