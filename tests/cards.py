"""A recorder's card of dated files, and a way to archive it."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import soundfile
from signals import music

import musum_stream as ms
from musum_stream.cli.report import report as report_command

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


def archive(card, folder, **options):
    """Return the events of a run into an archive."""
    return list(ms.Run(card, ms.Plan(archive=folder, **QUICK | options)))


def figures(folder, *keys, name=None):
    """Return each window's start in seconds after BEGIN, with its figures."""
    return [
        ((row["start"] - BEGIN).total_seconds(), *(row[key] and round(row[key], 2) for key in keys))
        for row in ms.Archive(folder).windows(name)
    ]


# Forks a run for each moment, and kills it just before its nth change to the disk or the index.
KILLER = """
import itertools, os, shutil, signal, sqlite3, sys
import musum_stream as ms, musum_stream.archive.sink
from cards import archive

step, statements, original, options = eval(sys.argv[1])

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
        archive("card", f"killed-{moment}", **options)
        os._exit(0)
    if not os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
        sys.exit(os.WEXITSTATUS(status))
"""


def archive_and_kill(step, statements, original, options):
    """Return archives of "card" whose runs were killed at every `step`th change, in order.

    A change is a file operation or one of the SQL `statements`. Each starts from `original`.
    """
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = [sys.executable, "-c", KILLER, repr((step, statements, original, options))]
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
